package frame

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gobwas/ws"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

var (
	// Users' JSON is passed on as it is, so it may hold whatever browsers accept: repeated names and lone surrogates.
	lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

	kinds = map[string]Kind{
		"joinGroup": JoinGroup, "leaveGroup": LeaveGroup, "sendToGroup": SendToGroup, "event": Event,
		"sequenceAck": SequenceAck, "ping": Ping, "invoke": Invoke, "cancelInvocation": CancelInvocation,
		"streamData": StreamData, "streamEnd": StreamEnd,
		"setGroupState": GroupState, "subscribeGroupState": GroupState, "unsubscribeGroupState": GroupState,
	}
	dataTypes     = map[string]peerv1.DataType{"": JSON, "json": JSON, "text": Text, "binary": Binary, "protobuf": Protobuf}
	dataTypeNames = map[peerv1.DataType]string{JSON: "json", Text: "text", Binary: "binary", Protobuf: "protobuf"}
)

type jsonCodec struct{}

type jsonRequest struct {
	Type             string            `json:"type"`
	Group            string            `json:"group"`
	Event            string            `json:"event"`
	Target           string            `json:"target"`
	InvocationID     string            `json:"invocationId"`
	StreamID         string            `json:"streamId"`
	AckID            *uint64           `json:"ackId"`
	SequenceID       uint64            `json:"sequenceId"`
	NoEcho           bool              `json:"noEcho"`
	TTLSeconds       uint32            `json:"ttlSeconds"`
	DataType         string            `json:"dataType"`
	Data             jsontext.Value    `json:"data"`
	Metadata         map[string]string `json:"metadata"`
	StreamSequenceID uint64            `json:"streamSequenceId"`
	Stream           *struct {
		ID         string  `json:"streamId"`
		IdleMillis *uint32 `json:"idleTimeoutMs"`
	} `json:"stream"`
	Error *jsonStreamError `json:"error"`
}

type jsonStreamError struct {
	Name     string `json:"name"`
	Message  string `json:"message,omitempty"`
	UserCode string `json:"userErrorCode,omitempty"`
}

type jsonStreamPart struct {
	ID       string           `json:"streamId"`
	Sequence uint64           `json:"streamSequenceId"`
	Last     bool             `json:"endOfStream,omitzero"`
	Error    *jsonStreamError `json:"error,omitzero"`
}

func (jsonCodec) Decode(op ws.OpCode, message []byte) (*Request, error) {
	if op != ws.OpText {
		return nil, wrongOp("text")
	}
	var in jsonRequest
	if err := json.Unmarshal(message, &in, lenient); err != nil {
		return nil, malformed("%.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	r := &Request{
		Kind: kinds[in.Type], Group: in.Group, Event: in.Event, ID: in.InvocationID, AckID: in.AckID,
		Sequence: in.SequenceID, NoEcho: in.NoEcho, TTLSeconds: in.TTLSeconds, Payload: Payload{Metadata: in.Metadata},
	}
	switch {
	case r.Kind == 0:
		return nil, malformed("there is no type %.40q", in.Type)
	case r.Kind == Invoke && in.Target != "" && in.Target != "event":
		return nil, malformed(`the target of an invocation must be "event"`)
	case r.IsStream():
		r.ID = in.StreamID
		r.Sequence = in.StreamSequenceID
		if in.Error != nil {
			r.StreamError = userError(in.Error.Message, in.Error.UserCode)
		}
	case in.Stream != nil && r.Kind != SendToGroup:
		return nil, malformed("only sendToGroup can start a stream")
	case in.Stream != nil:
		r.Kind = StreamStart
		r.ID = in.Stream.ID
		r.IdleMillis = in.Stream.IdleMillis
	}
	if len(in.Data) > 0 && in.Data.Kind() != 'n' {
		var err error
		r.Type, r.Data, err = decodeData(in.DataType, in.Data)
		if err != nil {
			return nil, err
		}
	}
	return checked(r)
}

func decodeData(name string, data jsontext.Value) (peerv1.DataType, []byte, error) {
	dataType := dataTypes[strings.ToLower(name)]
	switch {
	case dataType == 0:
		return 0, nil, malformed("dataType is json, text, binary or protobuf")
	case dataType == JSON:
		return JSON, data, nil
	case data.Kind() != '"':
		return 0, nil, malformed("data of the type %s must be a string", name)
	}
	text := data[1 : len(data)-1]
	if bytes.IndexByte(text, '\\') >= 0 {
		text, _ = jsontext.AppendUnquote(nil, data) // A lone surrogate is replaced.
	}
	if dataType == Text {
		return Text, text, nil
	}
	decoded, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return 0, nil, malformed("data of the type %s must be in base64", name)
	}
	return dataType, decoded, nil
}

func appendQuoted[T string | []byte](dst []byte, text T) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // Bytes that are not UTF-8 are replaced.
	return dst
}

func appendData(dst []byte, dataType peerv1.DataType, data []byte) []byte {
	dst = append(append(append(dst, `,"dataType":"`...), dataTypeNames[dataType]...), `","data":`...)
	switch dataType {
	case JSON:
		return append(dst, data...)
	case Text:
		if needsNoEscape(data) {
			return append(append(append(dst, '"'), data...), '"')
		}
		return appendQuoted(dst, data)
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

// needsNoEscape looks at eight bytes at a time. Quoting looks at one, which was a tenth of a small group's whole cost.
func needsNoEscape(text []byte) bool {
	const ones = 0x0101010101010101
	var control uint64
	rest := text
	for ; len(rest) >= 8; rest = rest[8:] {
		word := binary.LittleEndian.Uint64(rest)
		control |= (word - ' '*ones) &^ word // A byte's top bit is set only if some byte is below a space.
	}
	return control&(0x80*ones) == 0 && !slices.ContainsFunc(rest, func(b byte) bool { return b < ' ' }) &&
		bytes.IndexByte(text, '"') < 0 && bytes.IndexByte(text, '\\') < 0 && utf8.Valid(text)
}

func appendUser(dst []byte, user string) []byte {
	if user == "" {
		return append(dst, "null"...)
	}
	return appendQuoted(dst, user)
}

func appendValue(dst []byte, name string, value any) []byte {
	encoded, _ := json.Marshal(value, lenient) // Structs and maps of strings cannot fail.
	return append(append(appendQuoted(append(dst, ','), name), ':'), encoded...)
}

func object(members []byte) *socket.Frame {
	return &socket.Frame{Op: ws.OpText, Body: append(members, '}')}
}

// openMessage begins a message's object, which lets the rest be shared whatever its sequence number.
func openMessage(dst []byte, sequence uint64) []byte {
	if sequence == 0 {
		return append(dst, '{')
	}
	return append(strconv.AppendUint(append(dst, `{"sequenceId":`...), sequence, 10), ',')
}

func (c jsonCodec) message(p *peerv1.Publication) *socket.Frame {
	group := p.Audience.GetGroup()
	body := make([]byte, 0, len(p.Data)+len(group)+len(p.FromUser)+112)
	if group == "" {
		body = append(body, `"type":"message","from":"server"`...)
	} else {
		body = appendUser(append(body, `"type":"message","from":"group","fromUserId":`...), p.FromUser)
		body = appendQuoted(append(body, `,"group":`...), group)
	}
	if len(p.Metadata) > 0 {
		body = appendValue(body, "metadata", p.Metadata)
	}
	if part := p.Stream; part != nil {
		stream := jsonStreamPart{ID: part.Id, Sequence: part.Sequence, Last: part.Last}
		if e := part.Error; e != nil {
			stream.Error = &jsonStreamError{e.Name, e.Message, e.UserCode}
		}
		body = appendValue(body, "stream", stream)
	}
	return c.MessageOf(append(appendData(body, p.DataType, p.Data), '}'))
}

func (jsonCodec) MessageOf(body []byte) *socket.Frame {
	return &socket.Frame{Op: ws.OpText, Body: body, Lead: openMessage}
}

func (jsonCodec) Connected(connection, user, reconnectionToken string) *socket.Frame {
	body := appendUser([]byte(`{"type":"system","event":"connected","userId":`), user)
	body = appendValue(body, "connectionId", connection)
	if reconnectionToken != "" {
		body = appendValue(body, "reconnectionToken", reconnectionToken)
	}
	return object(body)
}

func (jsonCodec) Disconnected(reason string) *socket.Frame {
	return object(appendQuoted([]byte(`{"type":"system","event":"disconnected","message":`), reason))
}

func appendOutcome(dst []byte, failure *Failure) []byte {
	if failure == nil {
		return append(dst, `,"success":true`...)
	}
	return appendValue(append(dst, `,"success":false`...), "error", failure)
}

func (jsonCodec) Ack(id uint64, failure *Failure) *socket.Frame {
	return object(appendOutcome(strconv.AppendUint(append(make([]byte, 0, 64), `{"type":"ack","ackId":`...), id, 10), failure))
}

func (jsonCodec) Pong() *socket.Frame { return object([]byte(`{"type":"pong"`)) }

func (jsonCodec) InvokeResponse(id string, reply Payload, failure *Failure) *socket.Frame {
	body := appendOutcome(appendQuoted([]byte(`{"type":"invokeResponse","invocationId":`), id), failure)
	if len(reply.Data) > 0 {
		body = appendData(body, reply.Type, reply.Data)
	}
	f := object(body)
	f.Billed = len(reply.Data)
	return f
}

func (jsonCodec) StreamAck(id string, expected uint64, failure *Failure) *socket.Frame {
	body := []byte(`{"type":"streamAck"`)
	if failure != nil {
		body = appendValue([]byte(`{"type":"streamNack"`), "name", failure.Name)
		body = appendValue(body, "message", failure.Message)
	}
	body = appendQuoted(append(body, `,"streamId":`...), id)
	return object(strconv.AppendUint(append(body, `,"expectedSequenceId":`...), expected, 10))
}

func (jsonCodec) StreamClosed(id string, failure *Failure) *socket.Frame {
	body := appendQuoted([]byte(`{"type":"streamClosed","streamId":`), id)
	if failure != nil {
		body = appendValue(body, "error", failure)
	}
	return object(body)
}
