package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/pubsub"
)

// unrecorded is how long it may take to record that an event has been sent, on a starved machine.
const unrecorded = 3 * time.Second

// clusterEventID marks an event that the cluster sends for a lost node.
const clusterEventID = "2147483647"

// presence is a webhook which checks that each connected event has one disconnected event.
type presence struct {
	c *cluster

	mu        sync.Mutex
	connected map[string]time.Time
	ends      map[string][]disconnection
}

type disconnection struct {
	at time.Time
	// byCluster is set if it came in place of a lost node's own.
	byCluster bool
}

func watchPresence(c *cluster, instance *pubsub.Instance) *presence {
	p := &presence{c: c, connected: map[string]time.Time{}, ends: map[string][]disconnection{}}
	server := httptest.NewServer(p)
	c.t.Cleanup(server.Close)
	harness.Eventually(c.t, "a webhook", func() error {
		_, err := c.Nodes[0].CLI("pubsub", "hub", "set", instance.Name, pubsub.Hub, "--url", server.URL, "--system-events", "connected,disconnected")
		return err
	})
	return p
}

func (p *presence) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("WebHook-Allowed-Origin", "*")
	id := r.Header.Get("ce-connectionId")
	p.mu.Lock()
	defer p.mu.Unlock()
	switch r.Header.Get("ce-eventName") {
	case "connected":
		p.connected[id] = time.Now()
	case "disconnected":
		p.ends[id] = append(p.ends[id], disconnection{time.Now(), r.Header.Get("ce-id") == clusterEventID})
	}
}

// finish has all connections closed, and judges the events.
func (p *presence) finish(closeAll func()) string {
	harness.Eventually(p.c.t, "the end of every connection to be announced", func() error {
		closeAll()
		p.mu.Lock()
		defer p.mu.Unlock()
		for id, at := range p.connected {
			// A restored cluster announces nothing for the one that its backup came from.
			if len(p.ends[id]) == 0 && at.After(p.c.restored) {
				return fmt.Errorf("%s connected at %s, and has had no disconnected event", id, at.Format(clockLayout))
			}
		}
		return nil
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	repeats := 0
	for id, ends := range p.ends {
		for i, repeat := range ends[1:] {
			repeats++
			if !repeat.byCluster || !p.mayBeUnrecorded(ends[i].at) {
				p.c.t.Errorf("%s had %d disconnected events, at %s and %s", id, len(ends), ends[i].at.Format(clockLayout), repeat.at.Format(clockLayout))
			}
		}
	}
	return fmt.Sprintf("%d disconnections (%d repeated)", len(p.ends), repeats)
}

// mayBeUnrecorded reports whether a fault came so close to an event that the cluster may rightly send it again.
func (p *presence) mayBeUnrecorded(sent time.Time) bool {
	return slices.ContainsFunc(p.c.disturbances, func(d disturbance) bool {
		return d.from.Before(sent.Add(unrecorded)) && (d.to.IsZero() || sent.Before(d.to.Add(aftermath)))
	})
}
