package broker

import (
	"context"
	"sync"
	"time"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// A farewell tells a clean stop from a crash.
const (
	farewellTimeout = 2 * time.Second
	// noticeTime is how long a sender may take to see that its stream has ended. It is over the stream's limit on silence.
	noticeTime = 5 * time.Second
)

// sayFarewell ends each open link, behind all that it carries. It waits for the other node to hang up.
func (b *Broker) sayFarewell() {
	if !b.atHandoverLevel() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	var partings sync.WaitGroup
	for _, l := range b.allLinks() {
		partings.Go(func() { l.part(ctx) })
	}
	partings.Wait()
}

func (l *link) part(ctx context.Context) {
	if !l.waitUntil(ctx, func() bool { return len(l.unconfirmed) == 0 }) {
		return
	}
	l.mu.Lock()
	stream := l.stream
	l.parted = true
	l.declined = map[uint64]time.Time{} // Nothing more is sent, so the stream's end loses nothing.
	l.mu.Unlock()
	if stream != nil && stream.Send(&peerv1.RelayFrame{Farewell: true}) == nil {
		l.waitUntil(ctx, func() bool { return l.stream != stream })
	}
}

func (b *Broker) takeFarewell(f *feed) {
	f.update(func() {
		f.farewell = true
		f.unheeded = nil
	})
	if l := b.linkTo(f.node); l != nil {
		l.update(func() { l.vacated = l.stream != nil })
	}
}

// lastHeard says whether a node's link to this one is open and, if not, whether it ended with a farewell.
func (r *registry) lastHeard(node string) (open, farewell bool) {
	r.mu.RLock()
	f := r.latest[node]
	reported := r.reportedFarewells[node]
	r.mu.RUnlock()
	if f == nil {
		return false, reported
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.closed.IsZero() && !f.farewell, f.farewell
}

func (b *Broker) saidFarewell(node string) bool {
	_, farewell := b.local.lastHeard(node)
	return farewell
}

// hasVanished reports whether a node's link to this one has ended, or never began, with no farewell.
func (b *Broker) hasVanished(node string) bool {
	open, farewell := b.local.lastHeard(node)
	return !open && !farewell
}

// unheededGaps is for a feed whose sender has restarted. It returns the topics that were asked for again too late for it
// to hear. Until it saw the stream end, it went on skipping those with no debt.
func (f *feed) unheededGaps() map[uint64]int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	var ago time.Duration
	if !f.closed.IsZero() {
		ago = max(0, time.Since(f.closed)-noticeTime)
	}
	gaps := map[uint64]int64{}
	for _, digest := range f.unheeded {
		gaps[digest] = ago.Milliseconds()
	}
	return gaps
}
