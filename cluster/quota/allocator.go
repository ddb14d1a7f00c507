// Package quota keeps rate limits across a cluster. Each limit is one token bucket, at the allocator on the
// catalog's leader; nodes ask it for whole tokens, which expire soon.
//
// For a rate r, at most r*(T+1)+1 tokens are spent in any T seconds. A bucket holds at most 1+r*(1-L) for a grant
// lifetime L; only an allocator with a lease grants; and its successor waits that lease out and starts empty.
//
// The allocator and the purse are pure. Their times are spans on one node's monotonic clock.
package quota

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// GrantLifetime is how long tokens can be spent, counted from before they were granted.
	GrantLifetime = 250 * time.Millisecond
	// leaseTime is how long an allocator may grant after it began a commit that succeeded.
	leaseTime = 500 * time.Millisecond
	// takeoverWait is a lease, and a margin for clocks that run at different speeds.
	takeoverWait = leaseTime + leaseTime/20
	// An empty bucket rests this long, so that a high rate is granted in batches.
	restTime = 5 * time.Millisecond
	// Starts that piled up during an election wait for tokens, rather than being refused, for at most this long.
	catchUpTime = 5 * time.Second
	tidyPeriod  = time.Minute
	never       = time.Duration(math.MaxInt64)
)

// A limit is a rate and the name of its bucket.
type limit struct {
	key  bucketKey
	rate float64
}

type bucketKey struct {
	// resource is a scheduler's id or a queue's.
	resource uint64
	starts   bool
}

type bucket struct {
	rate, level   float64
	at, restUntil time.Duration
	// wasFull says that it has caught up with demand since the takeover.
	wasFull bool
}

func (b *bucket) size() float64 { return 1 + b.rate*(time.Second-GrantLifetime).Seconds() }

// A flow is the work that gets one share of a scheduler's capacity.
type flow struct {
	hub    uint64
	queue  string
	starts bool
}

// An ask waits at the allocator until it has been given at least one token, or refused.
type ask struct {
	flow    flow
	want    int
	arrived time.Duration
	answer  func(grant)

	buckets []*bucket
	given   int
}

type grant struct {
	tokens     int
	held       time.Duration
	plenty     bool
	retryAfter time.Duration
}

// share counts what a hub, or a queue within it, has been given. Whoever has had least goes first.
type share struct {
	served, clock float64
	children      map[flow]*share
}

// child starts a newcomer level with the others, so that idling earns no credit.
func (s *share) child(key flow) *share {
	if s.children[key] == nil {
		if s.children == nil {
			s.children = map[flow]*share{}
		}
		s.children[key] = &share{served: s.clock}
	}
	return s.children[key]
}

type allocator struct {
	// limits returns a flow's scheduler and the limits that now apply to it.
	limits             func(flow) (scheduler uint64, limits []limit)
	opens, leasedUntil time.Duration
	nextTidy           time.Duration
	buckets            map[bucketKey]*bucket
	shares             map[uint64]*share
	asks               []*ask
}

// newAllocator must be called after every commit of earlier allocators has been decided.
func newAllocator(now time.Duration, limits func(flow) (uint64, []limit)) *allocator {
	return &allocator{limits: limits, opens: now + takeoverWait, buckets: map[bucketKey]*bucket{}, shares: map[uint64]*share{}}
}

// renew records that a commit which began at a time has succeeded.
func (a *allocator) renew(began time.Duration) { a.leasedUntil = max(a.leasedUntil, began+leaseTime) }

// wantsLease reports whether a commit should begin now.
func (a *allocator) wantsLease(now time.Duration) bool {
	return len(a.asks) > 0 && a.leasedUntil-now < leaseTime/2
}

func (a *allocator) add(k *ask) {
	scheduler, hub, queue := a.sharesOf(k.flow)
	hub.served, queue.served = max(hub.served, scheduler.clock), max(queue.served, hub.clock)
	a.asks = append(a.asks, k)
}

func (a *allocator) cancel(k *ask) {
	a.asks = slices.DeleteFunc(a.asks, func(other *ask) bool { return other == k })
}

func (a *allocator) sharesOf(f flow) (scheduler, hub, queue *share) {
	id, _ := a.limits(f)
	if a.shares[id] == nil {
		a.shares[id] = new(share)
	}
	scheduler = a.shares[id]
	hub = scheduler.child(flow{hub: f.hub, starts: f.starts})
	return scheduler, hub, hub.child(f)
}

func (a *allocator) bucket(l limit, now time.Duration) *bucket {
	b := a.buckets[l.key]
	if b == nil {
		b = &bucket{rate: l.rate, at: a.opens}
		a.buckets[l.key] = b
	}
	b.level, b.at, b.rate = b.level+min(b.rate, l.rate)*(now-b.at).Seconds(), now, l.rate
	if b.level >= b.size() {
		b.level, b.wasFull = b.size(), true
	}
	return b
}

// serve answers the asks that it can, and returns when to call it again.
func (a *allocator) serve(now time.Duration) (next time.Duration) {
	switch {
	case len(a.asks) == 0 || now >= a.leasedUntil && now >= a.opens:
		return never
	case now < a.opens:
		return a.opens
	}
	a.tidy(now)
	for _, k := range a.asks {
		_, limits := a.limits(k.flow)
		k.buckets = k.buckets[:0]
		for _, l := range limits {
			k.buckets = append(k.buckets, a.bucket(l, now))
		}
	}
	a.divide(now)
	next = never
	a.asks = slices.DeleteFunc(a.asks, func(k *ask) bool {
		g, ready := grant{tokens: k.given, held: now - k.arrived, plenty: true}, now
		for _, b := range k.buckets {
			if b.level < 1 && b.restUntil <= now && !k.flow.starts {
				b.restUntil = now + restTime
			}
			ready = max(ready, b.restUntil, now+time.Duration(math.Ceil((1-b.level)/b.rate*float64(time.Second))))
			g.plenty = g.plenty && b.level > b.size()/2
			if k.flow.starts && k.given < k.want && (b.wasFull || now > a.opens+catchUpTime) {
				g.retryAfter = time.Duration(float64(k.want-k.given) / b.rate * float64(time.Second))
			}
		}
		if g.tokens == 0 && g.retryAfter == 0 {
			next = min(next, max(ready, now+time.Microsecond))
			return false
		}
		k.answer(g)
		return true
	})
	return next
}

// room is how many more tokens an ask could be given now.
func (k *ask) room(now time.Duration) int {
	room := float64(k.want - k.given)
	for _, b := range k.buckets {
		if room = min(room, b.level); b.restUntil > now {
			return 0
		}
	}
	return int(room)
}

// divide deals out tokens in portions: to the hub that has had least, then to its queue, then to the longest waiting.
func (a *allocator) divide(now time.Duration) {
	type contender struct {
		*ask
		scheduler, hub, queue *share
		portion               int
	}
	var all []*contender
	for _, k := range a.asks {
		if room := k.room(now); room > 0 {
			c := &contender{ask: k, portion: (room + len(a.asks) - 1) / len(a.asks)}
			c.scheduler, c.hub, c.queue = a.sharesOf(k.flow)
			all = append(all, c)
		}
	}
	for len(all) > 0 {
		c := slices.MinFunc(all, func(x, y *contender) int {
			return cmp.Or(cmp.Compare(x.hub.served, y.hub.served), cmp.Compare(x.queue.served, y.queue.served), cmp.Compare(x.given, y.given))
		})
		tokens := min(c.portion, c.room(now))
		c.given += tokens
		for _, b := range c.buckets {
			b.level -= float64(tokens)
		}
		c.scheduler.clock, c.hub.clock = max(c.scheduler.clock, c.hub.served), max(c.hub.clock, c.queue.served)
		c.hub.served += float64(tokens)
		c.queue.served += float64(tokens)
		all = slices.DeleteFunc(all, func(c *contender) bool { return c.room(now) == 0 })
	}
}

// tidy forgets what belongs to idle or deleted resources. A bucket that is made again is as full as it would have been.
func (a *allocator) tidy(now time.Duration) {
	if now >= a.nextTidy {
		a.nextTidy = now + tidyPeriod
		maps.DeleteFunc(a.buckets, func(_ bucketKey, b *bucket) bool { return now-b.at > tidyPeriod })
		clear(a.shares)
	}
}
