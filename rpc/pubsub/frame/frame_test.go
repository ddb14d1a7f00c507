package frame

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/gobwas/ws"
	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/cluster/broker"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	wire "github.com/perdure-dev/perdure/proto/perdure/subprotocol/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

const toGroup = `{"type":"sendToGroup","group":"g",`

var (
	payloads = map[string]Payload{
		toGroup + `"data": {"a": 1.0} }`:                       {Type: JSON, Data: []byte(`{"a": 1.0}`)},
		toGroup + `"data":"x","dataType":null,"more":[]}`:      {Type: JSON, Data: []byte(`"x"`)},
		toGroup + `"data":"","dataType":"text"}`:               {Type: Text},
		toGroup + `"data":"\"\u00e9\ud800","dataType":"Text"}`: {Type: Text, Data: []byte("\"é\uFFFD")},
		toGroup + `"data":"\/w==","dataType":"binary"}`:        {Type: Binary, Data: []byte{0xff}},
	}

	malformations = map[string]string{
		``:                     "EOF",
		`[]`:                   "array",
		`{"type":"ping"} {}`:   "after top-level value",
		`{"type":"PING"}`:      "no type",
		`{"type":"joinGroup"}`: "a group's name",
		`{"type":"joinGroup","group":"g","ackId":-1}`:                "ackId",
		`{"type":"joinGroup","group":"g","ackId":1.5}`:               "ackId",
		`{"type":"event","event":"a b","data":1}`:                    "an event's name",
		`{"type":"invoke","event":"e"}`:                              "invocationId",
		toGroup + `"data":null}`:                                     "data is missing",
		toGroup + `"data":1,"dataType":"text"}`:                      "must be a string",
		toGroup + `"data":"!","dataType":"binary"}`:                  "base64",
		toGroup + `"data":1,"dataType":"xml"}`:                       "dataType is",
		toGroup + `"data":1,"ttlSeconds":301}`:                       "at most 300",
		toGroup + `"data":1,"metadata":{"a":"b\r\nc:"}}`:             "printable ASCII",
		`{"type":"streamData","streamSequenceId":1,"data":1}`:        "streamId has",
		`{"type":"streamData","streamId":"s","streamSequenceId":-1}`: "streamSequenceId",
		`{"type":"streamEnd","streamId":"s","error":"no"}`:           "error",
		`{"type":"event","event":"e","stream":{"streamId":"s"}}`:     "only sendToGroup",
		`{"type":"sendToGroup","stream":{"streamId":"s"}}`:           "a group's name",
		toGroup + `"stream":{}}`:                                     "streamId has",
		toGroup + `"stream":{"streamId":"s","idleTimeoutMs":-1}}`:    "idleTimeoutMs",
	}

	streamFrames = []string{
		toGroup + `"noEcho":true,"stream":{"streamId":"s","idleTimeoutMs":5}}`,
		`{"type":"streamData","streamId":"\"\ud800"}`,
		`{"type":"streamData","streamId":"s","streamSequenceId":18446744073709551615,"dataType":"binary","data":"AA=="}`,
		`{"type":"streamEnd","streamId":"s"}`,
		`{"type":"streamEnd","streamId":"s","error":{"name":"Forbidden","message":"\ud800\n","userErrorCode":"E"}}`,
	}
)

func TestJSONPayloadsAreDecoded(t *testing.T) {
	for text, want := range payloads {
		if r, err := (jsonCodec{}).Decode(ws.OpText, []byte(text)); err != nil || r.Type != want.Type || !bytes.Equal(r.Data, want.Data) {
			t.Errorf("%s: got %+v, %v", text, r, err)
		}
	}
}

func TestMalformedJSONFramesAreRefusedWithTheirCause(t *testing.T) {
	check := func(text, words string) {
		_, err := jsonCodec{}.Decode(ws.OpText, []byte(text))
		if v, ok := errors.AsType[*socket.Violation](err); !ok || v.Code != ws.StatusInvalidFramePayloadData || !strings.Contains(v.Reason, words) {
			t.Errorf("%.80s: got %v, want %q", text, err, words)
		}
	}
	for text, words := range malformations {
		check(text, words)
	}
	check(toGroup+`"data":`+strings.Repeat("[", 500_000), "Invalid frame")
}

// checkDecoding holds a codec to the package's promise: what it accepts reaches every kind of client intact.
func checkDecoding(t *testing.T, codec Codec, op ws.OpCode, input []byte) {
	r, err := codec.Decode(op, input)
	if err != nil {
		if _, ok := errors.AsType[*socket.Violation](err); !ok {
			t.Fatalf("%v has no close code", err)
		}
		return
	}
	if r.IsStream() {
		checkStreamFrame(t, r)
	}
	if r.Kind != SendToGroup {
		return
	}
	message := broker.NewMessage(&peerv1.Publication{Audience: &peerv1.Audience{Group: r.Group}, DataType: r.Type, Data: r.Data, Metadata: r.Metadata})
	if _, err := proto.Marshal(message.Publication); err != nil {
		t.Fatalf("it cannot go to another node: %v", err)
	}
	encoded := func(name string) []byte {
		f := BuiltIn[name].Message(message)
		if f.Billed != len(r.Data) {
			t.Fatalf("%d bytes are billed as %d", len(r.Data), f.Billed)
		}
		return append(f.Lead(nil, 300), f.Body...)
	}

	// A message has the fields of the request that made it.
	asJSON := encoded("json.reliable.webpubsub.azure.v1")
	again, err := jsonCodec{}.Decode(ws.OpText, bytes.Replace(asJSON, []byte(`"message"`), []byte(`"sendToGroup"`), 1))
	if null := r.Type == JSON && string(bytes.TrimSpace(r.Data)) == "null"; !null && (err != nil || !utf8.Valid(asJSON) ||
		again.Sequence != 300 || again.Group != r.Group || again.Type != r.Type || !bytes.Equal(bytes.TrimSpace(again.Data), bytes.TrimSpace(r.Data))) {
		t.Fatalf("%+v became %s: %v", r, asJSON, err)
	}
	var down wire.Downstream
	err = proto.Unmarshal(encoded("protobuf.reliable.webpubsub.azure.v1"), &down)
	if d := down.GetDelivery(); err != nil || d.GetSequenceId() != 300 || d.GetGroup() != r.Group || !bytes.Equal(payloadOf(d.Data, nil).Data, r.Data) {
		t.Fatalf("%+v became %v: %v", r, &down, err)
	}
}

// checkStreamFrame checks that a stream's id, number and error reach its publisher and its receivers, in both formats.
func checkStreamFrame(t *testing.T, r *Request) {
	part := &peerv1.StreamPart{Id: r.ID, Sequence: r.Sequence, Last: r.Kind == StreamEnd, Error: r.StreamError}
	message := broker.NewMessage(&peerv1.Publication{Audience: &peerv1.Audience{Group: "g"}, DataType: cmp.Or(r.Type, Text), Data: r.Data, Stream: part})
	if _, err := proto.Marshal(message.Publication); err != nil {
		t.Fatalf("it cannot go to another node: %v", err)
	}
	// Each message takes the way of a handover.
	moved := func(p *Protocol) []byte {
		f := p.MessageOf(p.Message(message).Body)
		return append(f.Lead(nil, 300), f.Body...)
	}
	want := fmt.Sprintf("%q %d %t %q %q %q", part.Id, part.Sequence, part.Last, part.Error.GetName(), part.Error.GetMessage(), part.Error.GetUserCode())

	var asJSON struct {
		Stream jsonStreamPart `json:"stream"`
	}
	err := json.Unmarshal(moved(BuiltIn["json.reliable.webpubsub.azure.v1"]), &asJSON, lenient)
	s, e := asJSON.Stream, cmp.Or(asJSON.Stream.Error, new(jsonStreamError))
	if got := fmt.Sprintf("%q %d %t %q %q %q", s.ID, s.Sequence, s.Last, e.Name, e.Message, e.UserCode); err != nil || got != want {
		t.Fatalf("%s became %s in JSON: %v", want, got, err)
	}
	var down wire.Downstream
	err = proto.Unmarshal(moved(BuiltIn["protobuf.reliable.webpubsub.azure.v1"]), &down)
	info := down.GetDelivery().GetStream()
	got := fmt.Sprintf("%q %d %t %q %q %q", info.GetStreamId(), info.GetStreamSequenceId(), info.GetEndOfStream(),
		info.GetError().GetName(), info.GetError().GetMessage(), info.GetError().GetUserErrorCode())
	if err != nil || got != want {
		t.Fatalf("%s became %s in protobuf: %v", want, got, err)
	}

	for _, failure := range []*Failure{nil, {Name: "BadRequest", Message: "no"}} {
		for _, answer := range []*socket.Frame{jsonCodec{}.StreamAck(r.ID, r.Sequence, failure), jsonCodec{}.StreamClosed(r.ID, failure)} {
			var named jsonStreamPart
			if err := json.Unmarshal(answer.Body, &named); err != nil || named.ID != r.ID {
				t.Fatalf("the answer for %q is %s: %v", r.ID, answer.Body, err)
			}
		}
	}
}

func FuzzJSON(f *testing.F) {
	for _, text := range streamFrames {
		if _, err := (jsonCodec{}).Decode(ws.OpText, []byte(text)); err != nil {
			f.Fatalf("%s: %v", text, err)
		}
		f.Add(text)
	}
	for text := range payloads {
		f.Add(text)
	}
	for text := range malformations {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkDecoding(t, jsonCodec{}, ws.OpText, []byte(strings.ToValidUTF8(text, ""))) // The socket refuses the rest.
	})
}

func FuzzProtobuf(f *testing.F) {
	for _, data := range []*wire.Data{
		nil, {Kind: &wire.Data_Text{Text: "\"é"}}, {Kind: &wire.Data_Json{Json: "[1]"}}, {Kind: &wire.Data_Json{Json: `1,"from":"server"`}},
		{Kind: &wire.Data_Binary{Binary: []byte{0xff}}}, {Kind: &wire.Data_Protobuf{Protobuf: []byte{0x0a, 0}}},
	} {
		seed, _ := proto.Marshal(&wire.Upstream{Kind: &wire.Upstream_SendToGroup{SendToGroup: &wire.SendToGroup{Group: "g", Data: data}}})
		f.Add(seed)
	}
	text := &wire.Data{Kind: &wire.Data_Text{Text: "x"}}
	for _, frame := range []*wire.Upstream{
		{Kind: &wire.Upstream_SendToGroup{SendToGroup: &wire.SendToGroup{Group: "g", Stream: &wire.StreamStart{StreamId: "s", IdleTimeoutMs: new(uint32(5))}}}},
		{Kind: &wire.Upstream_StreamData{StreamData: &wire.StreamData{StreamId: "s", StreamSequenceId: new(uint64(1)), Data: text}}},
		{Kind: &wire.Upstream_StreamEnd{StreamEnd: &wire.StreamEnd{StreamId: "s", Error: &wire.StreamEnd_Error{Message: "m", UserErrorCode: "c"}}}},
		{Kind: &wire.Upstream_Invoke{Invoke: &wire.Invoke{Event: "e", InvocationId: "i", Data: text}}},
		{Kind: &wire.Upstream_CancelInvocation{CancelInvocation: &wire.CancelInvocation{InvocationId: "i"}}},
		{Kind: &wire.Upstream_SetGroupState{SetGroupState: &wire.Membership{Group: "g", AckId: new(uint64(1))}}},
	} {
		seed, _ := proto.Marshal(frame)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input []byte) { checkDecoding(t, protobufCodec{}, ws.OpBinary, input) })
}
