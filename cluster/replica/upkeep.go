package replica

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/perdure-dev/perdure/cluster/beat"
)

const (
	upkeepInterval = time.Second
	// A group is idle after this many intervals in which it logged next to nothing.
	idleIntervals = 3
	quietBytes    = 4 << 10

	// The log is cut when it has grown by this much, which bounds the time that a restart takes.
	snapshotBytes     = 32 << 20
	idleSnapshotBytes = 4 << 20
	// A follower that is catching up may hold back this many snapshots' worth of entries.
	catchUpSnapshots = 64
)

// upkeep watches the log, cuts it, and gives back disk space.
func (r *Replica) upkeep(rn *raftNode) {
	var seen uint64
	for quiet := 0; ; quiet++ {
		select {
		case <-rn.ctx.Done():
			return
		case <-beat.Next(upkeepInterval):
		}
		// What is written to a file that has been deleted is lost, though no write fails.
		if err := r.store.checkLogExists(); errors.Is(err, ErrIncomplete) {
			_ = r.store.halt(err)
			return
		}
		r.raiseWatermark(rn)
		bytes := r.store.loggedBytes.Load()
		entries := r.store.loggedEntries.Load()
		if bytes > seen+quietBytes {
			quiet = 0
		}
		seen = bytes
		idle := quiet >= idleIntervals
		var err error
		if entries >= r.host.cfg.SnapshotEntries || bytes >= snapshotBytes || idle && bytes >= idleSnapshotBytes {
			if err = r.snapshot(rn, entries, bytes); err == nil {
				r.store.loggedEntries.Add(-entries)
				seen = r.store.loggedBytes.Add(-bytes)
			}
		}
		if err == nil {
			err = r.store.reclaim(rn.ctx, idle)
		}
		if err != nil {
			r.logger.Debug("upkeep will be tried again", "cause", err)
		}
	}
}

// snapshot keeps a quarter of the usual log, and whatever a follower that is in contact still needs.
func (r *Replica) snapshot(rn *raftNode, entries, bytes uint64) error {
	limit := r.host.cfg.SnapshotEntries
	keep := min(limit/4, entries*(snapshotBytes/4)/max(bytes, 1))
	if rn.State() == raft.Leader {
		last := rn.LastIndex()
		term := rn.CurrentTerm()
		for _, server := range rn.GetConfiguration().Configuration().Servers {
			if f := rn.transport.follower(server.ID, term); f.inContact() && f.matched < last {
				keep = max(keep, min(last-f.matched+1, catchUpSnapshots*entries))
			}
		}
	}
	if err := rn.reconfigure(func(config *raft.ReloadableConfig) { config.TrailingLogs = max(keep, 1) }); err != nil {
		return err
	}
	return await(rn.ctx, func() raft.Future { return rn.Snapshot() })
}
