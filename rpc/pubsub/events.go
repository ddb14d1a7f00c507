package pubsub

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/perdure-dev/perdure/rpc/pubsub/frame"
	"github.com/perdure-dev/perdure/rpc/pubsub/webhook"
)

const (
	maxInvocations = 16
	// maxNotifications bounds the connected and disconnected events that wait on slow handlers.
	maxNotifications = 20_000
)

var errNoHandler = errors.New("the hub has no handler for this event")

// handled reports whether the hub has a handler for a system event.
func (c *connection) handled(event string) bool {
	found := c.server.directory().byID[c.Instance]
	return found != nil && webhook.Find(found.hubs[c.Hub], true, event) != ""
}

// call sends an event to the hub's handler, under the settings that are in force now.
func (c *connection) call(ctx context.Context, system bool, name string, payload frame.Payload) (*webhook.Reply, error) {
	found := c.server.directory().byID[c.Instance]
	if found == nil {
		return nil, errNoHandler
	}
	settings := found.hubs[c.Hub]
	e := &webhook.Event{
		Template: webhook.Find(settings, system, name), Origin: cmp.Or(found.PublicHost, c.nodeAddress), Keys: []string{found.PrimaryKey, found.SecondaryKey},
		Hub: c.hubName, Connection: c.ConnectionID, User: c.UserID, Subprotocol: c.Protocol,
		Name: name, System: system, Payload: payload, Sent: c.billOutbound,
	}
	if e.Template == "" {
		return nil, errNoHandler
	}
	if !system || name != webhook.Connect {
		e.ID = c.events.Add(1)
	}
	c.mu.Lock()
	e.State = c.state
	c.mu.Unlock()
	reply, err := c.server.webhooks.Call(ctx, e)
	if err != nil {
		if ctx.Err() == nil {
			c.server.warnThrottled("could not deliver a Web PubSub event", "instance", found.Name, "hub", c.Hub, "event", name, "cause", err)
			c.trace(messaging, "EventFailed", name+": "+err.Error())
		}
		return nil, err
	}
	c.billInbound(reply.Data)
	c.trace(messaging, "EventSent", fmt.Sprintf("%s: the handler answered %d", name, reply.Status))
	if reply.State != nil && reply.OK() && (!system || name == webhook.Connect) {
		c.mu.Lock()
		c.state = *reply.State
		c.mu.Unlock()
	}
	return reply, nil
}

func jsonPayload(body map[string]any) frame.Payload {
	data, _ := json.Marshal(body) // It holds only strings, and lists and maps of them.
	return frame.Payload{Type: frame.JSON, Data: data}
}

// askApplication lets the connect handler, if there is one, refuse a client or change its terms.
func (c *connection) askApplication(call *call, granted claims, terms *clientTerms) error {
	if !c.handled(webhook.Connect) {
		return nil
	}
	query := maps.Clone(call.query)
	headers := call.Header.Clone()
	offered := call.subprotocols()
	query.Del("access_token")
	headers.Del("Authorization")
	headers.Set("Host", call.Host)
	defer context.AfterFunc(call.Context(), c.cancel)() // The client may give up.
	reply, err := c.call(c.ctx, true, webhook.Connect, jsonPayload(map[string]any{
		"claims": granted, "query": query, "headers": headers, "subprotocols": offered, "clientCertificates": []string{},
	}))
	switch {
	case err != nil:
		return errors.New("the connect handler could not be reached; the server's log says why")
	case reply.Status >= http.StatusBadRequest:
		return &refusal{reply.Status, cmp.Or(fmt.Sprintf("%.1000s", reply.Data), "the connect handler refused the client")}
	case !reply.OK():
		return fmt.Errorf("the connect handler answered %d", reply.Status)
	case len(bytes.TrimSpace(reply.Data)) == 0:
		return nil
	}
	var answer clientTerms
	if err := errors.Join(json.Unmarshal(reply.Data, &answer), checkGroups(answer.Groups)); err != nil {
		return errors.New("the connect handler's answer is invalid: " + err.Error())
	}
	if answer.Subprotocol != "" && !slices.Contains(offered, answer.Subprotocol) {
		return errors.New("the connect handler chose a subprotocol that the client did not offer")
	}
	terms.UserID = cmp.Or(answer.UserID, terms.UserID)
	terms.Subprotocol = cmp.Or(answer.Subprotocol, terms.Subprotocol)
	if answer.Roles != nil {
		terms.Roles = answer.Roles
	}
	if len(answer.Groups) > 0 {
		terms.Groups = answer.Groups
	}
	return nil
}

// notify sends a system event for which no client waits. It reports false if it dropped the event, or the node's stop cut it short.
func (c *connection) notify(event string, body map[string]any) (tried bool) {
	if !c.handled(event) {
		return true
	}
	s := c.server
	defer s.notifications.Add(-1)
	if s.notifications.Add(1) > maxNotifications {
		s.warnThrottled("dropped a Web PubSub event, since too many wait for slow handlers", "hub", c.Hub, "event", event)
		return false
	}
	reply, err := c.call(s.ctx, true, event, jsonPayload(body))
	if err == nil && !reply.OK() {
		s.warnThrottled("a Web PubSub event handler failed", "hub", c.Hub, "event", event, "status", reply.Status)
	}
	return err == nil || s.ctx.Err() == nil
}

// raise sends a client's event, and returns the reply. The client is not told where the handler is.
func (c *connection) raise(ctx context.Context, r *frame.Request) (frame.Payload, *frame.Failure) {
	failure := &frame.Failure{Name: internalError}
	switch reply, err := c.call(ctx, false, r.Event, r.Payload); {
	case errors.Is(err, errNoHandler):
		failure.Message = fmt.Sprintf("The hub has no handler for the event '%s'.", r.Event)
		c.trace(messaging, "EventFailed", r.Event+": the hub has no handler for it")
	case err != nil:
		failure.Message = "The event handler could not be reached."
	case !reply.OK():
		failure.Message = fmt.Sprintf("The event handler answered %d.", reply.Status)
	default:
		return reply.Payload, nil
	}
	return frame.Payload{}, failure
}

// invoke raises an event without holding up the client's other requests, so that it can be cancelled.
func (c *connection) invoke(r *frame.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.invocations[r.ID] != nil || len(c.invocations) >= maxInvocations {
		failure := &frame.Failure{Name: "BadRequest", Message: fmt.Sprintf("At most %d invocations may be open, each with its own id.", maxInvocations)}
		c.trace(messaging, "RequestFailed", failure.Message)
		c.sendLocked(c.wire.InvokeResponse(r.ID, frame.Payload{}, failure), 0)
		return
	}
	if c.invocations == nil {
		c.invocations = map[string]context.CancelFunc{}
	}
	ctx, cancel := context.WithCancel(c.ctx)
	c.invocations[r.ID] = cancel
	c.server.tasks.Go(func() {
		defer cancel()
		reply, failure := c.raise(ctx, r)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.invocations, r.ID)
		if ctx.Err() == nil {
			c.sendLocked(c.wire.InvokeResponse(r.ID, reply, failure), 0)
		}
	})
}

func (c *connection) cancelInvocation(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cancel := c.invocations[id]; cancel != nil {
		cancel()
	}
}
