package pubsub

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/coder/websocket"

	"github.com/perdure-dev/perdure/bench/harness"
)

// The subprotocols.
const (
	Simple           = ""
	JSON             = "json.webpubsub.azure.v1"
	ReliableJSON     = "json.reliable.webpubsub.azure.v1"
	Protobuf         = "protobuf.webpubsub.azure.v1"
	ReliableProtobuf = "protobuf.reliable.webpubsub.azure.v1"
)

// Frame is any JSON frame from the server.
type Frame struct {
	Type, Event, From, Group, DataType      string
	ConnectionID, UserID, ReconnectionToken string
	FromUserID, Message, InvocationID       string
	Data                                    json.RawMessage
	SequenceID, AckID                       uint64
	Success                                 bool
	Metadata                                map[string]string
	Error                                   struct{ Name, Message string }
	// These are a stream's.
	Name               string
	ExpectedSequenceID uint64
	Stream             struct {
		StreamID         string
		StreamSequenceID uint64
		EndOfStream      bool
		Error            struct{ Name, Message, UserErrorCode string }
	}
}

// Client is one socket, which lasts until its T ends. It answers pings only while it is being read.
type Client struct {
	*websocket.Conn
	// Greeting is the first frame of a JSON subprotocol.
	Greeting Frame
	t        harness.T
}

// TryDial makes a handshake. If that is refused, it returns no client, and the status.
func TryDial(t harness.T, node *harness.Node, address, protocol string) (*Client, int) {
	t.Helper()
	options := &websocket.DialOptions{HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: node.Access.TLS}}}
	defer options.HTTPClient.CloseIdleConnections()
	if protocol != Simple {
		options.Subprotocols = []string{protocol}
	}
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	conn, response, err := websocket.Dial(ctx, address, options) //nolint:bodyclose // The library closes it.
	if err != nil && response != nil {
		return nil, response.StatusCode
	}
	harness.Check(t, err)
	conn.SetReadLimit(-1)
	t.Cleanup(func() { _ = conn.CloseNow() })
	return &Client{Conn: conn, t: t}, response.StatusCode
}

// Dial connects a client, and reads its greeting if that is in JSON.
func (i *Instance) Dial(node *harness.Node, protocol string, claims Claims) *Client {
	i.t.Helper()
	c, status := TryDial(i.t, node, i.URL(node, claims), protocol)
	if c == nil {
		i.t.Fatalf("%s refused a client with %d", node.Name, status)
	}
	if protocol == JSON || protocol == ReliableJSON {
		c.Greeting = c.Next()
	}
	return c
}

// TryRead returns the next message.
func (c *Client) TryRead() (websocket.MessageType, []byte, error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), harness.Patience)
	defer cancel()
	return c.Read(ctx)
}

// Bytes returns the next message, which must be of a type.
func (c *Client) Bytes(want websocket.MessageType) []byte {
	c.t.Helper()
	kind, message, err := c.TryRead()
	harness.Check(c.t, err)
	if kind != want {
		c.t.Fatalf("got %v, want %v: %.200q", kind, want, message)
	}
	return message
}

// Next returns the next frame of a JSON subprotocol.
func (c *Client) Next() (f Frame) {
	c.t.Helper()
	harness.Check(c.t, json.Unmarshal(c.Bytes(websocket.MessageText), &f))
	return f
}

// Send writes a text frame.
func (c *Client) Send(text string) {
	c.t.Helper()
	harness.Check(c.t, c.Write(c.t.Context(), websocket.MessageText, []byte(text)))
}

// Ask sends a frame that has an ackId, and returns the name of its failure, or "".
func (c *Client) Ask(format string, args ...any) string {
	c.t.Helper()
	c.Send(fmt.Sprintf(format, args...))
	ack := c.Next()
	if ack.Type != "ack" || ack.Success != (ack.Error.Name == "") {
		c.t.Fatalf("got %+v, want an ack", ack)
	}
	return ack.Error.Name
}

// CloseCode reads until the socket ends. It returns the close code, or -1 if there was none.
func (c *Client) CloseCode() websocket.StatusCode {
	for {
		if _, _, err := c.TryRead(); err != nil {
			return websocket.CloseStatus(err)
		}
	}
}
