package shard

import (
	"context"
	"maps"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
)

// A backup that has not let go after this long has been lost.
const holdLimit = 10 * time.Second

// A hold keeps a shard from sending to others, so that no message is on its way while they take snapshots.
type hold struct {
	expires time.Time
	// quiet receives once no delivery is under way.
	quiet chan error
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
	if err := l.g.Post(ctx, func() { l.holds[h] = true }); err != nil {
		return nil, err
	}
	release = func(ctx context.Context) error {
		return l.g.Do(ctx, func() error {
			if !l.holds[h] {
				return fault.Unavailable.Errorf("%s was held for longer than %v", l.g.Group(), holdLimit)
			}
			delete(l.holds, h)
			return nil
		})
	}
	return release, l.g.Await(ctx, quiet)
}

func (l *leader) holding() bool {
	if len(l.holds) == 0 {
		return false
	}
	maps.DeleteFunc(l.holds, func(h *hold, _ bool) bool { return time.Now().After(h.expires) })
	for _, box := range l.outboxes {
		if box.sending {
			return len(l.holds) > 0
		}
	}
	for h := range l.holds {
		if h.quiet != nil {
			h.quiet <- nil
			h.quiet = nil
		}
	}
	return len(l.holds) > 0
}
