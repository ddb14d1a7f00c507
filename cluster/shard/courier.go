package shard

import (
	"context"
	"maps"
	"time"

	"github.com/perdure-dev/perdure/actors/engine/mail"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/clock"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const (
	redeliveryPause = 100 * time.Millisecond
	pendingPause    = 2 * time.Millisecond
	// A backup that has not let go after this long has been lost.
	holdLimit = 10 * time.Second
)

// courier takes a leader's deliveries to other shards.
type courier struct {
	waiting  []mail.Delivery
	underWay int
	holds    map[*hold]bool
}

// A hold keeps a shard from sending to others, so that no message is on its way while they take snapshots.
type hold struct {
	expires time.Time
	// quiet receives once no delivery is under way.
	quiet chan error
}

// send starts the deliveries, and any that were held back, unless there is a hold.
func (c *courier) send(l *leader, deliveries []mail.Delivery) {
	c.waiting = append(c.waiting, deliveries...)
	if c.isHeld() {
		return
	}
	for _, delivery := range c.waiting {
		c.underWay++
		l.tasks.Go(func() { c.deliver(l, delivery) })
	}
	c.waiting = nil
}

func (c *courier) isHeld() bool {
	maps.DeleteFunc(c.holds, func(h *hold, _ bool) bool { return time.Now().After(h.expires) })
	for h := range c.holds {
		if h.quiet != nil && c.underWay == 0 {
			h.quiet <- nil
			h.quiet = nil
		}
	}
	return len(c.holds) > 0
}

// deliver runs off the loop.
func (c *courier) deliver(l *leader, delivery mail.Delivery) {
	req := &peerv1.ShardRequest{Shard: delivery.To, Op: &peerv1.ShardRequest_Delivery{Delivery: delivery.Messages}}
	resp, err := l.shards.Call(l.ctx, req)
	for err != nil {
		if !clock.Sleep(l.ctx, redeliveryPause) {
			return
		}
		resp, err = l.shards.Call(l.ctx, req)
	}
	if resp.Pending {
		time.Sleep(pendingPause)
	}
	l.post(func() {
		c.underWay--
		l.engine.Delivered(delivery, resp)
	})
}

// Hold returns once a shard that this node leads has stopped sending to others. The function that it returns
// ends the hold, and fails if the shard or a successor may have sent anything meanwhile.
func (s *Shards) Hold(ctx context.Context, shard uint32) (release func(context.Context) error, err error) {
	l, err := s.leader(shard)
	if err != nil {
		return nil, err
	}
	quiet := make(chan error, 1)
	h := &hold{expires: time.Now().Add(holdLimit), quiet: quiet}
	if err := l.leadership.Post(ctx, func() { l.courier.holds[h] = true }); err != nil {
		return nil, err
	}
	release = func(ctx context.Context) error {
		return l.leadership.Do(ctx, func() error {
			if !l.courier.holds[h] {
				return fault.Unavailable.Errorf("%s was held for longer than %v", l.leadership.Group(), holdLimit)
			}
			delete(l.courier.holds, h)
			return nil
		})
	}
	return release, l.leadership.Await(ctx, quiet)
}
