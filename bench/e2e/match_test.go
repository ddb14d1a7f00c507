package e2e

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/perdure-dev/perdure/bench/harness"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
)

func parse(t *testing.T, schema protoreflect.MessageDescriptor, text string) proto.Message {
	t.Helper()
	kind, err := protoregistry.GlobalTypes.FindMessageByName(schema.FullName())
	harness.Check(t, err)
	message := kind.New().Interface()
	harness.Check(t, prototext.Unmarshal([]byte(text), message))
	return message
}

// expect fails the test unless got has every field that the text sets. Lists must have the same length; maps,
// wrappers and times must be equal. A scalar's zero value cannot be asked for.
func expect(t *testing.T, got proto.Message, format string, args ...any) {
	t.Helper()
	want := parse(t, got.ProtoReflect().Descriptor(), fmt.Sprintf(format, args...))
	if !covers(got.ProtoReflect(), want.ProtoReflect()) {
		t.Fatalf("\n got {%s}\nwant {%s}", brief(got), brief(want))
	}
}

func covers(got, want protoreflect.Message) bool {
	if want.Descriptor().ParentFile().Package() == "google.protobuf" {
		return proto.Equal(got.Interface(), want.Interface())
	}
	all := got.IsValid()
	want.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil || field.IsMap():
			all = got.Get(field).Equal(value)
		case field.IsList():
			list := got.Get(field).List()
			all = list.Len() == value.List().Len()
			for i := 0; all && i < list.Len(); i++ {
				all = covers(list.Get(i).Message(), value.List().Get(i).Message())
			}
		default:
			all = covers(got.Get(field).Message(), value.Message())
		}
		return all
	})
	return all
}

// kinds names the events' types, with spaces between.
func kinds(events []*dt.HistoryEvent) string {
	names := make([]string, len(events))
	for i, event := range events {
		message := event.ProtoReflect()
		names[i] = string(message.WhichOneof(message.Descriptor().Oneofs().Get(0)).Name())
	}
	return strings.Join(names, " ")
}

func equal[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\n got %s\nwant %s", what, brief(got), brief(want))
	}
}

func brief(value any) string {
	text := fmt.Sprint(value)
	if len(text) > 2000 {
		return fmt.Sprintf("%s... (%d bytes)", text[:2000], len(text))
	}
	return text
}

func hasCode(err error, code codes.Code) bool { return status.Code(err) == code }
