package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/pubsub"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

const (
	pubSubName   = "chaos"
	messageBytes = 500
	// unsaved is how long before its loss a node's counts may be missing. It saves every second, when it is not starved.
	unsaved = 3 * time.Second
)

// broadcast is a check that sends numbered Web PubSub messages through each node in turn, to a listener on every node.
// A listener may miss some, but must get none twice or out of order, and the meter must show what they received.
type broadcast struct {
	c        *cluster
	instance *pubsub.Instance
	stop     func()

	mu           sync.Mutex
	acknowledged map[int]bool
	connections  []*connection
	received     int
}

// A connection is what one WebSocket received.
type connection struct {
	node     *harness.Node
	numbers  []int
	arrivals []time.Time
}

func startBroadcast(c *cluster) *broadcast {
	b := &broadcast{c: c, acknowledged: map[int]bool{}}
	b.instance = createPubSub(c, pubSubName)
	ctx, cancel := context.WithCancel(c.t.Context())
	var listening sync.WaitGroup
	for _, node := range c.pool {
		listening.Go(func() {
			for ctx.Err() == nil {
				b.listen(ctx, node)
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
	number := 0
	stopSending := repeat(paced(30*time.Millisecond), func() {
		number++
		b.send(ctx, c.pool[number%len(c.pool)], number)
	})
	b.stop = stopSending
	c.t.Cleanup(func() {
		cancel()
		stopSending()
		listening.Wait()
	})
	return b
}

func createPubSub(c *cluster, name string) (instance *pubsub.Instance) {
	harness.Eventually(c.t, "a Web PubSub instance", func() (err error) {
		_, createErr := c.Nodes[0].PubSubAdmin().CreatePubSub(c.t.Context(), &adminv1.CreatePubSubRequest{Name: name})
		instance, err = pubsub.Find(c.t, c.Nodes[0], name)
		if err != nil {
			return fmt.Errorf("%w, after %w", err, createErr)
		}
		return nil
	})
	return instance
}

// sendToAll reports whether a node has answered a send, for which it waits only briefly.
func sendToAll(ctx context.Context, instance *pubsub.Instance, node *harness.Node, text string) (accepted bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Second/2)
	defer cancel()
	url := instance.Endpoint(node) + "/api/hubs/" + pubsub.Hub + "/:send?api-version=2024-12-01"
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(text))
	request.Header.Set("Authorization", "Bearer "+instance.Token(url, nil))
	request.Header.Set("Content-Type", "text/plain")
	response, err := node.HTTP().Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusAccepted
}

func (b *broadcast) send(ctx context.Context, node *harness.Node, number int) {
	accepted := sendToAll(ctx, b.instance, node, fmt.Sprintf("%0*d", messageBytes, number))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.acknowledged[number] = accepted
}

func (b *broadcast) listen(ctx context.Context, node *harness.Node) {
	socket, early, _, err := ws.Dial(ctx, strings.Replace(b.instance.URL(node, nil), "http", "ws", 1))
	if err != nil {
		return
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	frames := struct {
		io.Reader
		io.Writer
	}{socket, socket}
	if early != nil {
		frames.Reader = early
	}
	conn := &connection{node: node}
	for {
		text, err := wsutil.ReadServerText(frames)
		if err != nil {
			return
		}
		number, err := strconv.Atoi(string(text))
		if err != nil || len(text) != messageBytes {
			b.c.t.Errorf("a listener on %s received %q", node.Name, text)
		}
		b.mu.Lock()
		if len(conn.numbers) == 0 {
			b.connections = append(b.connections, conn)
		}
		conn.numbers, conn.arrivals, b.received = append(conn.numbers, number), append(conn.arrivals, time.Now()), b.received+1
		b.mu.Unlock()
	}
}

func (b *broadcast) count() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.received
}

func (b *broadcast) progress() { awaitSuccesses(b.c.t, "Web PubSub messages", b.count) }

func (b *broadcast) finish() string {
	b.stop()
	harness.Eventually(b.c.t, "the meter to match what was received", b.checkMeter)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, conn := range b.connections {
		seen, latest := map[int]bool{}, 0
		for i, number := range conn.numbers {
			// A send that was given up on may take effect later.
			if seen[number] || b.acknowledged[number] && number < latest {
				b.c.t.Errorf("at %s a listener on %s received message %d again or out of order: %v",
					conn.arrivals[i].Format(clockLayout), conn.node.Name, number, conn.numbers[max(0, i-10):i+1])
				break
			}
			seen[number], latest = true, max(latest, number)
		}
	}
	return fmt.Sprintf("%d metered messages", b.received)
}

func (b *broadcast) checkMeter() error {
	day := func(offset int) string { return time.Now().UTC().AddDate(0, 0, offset).Format(time.DateOnly) }
	usage, err := b.c.Nodes[0].PubSubAdmin().GetPubSubUsage(b.c.t.Context(), &adminv1.GetPubSubUsageRequest{Name: pubSubName, From: day(-1), To: day(1)})
	metered := 0
	for _, row := range usage.GetDays() {
		metered += int(row.GetOutboundBytes())
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	owed := 0
	for _, conn := range b.connections {
		for _, at := range conn.arrivals {
			if !b.c.mayHaveForgotten(conn.node, at) {
				owed += messageBytes
			}
		}
	}
	if received := b.received * messageBytes; err == nil && (metered < owed || metered > received) {
		return fmt.Errorf("%d bytes were metered; %d were received, and %d of those not just before a crash", metered, received, owed)
	}
	return err
}
