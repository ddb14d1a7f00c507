package pubsub

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/perdure-dev/perdure/bench/harness"
)

func TestMessagesSentInTurnThroughAnyNodeArriveInOrder(t *testing.T) {
	instance, nodes := start(t)
	var senders, receivers []*Client
	for _, node := range nodes {
		senders = append(senders, instance.Dial(node, JSON, Member()))
		receivers = append(receivers, instance.Dial(node, JSON, Member("g")))
	}
	const acked, unacked = 90, 500
	for n := range acked {
		if n%2 == 0 {
			instance.post(nodes[n%3], "/groups/g", strconv.Itoa(n))
		} else {
			expect(t, "failure", senders[n%3].Ask(`{"type":"sendToGroup","group":"g","dataType":"text","data":"%d","ackId":%[1]d}`, n), "")
		}
	}
	for n := acked; n < acked+unacked; n++ {
		senders[0].Send(fmt.Sprintf(`{"type":"sendToGroup","group":"g","dataType":"text","data":"%d"}`, n))
	}
	for _, c := range receivers {
		for n := range acked + unacked {
			expect(t, "the next message", c.text(), strconv.Itoa(n))
		}
	}
}

func TestAJoinTakesEffectOnNodesThatWereToldNobodyListens(t *testing.T) {
	instance, nodes := start(t)
	sender := instance.Dial(nodes[0], JSON, Member())
	receiver := instance.Dial(nodes[1], JSON, Member())
	for n := 0; n < 200; n += 2 {
		const send = `{"type":"sendToGroup","group":"g","dataType":"text","data":"%s","ackId":%d}`
		sender.Ask(send, "to nobody", n)
		receiver.Ask(`{"type":"joinGroup","group":"g","ackId":%d}`, n)
		sender.Ask(send, "heard", n+1)
		expect(t, "the message", receiver.text(), "heard")
		receiver.Ask(`{"type":"leaveGroup","group":"g","ackId":%d}`, n+1)
	}
}

// The frames are written out, so that a wrong field number in the server's schema cannot cancel itself.
func TestProtobufClientsTalkToTheOthers(t *testing.T) {
	instance, nodes := start(t)
	reliable := instance.Dial(nodes[0], ReliableProtobuf, Member())
	plain := instance.Dial(nodes[1], Protobuf, Member("g"))
	asJSON := instance.Dial(nodes[2], JSON, Member("g"))
	simple := instance.Dial(nodes[0], Simple, Member("g"))
	calls := instance.handle("", nil)
	send := func(frame string) {
		message, err := hex.DecodeString(strings.ReplaceAll(frame, " ", ""))
		harness.Check(t, err)
		harness.Check(t, reliable.Write(t.Context(), websocket.MessageBinary, message))
	}
	gets := func(c *Client, frame string) {
		t.Helper()
		expect(t, "the frame", hex.EncodeToString(c.Bytes(websocket.MessageBinary)), strings.ReplaceAll(frame, " ", ""))
	}
	expect(t, "a greeting with an id and a token", hex.EncodeToString(reliable.Bytes(websocket.MessageBinary)[:6]), "1a3e0a3c0a1e")
	expect(t, "a greeting with an id", hex.EncodeToString(plain.Bytes(websocket.MessageBinary)[:6]), "1a220a200a1e")

	send("32 05 0a0167 1000") // Join "g", with the ack id 0.
	gets(reliable, "0a 02 1001")
	send("0a 0d 0a0167 1007 1a04 1a020a00 2001") // Send an Any to "g", with the ack id 7 and no echo.
	gets(reliable, "0a 04 0807 1001")
	gets(plain, "12 10 0a0567726f7570 120167 1a04 1a020a00")
	gets(simple, "0a00")
	f := asJSON.Next()
	expect(t, "in JSON", f.DataType+" "+string(f.Data), `protobuf "CgA="`)

	asJSON.Send(`{"type":"sendToGroup","group":"g","data":[1],"noEcho":true}`)
	gets(reliable, "12 13 2001 0a0567726f7570 120167 1a05 0a035b315d") // Sequence number 1, and JSON as text.
	expect(t, "bare JSON", string(simple.Bytes(websocket.MessageText)), "[1]")

	send("2a 0a 0a0165 1203 120101 1809") // The event "e", with one byte and the ack id 9.
	gets(reliable, "0a 04 0809 1001")
	call := harness.Receive(t, "the event", calls)
	expect(t, "the event", call.event+" "+call.Get("Content-Type")+" "+call.body, "e application/octet-stream \x01")
	send("52 06 0a0165 120169") // Invoke "e", with the id "i".
	gets(reliable, "2a 05 0a0169 1001")
	for _, field := range []string{"7a", "8201", "8a01"} { // Set, subscribe to and unsubscribe from the state of "g", with the ack id 3.
		send(field + "05 0a0167 1003")
		expectWords(t, string(reliable.Bytes(websocket.MessageBinary)), "\x08\x03\x1a\x2b\x0a\x0aBadRequest")
	}

	gets(plain, "12 11 0a0567726f7570 120167 1a05 0a035b315d") // The JSON from before.
	send("0a 0a 0a0167 2001 3a03 0a0173")                      // Start the stream "s" to "g", with no echo.
	gets(reliable, "32 05 0a0173 1001")
	send("6a 0a 0a0173 1002 1a03 0a0178") // Its second fragment, too early.
	expectWords(t, hex.EncodeToString(reliable.Bytes(websocket.MessageBinary)), "0a01731211"+hex.EncodeToString([]byte("InvalidSequenceId")))
	send("6a 0a 0a0173 1001 1a03 0a0178") // Its first, the text "x".
	gets(reliable, "32 05 0a0173 1002")
	gets(plain, "12 16 0a0567726f7570 120167 1a03 0a0178 3205 0a0173 1001")
	send("72 0b 0a0173 1206 0a016d 120163") // Its end, with the message "m" and the code "c".
	gets(reliable, "42 03 0a0173")
	gets(plain, "12 2a 0a0567726f7570 120167 1a02 0a00 321a 0a0173 1002 1801 2211 0a09557365724572726f72 12016d 1a0163")

	send("42 02 0801") // A sequence ack.
	send("4a 00")
	gets(reliable, "22 00")
	reliable.Send("text")
	expect(t, "the close code", reliable.CloseCode(), websocket.StatusUnsupportedData)
}

func TestSimpleClientsSendEventsOrToAGroup(t *testing.T) {
	instance, nodes := start(t)
	unheard := instance.Dial(nodes[0], Simple, nil)
	unheard.Send("anyone?")
	expect(t, "with no handler", unheard.CloseCode(), websocket.StatusInternalError)

	instance.handle("--anonymous --events message", func(w http.ResponseWriter, call hook) {
		w.Header().Set("Content-Type", call.Get("Content-Type"))
		fmt.Fprint(w, "re: ", call.body)
	})
	anonymous, _ := TryDial(t, nodes[1], instance.Endpoint(nodes[1])+"/client/?hub=LOBBY", Simple)
	anonymous.Send("é")
	expect(t, "the reply", string(anonymous.Bytes(websocket.MessageText)), "re: é")
	harness.Check(t, anonymous.Write(t.Context(), websocket.MessageBinary, []byte{0xff}))
	expect(t, "the reply", string(anonymous.Bytes(websocket.MessageBinary)), "re: \xff")

	const mode = "&webpubsub_mode=SendToGroup&group=g"
	receiver := instance.Dial(nodes[2], JSON, Member("g"))
	denied, _ := TryDial(t, nodes[0], instance.URL(nodes[0], nil)+mode, Simple)
	denied.Send("denied")
	expect(t, "without the role", denied.CloseCode(), websocket.StatusPolicyViolation)
	allowed, _ := TryDial(t, nodes[0], instance.URL(nodes[0], Claims{"sub": "ada", "role": "webpubsub.sendToGroup.g"})+mode, Simple)
	allowed.Send("allowed")
	f := receiver.Next()
	expect(t, "the message", f.FromUserID+" "+string(f.Data), `ada "allowed"`)
}

func TestAcksMetadataAndUnsupportedRequests(t *testing.T) {
	instance, nodes := start(t)
	sender := instance.Dial(nodes[0], JSON, Member())
	receiver := instance.Dial(nodes[1], JSON, Member("g"))
	const send = `{"type":"sendToGroup","group":"g","data":{"n": 1.0E2,"n":"\ud800"},"metadata":{"k":"v"},"ackId":18446744073709551615}`
	expect(t, "the first time", sender.Ask(send), "")
	expect(t, "the second time", sender.Ask(send), "Duplicate")
	f := receiver.Next()
	expect(t, "JSON, byte for byte", string(f.Data)+f.Metadata["k"], `{"n": 1.0E2,"n":"\ud800"}v`)

	expect(t, "group state", sender.Ask(`{"type":"setGroupState","group":"g","ackId":1}`), "BadRequest")
	for _, path := range []string{"/clients/mqtt/hubs/lobby", "/clients/socketio/hubs/lobby"} {
		status, body, err := nodes[0].Get(t.Context(), "/pubsub/"+instance.Name+path)
		expect(t, path, fmt.Sprint(status, err), "400 <nil>")
		expectWords(t, body, "MQTT and Socket.IO")
	}
	instance.post(nodes[0], "/connections/"+receiver.Greeting.ConnectionID, "nothing came between")
	expect(t, "the next message", receiver.text(), "nothing came between")
}

func TestAHostNameSelectsTheInstance(t *testing.T) {
	instance, nodes := start(t)
	c := instance.Dial(nodes[1], JSON, nil)
	for name, want := range map[string]int{instance.Name: http.StatusAccepted, "nonesuch": http.StatusNotFound} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, nodes[0].URL()+"/api/hubs/lobby/:send", strings.NewReader("by host"))
		harness.Check(t, err)
		request.Host = strings.ToUpper(name) + ".localhost"
		request.Header.Set("Authorization", "Bearer "+instance.Token("http://"+request.Host+request.URL.Path, nil))
		request.Header.Set("Content-Type", "text/plain")
		response, err := nodes[0].HTTP().Do(request)
		harness.Check(t, err)
		harness.Check(t, response.Body.Close())
		expect(t, name, response.StatusCode, want)
	}
	expect(t, "the message", c.text(), "by host")
}

func TestAPageOfAnotherOriginConnectsWithTheCommandLinesURL(t *testing.T) {
	instance, _ := start(t)
	address := strings.TrimSpace(instance.cli("pubsub token NAME lobby --user ada --role joinLeaveGroup.g"))
	parsed, err := url.Parse(address)
	harness.Check(t, err)
	expect(t, "the scheme", parsed.Scheme, "ws")
	options := &websocket.DialOptions{Subprotocols: []string{"other", JSON}, HTTPHeader: http.Header{"Origin": {"http://page.localhost"}}}
	conn, _, err := websocket.Dial(t.Context(), address, options) //nolint:bodyclose // The library closes it.
	harness.Check(t, err)
	defer func() { _ = conn.CloseNow() }()
	c := &Client{Conn: conn, t: t}
	expect(t, "the user", c.Next().UserID, "ada")
	expect(t, "its group", c.Ask(`{"type":"joinGroup","group":"g","ackId":1}`), "")
	expect(t, "another group", c.Ask(`{"type":"joinGroup","group":"G","ackId":2}`), "Forbidden")
}
