package broker

import (
	"context"
	"time"

	"github.com/perdure-dev/perdure/cluster/clock"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// A permit is a short lease that keeps messages in order. A stream that its sender has given up may still hold messages,
// which a stalled node would deliver after newer ones. So a feed delivers only while it has a permit from its sender. The
// sender grants none for a stream that has ended. It also lets the last permit run out before it answers the sends that
// were under way, or grants one for the next stream.
const (
	permitLife = 2 * time.Second
	// permitMargin allows for clocks that run at different rates.
	permitMargin  = 50 * time.Millisecond
	permitTimeout = 4 * time.Second
)

func (b *Broker) grantPermit(ctx context.Context, from string, req *peerv1.PermitRequest) (*peerv1.Permit, error) {
	l := b.linkTo(from)
	return &peerv1.Permit{Granted: l != nil && l.permit(ctx, req.Stream)}, nil
}

func (l *link) permit(ctx context.Context, stream uint64) (granted bool) {
	for {
		l.mu.Lock()
		current := l.stream != nil && l.streamID == stream
		wait := time.Until(l.formerPermitEnd)
		if current && wait <= 0 {
			l.permitEnd = time.Now().Add(permitLife + permitMargin)
		}
		l.mu.Unlock()
		if !current || wait <= 0 {
			return current
		}
		if !clock.Sleep(ctx, wait) {
			return false
		}
	}
}

// renewPermit reports whether a feed has been given a new permit.
func (b *Broker) renewPermit(ctx context.Context, f *feed) bool {
	ctx, cancel := context.WithTimeout(ctx, permitTimeout)
	defer cancel()
	for {
		end := time.Now().Add(permitLife)
		permit, err := b.permits.Call(ctx, f.node, &peerv1.PermitRequest{Stream: f.streamID})
		if permit.GetGranted() && time.Now().Before(end) {
			f.permitEnd.Store(&end)
			return true
		}
		if err == nil && !permit.Granted || !clock.Sleep(ctx, redialPause) {
			return false
		}
	}
}

func (f *feed) permitted() bool { return time.Now().Before(*f.permitEnd.Load()) }

// awaitStragglers waits for deliveries that have outlasted their permits, since their senders may have been answered.
func (r *registry) awaitStragglers() {
	for f := range r.feeds {
		if !f.permitted() {
			f.delivering.Lock()
			f.delivering.Unlock() //nolint:staticcheck // Only the wait is wanted.
		}
	}
}
