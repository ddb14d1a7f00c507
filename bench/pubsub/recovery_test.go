package pubsub

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/perdure-dev/perdure/bench/harness"
)

// redial asks a node to recover the connection that had a greeting.
func (i *Instance) redial(node *harness.Node, greeting Frame) *Client {
	i.t.Helper()
	c, status := TryDial(i.t, node, i.RecoveryURL(node, greeting), ReliableJSON)
	expect(i.t, "the handshake", status, http.StatusSwitchingProtocols)
	c.Greeting = greeting
	return c
}

func TestARecoveryThroughAnyNodeReplaysAllThatWasNotAcknowledged(t *testing.T) {
	instance, nodes := start(t)
	calls := instance.handle("--system-events connected,disconnected", nil)
	c := instance.Dial(nodes[0], ReliableJSON, Member())
	expect(t, "the first event", harness.Receive(t, "an event", calls).event, "connected")
	const join = `{"type":"joinGroup","group":"g","ackId":1}`
	expect(t, "failure", c.Ask(join), "")

	var sent, acknowledged uint64
	send := func(node *harness.Node) {
		sent++
		instance.post(node, "/groups/g", strconv.FormatUint(sent, 10))
	}
	for round := 1; round <= 6; round++ {
		send(nodes[1])
		if round%2 == 0 { // In the other rounds, the server has not noticed that the old socket is dead.
			harness.Check(t, c.CloseNow())
		}
		send(nodes[2])
		c = instance.redial(nodes[round%3], c.Greeting)
		send(nodes[0])
		expect(t, "the greeting", c.Next().ConnectionID, c.Greeting.ConnectionID)
		for want := acknowledged + 1; want <= sent; want++ {
			f := c.Next()
			expect(t, "the next message", fmt.Sprint(f.SequenceID, string(f.Data)), fmt.Sprintf(`%d"%[1]d"`, want))
		}
		acknowledged = sent - 1
		c.Send(fmt.Sprintf(`{"type":"sequenceAck","sequenceId":%d}`, acknowledged))
		expect(t, "a request from before the drop", c.Ask(join), "Duplicate")
	}
	expect(t, "connections", instance.connections(), 1)

	forged := c.Greeting
	forged.ReconnectionToken = strings.ToLower(forged.ReconnectionToken)
	for _, node := range nodes[:2] {
		expect(t, "with another token", instance.redial(node, forged).CloseCode(), websocket.StatusPolicyViolation)
	}
	c = instance.redial(nodes[1], c.Greeting)
	harness.Check(t, c.Close(websocket.StatusNormalClosure, ""))
	expectWords(t, harness.Receive(t, "the second event", calls).body, "The client closed the connection.")
	expect(t, "after its end", instance.redial(nodes[2], c.Greeting).CloseCode(), websocket.StatusPolicyViolation)
}

func TestAClientThatNeverAcknowledgesIsToldThatItCannotRecover(t *testing.T) {
	instance, nodes := start(t)
	c := instance.Dial(nodes[0], ReliableJSON, nil)
	harness.Check(t, c.CloseNow())
	for range 16 {
		expect(t, "it still exists", instance.status(nodes[1], "HEAD", "/connections/"+c.Greeting.ConnectionID, ""), http.StatusOK)
		instance.post(nodes[0], "", strings.Repeat("x", 1<<20))
	}
	expect(t, "the close code", instance.redial(nodes[1], c.Greeting).CloseCode(), websocket.StatusPolicyViolation)
}

func TestAFrozenClientIsClosedWithOneDisconnectedEvent(t *testing.T) {
	t.Parallel()
	node := harness.StartNode(t, "--recovery-window", "1s")
	instance := Create(t, node, 1)
	calls := instance.handle("--system-events disconnected --keep-alive 4s", nil)
	frozen := map[string]*Client{}
	for _, protocol := range []string{JSON, ReliableJSON} {
		c := instance.Dial(node, protocol, nil)
		frozen[c.Greeting.ConnectionID] = c
	}
	idle := instance.Dial(node, JSON, nil)
	idleEnd := make(chan websocket.StatusCode, 1)
	go func() { idleEnd <- idle.CloseCode() }() // It answers pings, and says nothing else.

	for range 2 {
		call := harness.Receive(t, "a disconnected event", calls)
		id := call.Get("ce-connectionId")
		if frozen[id] == nil {
			t.Fatalf("an event that is not the first of a frozen client: %v", call)
		}
		expectWords(t, call.body, "did not answer pings")
		expect(t, "it exists", instance.status(node, "HEAD", "/connections/"+id, ""), http.StatusNotFound)
		expect(t, "a recovery", instance.redial(node, frozen[id].Greeting).CloseCode(), websocket.StatusPolicyViolation)
		frozen[id].CloseCode()
		delete(frozen, id)
	}
	awaitEqual(t, "their slots to come back", instance.connections, 1)

	node.Stop()
	expectWords(t, harness.Receive(t, "the idle client's event", calls).body, "shutting down")
	expect(t, "its close code", <-idleEnd, websocket.StatusGoingAway)
	expect(t, "further events", len(calls), 0)
}
