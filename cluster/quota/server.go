package quota

import (
	"context"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/actors/capacity"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/replica"
	"github.com/perdure-dev/perdure/cluster/sabotage"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

var epoch = time.Now()

func monotonic() time.Duration { return time.Since(epoch) }

// Limited reports whether a hub's work in a queue, or in none, needs tokens.
func Limited(hub *catalog.Hub, queue string) bool {
	return hub.Scheduler.CapacityUnits > 0 || hub.Queue(queue).GetActionsPerSecond() > 0
}

func limitsIn(view *catalog.View, f flow) (scheduler uint64, limits []limit) {
	hub := view.HubByID(f.hub)
	if hub == nil {
		return 0, nil
	}
	perUnit := float64(capacity.WorkItemsPerSecond)
	if f.starts {
		perUnit = capacity.StartsPerSecond
	}
	if units := hub.Scheduler.CapacityUnits; units > 0 {
		limits = append(limits, limit{bucketKey{hub.Scheduler.Id, f.starts}, float64(units) * perUnit})
	}
	if queue := hub.Queue(f.queue); queue.GetActionsPerSecond() > 0 {
		limits = append(limits, limit{bucketKey{resource: queue.Id}, float64(queue.ActionsPerSecond)})
	}
	return hub.Scheduler.Id, limits
}

// server runs the allocator during one reign over the catalog.
type server struct {
	ended <-chan struct{}
	// renewal asks for a commit. An allocator that nobody asks makes none.
	renewal chan struct{}

	mu        sync.Mutex
	allocator *allocator
	alarm     *time.Timer
}

func (c *Client) allocate(ctx context.Context, g *replica.Reign) {
	if sabotage.Broken(sabotage.AllocatorLease) {
		// With no lease to lose, it never learns that it has been deposed.
		go c.runAllocator(context.WithoutCancel(ctx), func() error { return nil })
		<-ctx.Done()
		return
	}
	c.runAllocator(ctx, func() error { return g.Do(ctx, func() error { return nil }) })
}

func (c *Client) runAllocator(ctx context.Context, commit func() error) {
	s := &server{ended: ctx.Done(), renewal: make(chan struct{}, 1), alarm: time.NewTimer(never)}
	s.allocator = newAllocator(monotonic(), func(f flow) (uint64, []limit) { return limitsIn(c.catalog.View(), f) })
	c.server.Store(s)
	defer c.server.Store(nil)
	for {
		changed := c.catalog.Changed()
		s.step(func(*allocator) {})
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-s.alarm.C:
		case <-s.renewal:
			began := monotonic()
			if commit() != nil {
				return
			}
			s.mu.Lock()
			s.allocator.renew(began)
			select {
			case <-s.renewal: // It was asked for during the commit.
			default:
			}
			s.mu.Unlock()
		}
	}
}

func (s *server) step(change func(*allocator)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(s.allocator)
	now := monotonic()
	if s.allocator.wantsLease(now) {
		select {
		case s.renewal <- struct{}{}:
		default:
		}
	}
	if next := s.allocator.serve(now); next != never {
		s.alarm.Reset(next - now)
	}
}

func (c *Client) serve(ctx context.Context, _ string, req *peerv1.QuotaRequest) (*peerv1.QuotaGrant, error) {
	s := c.server.Load()
	if s == nil {
		return nil, c.host.NotLeader(catalog.GroupCatalog)
	}
	f := flow{hub: req.Hub, starts: req.Starts}
	// Work whose tag names no queue shares with work that has no tag.
	if hub := c.catalog.View().HubByID(req.Hub); hub != nil && hub.Queue(req.Queue) != nil {
		f.queue = req.Queue
	}
	granted := make(chan grant, 1)
	k := &ask{flow: f, want: int(max(req.Want, 1)), arrived: monotonic(), answer: func(g grant) { granted <- g }}
	s.step(func(a *allocator) { a.add(k) })
	select {
	case g := <-granted:
		return &peerv1.QuotaGrant{Tokens: uint32(g.tokens), HeldNanos: int64(g.held), Plenty: g.plenty, RetryAfterNanos: int64(g.retryAfter)}, nil
	case <-s.ended:
		return nil, c.host.NotLeader(catalog.GroupCatalog)
	case <-ctx.Done():
		s.step(func(a *allocator) { a.cancel(k) })
		return nil, fault.Unavailable.Errorf("the allocator did not grant in time")
	}
}
