package actors_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/actors"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
)

// Scripts write messages as JSON in which words need no quotes. T+5s is a time, x*9 is nine x's,
// id3 is the third id that was generated, and an orchestration's status goes without its prefix.

var (
	word      = regexp.MustCompile(`"[^"]*"|[^\s{}\[\]:,"]+`)
	literal   = regexp.MustCompile(`^(".*|true|false|-?\d+)$`)
	repeated  = regexp.MustCompile(`^(.)\*(\d+)$`)
	shortID   = regexp.MustCompile(`^id(\d+)$`)
	generated = regexp.MustCompile(`^0{8}[-0-9a-f]{24,28}$`)
)

const statusPrefix = "ORCHESTRATION_STATUS_"

func parse[M proto.Message](text string, message M) (M, error) {
	return message, protojson.Unmarshal([]byte(word.ReplaceAllStringFunc("{"+text+"}", expand)), message)
}

func expand(w string) string {
	if literal.MatchString(w) {
		return w
	}
	if m := repeated.FindStringSubmatch(w); m != nil {
		count, _ := strconv.Atoi(m[2])
		return `"` + strings.Repeat(m[1], count) + `"`
	}
	if m := shortID.FindStringSubmatch(w); m != nil {
		number, _ := strconv.Atoi(m[1])
		w = fmt.Sprintf("%032x", number)
	} else if after, err := time.ParseDuration(strings.TrimPrefix(w, "T")); err == nil && w[0] == 'T' {
		w = time.UnixMicro(epoch).Add(after).UTC().Format(time.RFC3339Nano)
	} else if _, ok := pb.OrchestrationStatus_value[statusPrefix+w]; ok {
		w = statusPrefix + w
	}
	return strconv.Quote(w)
}

func show(value any) string {
	switch v := value.(type) {
	case []*pb.HistoryEvent:
		kinds := make([]string, len(v))
		for i, event := range v {
			m := event.ProtoReflect()
			if kinds[i] = m.WhichOneof(m.Descriptor().Oneofs().Get(0)).JSONName(); event.EventId >= 0 {
				kinds[i] += fmt.Sprint("#", event.EventId)
			}
		}
		return strings.Join(kinds, " ")
	case *timestamppb.Timestamp:
		return "T+" + (time.Duration(actors.Micros(v)-epoch) * time.Microsecond).String()
	case *wrapperspb.StringValue:
		return show(v.Value)
	case proto.Message:
		return "{" + showFields(v.ProtoReflect()) + "}"
	case protoreflect.Message:
		return show(v.Interface())
	case string:
		return showText(v)
	}
	return fmt.Sprint(value)
}

func showText(text string) string {
	if generated.MatchString(text) {
		number, _ := strconv.ParseInt(text[len(text)-8:], 16, 64)
		return fmt.Sprint("id", number)
	}
	if rest := strings.TrimLeft(text, "x"); len(text)-len(rest) > 20 {
		return fmt.Sprint("x*", len(text)-len(rest), rest)
	}
	if text == "" || word.FindString(text) != text {
		return strconv.Quote(text)
	}
	return text
}

func showFields(m protoreflect.Message) string {
	var parts []string
	for i := range m.Descriptor().Fields().Len() {
		field := m.Descriptor().Fields().Get(i)
		if !m.Has(field) || field.Name() == "eventId" && m.Get(field).Int() == -1 {
			continue
		}
		var items []string
		var text string
		switch value := m.Get(field); {
		case field.IsMap():
			for key, item := range value.Map().Range {
				items = append(items, key.String()+": "+show(item.Interface()))
			}
			slices.Sort(items)
			text = "{" + strings.Join(items, ", ") + "}"
		case field.IsList():
			for j := range value.List().Len() {
				items = append(items, show(value.List().Get(j).Interface()))
			}
			text = "[" + strings.Join(items, ", ") + "]"
		case field.Enum() != nil:
			text = strings.TrimPrefix(string(field.Enum().Values().ByNumber(value.Enum()).Name()), statusPrefix)
		default:
			text = show(value.Interface())
		}
		parts = append(parts, field.JSONName()+": "+text)
	}
	return strings.Join(parts, ", ")
}
