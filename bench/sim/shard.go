package main

import (
	"slices"
	"time"

	"github.com/perdure-dev/perdure/actors/defect"
	"github.com/perdure-dev/perdure/actors/engine"
	"github.com/perdure-dev/perdure/actors/engine/kv"
)

// A shard is the model of one Raft group: a committed state, and at most one leader that can add to it.
type shard struct {
	*world
	number    uint32
	committed *kv.Memory
	// leader is nil during an election. running also lists those that have been deposed and do not know it.
	leader   *leader
	running  []*leader
	electing bool
	term     int
	// born is the revision of the catalog that a node must have to hold a replica.
	born uint64
	// childrenLinked is what a survey has said.
	childrenLinked bool
	// stalledUntil holds the mail between two shards while both have it ahead of them.
	stalledUntil time.Duration
}

func newShard(w *world, number uint32) *shard {
	s := &shard{world: w, number: number, committed: kv.NewMemory(), born: w.catalog.Revision}
	// Small batches make the engine meet a full one often.
	s.committed.MaxWrites = pick(w.agenda, 16, 128, 8192)
	return s
}

func (s *shard) apply(writes []kv.Write) {
	for _, write := range writes {
		s.digest.Write([]byte(write.Key))
		s.digest.Write(write.Value)
		s.operations.observe(write)
		if write.Value != nil || s.defect != defect.ReplicatedDeletes || s.chance(0.999) {
			s.committed.Apply(write)
		}
	}
}

// elect deposes the leader, whose last batch may or may not survive, and later makes another.
func (s *shard) elect() {
	s.electing = true
	if old := s.leader; old != nil {
		s.leader = nil
		survives := old.uncommitted != nil && s.chance(0.5)
		s.note("shard %d deposes %s; its last batch survives: %v", s.number, old.node.id, survives)
		if survives {
			s.apply(old.uncommitted.writes)
		}
		old.node.on(s.upTo(1500*time.Millisecond), old.end)
	}
	s.after(s.upTo(400*time.Millisecond), s.finishElection)
}

func (s *shard) finishElection() {
	winner := s.healthyNode()
	if winner == nil || winner.index.Revision < s.born {
		s.after(100*time.Millisecond, s.finishElection)
		return
	}
	// A node runs one leader of a shard at a time.
	for _, l := range slices.Clone(s.running) {
		if l.node == winner {
			l.end()
		}
	}
	s.electing = false
	s.term++
	s.note("shard %d is led by %s in term %d", s.number, winner.id, s.term)
	s.leader = newLeader(s, winner)
	s.running = append(s.running, s.leader)
}

func (s *shard) nodeCrashed(n *node) {
	for _, l := range slices.Clone(s.running) {
		if l.node == n {
			l.stop()
			continue
		}
		life := n.life
		l.node.on(goneGrace, func() {
			if n.life == life {
				l.step(func(now engine.Time) { l.engine.NodeLost(now, n.id) })
			}
		})
	}
}

func (s *shard) catalogChanged(n *node) {
	for _, l := range s.running {
		if l.node == n {
			l.followCatalog()
		}
	}
}
