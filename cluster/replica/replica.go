// Package replica runs Raft groups over key-value stores. Only a group's leader computes: during a
// [Leadership] it gathers writes into batches, and every replica applies those bytes.
//
// A batch applies only on top of the very state that it was computed from, in the term that it was computed in.
// Nothing that depends on a batch is let out until the state machine has said that it was applied.
package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/perdure-dev/perdure/actors/fault"
)

const (
	// DefaultElectionTimeout suits nodes that are near one another and not starved of CPU.
	DefaultElectionTimeout = 500 * time.Millisecond
	// Raft's timeouts lie this far above its lease, so that lowering one to the lease can start an election at once.
	timeoutStep = time.Millisecond
	logFile     = "log"
)

// Replica is this node's copy of one group.
type Replica struct {
	group     string
	host      *Host
	role      Role
	logger    *slog.Logger
	store     *store
	snapshots *snapshots
	disk      *diskLog
	log       *raft.LogCache
	// watermark is the one on disk.
	watermark watermark
	// committedAtStart is the watermark's index when the replica was opened.
	committedAtStart uint64
	peerMarks        *peerMarks
	probation        *probation
	// filesAreMarked is false while the files are still to count as copies. It belongs to the goroutine that polls.
	filesAreMarked bool

	raftNode    atomic.Pointer[raftNode]
	knownLeader atomic.Pointer[knownLeader]
	// leadership is nil unless this node leads and has applied every earlier entry.
	leadership atomic.Pointer[Leadership]
	// stood is when this node last stood for election ahead of Raft's timers.
	stood     atomic.Pointer[time.Time]
	slowVotes backoff
	// timeout is the election timeout that was last wanted. It belongs to the goroutine that starts and watches Raft.
	timeout time.Duration
	// configMu is held while the group's Raft configuration changes.
	configMu sync.Mutex

	stop    context.CancelFunc
	stopped chan struct{}
}

// A raftNode is one run of the Raft library. Some of the library's faults are cured only by starting another.
type raftNode struct {
	*raft.Raft
	transport     *transport
	requestFilter *requestFilter
	ctx           context.Context
	restart       context.CancelFunc
	// lease is how long it leads without hearing from a majority.
	lease time.Duration
	// reconfiguring is held while its settings change.
	reconfiguring sync.Mutex
	// held keeps a sole voter from electing itself.
	held atomic.Bool
}

// A knownLeader is the last node that was seen to lead. Its context ends when another node takes over.
type knownLeader struct {
	leader string
	ctx    context.Context
	end    context.CancelFunc
}

// openReplica starts a replica. Without mayBeEmpty, it fails if any of the replica's data is missing.
func openReplica(h *Host, group string, mayBeEmpty bool) (*Replica, error) {
	r := &Replica{group: group, host: h, role: h.role(group), logger: h.cfg.Logger.With("group", group), stopped: make(chan struct{})}
	r.store = &store{
		dir: h.dir(group), cache: h.cache.Cache, memTableBytes: h.cache.memTableBytes, files: h.files, logger: r.logger,
		applied: r.role.Applied, restored: r.restored, fatal: r.fatal,
	}
	r.snapshots = &snapshots{store: r.store, check: r.checkIncoming}
	r.slowVotes.least = h.cfg.ElectionTimeout
	r.timeout = h.cfg.ElectionTimeout
	r.follow("")
	if !mayBeEmpty {
		if err := r.store.checkLogExists(); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(os.MkdirAll(r.store.dir, 0o700), SyncDir(h.cfg.Dir), r.store.removeUnfinishedTransfers()); err != nil {
		return nil, err
	}
	var err error
	r.watermark, err = h.readWatermark(group)
	if err != nil {
		return nil, err
	}
	r.committedAtStart = r.watermark.index
	r.peerMarks = h.readPeerMarks(group)
	r.disk, err = openLog(r.store.path(logFile), r.store.halt)
	if err != nil {
		return nil, err
	}
	r.disk.bolt.maySpace = h.cfg.HasFormat2
	ctx, stop := context.WithCancel(context.Background())
	r.stop = stop
	err = errors.Join(r.store.open(), SyncDir(r.store.dir))
	if err == nil && !mayBeEmpty {
		err = checkComplete(r.disk, r.store, r.watermark)
	}
	if err == nil {
		r.beginProbation(mayBeEmpty)
		err = r.startRaft(ctx)
	}
	if err != nil {
		stop()
		return nil, errors.Join(err, r.store.close(), r.disk.Close())
	}
	go r.supervise(ctx)
	return r, nil
}

func (r *Replica) close() error {
	r.stop()
	<-r.stopped
	r.knownLeader.Load().end()
	// A copy that was taken during this run is then noticed even if it is written over the same files.
	if r.filesAreMarked {
		r.markFiles()
	}
	return errors.Join(r.store.close(), r.disk.Close())
}

func (r *Replica) fatal(err error) {
	r.host.cfg.Fatal(fmt.Errorf("the replica of %s in %s has halted: %w", r.group, r.store.dir, advise(err)))
}

func (h *Host) raftConfig(lease time.Duration, logger *slog.Logger) *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(h.cfg.Network.Self())
	config.Logger = raftLogger(logger)
	config.HeartbeatTimeout = lease + timeoutStep
	config.ElectionTimeout = lease + timeoutStep
	config.LeaderLeaseTimeout = lease
	config.CommitTimeout = 250 * time.Millisecond
	if lease > h.cfg.ElectionTimeout {
		// Heartbeats are then too rare for a follower whose timeout has recovered, so the news of commits stands in for them.
		config.CommitTimeout = min(config.CommitTimeout, h.cfg.ElectionTimeout/4)
	}
	config.MaxAppendEntries = 16
	config.ShutdownOnRemove = false
	config.NoSnapshotRestoreOnStart = true
	// Raft would count only entries, so upkeep decides when to take snapshots.
	config.SnapshotThreshold = math.MaxUint64
	return config
}

func (r *Replica) startRaft(ctx context.Context) (err error) {
	if _, _, err := dropStaleLog(r.disk, r.snapshots); err != nil {
		return err
	}
	// Few entries, since each may be megabytes and a leader has only one in flight.
	r.log, err = raft.NewLogCache(4, r.disk)
	if err != nil {
		return err
	}
	held, err := r.mustBeHeld()
	if err != nil {
		return err
	}
	network := r.host.cfg.Network
	t := newTransport(network, r.group, &r.slowVotes, r.probation, r.logger)
	rn := &raftNode{transport: t, requestFilter: newRequestFilter(t, r.store, r.committed, r.host.cfg.ElectionTimeout/10), lease: r.timeout}
	rn.held.Store(held)
	config := r.host.raftConfig(rn.lease, r.logger)
	if held {
		config.HeartbeatTimeout = heldTimeout
		config.ElectionTimeout = heldTimeout
	}
	// Raft reads the log as it starts, and panics at an entry that it cannot get.
	err = r.disk.guard(func() (err error) {
		rn.Raft, err = raft.NewRaft(config, r.store, r.log, voteStore{r.disk}, r.snapshots, rn.requestFilter)
		return err
	})
	if err != nil {
		return errors.Join(err, t.Close())
	}
	t.raft.Store(rn.Raft)
	rn.ctx, rn.restart = context.WithCancel(ctx)
	r.raftNode.Store(rn)
	if !held && r.isSoleVoter(rn.GetConfiguration().Configuration()) {
		// Lowering the timeout starts an election at once, and a sole voter has no one to wait for.
		return rn.reconfigure(func(config *raft.ReloadableConfig) { config.HeartbeatTimeout = rn.lease })
	}
	return nil
}

func (rn *raftNode) reconfigure(change func(*raft.ReloadableConfig)) error {
	rn.reconfiguring.Lock()
	defer rn.reconfiguring.Unlock()
	config := rn.ReloadableConfig()
	change(&config)
	return rn.ReloadConfig(config)
}

func (r *Replica) supervise(ctx context.Context) {
	defer close(r.stopped)
	for {
		rn := r.raftNode.Load()
		var tasks sync.WaitGroup
		tasks.Go(func() { rn.requestFilter.run(rn.ctx, rn.Raft) })
		tasks.Go(func() { r.upkeep(rn) })
		tasks.Go(func() { r.succeedLostLeaders(rn) })
		tasks.Go(func() { r.pollGroup(rn) })
		r.watch(rn)
		// The transport goes first, since Raft waits for calls that only closing it can end.
		shutdown := rn.Shutdown()
		err := errors.Join(rn.transport.Close(), shutdown.Error())
		tasks.Wait()
		r.raiseWatermark(rn)
		if ctx.Err() != nil {
			return
		}
		// Raft may have stopped between receiving a snapshot and installing it.
		if _, absent := os.Stat(r.store.path(stagedDir)); err == nil && absent == nil {
			err = r.store.Restore(nil)
		}
		if err == nil {
			err = r.startRaft(ctx)
		}
		if err != nil {
			r.fatal(err)
			return
		}
	}
}

// restored drops the log that a snapshot has made stale. If that log reached past the snapshot, Raft still counts on its
// entries, and has to be restarted (raft issue 697).
func (r *Replica) restored() error {
	last, covered, err := dropStaleLog(r.log, r.snapshots)
	if rn := r.raftNode.Load(); last >= covered && rn != nil {
		rn.restart()
	}
	return err
}

// commit returns nil only if the entry was applied.
func (rn *raftNode) commit(data []byte) error {
	defer rn.transport.watchdog.watch()()
	future := rn.Apply(data, 0)
	if err := future.Error(); err != nil {
		return err
	}
	err, _ := future.Response().(error)
	return err
}

// barrier returns once the state machine has every earlier entry.
func (rn *raftNode) barrier(ctx context.Context) error {
	defer rn.transport.watchdog.watch()()
	return await(ctx, func() raft.Future { return rn.Barrier(0) })
}

func (r *Replica) notLeader() error {
	_, leader := r.raftNode.Load().LeaderWithID()
	return &fault.Error{Kind: fault.Unavailable, Message: r.group + " has no leader", Leader: string(leader)}
}

func (rn *raftNode) voters() []raft.ServerID { return votersOf(rn.GetConfiguration().Configuration()) }

func votersOf(configuration raft.Configuration) (ids []raft.ServerID) {
	for _, server := range configuration.Servers {
		if server.Suffrage == raft.Voter {
			ids = append(ids, server.ID)
		}
	}
	return ids
}

// await waits for a future, which Raft may leave unanswered when it shuts down.
func await(ctx context.Context, start func() raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- start().Error() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
