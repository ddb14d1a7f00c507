package metering

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/beat"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// The reasons why a connection gets no slot.
var (
	ErrFull  = fault.Exhausted.Errorf("the instance has reached its connection limit; add units with `perdure pubsub update`")
	ErrSpent = fault.Exhausted.Errorf("the Free tier's messages for today are used up; wait for 00:00 UTC or change the tier")

	errStopped = fault.Unavailable.Errorf("this node is shutting down")
)

// slots is a node's side of the connection limit. It keeps no slot in reserve, so the last one
// can be had through any node. Handshakes that arrive while a claim is under way share the next.
type slots struct {
	boot uint64
	wake chan struct{}

	mu       sync.Mutex
	sequence uint64
	held     map[uint64]uint32
	waiting  []applicant
	spent    []uint64
	// changed means that the shard may believe in other counts than held.
	changed, stopped bool
}

type applicant struct {
	account uint64
	answer  chan error
}

// Admit takes one of a replica's connection slots, which the caller must Release.
// It waits no longer than two calls to the shard.
func (m *Meter) Admit(account uint64) error { return <-m.slots.apply(account) }

func (s *slots) apply(account uint64) <-chan error {
	answer := make(chan error, 1)
	s.mu.Lock()
	if s.stopped {
		answer <- errStopped
	} else {
		s.waiting = append(s.waiting, applicant{account, answer})
	}
	s.mu.Unlock()
	s.rouse()
	return answer
}

// Inherit takes the slot of a connection that another node hands over, whatever the limit. The caller must Release it.
func (m *Meter) Inherit(account uint64) {
	s := &m.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held[account]++
	s.changed = true
}

// AwaitClaim returns once the shard has been told which slots this node holds, or that has failed, or ctx has ended.
func (m *Meter) AwaitClaim(ctx context.Context) {
	const noAccount = 0
	select {
	case <-m.slots.apply(noAccount): // The next claim refuses it.
	case <-ctx.Done():
	}
}

// Release gives a slot back.
func (m *Meter) Release(account uint64) {
	s := &m.slots
	s.mu.Lock()
	if s.held[account]--; s.held[account] == 0 {
		delete(s.held, account)
	}
	s.changed = true
	s.mu.Unlock()
	s.rouse()
}

// Held returns how many of a replica's slots this node has.
func (m *Meter) Held(account uint64) uint32 {
	m.slots.mu.Lock()
	defer m.slots.mu.Unlock()
	return m.slots.held[account]
}

// Spent reports whether a Free replica with connections on this node has sent its day's messages.
func (m *Meter) Spent(account uint64) bool {
	m.slots.mu.Lock()
	defer m.slots.mu.Unlock()
	return slices.Contains(m.slots.spent, account)
}

func (s *slots) rouse() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (m *Meter) claimSlots(ctx context.Context) {
	ticker := beat.NewTicker(reportInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		m.claimOnce(ctx)
		select {
		case <-m.slots.wake:
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	m.slots.mu.Lock()
	defer m.slots.mu.Unlock()
	for _, a := range m.slots.waiting {
		a.answer <- errStopped
	}
	m.slots.stopped, m.slots.waiting = true, nil
}

// claimOnce reports what this node holds, which also shows that it is alive, and asks for what is wanted.
func (m *Meter) claimOnce(ctx context.Context) {
	s := &m.slots
	s.mu.Lock()
	if !s.changed && len(s.held) == 0 && len(s.waiting) == 0 && len(s.spent) == 0 {
		s.mu.Unlock()
		return
	}
	s.sequence++
	applicants := s.waiting
	claim := &peerv1.SlotClaim{
		Slots:  &storev1.Slots{Boot: s.boot, Sequence: s.sequence, Held: maps.Clone(s.held)},
		Wanted: map[uint64]uint32{}, Revision: m.cfg.Catalog.View().Revision,
	}
	s.waiting, s.changed = nil, false
	s.mu.Unlock()
	for _, a := range applicants {
		claim.Wanted[a.account]++
	}

	grant, err := ask(ctx, m, m.claim, claim)

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.spent = grant.Spent
	} else {
		s.changed = true
	}
	given := map[uint64]uint32{}
	for _, a := range applicants {
		switch {
		case err != nil:
			a.answer <- fault.Unavailable.Errorf("%v", err)
		case slices.Contains(s.spent, a.account):
			a.answer <- ErrSpent
		case given[a.account] == grant.Granted[a.account]:
			a.answer <- ErrFull
		default:
			given[a.account]++
			s.held[a.account]++
			a.answer <- nil
		}
	}
}
