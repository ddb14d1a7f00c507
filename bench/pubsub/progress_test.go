package pubsub

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
)

func TestALinkPushesEachChangeOfStatusToTheInstancesGroup(t *testing.T) {
	instance, nodes := start(t)
	instance.cli("hub create linked")
	tasks := harness.Dial(t, "linked", nodes[1])
	harness.Work(t, tasks, &worker.Worker{Orchestrators: map[string]worker.Orchestrator{"steps": func(o *worker.Orchestration) (string, error) {
		for _, status := range []string{`{"step":1}`, `{"step":1}`, "not JSON"} {
			o.SetStatus(status)
			if _, err := o.Timer(0).Await(); err != nil {
				return "", err
			}
		}
		return `"private output"`, nil
	}}})
	run := func(id string) {
		harness.Check(t, tasks.Start(t.Context(), id, "steps", `"private input"`))
		harness.Output(t, tasks, id)
	}
	follower := instance.Dial(nodes[2], JSON, Claims{"role": "webpubsub.joinLeaveGroups.instance.mine*", "webpubsub.group": "instance.early"})
	expect(t, "following another's", follower.Ask(`{"type":"joinGroup","group":"instance.theirs","ackId":0}`), "Forbidden")
	run("early") // Nothing is linked yet.
	instance.cli("pubsub link NAME Lobby --task-hub linked")
	run("theirs")

	var received uint64
	for n := 1; n <= 6; n++ { // Enough to fall on several shards.
		id := fmt.Sprint("mine", n)
		expect(t, "following its own", follower.Ask(`{"type":"joinGroup","group":"instance.%s","ackId":%d}`, id, n), "")
		run(id)
		for _, want := range []string{`Pending null`, `Running {"step":1}`, `Running "not JSON"`, `Completed "not JSON"`} {
			var state struct {
				TaskHub, InstanceID, RuntimeStatus string
				CustomStatus                       json.RawMessage
			}
			f := follower.Next()
			harness.Check(t, json.Unmarshal(f.Data, &state))
			expect(t, "the change", fmt.Sprintf("%s", state), "{linked "+id+" "+want+"}")
			expect(t, "it has private data", strings.Contains(string(f.Data), "private"), false)
			received += uint64(len(f.Data))
		}
	}
	awaitEqual(t, "the bytes", instance.Outbound, received)

	instance.cli("pubsub unlink NAME --task-hub linked")
	run("early")
	instance.post(nodes[0], "", "nothing came between")
	expect(t, "the next message", follower.text(), "nothing came between")
}

func (c *Client) state() string {
	c.t.Helper()
	var state struct {
		InstanceID, RuntimeStatus string
		CustomStatus              json.RawMessage
	}
	harness.Check(c.t, json.Unmarshal(c.Next().Data, &state))
	return fmt.Sprintf("%s", state)
}

func TestALateFollowerGetsThePresentStateHoweverItJoins(t *testing.T) {
	instance, nodes := start(t)
	instance.cli("hub create late")
	instance.cli("pubsub link NAME lobby --task-hub late")
	tasks := harness.Dial(t, "late", nodes[1])
	harness.Work(t, tasks, &worker.Worker{Orchestrators: map[string]worker.Orchestrator{"once": func(o *worker.Orchestration) (string, error) {
		o.SetStatus(`"done"`)
		return "", nil
	}}})
	early := instance.Dial(nodes[0], JSON, Member("instance.a"))
	harness.Check(t, tasks.Start(t.Context(), "a", "once", ""))
	const end = `{a Completed "done"}`
	expect(t, "the changes", early.state()+early.state(), "{a Pending null}"+end)

	byToken := instance.Dial(nodes[0], JSON, Member("instance.a", "instance.none"))
	expect(t, "by token", byToken.state(), end)
	byCall := instance.Dial(nodes[1], JSON, nil)
	instance.status(nodes[0], "PUT", "/groups/instance.a/connections/"+byCall.Greeting.ConnectionID, "")
	expect(t, "by the REST API", byCall.state(), end)
	byRequest := instance.Dial(nodes[2], JSON, Member())
	for range 2 {
		byRequest.Send(`{"type":"joinGroup","group":"instance.a"}`)
		expect(t, "by request", byRequest.state(), end)
		byRequest.Send(`{"type":"leaveGroup","group":"instance.a"}`)
	}
	instance.post(nodes[0], "", "nothing came between")
	for _, c := range []*Client{early, byToken, byCall, byRequest} {
		expect(t, "the next message", c.text(), "nothing came between")
	}
}
