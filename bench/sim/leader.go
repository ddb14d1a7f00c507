package main

import (
	"slices"
	"time"

	"github.com/perdure-dev/perdure/actors/engine"
	"github.com/perdure-dev/perdure/actors/engine/budget"
	"github.com/perdure-dev/perdure/actors/engine/host"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/engine/mail"
	"github.com/perdure-dev/perdure/actors/ratelimit"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// A new leader waits this long for a node that cannot be reached, and this long for one that has not reported.
const (
	unreachableGrace = 500 * time.Millisecond
	reportGrace      = 5 * time.Second
)

// Any leader hears after this long of a node that has crashed.
const goneGrace = 250 * time.Millisecond

// A leader drives one engine. It stands in for package shard and the loop of package replica.
type leader struct {
	*world
	shard *shard
	node  *node
	// store is the committed state with this leader's own writes on top.
	store *kv.Memory
	// engine is nil until the first batch has been applied.
	engine *engine.Engine
	ended  bool

	// sealed is the batch that is being committed. uncommitted is the same, until the log has it.
	sealed, uncommitted *batch
	// waiting holds the calls that a full batch has kept out, and unanswered those that the engine has.
	waiting, unanswered []*engine.Call
	connections         []*connection
	alarm               time.Duration
}

type batch struct {
	writes  []kv.Write
	awaited bool
}

func newLeader(s *shard, n *node) *leader {
	l := &leader{world: s.world, shard: s, node: n, store: s.committed.Clone()}
	seq := engine.Reserve(l.store, s.number)
	l.commit(false, func() { l.begin(seq) })
	return l
}

func (l *leader) isReachable() bool { return !l.ended && l.node.isHealthy() }

func (l *leader) begin(seq *kv.Sequence) {
	l.engine = engine.Open(l.node.clock(), engine.Config{
		Shard: l.shard.number, TurnTimeout: turnTimeout, WorkerGrace: workerGrace, Retention: host.KeepForever,
		ReceiptLifetime: 2 * time.Minute, WorkerMessageBytes: 4 << 20, Random: l.random, Defect: l.defect,
	}, l.store, seq, l.node.index)
	l.engine.CountBackOffs(engine.ReadBackOffs(l.node.clock(), l.shard.committed))
	for _, member := range l.nodes {
		l.giveUpOn(member, l.now+reportGrace)
	}
	l.announce()
}

func (l *leader) giveUpOn(member *node, deadline time.Duration) {
	l.node.on(unreachableGrace, func() {
		if member.down || member.cutFor() > 0 || l.now >= deadline {
			l.step(func(engine.Time) { l.engine.GiveUpOn(member.id) })
		} else if !l.ended {
			l.giveUpOn(member, deadline)
		}
	})
}

func (l *leader) followCatalog() {
	l.step(func(now engine.Time) { l.engine.SetResources(now, l.node.index) })
}

func (l *leader) serve(call *engine.Call) {
	if l.ended || l.engine == nil {
		call.Owner.(answerFunc)(nil, errNotLeader)
		return
	}
	if l.ignores(call.Request) {
		call.Owner.(answerFunc)(new(peerv1.ShardResponse), nil)
		return
	}
	l.waiting = append(l.waiting, call)
	l.step(func(engine.Time) {})
}

func (l *leader) receive(c *connection, message *peerv1.NodeMessage) {
	if l.ended || l.engine == nil {
		c.sever()
		return
	}
	l.step(func(now engine.Time) { l.engine.Receive(now, &c.leaderEnd, message) })
}

// step is one round of the loop.
func (l *leader) step(tell func(now engine.Time)) {
	if l.ended || l.engine == nil {
		return
	}
	now := l.node.clock()
	tell(now)
	for len(l.waiting) > 0 && !l.store.Full() {
		call := l.waiting[0]
		l.waiting = l.waiting[1:]
		l.unanswered = append(l.unanswered, call)
		l.engine.Request(now, call)
	}
	l.engine.Tick(now)
	l.flush(now)
	if l.sealed == nil && !l.engine.Lingers(now) {
		if awaited := l.engine.Seal(now); awaited || len(l.store.Writes) > 0 {
			l.commit(awaited, func() {})
		}
	}
	if l.store.Err != nil {
		l.fail("shard %d cannot read its store: %v", l.shard.number, l.store.Err)
	}
	sleep := l.engine.Sleep(now)
	if len(l.waiting) > 0 && !l.store.Full() {
		sleep = 0
	}
	l.setAlarm(l.now + sleep + time.Microsecond)
}

func (l *leader) setAlarm(at time.Duration) {
	if l.alarm > l.now && l.alarm <= at {
		return
	}
	l.alarm = at
	l.node.on(at-l.now, func() {
		if l.alarm == at {
			l.step(func(engine.Time) {})
		}
	})
}

// commit seals the open batch. Only the shard's present leader can commit, and only while it can reach the others.
func (l *leader) commit(awaited bool, then func()) {
	b := &batch{writes: l.store.Writes, awaited: awaited}
	l.store.Writes = nil
	l.sealed = b
	l.uncommitted = b
	l.after(l.node.cutFor()+l.upTo(l.network.commitTime), func() {
		if l.shard.leader != l || l.ended {
			return
		}
		l.uncommitted = nil
		l.shard.apply(b.writes)
		l.node.on(l.upTo(l.network.commitTime), func() { l.applied(b, then) })
	})
}

func (l *leader) applied(b *batch, then func()) {
	if l.ended {
		return
	}
	l.sealed = nil
	then()
	l.step(func(now engine.Time) {
		if b.awaited {
			l.engine.Applied()
			l.flush(now)
		}
	})
}

func (l *leader) flush(now engine.Time) {
	out := l.engine.Flush(now)
	for _, call := range out.Answered {
		if call.Err == nil && engine.NeedsRead(call) {
			call.Err = engine.Read(l.shard.committed, call, func() bool { return false })
		}
		l.falsify(call)
		l.answer(call, call.Err)
	}
	for _, replaced := range out.Replaced {
		replaced.Owner.(*connection).sever()
	}
	for _, message := range out.Messages {
		c := message.To.Owner.(*connection)
		l.flow.offered(message.Body.Offers)
		c.toNode.send(func() { c.node.step(func(now time.Time) { c.node.pool.Receive(now, c.nodeEnd, message.Body) }) })
	}
	for _, request := range out.TokenRequests {
		l.askForTokens(request)
	}
	if report := out.PermitReport; report != nil {
		l.node.reportToAllocator(report, func(receipt *peerv1.PermitReceipt) { l.step(func(engine.Time) { l.engine.Reported(receipt) }) })
	}
	for _, delivery := range out.Deliveries {
		l.deliver(delivery)
	}
	for _, count := range out.Counts {
		l.ledger.handedOut(count)
	}
}

func (l *leader) answer(call *engine.Call, err error) {
	l.unanswered = slices.DeleteFunc(l.unanswered, func(other *engine.Call) bool { return other == call })
	call.Owner.(answerFunc)(call.Response, err)
}

func (l *leader) isRunning() bool { return !l.ended }

func (l *leader) askForTokens(request *budget.Request) {
	l.node.askAllocator(request.Request, l.isRunning, func(sent time.Duration, grant ratelimit.Grant) {
		l.step(func(now engine.Time) { l.engine.Granted(now, request, sent, grant) })
	})
}

func (l *leader) deliver(delivery mail.Delivery) {
	if wait := min(l.shard.stalledUntil, l.node.shards[delivery.To].stalledUntil) - l.node.now; wait > 0 {
		l.node.on(wait, func() { l.deliver(delivery) })
		return
	}
	request := &peerv1.ShardRequest{Shard: delivery.To, Op: &peerv1.ShardRequest_Delivery{Delivery: delivery.Messages}}
	l.node.callUntilAnswered(request, l.isRunning, func(resp *peerv1.ShardResponse, _ error) {
		l.step(func(engine.Time) { l.engine.Delivered(delivery, resp) })
	})
}

// end is for a leader that has learned that it is one no longer.
func (l *leader) end() {
	if l.ended {
		return
	}
	if l.engine != nil {
		for _, call := range l.engine.Failed() {
			l.answer(call, errInDoubt)
		}
	}
	for _, call := range slices.Concat(l.unanswered, l.waiting) {
		l.answer(call, errNotLeader)
	}
	l.stop()
}

func (l *leader) stop() {
	l.ended = true
	l.shard.running = slices.DeleteFunc(l.shard.running, func(other *leader) bool { return other == l })
	for _, c := range l.connections {
		c.sever()
	}
}
