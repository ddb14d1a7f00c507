package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/pubsub"
)

const (
	// A fickle client drops its socket after this many messages and stays away, so that faults find messages waiting for it.
	fickleAfter = 10
	fickleAway  = 700 * time.Millisecond
)

// reliableClients is a check that each reliable Web PubSub client gets every message that was answered after it connected,
// once and in order, unless it is closed with 1008. It also has their presence judged. It begins once the cluster has level 2.
type reliableClients struct {
	c                          *cluster
	instance                   *pubsub.Instance
	presence                   *presence
	stopSending, stopListening func()

	mu      sync.Mutex
	started bool
	// accepted has an entry for each send that has begun. A send's number is its place.
	accepted []bool
	clients  []*reliableClient
	received int
}

// A reliableClient is one connection, through all its sockets.
type reliableClient struct {
	id string
	// first is the number of the first send that began after it had connected.
	first   int
	numbers []int
	sockets int
	// ended is set once it has been told that it cannot recover.
	ended bool
}

func (r *reliableClients) start() {
	c := r.c
	harness.Eventually(c.t, "level 2 on every node", func() error {
		for _, node := range c.Nodes {
			if level := node.Status().GetLevel(); level < 2 {
				return fmt.Errorf("%s is at %d", node.Name, level)
			}
		}
		return nil
	})
	r.instance = createPubSub(c, "reliable")
	r.presence = watchPresence(c, r.instance)

	ctx, cancel := context.WithCancel(c.t.Context())
	var listening sync.WaitGroup
	for i := range 2 * len(c.pool) {
		listening.Go(func() {
			for ctx.Err() == nil {
				r.listen(ctx, i/2, i%2 == 0)
			}
		})
	}
	r.stopListening = func() {
		cancel()
		listening.Wait()
	}
	r.stopSending = repeat(paced(40*time.Millisecond), func() { r.send(ctx) })
	c.t.Cleanup(func() {
		r.stopListening()
		r.stopSending()
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.started = true
}

func (r *reliableClients) send(ctx context.Context) {
	r.mu.Lock()
	number := len(r.accepted)
	r.accepted = append(r.accepted, false)
	r.mu.Unlock()
	node := r.c.pool[number%len(r.c.pool)]
	accepted := sendToAll(ctx, r.instance, node, strconv.Itoa(number))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.accepted[number] = accepted
}

func (r *reliableClients) listen(ctx context.Context, node int, fickle bool) {
	client := new(reliableClient)
	listener := pubsub.Listener{Instance: r.instance, Nodes: r.c.pool, Patience: 5 * time.Second}
	listener.OnSocket = func(greeting pubsub.Frame) {
		r.mu.Lock()
		defer r.mu.Unlock()
		client.sockets++
		if client.id == "" {
			client.id = greeting.ConnectionID
			client.first = len(r.accepted)
			r.clients = append(r.clients, client)
		}
	}
	listener.OnMessage = func(f pubsub.Frame) (away time.Duration) {
		number, err := strconv.Atoi(strings.Trim(string(f.Data), `"`))
		if err != nil {
			r.c.t.Errorf("a reliable client received %q", f.Data)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		client.numbers = append(client.numbers, number)
		r.received++
		// One that is catching up stays.
		if fickle && len(client.numbers)%fickleAfter == 0 && number >= len(r.accepted)-2 {
			return fickleAway
		}
		return 0
	}
	err := listener.Run(ctx, node)
	if ctx.Err() == nil && !errors.Is(err, pubsub.ErrCannotRecover) {
		r.c.t.Errorf("a reliable client (%s) found that %v", client.id, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	client.ended = ctx.Err() == nil
}

func (r *reliableClients) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.received
}

func (r *reliableClients) progress() {
	r.mu.Lock()
	started := r.started
	r.mu.Unlock()
	if started {
		awaitSuccesses(r.c.t, "reliable Web PubSub messages", r.count)
	}
}

func (r *reliableClients) finish() string {
	r.stopSending()
	harness.Eventually(r.c.t, "every message or a 1008", r.checkComplete)
	r.stopListening()
	recoveries, ended := 0, 0
	for _, client := range r.clients {
		r.checkOrder(client)
		recoveries += client.sockets - 1
		if client.ended {
			ended++
		}
	}
	events := r.presence.finish(func() {
		// A node that cannot be reached closes them later.
		_, _, _ = r.instance.Call(r.c.Nodes[0], http.MethodPost, "/:closeConnections", "", nil)
	})
	return fmt.Sprintf("%d reliable clients (%d recoveries, %d closed with 1008), %s", len(r.clients), recoveries, ended, events)
}

func (r *reliableClients) checkComplete() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, client := range r.clients {
		received := slices.Sorted(slices.Values(client.numbers))
		for number := client.first; number < len(r.accepted) && !client.ended; number++ {
			if _, has := slices.BinarySearch(received, number); r.accepted[number] && !has {
				return fmt.Errorf("a reliable client (%s) never got message %d of %d, and is still connected", client.id, number, len(r.accepted))
			}
		}
	}
	return nil
}

func (r *reliableClients) checkOrder(client *reliableClient) {
	seen := map[int]bool{}
	latest := 0
	for i, number := range client.numbers {
		// A send that was given up on may take effect later.
		if seen[number] || r.accepted[number] && number < latest {
			r.c.t.Errorf("a reliable client (%s) received message %d again or out of order: %v", client.id, number, client.numbers[max(0, i-10):i+1])
			return
		}
		seen[number] = true
		latest = max(latest, number)
	}
}
