package replica

import (
	"context"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"github.com/perdure-dev/perdure/actors/fault"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// A position names an entry of a log.
type position struct{ term, index uint64 }

func positionOf(p *peerv1.LogPosition) position { return position{p.GetTerm(), p.GetIndex()} }

func (p position) message() *peerv1.LogPosition {
	return &peerv1.LogPosition{Term: p.term, Index: p.index}
}

// before is the order in which Raft ranks candidates' logs.
func (p position) before(other position) bool {
	return p.term < other.term || p.term == other.term && p.index < other.index
}

// contradicts reports whether no log can hold both entries, since terms never fall along a log.
func (p position) contradicts(other position) bool {
	return p.index <= other.index && p.term > other.term || p.index >= other.index && p.term < other.term
}

// positionAt looks an index up in the log. For one that has been cut, it returns the snapshot's position.
func (r *Replica) positionAt(index uint64) (at position, err error) {
	// The log is not closed while the store is in use.
	err = r.store.use(func(db *pebble.DB) error {
		var entry raft.Log
		err := r.disk.GetLog(index, &entry)
		if err == nil && index > r.store.covered.Load() {
			at = position{entry.Term, index}
			return nil
		}
		if err != nil && !errors.Is(err, raft.ErrLogNotFound) {
			return err
		}
		snapshot, err := readSnapshotMeta(db)
		if snapshot != nil {
			at = position{snapshot.Term, snapshot.Index}
		}
		return err
	})
	return at, err
}

// committed returns the last entry that the replica knows to be committed.
func (r *Replica) committed(rn *raft.Raft) (position, error) {
	return r.positionAt(max(r.committedAtStart, rn.AppliedIndex(), r.store.progress.Load().index))
}

func (h *Host) servePosition(_ context.Context, from string, req *peerv1.PositionRequest) (*peerv1.PositionResponse, error) {
	r := h.replica(req.Group)
	if r == nil && h.hasLog(req.Group) {
		// An empty answer would tell the caller that this node has no entry that it lacks.
		return nil, fault.Unavailable.Errorf("the replica of %s is starting or stopping", req.Group)
	}
	if r == nil {
		return new(peerv1.PositionResponse), nil
	}
	r.probation.prompt(from)
	rn := r.raftNode.Load()
	answer := &peerv1.PositionResponse{
		Leading:       r.leadership.Load() != nil,
		CanStand:      slices.Contains(rn.voters(), raft.ServerID(h.cfg.Network.Self())) && r.probation.withholding() == "",
		CallerReached: r.peerMarks.raise(from, req.Applied),
	}
	var err error
	answer.History, err = r.store.history(req.AppliedTerm)
	if err != nil || !req.WantsPositions {
		return answer, err
	}
	committed, err := r.committed(rn.Raft)
	if err != nil {
		return nil, err
	}
	last, err := r.positionAt(rn.LastIndex())
	answer.Committed = committed.message()
	answer.Last = last.message()
	return answer, err
}
