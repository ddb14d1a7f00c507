package replica

import (
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/peer"
)

const (
	resendPause = 100 * time.Millisecond
	// A follower that has not answered for this long is no longer taken to be following.
	contactLimit    = time.Second
	keptConnections = 3
)

var (
	errStalled     = errors.New("this leader's commits have stalled")
	errOnProbation = errors.New("this replica may be out of date, and does not stand yet")
)

// transport wraps Raft's own, to watch followers and to step around known faults of the library.
// A wrapper that lacked pre-vote would silently turn it off.
type transport struct {
	*raft.NetworkTransport
	raft atomic.Pointer[raft.Raft]
	// watchdog silences a leader whose disk has stopped, so that the others elect a new one.
	watchdog watchdog
	// slowVotes is told how long each vote takes.
	slowVotes *backoff
	probation *probation
	// closed ends the wait of a heartbeat.
	closed    chan struct{}
	closeOnce sync.Once

	mu        sync.Mutex
	followers map[raft.ServerID]*follower
}

var _ raft.WithPreVote = (*transport)(nil)

func newTransport(network *peer.Network, group string, slowVotes *backoff, probation *probation, logger *slog.Logger) *transport {
	return &transport{
		slowVotes: slowVotes, probation: probation, closed: make(chan struct{}),
		followers: map[raft.ServerID]*follower{}, NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream: newStreamLayer(network, group), Logger: raftLogger(logger), MaxPool: keptConnections, MsgpackUseNewTimeFormat: true,
		}),
	}
}

func (t *transport) Close() error {
	t.closeOnce.Do(func() { close(t.closed) })
	return t.NetworkTransport.Close()
}

// follower is what this node, as leader, knows of another's log.
type follower struct {
	term    uint64
	matched uint64
	contact time.Time
	// lastHeartbeat is when one was last sent.
	lastHeartbeat time.Time
	// installing is true from the start of a snapshot transfer until its end.
	installing bool
}

// SetHeartbeatHandler does nothing, so that heartbeats wait their turn on Raft's main loop. If they are handled
// concurrently, they can change the term in the middle of another request, and replicas can then commit different entries
// (raft issue 695).
func (t *transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines: a leader has one batch in flight, so a pipeline would gain nothing.
func (t *transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// retryIfStale repeats a call that may have used a pooled connection which the far end closed for being idle. Each such
// connection would otherwise cost an election one round. A failure to dial, or a slow failure, has another cause and is
// not repeated.
func retryIfStale[Req, Resp any](call func(raft.ServerID, raft.ServerAddress, Req, Resp) error, id raft.ServerID, to raft.ServerAddress, req Req, resp Resp) error {
	began := time.Now()
	for left := keptConnections; ; left-- {
		if err := call(id, to, req, resp); err == nil || left == 0 || fault.Unavailable.Is(err) || time.Since(began) > stuckLimit/2 {
			return err
		}
	}
}

func (t *transport) RequestPreVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	last := position{req.LastLogTerm, req.LastLogIndex}
	return t.canvass(last, func() error { return retryIfStale(t.NetworkTransport.RequestPreVote, id, to, req, resp) })
}

func (t *transport) RequestVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	last := position{req.LastLogTerm, req.LastLogIndex}
	return t.canvass(last, func() error { return retryIfStale(t.NetworkTransport.RequestVote, id, to, req, resp) })
}

// canvass asks for a vote, unless this replica may not have its own.
func (t *transport) canvass(last position, ask func() error) error {
	began := time.Now()
	if !t.probation.allows(last, began) {
		return errOnProbation
	}
	if err := ask(); err != nil {
		return err
	}
	t.slowVotes.answered(time.Now(), time.Since(began))
	return nil
}

func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0 && req.LeaderCommitIndex == 0
}

func (t *transport) TimeoutNow(id raft.ServerID, to raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return retryIfStale(t.NetworkTransport.TimeoutNow, id, to, req, resp)
}

// AppendEntries keeps trying a follower that is down. Left to itself, Raft backs off for up to 10 s,
// and a restarted node would be left behind for that long.
func (t *transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	heartbeat := isHeartbeat(req)
	if heartbeat {
		t.awaitBeat(id, req.Term)
	}
	for {
		if t.watchdog.stalled() {
			return errStalled
		}
		err := retryIfStale(t.NetworkTransport.AppendEntries, id, to, req, resp)
		if err == nil {
			t.update(id, req.Term, func(f *follower) {
				f.contact = time.Now()
				if resp.Success && !heartbeat {
					f.matched = req.PrevLogEntry + uint64(len(req.Entries))
				}
			})
			return nil
		}
		if heartbeat || !t.stillLeads(id, req.Term) {
			return err
		}
		time.Sleep(resendPause)
	}
}

func (t *transport) awaitBeat(id raft.ServerID, term uint64) {
	sinceLast := time.Since(t.follower(id, term).lastHeartbeat)
	select {
	case <-time.After(heartbeatDelay(t.slowVotes.least/heartbeatsPerTimeout, min(sinceLast, time.Hour))):
	case <-t.closed:
	}
	t.update(id, term, func(f *follower) { f.lastHeartbeat = time.Now() })
}

func (t *transport) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	t.update(id, req.Term, func(f *follower) { f.installing = true })
	err := t.NetworkTransport.InstallSnapshot(id, to, req, resp, data)
	t.update(id, req.Term, func(f *follower) {
		f.installing = false
		if err == nil && resp.Success {
			f.matched = req.LastLogIndex
			f.contact = time.Now()
		}
	})
	if err != nil {
		// Each attempt costs a checkpoint, so the next waits until the follower is back.
		for failed := time.Now(); t.stillLeads(id, req.Term) && t.follower(id, req.Term).contact.Before(failed); {
			time.Sleep(resendPause)
		}
	}
	return err
}

func (t *transport) stillLeads(id raft.ServerID, term uint64) bool {
	r := t.raft.Load()
	if r == nil || r.State() != raft.Leader || r.CurrentTerm() != term {
		return false
	}
	for _, server := range r.GetConfiguration().Configuration().Servers {
		if server.ID == id {
			return true
		}
	}
	return false
}

func (t *transport) update(id raft.ServerID, term uint64, change func(*follower)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.followers[id]
	if f == nil || f.term < term {
		f = &follower{term: term}
		t.followers[id] = f
	}
	if f.term == term {
		change(f)
	}
}

func (t *transport) follower(id raft.ServerID, term uint64) (known follower) {
	t.update(id, term, func(f *follower) { known = *f })
	return known
}

func (t *transport) forget(id raft.ServerID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.followers, id)
}

func (f follower) inContact() bool { return f.installing || time.Since(f.contact) < contactLimit }
