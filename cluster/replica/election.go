package replica

import (
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"github.com/perdure-dev/perdure/cluster/beat"
	"github.com/perdure-dev/perdure/cluster/clock"
)

const (
	leadershipPause = 10 * time.Millisecond
	// A transfer that still refuses writes after this long has been left half done (raft issue 696).
	transferLimit = 5 * time.Second
)

// watch follows changes of leader, and leads in each term that this node wins, until the raftNode's context ends.
func (r *Replica) watch(rn *raftNode) {
	// Observations may be dropped, so they only prompt a look at the present state.
	observed := make(chan raft.Observation, 1)
	rn.RegisterObserver(raft.NewObserver(observed, false, func(o *raft.Observation) bool {
		switch o.Data.(type) {
		case raft.RaftState, raft.LeaderObservation:
			return true
		}
		return false
	}))
	refit := beat.NewTicker(2 * r.host.cfg.ElectionTimeout)
	defer refit.Stop()
	var led uint64
	hasLostLease := false
	stopLeading := func() {}
	defer func() { stopLeading() }()
	for {
		if _, leader := rn.LeaderWithID(); leader != "" {
			r.follow(string(leader))
		}
		term := rn.CurrentTerm()
		if rn.State() != raft.Leader {
			term = 0
		}
		if term != led {
			hasLostLease = term == 0 && !rn.hasHeardFromMajority(led)
			stopLeading()
			stopLeading = func() {}
			led = term
			if term != 0 {
				stopLeading = r.leadInBackground(rn, term)
			}
		}
		r.fitTimeouts(rn, hasLostLease)
		select {
		case <-observed:
		case <-refit.C:
		case <-rn.ctx.Done():
			return
		}
	}
}

func (r *Replica) follow(leader string) {
	past := r.knownLeader.Load()
	if past != nil && past.leader == leader {
		return
	}
	next := &knownLeader{leader: leader}
	next.ctx, next.end = context.WithCancel(context.Background())
	r.knownLeader.Store(next)
	if past != nil {
		past.end()
	}
}

func (r *Replica) leadInBackground(rn *raftNode, term uint64) (stop func()) {
	ctx, cancel := context.WithCancel(rn.ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.lead(ctx, rn, term)
	}()
	return func() {
		cancel()
		<-done
	}
}

// lead begins one leadership after another, each from a barrier and with empty memory.
func (r *Replica) lead(ctx context.Context, rn *raftNode, term uint64) {
	r.logger.Info("leading", "term", term)
	accepted := time.Now()
	for ctx.Err() == nil {
		err := rn.barrier(ctx)
		switch {
		case err == nil:
			err = r.runLeadership(ctx, rn, term)
			accepted = time.Now()
			r.logger.Debug("a leadership ended", "cause", err)
		case errors.Is(err, raft.ErrLeadershipTransferInProgress) && time.Since(accepted) > transferLimit:
			r.logger.Warn("restarting Raft, since a transfer of leadership never ended")
			rn.restart()
		}
		clock.Sleep(ctx, leadershipPause)
	}
}

func (r *Replica) runLeadership(ctx context.Context, rn *raftNode, term uint64) error {
	return r.store.use(func(*pebble.DB) error {
		l := &Leadership{
			replica: r, raftNode: rn, term: term, stamp: r.store.progress.Load().stamp, stored: r.store.liveReader(),
			open: newBatch(), outcome: make(chan error, 1), jobs: make(chan func(), mailboxSize),
			wake: make(chan struct{}, 1), ended: make(chan struct{}),
		}
		if r.store.keepsHistory.Load() {
			l.open.leader = r.host.cfg.Network.Self()
		}
		r.leadership.Store(l)
		defer r.leadership.Store(nil)
		defer l.end()
		err := r.role.Lead(ctx, l)
		if failure := l.stored.failure(); failure != nil {
			return r.store.halt(failure)
		}
		return err
	})
}
