package replica

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/perdure-dev/perdure/cluster/peer"
)

// Raft's timeouts back off while nodes are slow, or elections would go on for ever. They follow the failure detector's
// patience, which shows a lack of CPU and a long way, and the time that votes take, which shows a slow disk.
const (
	maxBackoff = 16
	// The timeout that slow votes have caused halves after this many of the shortest.
	calmTimeouts = 60
	// An answer is slow if it takes more than one part in so many of the timeout.
	timeoutMargin = 3
)

// A backoff is a timeout that doubles at each slow answer, and halves after each calm period.
type backoff struct {
	least time.Duration

	mu     sync.Mutex
	raised time.Duration
	since  time.Time
}

func (b *backoff) timeout(now time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.timeoutLocked(now)
}

func (b *backoff) timeoutLocked(now time.Time) time.Duration {
	calmPeriods := max(now.Sub(b.since)/(calmTimeouts*b.least), 0)
	return max(b.raised>>calmPeriods, b.least)
}

func (b *backoff) answered(now time.Time, took time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if timeout := b.timeoutLocked(now); timeoutMargin*took > timeout {
		b.raised = min(2*timeout, maxBackoff*b.least)
		b.since = now
	}
}

// wantedTimeout is the setting times a power of two, so that it seldom changes.
func (r *Replica) wantedTimeout(voters []raft.ServerID) time.Duration {
	network := r.host.cfg.Network
	timeout := r.slowVotes.timeout(time.Now())
	for _, voter := range voters {
		if status := network.Status(string(voter)); status.Condition != peer.Up && time.Since(status.Since) > stuckLimit {
			continue // The patience is that with a direct link, which has long been down.
		}
		for timeout < network.PatienceWith(string(voter)) {
			timeout *= 2
		}
	}
	return timeout
}

// fitTimeouts brings Raft to the wanted timeout. A leader's lease is fixed while Raft runs, and no timeout may be below
// it. So Raft is restarted for a longer lease once it has lost one, and for a shorter one while it follows.
func (r *Replica) fitTimeouts(rn *raftNode, hasLostLease bool) {
	if rn.held.Load() {
		return
	}
	wanted := r.wantedTimeout(rn.voters())
	if wanted != r.timeout {
		r.logger.Info("fitted the election timeout to the nodes' pace", "timeout", wanted)
		r.timeout = wanted
	}
	_, leader := rn.LeaderWithID()
	switch {
	case rn.State() == raft.Leader:
		wanted = rn.lease // Heartbeats go at a tenth of it.
	case wanted > rn.lease && hasLostLease, wanted < rn.lease && leader != "":
		rn.restart()
		return
	}
	err := rn.reconfigure(func(config *raft.ReloadableConfig) {
		config.HeartbeatTimeout = max(wanted, rn.lease) + timeoutStep
		config.ElectionTimeout = config.HeartbeatTimeout
	})
	if err != nil {
		r.logger.Error("could not change the election timeout", "cause", err)
	}
}

// hasHeardFromMajority tells a leader that has been deposed, or has handed over, from one that has lost its lease.
func (rn *raftNode) hasHeardFromMajority(term uint64) bool {
	voters := rn.voters()
	heard := 1
	for _, voter := range voters {
		if time.Since(rn.transport.follower(voter, term).contact) < rn.lease {
			heard++
		}
	}
	return heard > len(voters)/2
}
