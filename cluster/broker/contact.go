package broker

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/clock"
)

const (
	maxContactInterval = 5 * time.Second
	contactRetryPause  = 200 * time.Millisecond
)

var errRemoved = fault.Unavailable.Errorf("this node has been removed from its cluster; call another node")

// contact is what a node knows of its standing with the catalog's leader. It is replaced, never changed.
//
// Once a node has been removed, it can no longer tell the others that they missed a message. So it takes sends only
// under a lease from that leader, and the others assume the worst once a removed node's lease has run out.
type contact struct {
	// until is compared with the clock at each send. A timer could fire too late in a process that was suspended.
	until   time.Time
	removed bool
}

// standing holds the latest contact. It is nil until Run, which a node calls once its catalog has caught up.
type standing struct {
	latest atomic.Pointer[contact]
	limit  time.Duration
}

func (s *standing) renew(from time.Time) { s.latest.Store(&contact{until: from.Add(s.limit)}) }

// CheckContact returns the error with which this node refuses sends, if it does.
func (b *Broker) CheckContact() error {
	c := b.standing.latest.Load()
	switch {
	case c == nil:
		return nil
	case c.removed:
		return errRemoved
	case time.Until(c.until) > 0 || b.isAlone():
		return nil
	}
	return fault.Unavailable.Errorf("this node has been out of touch with its cluster's leader for %v (half of --dead-after); call another node", b.standing.limit)
}

func (b *Broker) isAlone() bool {
	members := b.catalog.View().Members
	return len(members) == 1 && members[0].Id == b.network.Self()
}

// keepContact asks the catalog's leader, again and again, whether this node is still a member.
func (b *Broker) keepContact(ctx context.Context) {
	b.standing.renew(time.Now())
	interval := min(b.standing.limit/5, maxContactInterval)
	refusing := false
	for wait := interval; clock.Sleep(ctx, wait); {
		wait = interval
		if !b.renewContact(ctx) {
			wait = min(interval, contactRetryPause)
		}
		refusal := b.CheckContact()
		if refusal != nil && !refusing {
			b.logger.Warn("refusing Web PubSub sends", "cause", refusal)
		} else if refusal == nil && refusing {
			b.logger.Info("taking Web PubSub sends again")
		}
		refusing = refusal != nil
	}
}

func (b *Broker) renewContact(ctx context.Context) (answered bool) {
	asked := time.Now()
	if b.isAlone() {
		b.standing.renew(asked)
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, min(b.standing.limit/2, maxContactInterval))
	defer cancel()
	_, err := b.catalog.Sync(ctx)
	switch {
	case err == nil:
		b.standing.renew(asked)
	case errors.Is(err, catalog.ErrRemoved):
		b.standing.latest.Store(&contact{removed: true})
	default:
		return false
	}
	return true
}
