// Package frame translates between Web PubSub's subprotocols and the server's own terms.
//
// Whatever Decode returns has been checked, so it can be encoded for every other subprotocol.
package frame

import (
	"fmt"

	"github.com/gobwas/ws"

	"github.com/perdure-dev/perdure/cluster/broker"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

// The types of data.
const (
	JSON     = peerv1.DataType_DATA_TYPE_JSON
	Text     = peerv1.DataType_DATA_TYPE_TEXT
	Binary   = peerv1.DataType_DATA_TYPE_BINARY
	Protobuf = peerv1.DataType_DATA_TYPE_PROTOBUF
)

// Kind is what a request asks for.
type Kind uint8

// The kinds of request. GroupState is understood only so that it can be refused.
const (
	JoinGroup Kind = iota + 1
	LeaveGroup
	SendToGroup
	Event
	SequenceAck
	Ping
	Invoke
	CancelInvocation
	StreamStart
	StreamData
	StreamEnd
	GroupState
)

// Payload is a user's data.
type Payload struct {
	Type     peerv1.DataType
	Data     []byte
	Metadata map[string]string
}

// Request is a client's frame.
type Request struct {
	Kind Kind
	Payload
	Group, Event string
	// ID names an invocation or a stream.
	ID    string
	AckID *uint64
	// Sequence is what is acknowledged, or the number of a stream's fragment.
	Sequence   uint64
	NoEcho     bool
	TTLSeconds uint32
	// IdleMillis is the idle timeout with which a stream starts, and StreamError what it ends with. Either may be nil.
	IdleMillis  *uint32
	StreamError *peerv1.StreamError
}

// IsStream reports whether the request starts a stream, or belongs to one.
func (r *Request) IsStream() bool {
	return r.Kind == StreamStart || r.Kind == StreamData || r.Kind == StreamEnd
}

const userErrorName = "UserError"

func userError(message, code string) *peerv1.StreamError {
	return &peerv1.StreamError{Name: userErrorName, Message: message, UserCode: code}
}

// Failure says why a request was not carried out.
type Failure struct {
	Name    string `json:"name"`
	Message string `json:"message"`
}

// Codec is one format of frames. It returns nil for a frame that its format does not have.
type Codec interface {
	// Decode fails with a *socket.Violation.
	Decode(op ws.OpCode, message []byte) (*Request, error)
	Connected(connection, user, reconnectionToken string) *socket.Frame
	Disconnected(reason string) *socket.Frame
	// Ack reports success if failure is nil.
	Ack(id uint64, failure *Failure) *socket.Frame
	Pong() *socket.Frame
	InvokeResponse(id string, reply Payload, failure *Failure) *socket.Frame
	// StreamAck says which fragment is expected next. With a failure it is a nack.
	StreamAck(id string, expected uint64, failure *Failure) *socket.Frame
	// StreamClosed reports a normal end if failure is nil.
	StreamClosed(id string, failure *Failure) *socket.Frame
	// MessageOf returns the message that has a Body, as another node encoded it.
	MessageOf(body []byte) *socket.Frame

	message(*peerv1.Publication) *socket.Frame
}

// Protocol is a subprotocol that the server speaks.
type Protocol struct {
	Codec
	Reliable bool
	// encoding is the codec's place in broker.Message.Encodings.
	encoding int
}

// Simple is the protocol of a client that asks for none of the built-in ones.
var Simple = &Protocol{Codec: bareCodec{}}

// BuiltIn holds the other protocols by name.
var BuiltIn = map[string]*Protocol{
	"json.webpubsub.azure.v1":              {jsonCodec{}, false, 1},
	"json.reliable.webpubsub.azure.v1":     {jsonCodec{}, true, 1},
	"protobuf.webpubsub.azure.v1":          {protobufCodec{}, false, 2},
	"protobuf.reliable.webpubsub.azure.v1": {protobufCodec{}, true, 2},
}

// Message encodes a message, once for all the receivers that share a format.
func (p *Protocol) Message(m *broker.Message) *socket.Frame {
	f, encoded := m.Encodings[p.encoding].(*socket.Frame)
	if !encoded {
		f = p.message(m.Publication)
		failure := m.Stream.GetError()
		f.Billed = len(m.Data)
		if failure.GetName() == userErrorName {
			f.Billed += len(failure.Message) + len(failure.UserCode)
		}
		f.Expires = m.Expires
		m.Encodings[p.encoding] = f
	}
	return f
}

func malformed(format string, args ...any) error {
	return &socket.Violation{Code: ws.StatusInvalidFramePayloadData, Reason: "Invalid frame: " + fmt.Sprintf(format, args...)}
}

func wrongOp(wanted string) error {
	return &socket.Violation{Code: ws.StatusUnsupportedData, Reason: "This subprotocol takes only " + wanted + " frames."}
}
