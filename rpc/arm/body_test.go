package arm

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func TestNoWorkIsSpentOnUnknownFieldsAfterTheFirst(t *testing.T) {
	members := map[string]any{}
	for n := range 2000 {
		members["field"+strconv.Itoa(n)] = true
	}
	var err error
	allocations := testing.AllocsPerRun(1, func() { err = field{value: members, first: new(error)}.object("name").err() })
	if err == nil || !strings.Contains(err.Error(), "field0 is not a field") || allocations > 100 {
		t.Errorf("got %v, after %.0f allocations", err, allocations)
	}
}

var readers = []func(r *request) (proto.Message, error){
	func(r *request) (proto.Message, error) { return r.readScheduler() },
	func(r *request) (proto.Message, error) { return r.readPubSubHub() },
	func(r *request) (proto.Message, error) {
		edits, err := r.readPubSub(nil)
		return &adminv1.UpdatePubSubRequest{Edits: edits}, err
	},
	func(r *request) (proto.Message, error) {
		body := r.body("rules")
		policy := readRetention(body.get("rules"))
		return policy, body.err()
	},
}

// A body is refused as the caller's fault, in few words, or else it is JSON and gives a change that can be stored.
func FuzzBody(f *testing.F) {
	for _, seed := range []string{
		`{"location":"west","tags":{"a":"b"},"properties":{"ipAllowlist":["10.0.0.0/8"],"sku":{"name":"Dedicated","capacity":2}}}`,
		`{"properties":{"anonymousConnectPolicy":"Allow","eventHandlers":[{"urlTemplate":"http://a/{event}","systemEvents":["connect"]}]}}`,
		"\ufeff" + `{"Location":"\ud800","sku":{"name":"Premium_P1","capacity":1e1},"properties":{"networkACLs":{"ipRules":[{"value":"::/0"}]},` +
			`"liveTraceConfiguration":{"enabled":true,"categories":[{"name":"MessagingLogs","enabled":"true"}]}}}`,
		`{"rules":[{"retentionPeriodInDays":3,"orchestrationState":"failed"},null]}`,
		`{"tags":{},"TAGS":null}`, `[]`, "{\"location\":\"\xff\"}",
	} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, text string, replacing bool) {
		method := map[bool]string{true: http.MethodPut, false: http.MethodPatch}[replacing]
		for _, read := range readers {
			change, err := read(&request{Request: &http.Request{Method: method, Body: io.NopCloser(strings.NewReader(text))}})
			if err != nil {
				if refused, ok := errors.AsType[*refusal](err); !ok || refused.status/100 != 4 || len(refused.Message) > 1000 {
					t.Fatalf("the refusal is %#v", err)
				}
			} else if _, err := proto.Marshal(change); err != nil || !json.Valid([]byte(strings.TrimPrefix(text, "\ufeff"))) {
				t.Fatalf("it was read as %v: %v", change, err)
			}
		}
	})
}
