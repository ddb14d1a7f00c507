package main

import (
	"time"

	"github.com/perdure-dev/perdure/actors/engine"
	"github.com/perdure-dev/perdure/actors/engine/session"
	"github.com/perdure-dev/perdure/actors/resources"
	"github.com/perdure-dev/perdure/cluster/dispatch/pool"
)

// dawn is the time of day at which every run begins.
var dawn = time.Unix(1_800_000_000, 0)

// A node is one process, in one of its lives. It stands in for package dispatch.
type node struct {
	*world
	id string
	// life rises with each crash, which voids all that was to happen on the node.
	life                  int
	down                  bool
	pausedUntil, cutUntil time.Duration
	// What its workers began before suspectUntil may have been given up.
	suspectUntil time.Duration
	// The monotonic clock has an origin of its own, and the time of day may be off.
	origin, clockError time.Duration
	bootedAt           time.Duration

	// These three are what it knows.
	index          *resources.Index
	leaders        []*leader
	knownAllocator *allocator
	// Until misledUntil, it asks an allocator that has been succeeded.
	misled      *allocator
	misledUntil time.Duration

	pool        *pool.Pool
	connections []*connection
	alarm       time.Time
}

func newNode(w *world, id string) *node { return &node{world: w, id: id, down: true} }

func (n *node) isHealthy() bool { return !n.down && n.pausedUntil <= n.now && n.cutUntil <= n.now }

func (n *node) cutFor() time.Duration { return max(n.cutUntil-n.now, 0) }

func (n *node) clock() engine.Time {
	return engine.Time{Wall: dawn.Add(n.now + n.clockError).UnixMicro(), Monotonic: n.origin + n.now}
}

func (n *node) poolTime() time.Time { return dawn.Add(n.origin + n.now) }

// on runs something on the node after a wait, or when a pause is over, unless it crashes first.
func (n *node) on(wait time.Duration, do func()) {
	life := n.life
	n.after(wait, func() {
		switch {
		case n.life != life || n.down:
		case n.pausedUntil > n.now:
			n.on(n.pausedUntil-n.now, do)
		default:
			do()
		}
	})
}

func (n *node) boot() {
	n.note("%s boots", n.id)
	n.life++
	n.down = false
	n.bootedAt = n.now
	n.origin = n.upTo(time.Hour)
	n.index = n.catalog
	n.pool = pool.New(pool.Config{WorkerTimeout: workerTimeout, WorkerGrace: workerGrace, Started: n.poolTime()}, n.index)
	n.leaders = make([]*leader, len(n.shards))
	n.connections = make([]*connection, len(n.shards))
	n.on(0, n.catchUp)
	n.on(pool.CheckInterval, n.checkWorkers)
}

func (n *node) crash() {
	n.note("%s crashes", n.id)
	n.down = true
	n.life++
	for _, s := range n.shards {
		s.nodeCrashed(n)
	}
	for _, c := range n.connections {
		if c != nil {
			c.sever()
		}
	}
	for _, worker := range n.workers {
		if worker.stream != nil && worker.stream.node == n {
			worker.streamEnded()
		}
	}
}

// catchUp brings what the node knows up to date.
func (n *node) catchUp() {
	if n.cutFor() > 0 {
		n.on(n.cutFor(), n.catchUp)
		return
	}
	if n.index != n.catalog {
		n.index = n.catalog
		n.step(func(time.Time) { n.pool.SetResources(n.index) })
		for _, s := range n.shards {
			s.catalogChanged(n)
		}
		if a := n.allocator; a != nil && a.node == n && a.life == n.life {
			a.LimitsChanged()
			a.step()
		}
	}
	n.knownAllocator = n.allocator
	for i, s := range n.shards {
		if n.leaders[i] != s.leader {
			n.leaders[i] = s.leader
			n.attend(s.number)
		}
	}
}

// step tells the pool of something, and does what it then asks for.
func (n *node) step(tell func(now time.Time)) {
	now := n.poolTime()
	tell(now)
	out := n.pool.Flush(now)
	for _, message := range out.Messages {
		c := message.To.Owner.(*connection)
		c.toLeader.send(func() { c.leader.receive(c, message.Body) })
	}
	for _, w := range out.Woken {
		n.on(n.upTo(localLatency), w.Owner.(*stream).sendQueued)
	}
	if next := n.pool.NextWake(); !next.IsZero() && !next.Equal(n.alarm) {
		n.alarm = next
		n.on(next.Sub(now), func() { n.step(func(time.Time) {}) })
	}
}

func (n *node) checkWorkers() {
	n.step(func(now time.Time) { n.pool.CheckWorkers(now, func(*pool.Worker) time.Duration { return 0 }) })
	n.on(pool.CheckInterval, n.checkWorkers)
}

// A connection carries one session between a node and a leader.
type connection struct {
	node             *node
	leader           *leader
	nodeEnd          *pool.Session
	leaderEnd        session.Session
	toLeader, toNode pipe
}

// attend ends any session with a shard, and begins one with the leader that the node knows.
func (n *node) attend(shard uint32) {
	if old := n.connections[shard]; old != nil {
		n.connections[shard] = nil
		old.sever()
		n.step(func(now time.Time) { n.pool.CloseSession(now, old.nodeEnd) })
	}
	l := n.leaders[shard]
	if l == nil || l.ended {
		return
	}
	c := &connection{node: n, leader: l, toLeader: pipe{from: n, to: l.node}, toNode: pipe{from: l.node, to: n}}
	c.leaderEnd = session.Session{Node: n.id, Owner: c}
	n.connections[shard] = c
	l.connections = append(l.connections, c)
	n.step(func(now time.Time) { c.nodeEnd = n.pool.OpenSession(now, shard, c) })
}

// sever loses the messages that are under way. Each end learns of it in its own time.
func (c *connection) sever() {
	if c.toLeader.broken {
		return
	}
	c.toLeader.broken = true
	c.toNode.broken = true
	n, l, shard := c.node, c.leader, c.leader.shard.number
	l.node.on(n.upTo(retryPause), func() { l.step(func(now engine.Time) { l.engine.CloseSession(now, &c.leaderEnd) }) })
	n.on(n.upTo(retryPause), func() {
		if n.connections[shard] == c {
			n.attend(shard)
		}
	})
}
