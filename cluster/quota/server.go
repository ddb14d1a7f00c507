package quota

import (
	"context"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/actors/defect"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/ratelimit"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/clock"
	"github.com/perdure-dev/perdure/cluster/replica"
	"github.com/perdure-dev/perdure/cluster/sabotage"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// server runs the allocator during one leadership over the catalog.
type server struct {
	ended <-chan struct{}
	// renewal asks for a commit. An allocator that nobody asks makes none.
	renewal chan struct{}

	mu        sync.Mutex
	allocator *ratelimit.Allocator
	alarm     *time.Timer
}

// Allocate is the catalog.Duty that runs the allocator.
func (c *Client) Allocate(ctx context.Context, leadership *replica.Leadership) {
	if sabotage.Broken(defect.AllocatorLease) {
		// With no lease to lose, it never learns that it has been deposed.
		go c.runAllocator(context.WithoutCancel(ctx), leadership.Term(), func() error { return nil })
		<-ctx.Done()
		return
	}
	c.runAllocator(ctx, leadership.Term(), func() error { return leadership.Do(ctx, func() error { return nil }) })
}

func (c *Client) runAllocator(ctx context.Context, term uint64, commit func() error) {
	s := &server{ended: ctx.Done(), renewal: make(chan struct{}, 1), alarm: time.NewTimer(ratelimit.Never)}
	s.allocator = ratelimit.NewAllocator(clock.Monotonic(), term, func(k *ratelimit.Ask) ratelimit.Rules {
		return ratelimit.RulesOf(c.catalog.View().Index, k)
	})
	c.server.Store(s)
	defer c.server.Store(nil)
	view := c.catalog.View()
	for {
		s.step(func(*ratelimit.Allocator) {})
		select {
		case <-ctx.Done():
			return
		case <-view.Superseded():
			view = c.catalog.View()
			s.step((*ratelimit.Allocator).LimitsChanged)
		case <-s.alarm.C:
		case <-s.renewal:
			began := clock.Monotonic()
			if commit() != nil {
				return
			}
			s.mu.Lock()
			s.allocator.Renew(began)
			select {
			case <-s.renewal: // It was asked for during the commit.
			default:
			}
			s.mu.Unlock()
		}
	}
}

func (s *server) step(change func(*ratelimit.Allocator)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(s.allocator)
	now := clock.Monotonic()
	if s.allocator.WantsLease(now) {
		select {
		case s.renewal <- struct{}{}:
		default:
		}
	}
	if next := s.allocator.Serve(now); next != ratelimit.Never {
		s.alarm.Reset(next - now)
	}
}

func (c *Client) serve(ctx context.Context, _ string, req *peerv1.QuotaRequest) (*peerv1.QuotaGrant, error) {
	s := c.server.Load()
	if s == nil {
		return nil, c.host.NotLeader(catalog.GroupCatalog)
	}
	granted := make(chan ratelimit.Grant, 1)
	k := ratelimit.AskOf(req, func(g ratelimit.Grant) { granted <- g })
	s.step(func(a *ratelimit.Allocator) { a.Add(clock.Monotonic(), k) })
	select {
	case g := <-granted:
		return g.Proto(), nil
	case <-s.ended:
		return nil, c.host.NotLeader(catalog.GroupCatalog)
	case <-ctx.Done():
		s.step(func(a *ratelimit.Allocator) { a.Cancel(k) })
		if len(granted) > 0 {
			return (<-granted).Proto(), nil
		}
		return nil, fault.Unavailable.Errorf("the allocator did not grant in time")
	}
}

func (c *Client) serveReport(_ context.Context, _ string, report *peerv1.PermitReport) (receipt *peerv1.PermitReceipt, _ error) {
	s := c.server.Load()
	if s == nil {
		return nil, c.host.NotLeader(catalog.GroupCatalog)
	}
	s.step(func(a *ratelimit.Allocator) { receipt = a.Report(clock.Monotonic(), report) })
	return receipt, nil
}
