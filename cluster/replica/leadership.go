package replica

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/hashicorp/raft"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/fault"
)

const (
	mailboxSize = 4096
	// A batch past either size takes no more jobs.
	fullBatchBytes  = 4 << 20
	fullBatchWrites = 8192
	// A batch of this size shows that jobs come faster than one at a time.
	busyBatchWrites = 64
	// For this long after it has sealed a batch, the loop lets other goroutines go first.
	gatherTime = 8 * time.Millisecond
)

var errSkipped = errors.New("the batch was computed on a state that has been replaced")

// A Leadership is one unbroken spell as the leader of a group. One goroutine, its loop, runs all jobs in turn. Their
// writes gather in the open batch while the previous, sealed batch commits. The first batch that fails ends the
// leadership, and its user must then drop everything that it kept in memory.
//
// Group, Term, Do, Post, Wake, View and Snapshot may be called from anywhere; all else only on the loop, or before it starts.
type Leadership struct {
	replica  *Replica
	raftNode *raftNode
	term     uint64
	stamp    stamp
	stored   *liveReader
	// logsCreations is set once every replica knows opCreate.
	logsCreations bool

	open, sealed *batch
	sealedAt     time.Time
	busy         bool
	outcome      chan error
	jobs         chan func()
	wake, ended  chan struct{}
}

// Hooks let a leadership's user act without being asked. All are optional.
type Hooks struct {
	// Tick runs whenever the loop has done something, and returns how long the loop may then sleep.
	Tick func() time.Duration
	// Linger reports whether the open batch should wait for more. Tick must then wake the loop in time.
	Linger func() bool
	// Seal runs before the open batch may be sealed, to add writes that were held back.
	Seal func()
}

// Term returns the Raft term, which rises with each leadership of the group.
func (l *Leadership) Term() uint64 { return l.term }

// Group returns the name of the group that is being led.
func (l *Leadership) Group() string { return l.replica.group }

// After holds back an effect until it is safe to show. It runs fn on the loop, with nil, once every write so far has been
// applied and this node has been confirmed as leader. If the leadership ends first, fn gets an Unavailable or Uncertain
// error.
func (l *Leadership) After(fn func(error)) { l.open.waiters = append(l.open.waiters, fn) }

// Full reports whether the open batch is large enough that optional work should wait for the next.
func (l *Leadership) Full() bool {
	return l.open.bytes >= fullBatchBytes || len(l.open.writes) >= fullBatchWrites
}

// Wake has the loop run its Tick soon. It never blocks.
func (l *Leadership) Wake() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// Post queues a job for the loop. The job may never run if the leadership ends.
func (l *Leadership) Post(ctx context.Context, job func()) error {
	// There is nearly always room, and this locks one channel in place of three.
	select {
	case l.jobs <- job:
		return nil
	default:
	}
	select {
	case l.jobs <- job:
		return nil
	case <-l.ended:
		return l.replica.notLeader()
	case <-ctx.Done():
		return fault.Unavailable.Errorf("%s is too busy to take the request", l.Group())
	}
}

// Do runs a job on the loop, and returns its error once its writes have been applied. The writes stand even if the job
// returns an error. The caller may read what the job produced only if Do returns nil.
func (l *Leadership) Do(ctx context.Context, job func() error) error {
	result := make(chan error, 1)
	err := l.Post(ctx, func() {
		refusal := job()
		l.After(func(err error) {
			if err == nil {
				err = refusal
			}
			result <- err
		})
	})
	if err != nil {
		return err
	}
	return l.Await(ctx, result)
}

// Await waits for a result that a posted job sends from an After function.
func (l *Leadership) Await(ctx context.Context, result <-chan error) error {
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fault.Uncertain.Errorf("%s did not commit in time", l.Group())
	case <-l.ended:
		select {
		case err := <-result:
			return err
		default:
			return l.replica.notLeader()
		}
	}
}

// View runs fn, off the loop, on a snapshot that holds every write acknowledged before the call.
func (l *Leadership) View(ctx context.Context, fn func(kv.Snapshot) error) error {
	if err := l.Do(ctx, func() error { return nil }); err != nil {
		return err
	}
	return l.Snapshot(fn)
}

// Snapshot runs fn, off the loop, on a snapshot that holds every write that has been applied.
func (l *Leadership) Snapshot(fn func(kv.Snapshot) error) error { return l.replica.store.view(fn) }

// Run is the loop. It returns when ctx ends or a batch fails.
func (l *Leadership) Run(ctx context.Context, hooks Hooks) error {
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for {
		jobs := l.jobs
		if l.Full() {
			jobs = nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-l.outcome:
			if err := l.settle(err); err != nil {
				return err
			}
		case job := <-jobs:
			job()
		case <-alarm.C:
		case <-l.wake:
		}
		if l.busy {
			l.yield()
		}
		for n := len(l.jobs); n > 0 && !l.Full(); n-- {
			(<-l.jobs)()
		}
		if hooks.Tick != nil {
			alarm.Reset(hooks.Tick())
		}
		due := l.sealed == nil && (hooks.Linger == nil || !hooks.Linger()) && !l.expectsMore()
		if due && hooks.Seal != nil {
			hooks.Seal()
		}
		if err := l.stored.failure(); err != nil {
			return err
		}
		if due && !l.open.empty() {
			l.seal()
		}
	}
}

// yield lets the goroutines run that are ready to. Go runs the one that was woken last, so the loop would otherwise take each
// job by itself. On one core, each would even get its own commit.
func (l *Leadership) yield() (yielded bool) {
	if time.Since(l.sealedAt) > gatherTime {
		return false
	}
	runtime.Gosched()
	return true
}

// expectsMore reports whether jobs are still coming for the open batch. It costs no time while a core is free.
func (l *Leadership) expectsMore() bool {
	return !l.open.empty() && !l.Full() && l.yield() && len(l.jobs) > 0
}

func (l *Leadership) seal() {
	l.sealedAt = time.Now()
	l.busy = len(l.open.writes) >= busyBatchWrites
	l.sealed = l.open
	l.open = &batch{writeSet: newWriteSet(min(len(l.sealed.writes), fullBatchWrites))}
	var data []byte
	data, l.stamp = encodeEntry(l.term, l.stamp, l.sealed)
	go func() { l.outcome <- l.raftNode.commit(data) }()
}

func (l *Leadership) settle(err error) error {
	b := l.sealed
	l.sealed = nil
	switch {
	case err == nil:
		b.settle(nil)
		return nil
	case errors.Is(err, errSkipped), errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		b.settle(l.replica.notLeader())
	default:
		b.settle(l.uncertain())
	}
	return fmt.Errorf("commit a batch: %w", err)
}

func (l *Leadership) uncertain() error {
	return fault.Uncertain.Errorf("%s lost its leader during the commit", l.Group())
}

// end fails every function that still waits in After.
func (l *Leadership) end() {
	if l.sealed != nil {
		l.sealed.settle(l.uncertain())
	}
	l.open.settle(l.replica.notLeader())
	close(l.ended)
}
