package pubsub

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/perdure-dev/perdure/bench/cases"
	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/proxy"
)

// traffic is a stream of broadcasts through one node, and simple clients that count what they get of it.
type traffic struct {
	t              *testing.T
	sent, received atomic.Uint64
	stopping       atomic.Bool
	tasks          sync.WaitGroup
}

func startTraffic(t *testing.T, instance *Instance, source *harness.Node, receivers ...*harness.Node) *traffic {
	flow := &traffic{t: t}
	for _, node := range receivers {
		c := instance.Dial(node, Simple, nil)
		flow.tasks.Go(func() {
			for {
				_, message, err := c.TryRead()
				flow.received.Add(uint64(len(message)))
				if err != nil || string(message) == "end" {
					return
				}
			}
		})
	}
	flow.tasks.Go(func() {
		for text := ""; text != "end"; time.Sleep(5 * time.Millisecond) {
			text = fmt.Sprintf("%0500d", flow.sent.Add(1))
			if flow.stopping.Load() {
				text = "end"
			}
			if status, body, err := instance.Call(source, "POST", "/:send", "text/plain", []byte(text)); status != http.StatusAccepted {
				if t.Context().Err() == nil {
					t.Errorf("a send failed: %d %s %v", status, body, err)
				}
				return
			}
		}
	})
	t.Cleanup(flow.tasks.Wait)
	flow.goesOn()
	return flow
}

func (flow *traffic) goesOn() {
	goal := flow.sent.Load() + 20
	awaitEqual(flow.t, "more traffic", func() bool { return flow.sent.Load() >= goal }, true)
}

func (flow *traffic) finish() (received uint64) {
	flow.stopping.Store(true)
	flow.tasks.Wait()
	return flow.received.Load()
}

func TestAClientThatMissedTheLossOfItsAccessIsClosedWhenItsNodeIsBack(t *testing.T) {
	t.Parallel()
	cluster := cases.StartProxiedCluster(t, 3)
	source := cluster.Nodes[0]
	cutOff := cluster.Nodes[1]
	instance := Create(t, source, 1)
	removed := instance.Dial(cutOff, JSON, Claims{"sub": "removed", "webpubsub.group": "g"})
	banned := instance.Dial(cutOff, JSON, Claims{"sub": "banned"})
	muted := instance.Dial(cutOff, JSON, Member())
	bystander := instance.Dial(cutOff, JSON, Claims{"sub": "bystander", "webpubsub.group": "g"})

	heal := cluster.Cut(proxy.Peer, cutOff, cluster.Except(cutOff)...)
	cluster.Network.Reset(cluster.Hosts[cutOff])
	awaitEqual(t, "the link to be given up", func() bool { return instance.exists(source, bystander) }, false)
	for path, method := range map[string]string{
		"/users/removed/groups/g":                                             http.MethodDelete,
		"/users/banned/:closeConnections":                                     http.MethodPost,
		"/permissions/sendToGroup/connections/" + muted.Greeting.ConnectionID: http.MethodDelete,
	} {
		expect(t, path, instance.status(source, method, path, ""), http.StatusNoContent)
	}
	heal()
	for _, c := range []*Client{removed, banned, muted} {
		expect(t, "the close code", c.CloseCode(), websocket.StatusPolicyViolation)
	}
	instance.post(source, "/groups/g", "after")
	expect(t, "the bystander's message", bystander.text(), "after")
}

func TestASenderThatCrashesStillReportsWhatAnotherNodeMissed(t *testing.T) {
	t.Parallel()
	cluster := cases.StartProxiedCluster(t, 3)
	source := cluster.Nodes[0]
	cutOff := cluster.Nodes[1]
	instance := Create(t, source, 1)
	missed := instance.Dial(cutOff, ReliableJSON, nil)
	served := instance.Dial(cluster.Nodes[2], ReliableJSON, nil)

	heal := cluster.Cut(proxy.Peer, cutOff, cluster.Except(cutOff)...)
	cluster.Network.Reset(cluster.Hosts[cutOff])
	instance.post(source, "", "answered")
	source.Kill()
	heal()
	cluster.Revive()
	expect(t, "the close code", missed.CloseCode(), websocket.StatusPolicyViolation)
	instance.post(source, "", "after")
	expect(t, "the other client's messages", served.text()+" "+served.text(), "answered after")
}

// The message waits in the socket of a node that is stopped, while its sender loses the link and answers.
func TestAMessageThatWasGivenUpIsNeverDelivered(t *testing.T) {
	t.Parallel()
	cluster := cases.StartProxiedCluster(t, 3)
	sender := cluster.Nodes[0]
	stalled := cluster.Nodes[1]
	bystander := cluster.Nodes[2]
	instance := Create(t, sender, 1)
	c := instance.Dial(stalled, JSON, nil)
	witness := instance.Dial(bystander, JSON, nil)
	instance.post(sender, "", "before")
	expect(t, "the first message", c.text()+" "+witness.text(), "before before")

	stalled.Signal(syscall.SIGSTOP)
	awaitStopped(t, stalled)
	var sending sync.WaitGroup
	sending.Go(func() {
		if status, body, err := instance.Call(sender, "POST", "/:send", "text/plain", []byte("given up")); status != http.StatusAccepted {
			t.Errorf("the send failed: %d %s %v", status, body, err)
		}
	})
	expect(t, "the other node's message", witness.text(), "given up")
	cluster.Network.Reset(cluster.Hosts[stalled])
	sending.Wait()
	stalled.Signal(syscall.SIGCONT)

	// Sends are lost until the link is back, so they are repeated.
	var next string
	var heard atomic.Bool
	sending.Go(func() {
		_, message, _ := c.TryRead() // No message fails the check below.
		next = string(message)
		heard.Store(true)
	})
	awaitEqual(t, "a message to arrive", func() bool {
		instance.post(sender, "", "after")
		return heard.Load()
	}, true)
	sending.Wait()
	if !strings.Contains(next, `"after"`) {
		t.Errorf("the next message is %s", next)
	}
}

// awaitStopped waits until every thread of a node has taken its SIGSTOP.
func awaitStopped(t *testing.T, node *harness.Node) {
	harness.Eventually(t, node.Name+" to stop", func() error {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", node.Pid()))
		for _, thread := range threads {
			if status, _ := os.ReadFile(thread); !strings.Contains(string(status), "(stopped)") {
				return errors.New("a thread is running")
			}
		}
		return err
	})
}

// The steps share a cluster, and each leaves it whole.
func TestTotalsSurviveFaults(t *testing.T) {
	t.Parallel()
	cluster := cases.StartProxiedCluster(t, 3)
	for _, step := range []struct {
		name string
		run  func(*testing.T, cases.ProxiedCluster)
	}{
		{"the metering leader is cut off", cutOffLeader},
		{"the metering leader is killed", killLeader},
		{"a node is killed with counts that only its disk has", killWithoutQuorum},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, cluster) }) {
			return
		}
	}
}

func cutOffLeader(t *testing.T, cluster cases.ProxiedCluster) {
	leader := cluster.Leader("meter")
	others := cluster.Except(leader)
	instance := Create(t, others[0], 1)
	local := Create(t, others[0], 1)
	guarded := Create(t, others[0], 1)
	reliable := guarded.Dial(leader, ReliableJSON, Member("g"))
	unconcerned := guarded.Dial(leader, ReliableJSON, nil)
	flow := startTraffic(t, instance, others[0], cluster.Nodes...)
	stranded := startTraffic(t, local, leader, leader)

	heal := cluster.Cut(proxy.Peer, leader, cluster.Except(leader)...)
	guarded.post(others[0], "/groups/g", "1") // It returns once the link is given up, so the next one is lost.
	guarded.post(others[0], "/groups/g", "2")
	guarded.Dial(others[1], Simple, nil) // It takes a new leader to grant the slot.
	flow.goesOn()
	stranded.goesOn()
	heal()

	// The client that missed a message is told so, and the one that did not is left alone.
	for next := 1; ; next++ {
		var f Frame
		harness.Check(t, json.Unmarshal(reliable.Bytes(websocket.MessageText), &f))
		if f.Event == "disconnected" {
			break
		}
		expect(t, "a message before the gap", string(f.Data), strconv.Quote(strconv.Itoa(next)))
	}
	expect(t, "the close code", reliable.CloseCode(), websocket.StatusPolicyViolation)
	guarded.post(others[0], "", "linked again")
	expect(t, "the other client's message", unconcerned.text(), "linked again")

	flow.goesOn()
	awaitEqual(t, "the total", instance.Outbound, flow.finish())
	awaitEqual(t, "the total of the node that was cut off", local.Outbound, stranded.finish())
	cluster.AwaitSettled()
}

func killLeader(t *testing.T, cluster cases.ProxiedCluster) {
	leader := cluster.Leader("meter")
	others := cluster.Except(leader)
	survivors := Create(t, others[0], 1)
	victims := Create(t, others[0], 1)
	reliable := Create(t, others[0], 1)
	lost := reliable.Dial(leader, ReliableJSON, nil)
	flow := startTraffic(t, survivors, others[0], others...)
	doomed := startTraffic(t, victims, others[1], leader)
	counted := victims.Outbound()
	doomed.goesOn()

	leader.Kill()
	expect(t, "recovering a dead node's connection", reliable.redial(others[0], lost.Greeting).CloseCode(), websocket.StatusPolicyViolation)
	survivors.Outbound() // It takes a new leader to answer.
	flow.goesOn()
	received := flow.finish()
	receivedBeforeDeath := doomed.finish()
	awaitEqual(t, "the total", survivors.Outbound, received)
	expect(t, "the dead node's slots", reliable.connections(), 1)

	cluster.Revive()
	awaitEqual(t, "its slots to be freed", reliable.connections, 0)
	expect(t, "the total after the restart", survivors.Outbound(), received)
	if total := victims.Outbound(); total < counted || total > receivedBeforeDeath {
		t.Errorf("the killed node is billed %d bytes, want from %d to %d", total, counted, receivedBeforeDeath)
	}
}

func killWithoutQuorum(t *testing.T, cluster cases.ProxiedCluster) {
	node := cluster.Nodes[0]
	instance := Create(t, node, 1)
	c := instance.Dial(node, JSON, nil)
	deliver := func(bytes int) {
		instance.post(node, "", strings.Repeat("x", bytes))
		c.Next()
	}
	awaitSaved := func(anything bool) {
		const checksumBytes = 4
		awaitEqual(t, "the node to save its counts", func() bool {
			saved, err := os.ReadFile(filepath.Join(node.DataDir, "usage"))
			if !errors.Is(err, os.ErrNotExist) {
				harness.Check(t, err)
			}
			return len(saved) > checksumBytes
		}, anything)
	}
	deliver(1000)
	awaitEqual(t, "the total", instance.Outbound, 1000)
	awaitSaved(false)

	for _, other := range cluster.Except(node) {
		other.Kill()
	}
	deliver(200)
	awaitSaved(true)
	node.Kill()
	cluster.Revive()
	awaitEqual(t, "the total", instance.Outbound, 1200)
}

func TestAFollowerGetsALastStateWhoseAnnouncementWasLost(t *testing.T) {
	t.Parallel()
	cluster := cases.StartProxiedCluster(t, 3, "--shards", "1")
	leader := cluster.Leader("shard-0")
	cutOff := cluster.Except(leader)[0]
	instance := Create(t, leader, 1)
	instance.cli("pubsub link NAME lobby")
	tasks := harness.Dial(t, "default", leader)
	follower := instance.Dial(cutOff, JSON, Member("instance.a"))
	harness.Check(t, tasks.Start(t.Context(), "a", "unknown", ""))
	expect(t, "the first state", follower.state(), "{a Pending null}")

	heal := cluster.Cut(proxy.Peer, cutOff, cluster.Except(cutOff)...)
	cluster.Network.Reset(cluster.Hosts[cutOff])
	instance.cli("instance terminate a")
	leader.Kill()
	heal()
	expect(t, "the last state", follower.state(), "{a Terminated null}")
}
