package dispatch

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/cluster/dispatch/pool"
)

// Pause gives no more work to the streams that were opened on a connection with an authorization that has expired. It
// returns once they hold nothing or ctx ends, and the caller must then end them. If resume says so first, they get
// work again.
func (d *Dispatcher) Pause(ctx context.Context, connection, authorization string, resume func() bool) {
	if resume() {
		return
	}
	digest := sha256.Sum256([]byte(authorization))
	var pause pool.Pause
	d.step(func(time.Time) { pause = d.pool.Pause(connection, digest[:]) })
	ticker := time.NewTicker(pool.CheckInterval)
	defer ticker.Stop()
	warn := sync.OnceFunc(func() {
		d.cfg.Logger.Warn("a worker's token has expired, so it gets no more work until it has answered", "address", connection)
	})
	for !resume() {
		var idle bool
		d.step(func(time.Time) { idle = pause.IsIdle() })
		if idle {
			return
		}
		warn()
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
	d.step(func(time.Time) { d.pool.Resume(pause) })
}
