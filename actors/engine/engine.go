// Package engine is one shard, as a state machine. It is told what has happened and what the time is, writes to a
// store, and says what is to be sent and when it next needs the time. It has no clock, disk, socket or goroutine.
//
// Whoever drives it runs this loop, for as long as one node leads the shard:
//
//	pass in what has come: Request, Receive, Granted, Delivered, ...
//	Tick, then Flush and send what that returns
//	if no batch is being committed: Seal, commit the store's writes, and call Applied when they have been
//
// All that the engine keeps in memory is a cache of the store, or a lease. It is thrown away when a batch fails.
//
// Answers and messages to other shards pass the output gate: they wait until their batch has been applied. So does an
// activity or an entity's operation. A turn is handed out at once. It has no side effects, and its token names sequence
// numbers that no leader uses twice, so an answer to a turn that was built on lost writes matches nothing.
package engine

import (
	"github.com/perdure-dev/perdure/actors/audit"
	"time"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/defect"
	"github.com/perdure-dev/perdure/actors/engine/budget"
	"github.com/perdure-dev/perdure/actors/engine/host"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/engine/mail"
	"github.com/perdure-dev/perdure/actors/engine/queue"
	"github.com/perdure-dev/perdure/actors/engine/session"
	"github.com/perdure-dev/perdure/actors/engine/shardmap"
	"github.com/perdure-dev/perdure/actors/engine/state"
	"github.com/perdure-dev/perdure/actors/engine/timer"
	"github.com/perdure-dev/perdure/actors/ratelimit"
	"github.com/perdure-dev/perdure/actors/resources"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const (
	// Retention, receipts and idle lanes are seen to this often.
	sweepInterval = 2 * time.Second
	// Timers follow the time of day, which may be stepped, so the engine asks for it at least this often.
	longestSleep = time.Second
)

// Time is a moment on both of a node's clocks.
type Time struct {
	// Wall is the time of day, in microseconds since 1970. It may be stepped.
	Wall int64
	// Monotonic is for spans, and means nothing on another node.
	Monotonic time.Duration
}

// Config holds what does not change while a node leads a shard.
type Config struct {
	Shard uint32
	// TurnTimeout is how long a worker may keep a turn.
	TurnTimeout time.Duration
	// WorkerGrace is how long the workers of a node that shuts down may take to finish.
	WorkerGrace time.Duration
	// Retention is how long finished instances are kept where a scheduler has no policy.
	Retention time.Duration
	// ReceiptLifetime must be longer than a request may be repeated.
	ReceiptLifetime time.Duration
	// WorkerMessageBytes is the largest item that every worker can receive.
	WorkerMessageBytes int
	// Watched, if set, says which hubs' changes are to be put out.
	Watched func(*resources.Hub) bool
	// Random must not repeat itself, since ids are made from it.
	Random actors.Random
	Defect defect.Defect
}

// Output is what may leave the shard now.
type Output struct {
	session.Output
	// Answered lists the calls that have their response or their error.
	Answered   []*Call
	Deliveries []mail.Delivery
	// Changes lists, in order, the applied changes of status or custom status in hubs that are watched.
	Changes  []Change
	Suspects []host.Suspect
	Dropped  []host.DroppedAction
}

// Engine is one shard under one leader.
type Engine struct {
	cfg        Config
	store      kv.Store
	shardMap   *shardmap.Map
	seq        *kv.Sequence
	actors     *state.Actors
	queues     *queue.Queues
	outboxes   *mail.Outboxes
	runtime    *host.Runtime
	background *host.Background
	upgrade    *host.Upgrade
	sessions   *session.Table
	requests   *requests
	outbound   *outbound
	audit      *audit.Log
	index      *resources.Index

	nextSweep time.Duration
	// purging says that retention has a backlog, of which each batch takes a share.
	purging bool
}

// Reserve is a new leader's first write. Once it has been applied, Open may be called with what it returns.
func Reserve(store kv.Store, shard uint32) *kv.Sequence { return kv.OpenSequence(store, shard) }

// Open returns the engine of the shard that a store holds.
func Open(now Time, cfg Config, store kv.Store, seq *kv.Sequence, index *resources.Index) *Engine {
	e := &Engine{cfg: cfg, store: store, seq: seq, shardMap: shardmap.Read(store, cfg.Shard)}
	e.actors = state.New(store, seq, now.Monotonic)
	e.queues = queue.New(store, seq, cfg.Defect)
	e.outboxes = mail.OpenOutboxes(store, seq, cfg.Shard, cfg.Defect)
	e.outboxes.HoldBack(e.shardMap.Switched())
	e.outbound = newOutbound(cfg)
	e.audit = audit.Open(store)
	receipts := mail.OpenReceipts(store, now.Monotonic, cfg.ReceiptLifetime)
	e.runtime = host.Open(host.Config{
		Shard: cfg.Shard, Store: store, Sequence: seq, Actors: e.actors, Queues: e.queues, Outboxes: e.outboxes, Receipts: receipts, Map: e.shardMap, Audit: e.audit,
		Observer: e.outbound, Random: cfg.Random, WorkerMessageBytes: cfg.WorkerMessageBytes, Defect: cfg.Defect,
	}, index)
	e.background = host.NewBackground(e.runtime)
	e.upgrade = host.OpenUpgrade(e.runtime)
	sessions := session.Config{Shard: cfg.Shard, Began: now.Monotonic, TurnTimeout: cfg.TurnTimeout, WorkerGrace: cfg.WorkerGrace, Defect: cfg.Defect}
	e.sessions = session.New(sessions, seq, e.queues, e.runtime.Work(), index)
	e.requests = &requests{
		cfg: cfg, store: store, runtime: e.runtime, upgrade: e.upgrade, sessions: e.sessions, outbound: e.outbound,
		receipts: receipts, outboxes: e.outboxes, shardMap: e.shardMap,
		results: newResults(cfg.Shard, e.runtime.Work(), e.sessions, e.outbound),
	}
	e.SetResources(now, index)
	return e
}

// SetResources takes a new revision of the catalog.
func (e *Engine) SetResources(now Time, index *resources.Index) {
	e.index = index
	e.upgrade.Follow(index.Level())
	if split := e.shardMap.Follow(e.store, index); split != nil {
		e.shardMap.Switch(e.store, split, e.outboxes.AddMarker(split.From))
		e.outboxes.HoldBack(e.shardMap.Switched())
	}
	for _, hub := range e.runtime.SetResources(index) {
		e.sessions.DropHub(hub)
		e.outbound.dropHub(hub)
	}
	e.sessions.SetResources(index)
	e.requests.revisions.adopt(now.Monotonic, index.Revision)
}

// SetFullDisk names a node that holds the shard and is short of space, or with "" says that there is none.
func (e *Engine) SetFullDisk(node string) { e.requests.fullDisk = node }

// Request takes a call, which a later Output will list as answered.
func (e *Engine) Request(now Time, call *Call) {
	e.runtime.SetTime(now.Wall)
	e.requests.take(now, call)
	e.runtime.PassOnMail()
}

// Cancel forgets a call that waits for an instance, and whose caller has gone.
func (e *Engine) Cancel(call *Call) { e.outbound.waiters.remove(call) }

// Receive takes a node's message in a session.
func (e *Engine) Receive(now Time, s *session.Session, message *peerv1.NodeMessage) {
	e.runtime.SetTime(now.Wall)
	e.sessions.Receive(now.Monotonic, s, message)
}

// CloseSession notes that a session's connection has ended.
func (e *Engine) CloseSession(now Time, s *session.Session) {
	e.runtime.SetTime(now.Wall)
	e.sessions.Close(now.Monotonic, s)
}

// GiveUpOn stops waiting for a node to say what its workers hold. Until each has, or has been given up on,
// the activities and operations of earlier leaders are held back.
func (e *Engine) GiveUpOn(node string) { e.sessions.GiveUpOn(node) }

// NodeLost is GiveUpOn for a node that is known to be down. It also ends the wait for that node to come back for its leases.
func (e *Engine) NodeLost(now Time, node string) {
	e.sessions.GiveUpOn(node)
	e.sessions.ExpireOrphans(now.Monotonic, node)
}

// Granted takes the allocator's answer to a request that was sent at a time on the monotonic clock.
func (e *Engine) Granted(now Time, request *budget.Request, sent time.Duration, grant ratelimit.Grant) {
	e.sessions.Budgets().Granted(now.Monotonic, request, sent, grant)
}

// Reported takes the allocator's answer to the last report of permits, or nil if there was none.
func (e *Engine) Reported(receipt *peerv1.PermitReceipt) { e.sessions.Reported(receipt) }

// Delivered takes a shard's answer to a delivery. One that is pending is put out again, so its answer should be passed on after a pause.
func (e *Engine) Delivered(delivery mail.Delivery, answer *peerv1.ShardResponse) {
	e.outboxes.Answered(delivery, answer.GetPending())
}

// CountBackOffs adds what ReadBackOffs has found to the backlogs that a survey shows.
func (e *Engine) CountBackOffs(retries []timer.Retry) { e.runtime.Work().CountBackOffs(retries) }

// Tick does what the time calls for.
func (e *Engine) Tick(now Time) {
	e.runtime.SetTime(now.Wall)
	e.sessions.ExpireLeases(now.Monotonic)
	e.requests.results.advanceLargeTurn(now)
	e.runtime.PassOnMail()
	e.background.Run()
	e.advanceDeparture(now)
	if now.Monotonic >= e.nextSweep {
		e.nextSweep = now.Monotonic + sweepInterval
		e.purging = true
		e.requests.receipts.Expire(now.Monotonic)
		e.requests.results.chunks.expire(now.Monotonic - e.cfg.TurnTimeout)
		e.sessions.ForgetIdleLanes()
	}
}

// advanceDeparture does a slice of a split, if one is due, and sends those who wait for its instances after them.
func (e *Engine) advanceDeparture(now Time) {
	if !e.runtime.Departure().CanAdvance() {
		return
	}
	departure := e.shardMap.Departure()
	before := string(departure.Left)
	e.runtime.Departure().Advance(now.Monotonic)
	e.outbound.redirectWaiters(departure.To, func(key waitKey) bool {
		position := shardmap.Position(key.hub, key.id)
		return position > before && position <= string(departure.Left) && e.shardMap.IsLeaving(key.hub, key.id)
	})
}

// Flush returns all that may leave.
func (e *Engine) Flush(now Time) Output {
	e.runtime.SetTime(now.Wall)
	dispatched := e.sessions.Flush(now.Monotonic)
	out := e.outbound.take()
	out.Output = dispatched
	out.Deliveries = e.outboxes.Ready()
	for _, count := range out.Counts {
		if count.Kind == queue.Turn {
			e.requests.results.pace.turnHandedOut = true
		}
	}
	return out
}

// Sleep returns how long the engine can do without a Tick, if nothing comes and no batch is sealed.
func (e *Engine) Sleep(now Time) time.Duration {
	if e.requests.results.canAdvance() || e.runtime.Departure().CanAdvance() {
		return 0
	}
	untilDue := time.Duration(min(e.background.NextDue()-now.Wall, longestSleep.Microseconds())) * time.Microsecond
	sleep := min(untilDue, e.sessions.NextWake()-now.Monotonic)
	if pace := e.requests.results.pace; pace.lingers(now.Monotonic) {
		sleep = min(sleep, pace.until-now.Monotonic)
	}
	return max(sleep, 0)
}

// Lingers reports whether the open batch should wait a moment for more.
func (e *Engine) Lingers(now Time) bool { return e.requests.results.pace.lingers(now.Monotonic) }

// Seal completes the open batch's writes. If it returns true, the batch must be committed even if it has none,
// and Applied or Failed must follow before the next Seal.
func (e *Engine) Seal(now Time) (awaited bool) {
	e.runtime.SetTime(now.Wall)
	if e.purging {
		moreInstances := e.runtime.PurgeExpired(e.cfg.Retention)
		moreRecords := e.audit.Expire(now.Wall, e.index.AuditRetention())
		e.purging = moreInstances || moreRecords
	}
	e.runtime.PassOnMail()
	e.upgrade.Advance()
	e.actors.Save(now.Monotonic)
	e.queues.Save()
	e.background.NewBatch()
	e.requests.results.newBatch()
	numbers, releases, answers := e.seq.Seal(), e.sessions.Seal(), e.outbound.seal()
	return numbers || releases || answers
}

// Applied opens the output gate for the sealed batch.
func (e *Engine) Applied() {
	e.seq.Applied()
	e.sessions.Applied()
	e.outbound.applied()
}

// Failed ends the engine. It returns the calls of the sealed batch, which may have taken effect. No other unanswered call has.
func (e *Engine) Failed() []*Call { return e.outbound.calls.Release() }
