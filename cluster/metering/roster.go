package metering

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/beat"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	rosterLevel = 2
	// A request to the shard takes no more changes once it is this large.
	rosterRequestBytes = 256 << 10
)

var errExpired = fault.Unavailable.Errorf("this node has been out of touch with its cluster; try again")

// Roster records in the shard the connections whose end an application must hear of, so that it hears of it after a crash too.
//
// A node keeps its entries under a session. When that has been silent for too long, the shard's leader announces their ends,
// and the node must close them and announce nothing. So a node asks before it announces an end itself.
type Roster struct {
	ask  func(context.Context, *peerv1.RosterRequest) (*peerv1.RosterResponse, error)
	kept func() bool
	wake chan struct{}

	mu sync.Mutex
	// session is zero while the shard has none of this node's.
	session, sequence uint64
	enrolled          map[*Enrolment]struct{}
	changes           []rosterChange
	stopped           bool
}

// An Enrolment is one connection's place in the roster.
type Enrolment struct {
	id string
	// revoked is called, on the roster's goroutine, if the shard has taken the entry over.
	revoked func()
	// session is zero unless the entry is this node's. The roster's lock guards it.
	session uint64
}

// NewEnrolment returns one that is not yet in the roster.
func NewEnrolment(id string, revoked func()) *Enrolment { return &Enrolment{id: id, revoked: revoked} }

// A rosterChange adds an entry, moves one from another session, or removes one. With none of these, it only asks
// whether the entry is still this node's.
type rosterChange struct {
	*Enrolment
	added     *storev1.RosterEntry
	movedFrom uint64
	removed   bool
	// done, if set, gets the outcome.
	done chan error
}

// Available reports whether the cluster's level has a roster.
func (r *Roster) Available() bool { return r.kept() }

// Add records a connection. Unless it fails, the caller must later Remove or Forget it.
func (r *Roster) Add(e *Enrolment, entry *storev1.RosterEntry) error {
	return <-r.submit(rosterChange{Enrolment: e, added: entry, done: make(chan error, 1)})
}

// Move takes over a connection that another node has recorded. If that comes too late, the enrolment is revoked.
func (r *Roster) Move(e *Enrolment, from uint64) {
	r.submit(rosterChange{Enrolment: e, movedFrom: from})
}

// Owns reports whether it falls to this node to announce a connection's end. It waits for the shard, until ctx ends.
func (r *Roster) Owns(ctx context.Context, e *Enrolment) bool {
	select {
	case err := <-r.submit(rosterChange{Enrolment: e, done: make(chan error, 1)}):
		return err == nil
	case <-ctx.Done():
		return false
	}
}

// Remove drops the entry of a connection whose end has been announced.
func (r *Roster) Remove(e *Enrolment) { r.submit(rosterChange{Enrolment: e, removed: true}) }

// Forget leaves an entry to the node that moves it, or else to the shard.
func (r *Roster) Forget(e *Enrolment) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.enrolled, e)
}

// SessionOf returns what Move needs. It is zero if the entry has been revoked.
func (r *Roster) SessionOf(e *Enrolment) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return e.session
}

func (r *Roster) submit(change rosterChange) chan error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		change.finish(errStopped)
	} else {
		r.changes = append(r.changes, change)
	}
	r.rouse()
	return change.done
}

func (r *Roster) rouse() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (c rosterChange) finish(err error) {
	if c.done != nil {
		c.done <- err
	}
}

// run sends the changes, and at least one request a second while there are entries.
func (r *Roster) run(ctx context.Context) {
	ticker := beat.NewTicker(reportInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		wake := r.wake
		if r.exchange(ctx) != nil {
			wake = nil
		}
		select {
		case <-wake:
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// close sends the last removals, without which the shard would announce those ends again.
func (r *Roster) close(ctx context.Context) {
	for r.hasChanges() {
		if r.exchange(ctx) != nil {
			break
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
	for _, change := range r.changes {
		change.finish(errStopped)
	}
	r.changes = nil
}

func (r *Roster) hasChanges() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.changes) > 0
}

func (r *Roster) exchange(ctx context.Context) error {
	request, changes := r.nextRequest()
	if request == nil {
		return nil
	}
	response, err := r.ask(ctx, request)
	var revoked []*Enrolment
	switch {
	case err != nil:
		r.retry(changes, err)
	case response.Expired:
		revoked = r.expire(changes)
	default:
		revoked = r.apply(changes, response.Lost)
	}
	for _, e := range revoked {
		e.revoked()
	}
	return err
}

// nextRequest returns nil if there is nothing to say.
func (r *Roster) nextRequest() (*peerv1.RosterRequest, []rosterChange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.enrolled) == 0 && len(r.changes) == 0 {
		r.session = 0 // It is about to expire.
		return nil, nil
	}
	r.sequence++
	if r.session == 0 {
		r.session = rand.Uint64() | 1
	}
	request := &peerv1.RosterRequest{Session: r.session, Sequence: r.sequence, First: len(r.enrolled) == 0, Moved: map[string]uint64{}}
	taken := 0
	for size := 0; taken < len(r.changes) && size < rosterRequestBytes; taken++ {
		change := r.changes[taken]
		size += len(change.id) + proto.Size(change.added)
		switch {
		case change.added != nil:
			request.Added = append(request.Added, change.added)
		case change.movedFrom != 0:
			request.Moved[change.id] = change.movedFrom
		case change.removed:
			request.Removed = append(request.Removed, change.id)
		}
	}
	changes := r.changes[:taken]
	r.changes = slices.Clone(r.changes[taken:])
	if len(r.changes) > 0 {
		r.rouse()
	}
	return request, changes
}

// retry keeps the changes of a request that failed. A handshake cannot wait, so an addition is undone instead.
func (r *Roster) retry(changes []rosterChange, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, change := range changes {
		if change.added != nil {
			change.finish(fault.Unavailable.Errorf("%v", cause))
			changes[i] = rosterChange{Enrolment: change.Enrolment, removed: true}
		}
	}
	r.changes = slices.Concat(changes, r.changes)
}

// expire drops the session, and returns the entries that went with it.
func (r *Roster) expire(changes []rosterChange) (revoked []*Enrolment) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for e := range r.enrolled {
		e.session = 0
		revoked = append(revoked, e)
	}
	clear(r.enrolled)
	r.session = 0
	for _, change := range changes {
		change.finish(errExpired)
		if change.movedFrom != 0 {
			revoked = append(revoked, change.Enrolment)
		}
	}
	return revoked
}

func (r *Roster) apply(changes []rosterChange, lost []string) (revoked []*Enrolment) {
	r.mu.Lock()
	defer r.mu.Unlock()
	slices.Sort(lost)
	for _, change := range changes {
		_, tooLate := slices.BinarySearch(lost, change.id)
		switch {
		case change.movedFrom != 0 && tooLate:
			revoked = append(revoked, change.Enrolment)
		case change.movedFrom != 0 || change.added != nil:
			change.session = r.session
			r.enrolled[change.Enrolment] = struct{}{}
		case change.removed:
			delete(r.enrolled, change.Enrolment)
		}
		if change.session == r.session {
			change.finish(nil)
		} else {
			change.finish(errExpired)
		}
	}
	return revoked
}
