// Package dispatch is the shell around package pool. It holds the streams of the workers that are connected to this
// node and a session with every shard, and gives the pool the time.
package dispatch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/cluster/beat"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/dispatch/pool"
	"github.com/perdure-dev/perdure/cluster/peer"
	"github.com/perdure-dev/perdure/cluster/shard"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// TokenPurpose is what completion tokens are signed for.
const TokenPurpose = "completion"

const (
	// drainMargin lets streams end by themselves when their grace is over.
	drainMargin = 100 * time.Millisecond
	// A longer gap between two checks of the workers means that this node was paused, and could not have heard them.
	pausedGap = 2 * time.Second
)

// Config is what a dispatcher needs.
type Config struct {
	Network *peer.Network
	Catalog *catalog.Catalog
	Shards  *shard.Shards
	// WorkerTimeout is how long a silent worker keeps its activities and entity batches.
	WorkerTimeout time.Duration
	// WorkerGrace is how long a worker may take to finish after its stream has ended.
	WorkerGrace time.Duration
	Logger      *slog.Logger
}

// Dispatcher is one node's side of dispatch.
type Dispatcher struct {
	cfg      Config
	workers  *peer.Method[*peerv1.WorkersRequest, *peerv1.WorkersResponse]
	refusals *peer.Method[*peerv1.RefusalRequest, *peerv1.RefusalResponse]

	mu   sync.Mutex
	pool *pool.Pool
	// view is the catalog as the pool knows it.
	view *catalog.View
	// alarm is set for alarmAt, unless that is zero.
	alarm   *time.Timer
	alarmAt time.Time
}

// New returns a dispatcher that gets no work until it runs.
func New(cfg Config) *Dispatcher {
	d := &Dispatcher{cfg: cfg, view: cfg.Catalog.View(), alarm: time.NewTimer(0)}
	d.pool = pool.New(pool.Config{WorkerTimeout: cfg.WorkerTimeout, WorkerGrace: cfg.WorkerGrace, Started: time.Now()}, d.view.Index)
	d.workers = peer.NewMethod(cfg.Network, peer.Data, "workers", d.describeWorkers)
	d.refusals = peer.NewMethod(cfg.Network, peer.Data, "refusal", d.serveRefusal)
	return d
}

// step tells the pool of something, and does what it then asks for. None of that blocks.
func (d *Dispatcher) step(tell func(now time.Time)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if view := d.cfg.Catalog.View(); view != d.view {
		d.view = view
		d.pool.SetResources(view.Index)
	}
	now := time.Now()
	tell(now)
	out := d.pool.Flush(now)
	for _, message := range out.Messages {
		connectionOf(message.To).send(message.Body)
	}
	for _, w := range out.Woken {
		streamOf(w).awaken()
	}
	for _, dismissal := range out.Dismissed {
		streamOf(dismissal.Worker).dismissed <- dismissal.Cause
	}
	for _, change := range out.StateChanges {
		d.log(change)
	}
	if next := d.pool.NextWake(); !next.IsZero() && !next.Equal(d.alarmAt) {
		d.alarmAt = next
		d.alarm.Reset(next.Sub(now))
	}
}

func (d *Dispatcher) log(change pool.StateChange) {
	logger := d.cfg.Logger.With("hub", change.Worker.Hub.Path(), "worker", change.Worker.ID)
	if change.Active {
		logger.Info("a worker gets work again")
	} else {
		logger.Warn("a worker gets no work for now", "state", change.State, "items", change.Items)
	}
}

// Run keeps a session with every shard until ctx ends. The catalog must have arrived.
func (d *Dispatcher) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { d.checkWorkers(ctx) })
	view, attended := d.cfg.Catalog.View(), map[uint32]bool{}
	for {
		for _, r := range view.Live {
			if !attended[r.Shard] {
				attended[r.Shard] = true
				tasks.Go(func() {
					d.cfg.Shards.Attend(ctx, r.Shard, func() shard.Attendee { return &connection{dispatcher: d, shard: r.Shard} })
				})
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-view.Superseded():
			view = d.cfg.Catalog.View()
		case <-d.alarm.C:
		}
		d.step(func(time.Time) { d.alarmAt = time.Time{} })
	}
}

func (d *Dispatcher) checkWorkers(ctx context.Context) {
	last := time.Now()
	var resumed time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-beat.Next(pool.CheckInterval):
		}
		d.step(func(now time.Time) {
			if now.Sub(last) > pausedGap {
				resumed = now
			}
			last = now
			// What workers sent during a pause is read within this time, and until then they are judged as they were.
			if now.Sub(resumed) > pool.PingInterval(d.cfg.WorkerTimeout)+pool.CheckInterval {
				d.pool.CheckWorkers(now, func(w *pool.Worker) time.Duration { return streamOf(w).blockedFor(now) })
			}
		})
	}
}

// Drain stops taking work. Each worker's stream ends when it holds nothing, or when its grace is over.
func (d *Dispatcher) Drain() { d.step(func(time.Time) { d.pool.Drain() }) }

// AwaitDrained waits after Drain until every stream has ended and nothing is held, but no longer than the workers' grace.
func (d *Dispatcher) AwaitDrained() {
	for deadline := time.Now().Add(d.cfg.WorkerGrace + drainMargin); time.Now().Before(deadline); time.Sleep(drainMargin / 10) {
		var empty bool
		d.step(func(time.Time) { empty = d.pool.IsEmpty() })
		if empty {
			return
		}
	}
}
