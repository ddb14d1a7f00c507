package gossip

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/cluster/clock"
)

const (
	firstSearchPause = 100 * time.Millisecond
	lastSearchPause  = 2 * time.Second
)

// search keeps joining addresses at which no node is alive, since memberlist never heals a long partition.
func (g *Gossip) search(ctx context.Context) {
	for pause := firstSearchPause; ; pause = min(pause*3/2, lastSearchPause) {
		var joins sync.WaitGroup
		seeds := g.resolveSeeds(ctx)
		for _, address := range g.missing(seeds) {
			joins.Go(func() {
				_, err := g.list.Join([]string{address})
				g.record(address, err)
			})
		}
		joins.Wait()
		g.noteUnanswered(seeds)
		if pause == firstSearchPause {
			close(g.searched)
		}
		if !clock.Sleep(ctx, pause) {
			return
		}
	}
}

// resolveSeeds returns the addresses of each entry of Join.
func (g *Gossip) resolveSeeds(ctx context.Context) map[string][]string {
	ctx, cancel := context.WithTimeout(ctx, lastSearchPause)
	defer cancel()
	seeds := map[string][]string{}
	for _, seed := range g.cfg.Join {
		host, port, _ := net.SplitHostPort(seed) // It was checked as a setting.
		ips, err := net.DefaultResolver.LookupHost(ctx, host)
		if err != nil {
			g.cfg.Logger.Debug("cannot resolve an address to join", "cause", err)
		}
		for _, ip := range ips {
			seeds[seed] = append(seeds[seed], net.JoinHostPort(ip, port))
		}
	}
	return seeds
}

func (g *Gossip) noteUnanswered(seeds map[string][]string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range g.heard {
		g.answered[s.address] = true
	}
	g.unanswered = slices.DeleteFunc(slices.Clone(g.cfg.Join), func(seed string) bool {
		return len(seeds[seed]) > 0 && !slices.ContainsFunc(seeds[seed], func(address string) bool { return !g.answered[address] })
	})
}

// HasListened reports whether the port has been open for so long that a cluster which knows its address would have called.
func (g *Gossip) HasListened() bool { return time.Since(g.opened) > lastSearchPause+lastSearchPause/4 }

// Unanswered lists the entries of Join that name no address, or one at which no node has been found.
func (g *Gossip) Unanswered() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.unanswered
}

func (g *Gossip) missing(seeds map[string][]string) []string {
	addresses := map[string]bool{}
	for _, resolved := range seeds {
		for _, address := range resolved {
			addresses[address] = true
		}
	}
	for _, address := range g.memberAddresses() {
		addresses[address] = true
	}
	g.mu.Lock()
	heard := slices.Collect(maps.Values(g.heard))
	g.mu.Unlock()
	for _, s := range heard {
		if !s.alive && g.cfg.Wanted(s.presence.Id) {
			addresses[s.address] = true
		}
	}
	for _, s := range heard {
		if s.alive {
			delete(addresses, s.address)
		}
	}
	return slices.Collect(maps.Keys(addresses))
}

// record notes the outcome of a join, and logs each refusal once. A node that is merely down is not logged.
func (g *Gossip) record(address string, err error) {
	var refusal string
	// Join wraps its errors as text.
	switch text := fmt.Sprint(err); {
	case strings.Contains(strings.ToLower(text), "no installed keys"):
		refusal = "the node at " + address + " has another cluster key; give every node the same --cluster-key-file"
	case strings.Contains(text, "another cluster"):
		refusal = strings.TrimSpace(text[strings.LastIndex(text, ": node ")+1:])
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if refusal != "" && g.refusals[address] != refusal {
		g.cfg.Logger.Error("refused by a node that it was told to join", "cause", refusal)
	}
	if err == nil {
		g.answered[address] = true
	}
	g.refusals[address] = refusal
	if refusal == "" {
		delete(g.refusals, address)
	}
}

// Refusals says why nodes that answered could not be joined.
func (g *Gossip) Refusals() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Sorted(maps.Values(g.refusals))
}
