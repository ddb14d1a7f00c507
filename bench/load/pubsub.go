package main

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/pubsub"
)

const (
	fanOutClients      = 1000
	fanOutMessageBytes = 2048
	// fanOutWindow is how many messages a group may have on their way.
	fanOutWindow = 16

	idleConnections = 10_000
	idleLimitBytes  = 25 << 10
)

func init() {
	register("idle", scenario{about: "10,000 idle Web PubSub connections, on one node", run: measureIdle})
}

// dialAll connects that many clients, a few at a time.
func dialAll(t harness.T, count int, dial func(n int) *pubsub.Client) []*pubsub.Client {
	const atOnce = 20
	clients := make([]*pubsub.Client, count)
	var dialling sync.WaitGroup
	for first := range atOnce {
		dialling.Go(func() {
			for n := first; n < count && !t.Failed(); n += atOnce {
				clients[n] = dial(n)
			}
		})
	}
	if dialling.Wait(); t.Failed() {
		t.Fatalf("not every client could connect; `ulimit -n` must be above %d", count)
	}
	return clients
}

// measureFanOut has the first member of each group send to it, as fast as the group's last member receives.
func measureFanOut(t harness.T, node *harness.Node, groupSize int) figures {
	instance := pubsub.Create(t, node, 1)
	groupOf := func(n int) string { return fmt.Sprint("g", n/groupSize) }
	clients := dialAll(t, fanOutClients, func(n int) *pubsub.Client { return instance.Dial(node, pubsub.JSON, pubsub.Member(groupOf(n))) })

	var sent, delivered atomic.Int64
	var senders, receivers sync.WaitGroup
	began, before := time.Now(), node.CPU()
	for first := 0; first < fanOutClients; first += groupSize {
		window := make(chan struct{}, fanOutWindow)
		var arrivals atomic.Int64
		for _, c := range clients[first : first+groupSize] {
			receivers.Go(func() {
				for skipMessage(t, c) {
					if delivered.Add(1); arrivals.Add(1)%int64(groupSize) == 0 {
						<-window
					}
				}
			})
		}
		frame := fmt.Sprintf(`{"type":"sendToGroup","group":%q,"dataType":"text","data":%q}`, groupOf(first), strings.Repeat("x", fanOutMessageBytes))
		senders.Go(func() {
			for end := time.After(*duration); ; sent.Add(1) {
				select {
				case window <- struct{}{}:
					clients[first].Send(frame)
				case <-end:
					return
				}
			}
		})
	}
	senders.Wait()
	deliveries := sent.Load() * int64(groupSize)
	harness.Eventually(t, "every delivery to arrive and be billed", func() error {
		if got := delivered.Load(); got != deliveries {
			return fmt.Errorf("%d of %d have arrived", got, deliveries)
		}
		if billed := instance.Outbound(); billed != uint64(deliveries)*fanOutMessageBytes {
			return fmt.Errorf("%d deliveries are billed as %d bytes", deliveries, billed)
		}
		return nil
	})
	elapsed, used := time.Since(began), node.CPU()-before
	for _, c := range clients {
		_ = c.CloseNow() // It ends the receiver.
	}
	receivers.Wait()
	return figures{Rate: float64(deliveries) / elapsed.Seconds(), CPUMillis: used.Seconds() * 1000 / float64(deliveries)}
}

func skipMessage(t harness.T, c *pubsub.Client) bool {
	_, message, err := c.Reader(t.Context())
	if err == nil {
		_, err = io.Copy(io.Discard, message)
	}
	return err == nil
}

// measureIdle divides the growth of the server's resident memory, with no collection forced, among the connections.
func measureIdle(t harness.T) {
	node := harness.StartNode(t)
	instance := pubsub.Create(t, node, idleConnections/1000)
	before := residentBytes(t, node)
	dialAll(t, idleConnections, func(n int) *pubsub.Client {
		claims := pubsub.Member(fmt.Sprint("g", n/10))
		claims["sub"] = fmt.Sprint("user", n)
		c := instance.Dial(node, pubsub.ReliableJSON, claims)
		if failure := c.Ask(`{"type":"joinGroup","group":"all","ackId":1}`); failure != "" {
			t.Errorf("a join failed: %s", failure)
		}
		go c.CloseCode() // It answers pings until the client is closed.
		return c
	})
	each := (residentBytes(t, node) - before) / idleConnections
	report("memory for each connection", "%.1f KB", float64(each)/1024)
	if each > idleLimitBytes {
		t.Errorf("an idle connection takes over %d KB", idleLimitBytes>>10)
	}
}
