package pubsub

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/coder/websocket"

	"github.com/perdure-dev/perdure/bench/harness"
)

func TestTheTraceSaysWhatHappenedAndEndsWhenItIsTurnedOff(t *testing.T) {
	instance, nodes := start(t)
	instance.cli("pubsub update NAME --live-trace messaging")
	address := instance.Endpoint(nodes[1]) + "/livetrace"
	watcher, _ := TryDial(t, nodes[1], address+"?access_token="+instance.Token(address, nil), Simple)
	traces := func(want string) {
		t.Helper()
		var event struct{ EventName, Message string }
		harness.Check(t, json.Unmarshal(watcher.Bytes(websocket.MessageText), &event))
		expectWords(t, event.EventName+" "+event.Message, want)
	}

	c := instance.Dial(nodes[0], JSON, Member("first"))
	traces("JoinedGroup first")
	expect(t, "an event", c.Ask(`{"type":"event","event":"unheard","data":1,"ackId":1}`), "InternalServerError")
	traces("EventFailed unheard: the hub has no handler")
	const mostGroups = 10_000
	go func() {
		for n := range mostGroups {
			_ = c.Write(t.Context(), websocket.MessageText, fmt.Appendf(nil, `{"type":"joinGroup","group":"%d"}`, n)) // The trace shows a failure.
		}
	}()
	for n := range mostGroups - 1 {
		traces(fmt.Sprint("JoinedGroup ", n))
	}
	traces("RequestFailed a connection can be in at most")

	instance.cli("pubsub update NAME --live-trace none")
	_, _, err := watcher.TryRead()
	expect(t, "the close code", websocket.CloseStatus(err), websocket.StatusPolicyViolation)
	expectWords(t, err, "Live trace has been turned off.")
}
