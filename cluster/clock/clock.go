// Package clock reads a node's two clocks for the pure packages, which are given the time, and waits on them.
package clock

import (
	"context"
	"time"

	"github.com/perdure-dev/perdure/actors/engine"
	"github.com/perdure-dev/perdure/cluster/sabotage"
)

var start = time.Now()

// Monotonic returns how long the process has run.
func Monotonic() time.Duration { return time.Since(start) }

// Now returns the present moment on both clocks.
func Now() engine.Time {
	now := time.Now()
	return engine.Time{Wall: now.Add(sabotage.ClockOffset()).UnixMicro(), Monotonic: now.Sub(start)}
}

// Sleep waits for a time, and reports whether ctx outlasted it.
func Sleep(ctx context.Context, span time.Duration) bool {
	select {
	case <-time.After(span):
		return true
	case <-ctx.Done():
		return false
	}
}
