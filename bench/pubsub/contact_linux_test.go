package pubsub

import (
	"errors"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/perdure-dev/perdure/bench/cases"
	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/proxy"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func TestANodeThatIsOutOfTouchRefusesSendsUntilItIsBack(t *testing.T) {
	t.Parallel()
	cluster := cases.StartProxiedCluster(t, 3, "--dead-after", "10s")
	cutOff := cluster.Except(cluster.Leader("catalog"))[0]
	instance := Create(t, cutOff, 1)
	sender := instance.Dial(cutOff, JSON, Member())
	reader := instance.Dial(cutOff, JSON, Member("g"))
	simple, _ := TryDial(t, cutOff, instance.URL(cutOff, Member())+"&webpubsub_mode=SendToGroup&group=g", Simple)
	for _, id := range []string{"written", "ended"} {
		sender.Send(`{"type":"sendToGroup","group":"g","stream":{"streamId":"` + id + `"}}`)
		expect(t, "the stream's start", sender.Next().Type, "streamAck")
	}
	probe := func() int { return instance.status(cutOff, http.MethodPost, "/groups/empty/:send", "probe") }

	heal := cluster.Cut(proxy.Peer, cutOff, cluster.Except(cutOff)...)
	awaitEqual(t, "a refusal", probe, http.StatusServiceUnavailable)
	status, body, err := instance.Call(cutOff, http.MethodPost, "/groups/g/:send", "text/plain", []byte("refused"))
	harness.Check(t, err)
	expect(t, "the status", status, http.StatusServiceUnavailable)
	expectWords(t, body, "out of touch")
	const send = `{"type":"sendToGroup","group":"g","dataType":"text","data":"acked","ackId":1}`
	expect(t, "the ack", sender.Ask(send), "InternalServerError")
	for _, request := range []string{
		`{"type":"sendToGroup","group":"g","stream":{"streamId":"new"}}`,
		`{"type":"streamData","streamId":"written","streamSequenceId":1,"data":1}`,
		`{"type":"streamEnd","streamId":"ended"}`,
	} {
		sender.Send(request)
		answer := string(sender.Bytes(websocket.MessageText))
		expectWords(t, answer, "streamClosed")
		expectWords(t, answer, "out of touch")
	}
	simple.Send("refused")
	expect(t, "the simple client's close code", simple.CloseCode(), websocket.StatusInternalError)
	for range 2 {
		expectWords(t, string(reader.Bytes(websocket.MessageText)), "Cancelled")
	}

	heal()
	awaitEqual(t, "sends to be taken again", probe, http.StatusAccepted)
	expect(t, "the same request", sender.Ask(send), "")
	expect(t, "the reader's next message", reader.text(), "acked")
}

func TestClientsHearOfWhatARemovedNodeAnsweredWhileItWasCutOff(t *testing.T) {
	t.Parallel()
	cluster := cases.StartProxiedCluster(t, 3, "--dead-after", "30s")
	staying := cluster.Leader("catalog")
	cutOff := cluster.Except(staying)[0]
	instance := Create(t, staying, 1)
	awaitEqual(t, "the instance", func() int { return instance.status(cutOff, http.MethodPost, "/:send", "early") }, http.StatusAccepted)

	cluster.Cut(proxy.Peer, cutOff, cluster.Except(cutOff)...)
	_, err := staying.CLI("node", "remove", cutOff.Name)
	harness.Check(t, err)
	reliable := instance.Dial(staying, ReliableJSON, Member("g"))
	banned := instance.Dial(staying, JSON, Claims{"sub": "banned"})
	for path, client := range map[string]*Client{"/groups/g/:send": reliable, "/users/banned/:closeConnections": banned} {
		// On a slow machine, the node's lease may have run out by now.
		if instance.status(cutOff, http.MethodPost, path, "unheard") != http.StatusServiceUnavailable {
			defer func() { expect(t, "the close code after "+path, client.CloseCode(), websocket.StatusPolicyViolation) }()
		}
	}
	probe := func() int { return instance.status(cutOff, http.MethodPost, "/users/banned/:closeConnections", "") }
	awaitEqual(t, "a refusal", probe, http.StatusServiceUnavailable)
}

func TestRemovingANodeThatStoppedCleanlyClosesNobodyOnANodeThatStartedSince(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	staying := cluster.Leader("catalog")
	stopped := cluster.Except(staying)[0]
	instance := Create(t, staying, 1)
	stopped.Stop()
	newcomer := cluster.Add()
	newcomer.Start()
	client := instance.Dial(newcomer, ReliableJSON, Member("g"))

	_, err := newcomer.CLI("node", "remove", stopped.Name)
	harness.Check(t, err)
	cluster.Forget(stopped)
	cluster.AwaitStatus("the node to count as stopped", func(status *adminv1.GetStatusResponse) error {
		if status.DepartedNodes > 0 {
			return errors.New("it may still run")
		}
		return nil
	})
	cluster.AwaitAgreement()
	instance.post(staying, "/groups/g", "after")
	expect(t, "the message", client.text(), "after")
}
