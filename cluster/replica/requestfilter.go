package replica

import (
	"context"
	"io"
	"time"

	"github.com/hashicorp/raft"
)

// requestFilter is a transport that checks each incoming request before Raft sees it.
//
// The library rejects entries that follow on from what a snapshot has replaced. The leader then falls back to its own
// snapshot, and the library installs that even if it is older, which would lose committed entries.
type requestFilter struct {
	*transport
	store    *store
	screened chan raft.RPC
	// heartbeatWait is how long a heartbeat waits for Raft to take it.
	heartbeatWait time.Duration

	readCommitted func(*raft.Raft) (position, error)
	// committed is what was committed here when the leader of committedFor first spoke. The rest has come from that leader.
	committed    position
	committedFor uint64
}

func newRequestFilter(t *transport, s *store, committed func(*raft.Raft) (position, error), heartbeatWait time.Duration) *requestFilter {
	return &requestFilter{transport: t, store: s, readCommitted: committed, screened: make(chan raft.RPC), heartbeatWait: heartbeatWait}
}

// Consumer implements raft.Transport.
func (f *requestFilter) Consumer() <-chan raft.RPC { return f.screened }

func (f *requestFilter) run(ctx context.Context, r *raft.Raft) {
	for {
		select {
		case rpc := <-f.transport.Consumer():
			f.pass(ctx, r, rpc)
		case <-ctx.Done():
			return
		}
	}
}

// pass hands a request to Raft. While Raft waits for the disk, the present leader's heartbeats are answered here, so
// that a large entry does not cost it its lease. That changes no state, and no read rests on the lease.
func (f *requestFilter) pass(ctx context.Context, r *raft.Raft, rpc raft.RPC) {
	var overdue <-chan time.Time
	req, isAppend := rpc.Command.(*raft.AppendEntriesRequest)
	if isAppend && isHeartbeat(req) {
		overdue = time.After(f.heartbeatWait)
	}
	if !f.screen(r, rpc) {
		return
	}
	for {
		select {
		case f.screened <- rpc:
			return
		case <-ctx.Done():
			return
		case <-overdue:
		}
		if req.Term == r.CurrentTerm() {
			rpc.Respond(&raft.AppendEntriesResponse{Term: req.Term, LastLog: r.LastIndex(), Success: true}, nil)
			return
		}
		overdue = time.After(f.heartbeatWait)
	}
}

// campaign has Raft stand for election at once, as when a leader hands over.
func (f *requestFilter) campaign(ctx context.Context) {
	request := &raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
	select {
	case f.screened <- raft.RPC{Command: request, RespChan: make(chan raft.RPCResponse, 1)}:
	case <-ctx.Done():
	}
}

// screen reports whether Raft should get a request. If not, it answers the request itself.
func (f *requestFilter) screen(r *raft.Raft, rpc raft.RPC) bool {
	switch req := rpc.Command.(type) {
	case *raft.AppendEntriesRequest:
		f.probation.prompt(string(req.ID))
		if err := f.checkLeader(r, req); err != nil {
			rpc.Respond(&raft.AppendEntriesResponse{}, err)
			return false
		}
		fitToSnapshot(req, f.store.covered.Load())
	case *raft.InstallSnapshotRequest:
		if req.LastLogIndex <= r.AppliedIndex() {
			go skipSnapshot(rpc, req.Term, r.CurrentTerm())
			return false
		}
	case *raft.RequestPreVoteRequest:
		if !f.mayVoteFor(r, req.ID, position{req.LastLogTerm, req.LastLogIndex}) {
			rpc.Respond(&raft.RequestPreVoteResponse{Term: r.CurrentTerm()}, nil)
			return false
		}
	case *raft.RequestVoteRequest:
		if !f.mayVoteFor(r, req.ID, position{req.LastLogTerm, req.LastLogIndex}) {
			rpc.Respond(&raft.RequestVoteResponse{Term: r.CurrentTerm()}, nil)
			return false
		}
	}
	return true
}

func (f *requestFilter) mayVoteFor(r *raft.Raft, candidate []byte, last position) bool {
	f.probation.prompt(string(candidate))
	// A replica with nothing in it cannot tell a good candidate from a stale one.
	return r.LastIndex() > 0 && f.probation.allows(last, time.Now())
}

// checkLeader halts the replica rather than let a leader overwrite committed entries.
func (f *requestFilter) checkLeader(r *raft.Raft, req *raft.AppendEntriesRequest) error {
	if f.store.halted.Load() {
		return errHalted
	}
	// Raft refuses a deposed leader, whose last entries may well have been replaced.
	if req.Term < r.CurrentTerm() || isHeartbeat(req) {
		return nil
	}
	if req.Term != f.committedFor {
		committed, err := f.readCommitted(r)
		if err != nil {
			return err
		}
		f.committed = committed
		f.committedFor = req.Term
	}
	if err := checkEntries(req, f.committed); err != nil {
		return f.store.halt(err)
	}
	return nil
}

// fitToSnapshot removes from a request the entries that the local snapshot covers. Those are committed, so they match the
// log of any leader whose term Raft accepts.
func fitToSnapshot(req *raft.AppendEntriesRequest, covered uint64) {
	// The library would commit up to the end of its own log, which past this request may be a deposed leader's.
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(len(req.Entries)))
	if req.PrevLogEntry > covered {
		return
	}
	req.Entries = req.Entries[min(covered-req.PrevLogEntry, uint64(len(req.Entries))):]
	// With no previous entry, Raft looks for none.
	req.PrevLogEntry = 0
	req.PrevLogTerm = 0
}

// skipSnapshot acknowledges a snapshot of entries that have been applied here. It ends with the connection at the latest.
func skipSnapshot(rpc raft.RPC, leaderTerm, ownTerm uint64) {
	_, err := io.Copy(io.Discard, rpc.Reader)
	rpc.Respond(&raft.InstallSnapshotResponse{Term: ownTerm, Success: leaderTerm >= ownTerm}, err)
}
