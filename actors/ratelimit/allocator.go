package ratelimit

import (
	"cmp"
	"container/heap"
	"maps"
	"math"
	"slices"
	"time"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const (
	// GrantLifetime is how long tokens can be spent, counted from before they were granted.
	GrantLifetime = 250 * time.Millisecond
	// Never is the time to call Serve again when only a change can give it something to do.
	Never = time.Duration(math.MaxInt64)

	// leaseTime is how long an allocator may grant after it began a commit that succeeded.
	leaseTime = 500 * time.Millisecond
	// takeoverWait is a lease, and a margin for clocks that run at different speeds.
	takeoverWait = leaseTime + leaseTime/20
	// Starts that piled up during an election wait for tokens, rather than being refused, for at most this long.
	catchUpTime = 5 * time.Second
	// Keys are many and soon idle, so their buckets are forgotten sooner than shares.
	bucketTidyPeriod = 2 * time.Second
	shareTidyPeriod  = time.Minute
	// An ask that was made under other settings, or of another allocator, is sent back after this long.
	misfitPause = 20 * time.Millisecond
	// An ask that a reservation holds back is looked at this often.
	reservationCheck = 2 * time.Millisecond
	// Asks that wait for one bucket must be served together, though rounding gives them different times.
	roundingMargin = 10 * time.Microsecond
)

// Allocator holds every bucket and cap. A step costs what the asks that are ready cost, however many others wait.
type Allocator struct {
	term uint64
	// firstRevision is that of the catalog when the allocator began.
	firstRevision                 uint64
	rules                         func(*Ask) Rules
	opens, leasedUntil            time.Duration
	nextBucketTidy, nextShareTidy time.Duration
	buckets                       map[bucketKey]*bucket
	permits                       *permits
	shares                        map[uint64]*share
	asks                          askHeap
	arrivals                      uint64
}

// NewAllocator must be called after every commit of earlier allocators has been decided, with a term above theirs.
// It calls rules for the limits that apply to an ask at that moment.
func NewAllocator(now time.Duration, term uint64, rules func(*Ask) Rules) *Allocator {
	return &Allocator{
		term: term, firstRevision: rules(new(Ask)).Revision, rules: rules, opens: now + takeoverWait,
		buckets: map[bucketKey]*bucket{}, permits: newPermits(), shares: map[uint64]*share{},
	}
}

// Renew records that a commit which began at a time has succeeded.
func (a *Allocator) Renew(began time.Duration) { a.leasedUntil = max(a.leasedUntil, began+leaseTime) }

// WantsLease reports whether a commit should begin now.
func (a *Allocator) WantsLease(now time.Duration) bool {
	return len(a.asks) > 0 && a.leasedUntil-now < leaseTime/2
}

// Add takes an ask, which Serve will answer.
func (a *Allocator) Add(now time.Duration, k *Ask) {
	a.arrivals++
	k.order = a.arrivals
	k.arrived = now
	a.sharesOf(a.rules(k)).catchUp()
	heap.Push(&a.asks, k)
}

// Cancel withdraws an ask, which may have been answered.
func (a *Allocator) Cancel(k *Ask) {
	if k.index >= 0 {
		heap.Remove(&a.asks, k.index)
		a.permits.unblock(k)
	}
}

// Report takes a shard's word on its permits. It keeps its term from the shards until its predecessor's lease has ended.
// A leader that commits after it has learned the term therefore has no successor that the predecessor has granted to.
func (a *Allocator) Report(now time.Duration, report *peerv1.PermitReport) *peerv1.PermitReceipt {
	if now < a.opens {
		return &peerv1.PermitReceipt{}
	}
	if report.Term == a.term && !a.permits.take(report) {
		return &peerv1.PermitReceipt{}
	}
	for _, k := range a.permits.takeWoken() {
		k.readyAt = 0
		heap.Fix(&a.asks, k.index)
	}
	return &peerv1.PermitReceipt{Term: a.term}
}

// LimitsChanged has Serve look at every ask again.
func (a *Allocator) LimitsChanged() {
	for _, k := range a.asks {
		k.readyAt = 0
	}
}

func (a *Allocator) sharesOf(rules Rules) sharePath {
	if a.shares[rules.Scheduler] == nil {
		a.shares[rules.Scheduler] = new(share)
	}
	scheduler, f := a.shares[rules.Scheduler], rules.Flow
	hub := scheduler.child(Flow{Hub: f.Hub, Starts: f.Starts})
	return sharePath{scheduler, hub, hub.child(f)}
}

// Serve answers the asks that it can, and returns when to call it again.
func (a *Allocator) Serve(now time.Duration) (next time.Duration) {
	switch {
	case len(a.asks) == 0:
		return Never
	case now < a.opens:
		return a.opens
	case now >= a.leasedUntil:
		return Never
	}
	a.tidy(now)
	contending := a.divide(now, a.takeReady(now))
	for _, k := range contending {
		a.settle(now, k)
	}
	for _, k := range contending {
		for _, c := range k.caps {
			a.permits.forgetIfIdle(c)
		}
	}
	if len(a.asks) == 0 {
		return Never
	}
	return a.asks[0].readyAt
}

// takeReady returns the asks that may get a token now, in the order of their arrival.
func (a *Allocator) takeReady(now time.Duration) (ready []*Ask) {
	for len(a.asks) > 0 && a.asks[0].readyAt <= now+roundingMargin {
		ready = append(ready, a.asks[0])
		a.permits.unblock(a.asks[0])
		heap.Pop(&a.asks)
	}
	slices.SortFunc(ready, func(x, y *Ask) int { return cmp.Compare(x.order, y.order) })
	return ready
}

// divide deals out each scheduler's tokens in portions, so that no ask gets them all before the next has any.
// It returns the asks that took part.
func (a *Allocator) divide(now time.Duration, ready []*Ask) (contending []*Ask) {
	var schedulers []*share
	for _, k := range ready {
		rules := a.rules(k)
		path := a.sharesOf(rules)
		k.queue = path[len(path)-1]
		if !a.admit(now, k, rules) {
			continue
		}
		contending = append(contending, k)
		a.findLimits(now, k, rules)
		k.portion = (k.room(now) + len(ready) - 1) / len(ready)
		if k.portion > 0 && path.enter(k) {
			schedulers = append(schedulers, path[0])
		}
	}
	for _, scheduler := range schedulers {
		for dealt := 1; dealt > 0; {
			dealt = scheduler.deal(now)
		}
	}
	return contending
}

// admit reports whether an ask may take part in a division. If not, it answers it or has it wait.
func (a *Allocator) admit(now time.Duration, k *Ask, rules Rules) bool {
	isMisfit := k.Revision != 0 && k.Revision < rules.Changed
	if k.Permit != nil {
		isMisfit = isMisfit || k.Revision > rules.Revision || k.Permit.Term != a.term || a.permits.isVoid(k.Permit)
	}
	switch {
	case isMisfit && now+roundingMargin >= k.arrived+misfitPause:
		k.Answer(Grant{Held: now - k.arrived, Term: a.term})
	case isMisfit:
		a.wait(k, k.arrived+misfitPause)
	case k.Permit != nil && !a.permits.isKnown(k.Permit, rules):
		a.permits.unreported.block(k)
		a.wait(k, Never)
	case k.queue.isReservedFrom(now, k.Rank):
		a.wait(k, now+reservationCheck)
	default:
		return true
	}
	return false
}

func (a *Allocator) wait(k *Ask, until time.Duration) {
	k.readyAt = until
	heap.Push(&a.asks, k)
}

func (a *Allocator) findLimits(now time.Duration, k *Ask, rules Rules) {
	k.buckets = k.buckets[:0]
	for _, limit := range rules.Rates {
		if a.buckets[limit.key] == nil {
			a.buckets[limit.key] = a.newBucket(limit, rules)
		}
		b := a.buckets[limit.key]
		b.fill(now, limit)
		k.buckets = append(k.buckets, b)
	}
	k.caps = k.caps[:0]
	for _, limit := range rules.Caps {
		c := a.permits.capacity(limit.key)
		c.Cap = limit
		k.caps = append(k.caps, c)
	}
}

// newBucket returns one that was empty when the allocator opened, since an earlier allocator may have drained it.
// A burst that has been set since then can be had at once.
func (a *Allocator) newBucket(limit Limit, rules Rules) *bucket {
	b := &bucket{Limit: limit, at: a.opens}
	if limit.key.resource != rules.Scheduler && rules.Changed > a.firstRevision {
		b.level = limit.size - evenSize(limit.rate)
	}
	return b
}

// settle answers an ask, or has it wait for its buckets and caps.
func (a *Allocator) settle(now time.Duration, k *Ask) {
	// A permit or a key's token that is taken ahead is one that other work cannot have.
	g := Grant{Tokens: k.given, Held: now - k.arrived, Plenty: k.Permit == nil && k.Key == "", Term: a.term}
	readyAt := now + time.Microsecond
	for _, b := range k.buckets {
		if k.Lingers && k.given > 0 {
			b.level -= b.lingerCost
		}
		if !k.Flow.Starts {
			b.restIfEmpty(now)
		}
		readyAt = max(readyAt, b.readyAt())
		g.Plenty = g.Plenty && b.level > b.size/2
		caughtUp := b.wasFull || now > a.opens+catchUpTime
		if k.Flow.Starts && k.given < k.Want && caughtUp {
			g.RetryAfter = b.timeFor(float64(k.Want - k.given))
		}
	}
	switch keyLimit := k.keyLimit(now); {
	case g.Tokens > 0:
		k.queue.noteServed(now, k, keyLimit != peerv1.Limit_LIMIT_UNSPECIFIED)
		if k.Permit != nil {
			a.permits.noteGranted(k)
		}
		k.Answer(g)
	case g.RetryAfter > 0:
		k.Answer(g)
	case keyLimit != peerv1.Limit_LIMIT_UNSPECIFIED && !k.Patient:
		g.KeyLimit = keyLimit
		k.Answer(g)
	default:
		a.waitForRoom(k, readyAt)
	}
}

func (a *Allocator) waitForRoom(k *Ask, bucketsReadyAt time.Duration) {
	k.foundNoRoom = true
	// A key's own cap comes last, and is the one that is freed less often.
	for _, c := range slices.Backward(k.caps) {
		if c.available() == 0 {
			c.block(k)
			a.wait(k, Never)
			return
		}
	}
	a.wait(k, bucketsReadyAt)
}

// tidy forgets what belongs to idle or deleted resources. A bucket that is made again is as full as it would have been.
func (a *Allocator) tidy(now time.Duration) {
	if now >= a.nextBucketTidy {
		a.nextBucketTidy = now + bucketTidyPeriod
		maps.DeleteFunc(a.buckets, func(_ bucketKey, b *bucket) bool { return b.isFullBy(now) })
	}
	if now >= a.nextShareTidy {
		a.nextShareTidy = now + shareTidyPeriod
		clear(a.shares)
	}
}
