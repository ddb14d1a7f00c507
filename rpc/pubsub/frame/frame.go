// Package frame translates between Web PubSub's subprotocols and the server's own terms.
//
// Whatever Decode returns has been checked, so it can be encoded for every other subprotocol.
package frame

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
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

const (
	// MaxTTLSeconds is the longest time to live that a message may ask for.
	MaxTTLSeconds = 300
	maxGroupRunes = 1024
)

// Kind is what a request asks for.
type Kind uint8

// The kinds of request. Stream and GroupState are understood only so that they can be refused.
const (
	JoinGroup Kind = iota + 1
	LeaveGroup
	SendToGroup
	Event
	SequenceAck
	Ping
	Invoke
	CancelInvocation
	Stream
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
	ID         string
	AckID      *uint64
	Sequence   uint64
	NoEcho     bool
	TTLSeconds uint32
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
	StreamClosed(id string, failure *Failure) *socket.Frame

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
		f.Billed, f.Expires = len(m.Data), m.Expires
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

var eventName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]{0,127}$`)

// checked applies the rules that all formats share.
func checked(r *Request) (*Request, error) {
	var err error
	switch {
	case r.Kind == JoinGroup || r.Kind == LeaveGroup || r.Kind == SendToGroup:
		err = CheckGroup(r.Group)
	case (r.Kind == Event || r.Kind == Invoke) && !eventName.MatchString(r.Event):
		err = errors.New("an event's name is a letter and then at most 127 letters, digits, dots, dashes or underscores")
	case (r.Kind == Invoke || r.Kind == CancelInvocation) && r.ID == "":
		err = errors.New("invocationId is missing")
	}
	if (r.Kind == SendToGroup || r.Kind == Event) && r.Type == 0 {
		err = errors.New("data is missing")
	}
	if r.TTLSeconds > MaxTTLSeconds {
		err = fmt.Errorf("ttlSeconds is at most %d", MaxTTLSeconds)
	}
	if err = errors.Join(err, CheckMetadata(r.Metadata)); err != nil {
		return nil, malformed("%v", err)
	}
	return r, nil
}

// CheckGroup checks a group's name.
func CheckGroup(name string) error {
	if strings.TrimSpace(name) == "" || utf8.RuneCountInString(name) > maxGroupRunes || !utf8.ValidString(name) {
		return fmt.Errorf("a group's name has 1 to %d characters, not all of them spaces", maxGroupRunes)
	}
	return nil
}

// CheckData refuses data that is not what its type says.
func CheckData(dataType peerv1.DataType, data []byte) error {
	switch {
	case dataType == Text && !utf8.Valid(data):
		return errors.New("the text is not UTF-8")
	case dataType == JSON && (!utf8.Valid(data) || !jsontext.Value(data).IsValid(lenient)):
		return errors.New("the data is not JSON in UTF-8")
	}
	return nil
}

var metadataKey = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]{1,256}$")

// CheckMetadata refuses metadata that could not travel as HTTP headers.
func CheckMetadata(metadata map[string]string) error {
	total := 0
	for key, value := range metadata {
		total += len(key) + len(value)
		unprintable := strings.ContainsFunc(value, func(r rune) bool { return r > unicode.MaxASCII || unicode.IsControl(r) })
		if !metadataKey.MatchString(key) || unprintable || len(value) > 1024 || total > 8<<10 {
			return errors.New("metadata is printable ASCII: at most 256 bytes in a key, 1,024 in a value and 8 KiB in all")
		}
	}
	return nil
}

// bareCodec carries payloads and nothing else.
type bareCodec struct{}

func (bareCodec) Decode(op ws.OpCode, message []byte) (*Request, error) {
	r := &Request{Kind: Event, Event: "message", Payload: Payload{Type: Binary, Data: message}}
	if op == ws.OpText {
		r.Type = Text
	}
	return r, nil
}

func (bareCodec) message(p *peerv1.Publication) *socket.Frame {
	if p.DataType == JSON || p.DataType == Text {
		return &socket.Frame{Op: ws.OpText, Body: p.Data}
	}
	return &socket.Frame{Op: ws.OpBinary, Body: p.Data}
}

func (bareCodec) Connected(_, _, _ string) *socket.Frame                 { return nil }
func (bareCodec) Disconnected(string) *socket.Frame                      { return nil }
func (bareCodec) Ack(uint64, *Failure) *socket.Frame                     { return nil }
func (bareCodec) Pong() *socket.Frame                                    { return nil }
func (bareCodec) InvokeResponse(string, Payload, *Failure) *socket.Frame { return nil }
func (bareCodec) StreamClosed(string, *Failure) *socket.Frame            { return nil }
