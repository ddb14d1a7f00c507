package frame

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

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
		`{"type":"joinGroup","group":"g","ackId":-1}`:    "ackId",
		`{"type":"joinGroup","group":"g","ackId":1.5}`:   "ackId",
		`{"type":"event","event":"a b","data":1}`:        "an event's name",
		`{"type":"invoke","event":"e"}`:                  "invocationId",
		toGroup + `"data":null}`:                         "data is missing",
		toGroup + `"data":1,"dataType":"text"}`:          "must be a string",
		toGroup + `"data":"!","dataType":"binary"}`:      "base64",
		toGroup + `"data":1,"dataType":"xml"}`:           "dataType is",
		toGroup + `"data":1,"ttlSeconds":301}`:           "at most 300",
		toGroup + `"data":1,"metadata":{"a":"b\r\nc:"}}`: "printable ASCII",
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

func FuzzJSON(f *testing.F) {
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
	f.Fuzz(func(t *testing.T, input []byte) { checkDecoding(t, protobufCodec{}, ws.OpBinary, input) })
}
