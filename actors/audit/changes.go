package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/perdure-dev/perdure/actors/limit"
)

const detailBytes = 1000

// Detail joins what Changes and ChangedFields return.
func Detail(changes []string) string { return limit.Clip(strings.Join(changes, ", "), detailBytes) }

// ChangedFields names the fields in which two messages of one type differ, but for some. The first may be nil.
func ChangedFields(before, after proto.Message, except ...string) (names []string) {
	for _, field := range differing(before, after, except) {
		names = append(names, string(field.Name()))
	}
	return names
}

// Changes is ChangedFields with the new value of each plain field. It is for messages in which those hold no secret.
func Changes(before, after proto.Message, except ...string) (changes []string) {
	for _, field := range differing(before, after, except) {
		changes = append(changes, describe(field, after.ProtoReflect().Get(field)))
	}
	return changes
}

func differing(before, after proto.Message, except []string) (fields []protoreflect.FieldDescriptor) {
	old, changed := before.ProtoReflect(), after.ProtoReflect()
	all := changed.Descriptor().Fields()
	for i := range all.Len() {
		field := all.Get(i)
		isSame := old.Has(field) == changed.Has(field) && (!old.Has(field) || old.Get(field).Equal(changed.Get(field)))
		if !isSame && !slices.Contains(except, string(field.Name())) {
			fields = append(fields, field)
		}
	}
	return fields
}

func describe(field protoreflect.FieldDescriptor, value protoreflect.Value) string {
	name := string(field.Name())
	span, isSpan := strings.CutSuffix(name, "_nanos")
	switch {
	case field.IsList(), field.Message() != nil:
		return name
	case isSpan:
		return fmt.Sprintf("%s=%v", span, time.Duration(value.Int()))
	case field.Enum() != nil:
		whole := string(field.Enum().Values().ByNumber(value.Enum()).Name())
		return name + "=" + strings.ToLower(whole[strings.LastIndex(whole, "_")+1:])
	}
	return fmt.Sprintf("%s=%v", name, value)
}
