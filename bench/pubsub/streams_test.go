package pubsub

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/perdure-dev/perdure/bench/harness"
)

// answers sends a stream's frame, and checks the answer's type, expected number and error.
func (c *Client) answers(frame, want string) {
	c.t.Helper()
	c.Send(frame)
	f := c.Next()
	expect(c.t, "the answer to "+frame, fmt.Sprintf("%s %d %s", f.Type, f.ExpectedSequenceID, f.Name+f.Error.Name), want)
}

// getsPart checks the next message's stream, number, data and end.
func (c *Client) getsPart(want string) {
	c.t.Helper()
	f := c.Next()
	expect(c.t, "the next part", fmt.Sprintf("%s %v", f.Data, f.Stream), want)
}

func startFrame(id, more string) string {
	return fmt.Sprintf(`{"type":"sendToGroup","group":"g","noEcho":true,"stream":{"streamId":%q%s}}`, id, more)
}

func fragment(id string, number int, text string) string {
	return fmt.Sprintf(`{"type":"streamData","streamId":%q,"streamSequenceId":%d,"dataType":"text","data":%q}`, id, number, text)
}

func TestAStreamsFragmentsArriveOnceAndInOrderOnEveryNode(t *testing.T) {
	instance, nodes := start(t)
	publisher := instance.Dial(nodes[0], JSON, Member("g"))
	receiver := instance.Dial(nodes[1], ReliableJSON, Member("g"))
	simple := instance.Dial(nodes[2], Simple, Member("g"))
	publisher.answers(startFrame("s", ""), "streamAck 1 ")
	publisher.answers(fragment("s", 1, "one"), "streamAck 2 ")
	publisher.answers(fragment("s", 1, "again"), "streamAck 2 ")
	publisher.answers(fragment("s", 3, "early"), "streamNack 2 InvalidSequenceId")
	publisher.Send(`{"type":"streamData","streamId":"s"}`)
	publisher.answers(fragment("s", 2, "two"), "streamAck 3 ")
	publisher.answers(`{"type":"streamEnd","streamId":"s"}`, "streamClosed 0 ")
	publisher.answers(fragment("s", 3, "late"), "streamClosed 0 StreamNotFound")
	publisher.answers(startFrame("s", ""), "streamAck 1 ")
	publisher.answers(`{"type":"streamEnd","streamId":"s","error":{"message":"no","userErrorCode":"E1"}}`, "streamClosed 0 ")
	instance.post(nodes[0], "/groups/g", "end")

	receiver.getsPart(`"one" {s 1 false {  }}`)
	receiver.getsPart(`"two" {s 2 false {  }}`)
	receiver.getsPart(`"" {s 3 true {  }}`)
	receiver.getsPart(`"" {s 1 true {UserError no E1}}`)
	for _, want := range []string{"one", "two", "end"} {
		expect(t, "a simple client's frame", string(simple.Bytes(websocket.MessageText)), want)
	}
	awaitEqual(t, "the bill", instance.Outbound, uint64(2*len("onetwo")+len("noE1")+3*len("end")))
}

func TestReceiversHearOfEveryEndOfAStream(t *testing.T) {
	instance, nodes := start(t)
	receiver := instance.Dial(nodes[1], JSON, Member("g"))
	endsWith := func(want string) {
		t.Helper()
		part := receiver.Next().Stream
		expect(t, "the end", fmt.Sprint(part.StreamID, " ", part.EndOfStream, " ", part.Error.Name), want)
	}
	instance.Dial(nodes[0], JSON, nil).answers(startFrame("denied", ""), "streamClosed 0 Forbidden")
	publisher := instance.Dial(nodes[0], JSON, Member())
	publisher.answers(startFrame("never", `,"idleTimeoutMs":0`), "streamClosed 0 BadRequest")

	publisher.answers(startFrame("idle", `,"idleTimeoutMs":1`), "streamAck 1 ")
	expect(t, "the publisher's error", publisher.Next().Error.Name, "IdleTimeout")
	endsWith("idle true IdleTimeout")

	publisher.answers(startFrame("twice", ""), "streamAck 1 ")
	publisher.answers(startFrame("twice", ""), "streamClosed 0 BadRequest")
	endsWith("twice true Cancelled")

	publisher.answers(startFrame("bare", ""), "streamAck 1 ")
	publisher.answers(`{"type":"streamData","streamId":"bare","streamSequenceId":1}`, "streamClosed 0 BadRequest")
	endsWith("bare true Cancelled")

	publisher.answers(startFrame("muted", ""), "streamAck 1 ")
	instance.status(nodes[2], http.MethodDelete, "/permissions/sendToGroup/connections/"+publisher.Greeting.ConnectionID, "")
	publisher.answers(fragment("muted", 1, "unheard"), "streamClosed 0 Forbidden")
	endsWith("muted true Forbidden")

	leaver := instance.Dial(nodes[2], JSON, Member())
	leaver.answers(startFrame("left", ""), "streamAck 1 ")
	harness.Check(t, leaver.CloseNow())
	endsWith("left true Cancelled")

	greedy := instance.Dial(nodes[2], JSON, Member())
	for n := range 1000 {
		greedy.answers(startFrame(fmt.Sprint(n), ""), "streamAck 1 ")
	}
	greedy.answers(startFrame("more", ""), "streamClosed 0 BadRequest")
}
