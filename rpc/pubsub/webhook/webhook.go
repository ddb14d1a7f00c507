// Package webhook sends a connection's events to an application, as CloudEvents in binary mode.
//
// No event goes to a URL that has not agreed to receive them, no redirect is followed, and nothing is retried.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/perdure-dev/perdure/rpc/pubsub/frame"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

const (
	callTimeout = 30 * time.Second
	// Node closes a connection that has been idle for five seconds, and a POST that meets that is lost.
	idleTimeout = 4 * time.Second
	// All calls to a handler share one HTTP/2 connection, which a balancer may drop without a word. One that has brought
	// nothing for pingInterval is pinged, and is given up if the answer takes pingTimeout.
	pingInterval = 2 * time.Second
	pingTimeout  = 8 * time.Second

	originHeader = "WebHook-Request-Origin"
	stateHeader  = "ce-connectionState"
)

// Event is one call to make.
type Event struct {
	Template string
	// Origin is the HOST or HOST:PORT, in lower case, that the handler must have agreed to. No client may choose it.
	Origin string
	// Keys sign the connection's id.
	Keys                                     []string
	Hub, Connection, User, Subprotocol, Name string
	System                                   bool
	ID                                       uint64
	// State is what the application last asked to have kept with the connection.
	State string
	frame.Payload
	// Sent is told the size of the body once that has been written.
	Sent func(bytes uint64)
}

// Reply is an application's answer, whatever its status.
type Reply struct {
	Status int
	// State is nil if it is to stay as it is.
	State *string
	frame.Payload
}

// OK reports whether the status is one of success.
func (r *Reply) OK() bool { return r.Status/100 == 2 }

// Client calls webhooks.
type Client struct {
	transport *http.Transport
	consents  consents
}

// NewClient returns a client, which the caller must close. One host may have half of its connections, and further
// calls wait for one.
func NewClient(connections int) *Client {
	return &Client{transport: &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            make(dialer, connections).dial,
		MaxConnsPerHost:        max(connections/2, 1),
		TLSHandshakeTimeout:    10 * time.Second,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: pingInterval, PingTimeout: pingTimeout, WriteByteTimeout: pingTimeout},
		MaxIdleConnsPerHost:    256,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: 64 << 10,
	}}
}

// Close drops the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Call sends an event. Its errors name the handler's host, and not its URL, which may hold a secret.
func (c *Client) Call(ctx context.Context, e *Event) (*Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := newRequest(ctx, http.MethodPost, expand(e.Template, e.Hub, e.Name), e.Origin, e.Data)
	if err != nil {
		return nil, err
	}
	var reply *Reply
	if err = c.validate(ctx, expand(e.Template, e.Hub, "validate"), e.Origin); err == nil {
		reply, err = c.post(request, e)
	}
	if err != nil {
		return nil, fmt.Errorf("the event handler at %s failed: %w", request.URL.Host, err)
	}
	return reply, nil
}

func newRequest(ctx context.Context, method, address, origin string, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the event handler's URL is invalid")
	}
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	request.Header.Set(originHeader, strings.Join(originNames(origin), ","))
	request.Header.Set("ce-awpsversion", "1.0")
	return request, nil
}

func (c *Client) post(request *http.Request, e *Event) (*Reply, error) {
	e.describe(request.Header)
	trace := &httptrace.ClientTrace{WroteRequest: func(info httptrace.WroteRequestInfo) {
		if info.Err == nil {
			e.Sent(uint64(len(e.Data)))
		}
	}}
	response, err := c.transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, socket.MaxMessageBytes+1))
	if err != nil {
		return nil, err
	}
	if len(body) > socket.MaxMessageBytes {
		return nil, errors.New("its reply is over 1 MiB")
	}
	reply := &Reply{Status: response.StatusCode, Payload: frame.FromHTTP(response.Header, body)}
	if states := response.Header.Values(stateHeader); len(states) > 0 {
		reply.State = &states[0]
	}
	// A reply that is not what it claims to be still reaches its client, as what it is.
	if reply.Type == 0 || frame.CheckData(reply.Type, reply.Data) != nil {
		reply.Type = frame.Text
		if frame.CheckData(frame.Text, reply.Data) != nil {
			reply.Type = frame.Binary
		}
	}
	return reply, frame.CheckMetadata(reply.Metadata)
}

func (e *Event) describe(header http.Header) {
	e.Describe(header)
	kind := "user"
	if e.System {
		kind = "sys"
	}
	signatures := make([]string, len(e.Keys))
	for i, key := range e.Keys {
		mac := hmac.New(sha256.New, []byte(key))
		mac.Write([]byte(e.Connection))
		signatures[i] = fmt.Sprintf("sha256=%x", mac.Sum(nil))
	}
	for name, value := range map[string]string{
		"ce-specversion":  "1.0",
		"ce-type":         "azure.webpubsub." + kind + "." + e.Name,
		"ce-source":       "/hubs/" + url.PathEscape(e.Hub) + "/client/" + e.Connection,
		"ce-id":           strconv.FormatUint(e.ID, 10),
		"ce-time":         time.Now().UTC().Format(time.RFC3339),
		"ce-hub":          e.Hub,
		"ce-connectionId": e.Connection,
		"ce-eventName":    e.Name,
		"ce-subprotocol":  e.Subprotocol,
		"ce-signature":    strings.Join(signatures, ","),
		stateHeader:       e.State,
	} {
		if value != "" {
			header.Set(name, value)
		}
	}
	describeUser(header, e.User)
}

// describeUser sends an id as it is if it can, since no handler library decodes one. Those read other bytes than ASCII
// each in its own way, or refuse them.
func describeUser(header http.Header, user string) {
	if user == "" {
		return
	}
	var escaped []byte
	fits := true
	for i, c := range []byte(user) {
		isInner := i > 0 && i < len(user)-1
		isCarried := c > ' ' && c <= '~' || isInner && (c == ' ' || c == '\t')
		fits = fits && isCarried
		if isCarried && c != '%' {
			escaped = append(escaped, c)
		} else {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		}
	}
	if fits {
		header.Set("ce-userId", user)
		return
	}
	header.Set("ce-userId", string(escaped))
	// Another user's id may be this very text.
	header.Set("ce-userIdEncoding", "percent")
}
