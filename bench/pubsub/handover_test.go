package pubsub

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/perdure-dev/perdure/bench/harness"
)

// stopUnder stops a node while a client of it, or through it, reads on to the close frame.
func stopUnder(t *testing.T, node *harness.Node, c *Client) {
	t.Helper()
	code := make(chan websocket.StatusCode, 1)
	go func() { code <- c.CloseCode() }()
	node.Stop()
	expect(t, "the close code", <-code, websocket.StatusGoingAway)
}

func TestAConnectionKeepsAllThatItHadThroughTheRestartOfEveryNode(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, harness.Steady, "--recovery-window", "10m")
	nodes := cluster.Nodes
	instance := Create(t, nodes[0], 1)
	calls := instance.handle("--system-events connected,disconnected --events *", func(w http.ResponseWriter, call hook) {
		if call.event == "remember" {
			w.Header().Set("ce-connectionState", "kept")
		}
	})
	c := instance.Dial(nodes[0], ReliableJSON, Claims{"sub": "ada", "role": "webpubsub.joinLeaveGroups.room.*", "webpubsub.group": "g"})
	id := c.Greeting.ConnectionID
	const remember = `{"type":"event","event":"remember","data":1,"ackId":1}`
	expect(t, "the first event", harness.Receive(t, "an event", calls).event, "connected")
	expect(t, "failure", c.Ask(remember), "")
	expect(t, "the second event", harness.Receive(t, "an event", calls).event, "remember")
	expect(t, "a grant", instance.status(nodes[1], http.MethodPut, "/permissions/sendToGroup/connections/"+id+"?targetName=out", ""), http.StatusOK)
	c.Send(`{"type":"sendToGroup","group":"out","stream":{"streamId":"s"}}`)
	expect(t, "the stream's start", c.Next().Type, "streamAck")

	var sequence, billed uint64
	for round, stopped := range nodes {
		others := cluster.Except(stopped)
		instance.post(others[0], "/groups/g", "before")
		expect(t, "a message", c.text(), "before")
		// The client's socket is on the node that stops, whichever node has its connection.
		stopUnder(t, stopped, c)
		instance.post(others[0], "/connections/"+id, "by id")
		instance.post(others[1], "/users/ada", "by user")
		stopped.Start()
		instance.post(stopped, "/connections/"+id, "by id again")

		c = instance.redial(nodes[(round+1)%3], c.Greeting)
		expect(t, "the greeting", c.Next().ConnectionID, id)
		billed += uint64(len("before"))
		for _, want := range []string{"before", "by id", "by user", "by id again"} {
			sequence++
			billed += uint64(len(want))
			f := c.Next()
			expect(t, "the next message", fmt.Sprint(f.SequenceID, string(f.Data)), fmt.Sprintf("%d%q", sequence, want))
		}
		c.Send(fmt.Sprintf(`{"type":"sequenceAck","sequenceId":%d}`, sequence))
		expect(t, "a request from before", c.Ask(remember), "Duplicate")
		expect(t, "a join within its role", c.Ask(`{"type":"joinGroup","group":"room.%d","ackId":1%[1]d}`, round), "")
		expect(t, "a join outside it", c.Ask(`{"type":"joinGroup","group":"hall","ackId":2}`), "Forbidden")
		c.Send(fmt.Sprintf(`{"type":"streamData","streamId":"s","streamSequenceId":%d,"data":1}`, round+1))
		f := c.Next()
		expect(t, "the stream", fmt.Sprint(f.Type, f.ExpectedSequenceID), fmt.Sprint("streamAck", round+2))
		awaitEqual(t, "the slots in use", instance.connections, 1)
		cluster.AwaitSettled()
	}
	for _, node := range nodes {
		expect(t, "a relay on "+node.Name, strings.Contains(node.Log(), "can be reached only through another"), false)
	}
	expect(t, "its first room", instance.status(nodes[0], http.MethodHead, "/groups/room.0", ""), http.StatusOK)
	awaitEqual(t, "the bill, with the bodies of two events", instance.Outbound, billed+uint64(len("{}1")))

	harness.Check(t, c.Close(websocket.StatusNormalClosure, ""))
	end := harness.Receive(t, "the third event", calls)
	expect(t, "the event", strings.Join([]string{end.event, end.Get("ce-id"), end.Get("ce-userId"), end.Get("ce-connectionState")}, " "), "disconnected 3 ada kept")
	expectWords(t, end.body, "The client closed the connection.")
	awaitEqual(t, "the slots in use", instance.connections, 0)

	// A node that has crashed may owe the news of a loss, so nothing is handed over without it.
	c = instance.Dial(nodes[0], ReliableJSON, nil)
	nodes[2].Kill()
	stopUnder(t, nodes[0], c)
	expect(t, "a recovery", instance.redial(nodes[1], c.Greeting).CloseCode(), websocket.StatusPolicyViolation)
	expectWords(t, nodes[0].Log(), "could not hand over")
}

func TestACrashedNodesClientsAreAnnouncedAsDisconnected(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, "--dead-after", "10s")
	victim := cluster.Leader("meter")
	survivor := cluster.Except(victim)[0]
	instance := Create(t, survivor, 1)
	calls := instance.handle("--system-events disconnected", nil)
	users := map[string]string{}
	for user, protocol := range map[string]string{"ada": JSON, "bob": ReliableJSON} {
		users[instance.Dial(victim, protocol, Claims{"sub": user}).Greeting.ConnectionID] = user
	}
	stays := instance.Dial(survivor, ReliableJSON, nil)

	victim.Kill()
	for len(users) > 0 {
		call := harness.Receive(t, "a disconnected event", calls)
		id := call.Get("ce-connectionId")
		expect(t, "the user of "+id, users[id] != "" && call.Get("ce-userId") == users[id], true)
		expectWords(t, call.body, "stopped answering")
		delete(users, id)
	}
	// The crash lost nothing that had been answered, so it costs the other nodes' clients nothing.
	victim.Start()
	instance.post(victim, "", "still here")
	expect(t, "the survivor's message", stays.text(), "still here")
	expect(t, "further events", len(calls), 0)
}
