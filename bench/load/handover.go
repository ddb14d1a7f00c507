package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/pubsub"
)

const (
	movedConnections = 10_000
	// movedMessages are unacknowledged by every client when its node stops.
	movedMessages = 5
	handoverLimit = 5 * time.Second
	// handoverMemory is each node's GOMEMLIMIT.
	handoverMemory = 512 << 20
)

var handoverLine = regexp.MustCompile(`handed over Web PubSub connections" moved=(\d+) closed=\d+ took=(\S+)`)

func init() {
	register("handover", scenario{about: "stop a node of three that has 10,000 reliable Web PubSub connections", run: measureHandover})
}

// A crowd is reliable clients that each expect the messages 1, 2, 3 and so on.
type crowd struct {
	sockets, received atomic.Int64
}

func gatherCrowd(t harness.T, instance *pubsub.Instance, nodes []*harness.Node) *crowd {
	const atOnce = 20
	c := new(crowd)
	ctx, cancel := context.WithCancel(t.Context())
	var listening sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		listening.Wait()
	})
	places := make(chan struct{}, atOnce)
	for n := 0; n < movedConnections && !t.Failed(); n++ {
		claims := pubsub.Member(fmt.Sprint("g", n/10))
		claims["sub"] = fmt.Sprint("user", n)
		// Half recover through each of the other nodes.
		listener := pubsub.Listener{Instance: instance, Nodes: []*harness.Node{nodes[0], nodes[1+n/2%2]}, Claims: claims, Patience: harness.Patience}
		connected := sync.OnceFunc(func() { <-places })
		listener.OnSocket = func(pubsub.Frame) {
			connected()
			c.sockets.Add(1)
		}
		listener.OnMessage = func(f pubsub.Frame) time.Duration {
			if number, _, _ := strings.Cut(string(f.Data[1:]), " "); number != strconv.FormatUint(f.SequenceID, 10) {
				t.Errorf("message %s came in place of %d", number, f.SequenceID)
			}
			c.received.Add(1)
			return 0
		}
		select {
		case places <- struct{}{}:
		case <-time.After(harness.Patience):
			t.Fatalf("not every client could connect; `ulimit -n` must be above %d", movedConnections)
		}
		listening.Go(func() {
			if err := listener.Run(ctx, 0); ctx.Err() == nil {
				t.Errorf("a client's connection ended: %v", err)
			}
		})
	}
	awaitCount(t, "clients to connect", &c.sockets, movedConnections)
	return c
}

func awaitCount(t harness.T, what string, count *atomic.Int64, want int64) {
	harness.Eventually(t, what, func() error {
		if got := count.Load(); got != want && !t.Failed() {
			return fmt.Errorf("there are %d of %d", got, want)
		}
		return nil
	})
}

func measureHandover(t harness.T) {
	cluster := harness.NewCluster(t, 3, harness.Steady)
	for _, node := range cluster.Nodes {
		node.Env = append(node.Env, fmt.Sprint("GOMEMLIMIT=", handoverMemory))
	}
	cluster.Start()
	stopped, other := cluster.Nodes[0], cluster.Nodes[1]
	instance := pubsub.Create(t, other, movedConnections/1000)
	clients := gatherCrowd(t, instance, cluster.Nodes)
	broadcast := func(number int) {
		text := fmt.Sprintf("%-*d", fanOutMessageBytes, number)
		if status, body, err := instance.Call(other, http.MethodPost, "/:send", "text/plain", []byte(text)); status != http.StatusAccepted {
			t.Fatalf("a send failed: %d %s %v", status, body, err)
		}
		awaitCount(t, "a message to arrive", &clients.received, int64(number)*movedConnections)
	}
	for number := 1; number <= movedMessages; number++ {
		broadcast(number)
	}

	var longestSend time.Duration
	stopProbing := every(10*time.Millisecond, func() {
		began := time.Now()
		_, _, err := instance.Call(other, http.MethodPost, "/groups/nobody/:send", "text/plain", nil)
		harness.Check(t, err)
		longestSend = max(longestSend, time.Since(began))
	})
	peakOfOthers := watchMemory(t, cluster.Except(stopped)...)
	peakOfStopped := watchUntilExit(stopped)
	began := time.Now()
	stopped.Stop()
	exited := time.Since(began)
	stopProbing()
	awaitCount(t, "clients to recover", &clients.sockets, 2*movedConnections)
	recovered := time.Since(began)
	broadcast(movedMessages + 1)

	line := handoverLine.FindStringSubmatch(stopped.Log())
	if line == nil || line[1] != strconv.Itoa(movedConnections) {
		t.Fatalf("the node did not hand over every connection: %q", line)
	}
	took, err := time.ParseDuration(line[2])
	harness.Check(t, err)
	leaving, staying := peakOfStopped(), peakOfOthers()
	report("the handover", "%s (target: under %v)", ms(took), handoverLimit)
	report("the longest send meanwhile", "%s", ms(longestSend))
	report("from the signal to the exit", "%s", ms(exited))
	report("until every client had recovered", "%s", ms(recovered))
	report("peak memory", "%d MiB on that node, %d on another (limit: %d)", leaving>>20, staying>>20, handoverMemory>>20)
	if took > handoverLimit || max(leaving, staying) > handoverMemory {
		t.Errorf("the handover missed a target")
	}
}

// watchUntilExit is watchMemory for a node that is about to stop.
func watchUntilExit(node *harness.Node) (peak func() int) {
	path := fmt.Sprintf("/proc/%d/statm", node.Pid())
	most := 0
	stop := every(20*time.Millisecond, func() {
		statm, _ := os.ReadFile(path) // It is gone after the exit.
		var size, resident, files int
		if _, err := fmt.Sscan(string(statm), &size, &resident, &files); err == nil {
			most = max(most, (resident-files)*os.Getpagesize())
		}
	})
	return func() int {
		stop()
		return most
	}
}
