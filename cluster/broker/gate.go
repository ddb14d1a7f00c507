package broker

import (
	"context"
	"sync"
)

// A gate is passed by every send and command that begins on this node. A handover shuts it.
type gate struct {
	mu      sync.Mutex
	changed sync.Cond
	// inside counts those who have entered and not left, and pauses the handovers that keep it shut.
	inside, pauses int
}

func (g *gate) enter() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.pauses > 0 {
		g.changed.Wait()
	}
	g.inside++
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inside--
	if g.inside == 0 && g.pauses > 0 {
		g.changed.Broadcast()
	}
}

// shut keeps the gate shut until ctx ends. It reports whether all who were inside had left by then.
func (g *gate) shut(ctx context.Context) (empty bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pauses++
	context.AfterFunc(ctx, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.pauses--
		g.changed.Broadcast()
	})
	for g.inside > 0 && ctx.Err() == nil {
		g.changed.Wait()
	}
	return ctx.Err() == nil
}
