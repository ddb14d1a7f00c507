package webhook

import (
	"net/url"
	"slices"
	"strings"

	"github.com/perdure-dev/perdure/actors/fault"
	pubsubv1 "github.com/perdure-dev/perdure/proto/perdure/pubsub/v1"
)

// The system events.
const (
	Connect      = "connect"
	Connected    = "connected"
	Disconnected = "disconnected"
)

const maxTemplateBytes = 2048

// Find returns the URL template of a hub's first handler for an event, or "".
func Find(hub *pubsubv1.HubSettings, system bool, event string) string {
	for _, h := range hub.GetEventHandlers() {
		names := h.SystemEvents
		if !system {
			names = strings.Split(h.UserEventPattern, ",")
		}
		if slices.ContainsFunc(names, func(name string) bool {
			name = strings.TrimSpace(name)
			return name == "*" || strings.EqualFold(name, event)
		}) {
			return h.UrlTemplate
		}
	}
	return ""
}

func expand(template, hub, event string) string {
	return strings.NewReplacer("{hub}", url.QueryEscape(hub), "{event}", url.QueryEscape(event)).Replace(template)
}

// Redact returns a URL template without its credentials and its query, which is where handlers take their keys.
func Redact(template string) string {
	const hidden = "..."
	if i := strings.IndexAny(template, "?#"); i >= 0 {
		template = template[:i+1] + hidden
	}
	scheme, rest, _ := strings.Cut(template, "://")
	authority, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndex(authority, "@"); at >= 0 {
		return scheme + "://" + hidden + rest[at:]
	}
	return template
}

// CheckHandler refuses a handler that could never be called, or whose host a client could choose.
func CheckHandler(h *pubsubv1.EventHandler) error {
	first, err := url.Parse(expand(h.GetUrlTemplate(), "a", "a"))
	if err != nil || first.Scheme != "http" && first.Scheme != "https" || first.Hostname() == "" || len(h.GetUrlTemplate()) > maxTemplateBytes {
		return fault.Invalid.Errorf("a handler's URL starts with http:// or https:// and a host, and has at most %d bytes; %.100q does not", maxTemplateBytes, h.GetUrlTemplate())
	}
	if second, err := url.Parse(expand(h.GetUrlTemplate(), "b", "b")); err != nil || second.Host != first.Host {
		return fault.Invalid.Errorf("a handler's URL may not have {hub} or {event} in its host")
	}
	for _, event := range h.GetSystemEvents() {
		if !slices.Contains([]string{Connect, Connected, Disconnected}, strings.ToLower(event)) {
			return fault.Invalid.Errorf("there is no system event %.40q; choose from connect, connected and disconnected", event)
		}
	}
	return nil
}
