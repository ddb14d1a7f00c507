package shard

import (
	"context"
	cryptorand "crypto/rand"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/engine"
	"github.com/perdure-dev/perdure/actors/engine/budget"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/engine/queue"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/clock"
	"github.com/perdure-dev/perdure/cluster/peer"
	"github.com/perdure-dev/perdure/cluster/replica"
	"github.com/perdure-dev/perdure/cluster/sabotage"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const (
	// A new leader waits this long for a node that cannot be reached, and this long for one that has not reported.
	unreachableGrace = 500 * time.Millisecond
	reportGrace      = 5 * time.Second
	// The work of a node's workers is given to others once it has been gone for this long, or silent for this many
	// times the failure detector's patience.
	goneGrace       = 250 * time.Millisecond
	silentPatiences = 2
	// How many inherited back-offs one job of the loop counts.
	backOffsPerJob = 256
)

// leader drives one shard's engine for as long as this node leads it. Its fields belong to the leadership's loop,
// unless they say otherwise.
type leader struct {
	shards     *Shards
	number     uint32
	leadership *replica.Leadership
	// ctx ends with the leadership, and so do tasks.
	ctx   context.Context
	tasks sync.WaitGroup

	// engine is nil until the leader's sequence numbers are its own.
	engine  *engine.Engine
	view    *catalog.View
	courier courier
	disks   disks
	drops   dropLog
	// These may be used from anywhere.
	sharing         sharing
	sessionEvents   sessionEvents
	backOffsCounted chan struct{}
}

func (l *leader) begin(seq *kv.Sequence) {
	s := l.shards
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:]) // It never fails.
	l.view = s.cfg.Catalog.View()
	l.engine = engine.Open(clock.Now(), engine.Config{
		Shard: l.number, TurnTimeout: s.cfg.TurnTimeout, WorkerGrace: s.cfg.WorkerGrace, Retention: s.cfg.Retention,
		ReceiptLifetime: max(2*time.Minute, 4*s.cfg.Router.Timeout), WorkerMessageBytes: s.cfg.WorkerMessageBytes,
		Watched: s.cfg.Observers.Watched, Random: rand.NewChaCha8(seed), Defect: sabotage.Planted(),
	}, l.leadership, seq, l.view.Index)
	for _, member := range l.view.MemberIDs() {
		l.tasks.Go(func() { l.giveUpOn(member) })
		l.tasks.Go(func() { l.noteLosses(member) })
	}
	l.tasks.Go(l.countBackOffs)
	l.tasks.Go(l.wakeOnCatalogChanges)
}

// post runs a job on the loop, unless the leadership ends first.
func (l *leader) post(job func()) { _ = l.leadership.Post(l.ctx, job) }

func (l *leader) wakeOnCatalogChanges() {
	for {
		changed := l.shards.cfg.Catalog.Changed()
		l.leadership.Wake()
		select {
		case <-changed:
		case <-l.ctx.Done():
			return
		}
	}
}

// giveUpOn stops the engine waiting for a node's report, once that cannot be expected.
func (l *leader) giveUpOn(node string) {
	for deadline := time.Now().Add(reportGrace); time.Now().Before(deadline); {
		if !clock.Sleep(l.ctx, unreachableGrace) {
			return
		}
		if !l.shards.cfg.Network.Reachable(l.ctx, node) {
			break
		}
	}
	l.post(func() { l.engine.GiveUpOn(node) })
}

// noteLosses tells the engine each time that the failure detector has given a node up. Other nodes get the engine's own grace.
func (l *leader) noteLosses(node string) {
	for l.ctx.Err() == nil {
		status := l.shards.cfg.Network.Status(node)
		var overdue <-chan time.Time
		switch status.Condition {
		case peer.Gone:
			overdue = time.After(goneGrace - time.Since(status.Since))
		case peer.Silent:
			overdue = time.After(silentPatiences*l.shards.cfg.Network.PatienceWith(node) - time.Since(status.Since))
		default:
		}
		select {
		case <-overdue:
			l.post(func() { l.engine.NodeLost(clock.Now(), node) })
		case <-status.Changed:
		case <-l.ctx.Done():
		}
		select {
		case <-status.Changed:
		case <-l.ctx.Done():
		}
	}
}

// countBackOffs reads off the loop, since other timers may be many.
func (l *leader) countBackOffs() {
	err := l.leadership.Snapshot(func(snapshot kv.Snapshot) error {
		for retries := range slices.Chunk(engine.ReadBackOffs(clock.Now(), snapshot), backOffsPerJob) {
			l.post(func() { l.engine.CountBackOffs(retries) })
		}
		return nil
	})
	if err == nil {
		l.post(func() { close(l.backOffsCounted) })
	}
}

func (l *leader) tick() time.Duration {
	if l.engine == nil {
		return time.Second
	}
	now := clock.Now()
	if view := l.shards.cfg.Catalog.View(); view != l.view {
		l.view = view
		l.engine.SetResources(now, view.Index)
	}
	if l.view.Level() >= actors.LevelRecords {
		l.leadership.LogCreations()
	}
	l.engine.Tick(now)
	// This node's own dispatcher answers an offer at once, and its claim is served in the same tick.
	for again := true; again; {
		l.sessionEvents.passTo(l.engine, now)
		again = l.flush(now)
	}
	return l.engine.Sleep(now)
}

func (l *leader) lingers() bool { return l.engine != nil && l.engine.Lingers(clock.Now()) }

func (l *leader) seal() {
	if l.engine == nil {
		return
	}
	now := clock.Now()
	if l.engine.Seal(now) {
		l.leadership.After(l.settle)
	}
	// Work that had used up its share of this batch can go on in the next.
	if l.engine.Sleep(now) == 0 {
		l.leadership.Wake()
	}
}

func (l *leader) settle(err error) {
	if err == nil {
		l.engine.Applied()
		l.flush(clock.Now())
		return
	}
	for _, call := range l.engine.Failed() {
		answer(call, err)
	}
}

// flush sends all that the engine has to say, and reports whether any of it was for this node's dispatcher.
func (l *leader) flush(now engine.Time) (toldSelf bool) {
	out, s := l.engine.Flush(now), l.shards
	for _, call := range out.Answered {
		answer(call, call.Err)
	}
	for _, replaced := range out.Replaced {
		connectionOf(replaced).hangUp()
	}
	for _, message := range out.Messages {
		connectionOf(message.To).send(message.Body)
		toldSelf = toldSelf || message.To.Node == s.cfg.Network.Self()
	}
	for _, request := range out.TokenRequests {
		l.tasks.Go(func() { l.askForTokens(request) })
	}
	if report := out.PermitReport; report != nil {
		l.tasks.Go(func() { l.reportPermits(report) })
	}
	l.courier.send(l, out.Deliveries)
	for _, change := range out.Changes {
		s.cfg.Observers.OnChange(change.Hub, change.State)
	}
	for _, count := range out.Counts {
		s.cfg.Observers.Counted(count)
	}
	for _, suspect := range out.Suspects {
		s.cfg.Logger.Warn("a work item has been lost with its worker repeatedly, and may be the cause", "hub", suspect.Hub.Path(),
			"kind", queue.KindName(suspect.Route.Kind), "name", suspect.Route.Name, "instance", suspect.ID, "losses", suspect.Losses, "cause", suspect.Cause)
	}
	for _, action := range out.Dropped {
		l.drops.write(s.cfg.Logger, now.Monotonic, action)
	}
	return toldSelf
}

func (l *leader) askForTokens(request *budget.Request) {
	// A failure is an empty grant, and the next claim asks again.
	grant, sent, _ := l.shards.cfg.Quota.Ask(l.ctx, request.Request)
	l.post(func() { l.engine.Granted(clock.Now(), request, sent, grant) })
}

func (l *leader) reportPermits(report *peerv1.PermitReport) {
	// After a failure, the next report says everything.
	receipt, _ := l.shards.cfg.Quota.Report(l.ctx, report)
	l.post(func() { l.engine.Reported(receipt) })
}
