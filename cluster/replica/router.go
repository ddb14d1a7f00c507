package replica

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
)

const (
	firstRetryPause = 2 * time.Millisecond
	lastRetryPause  = 100 * time.Millisecond
	// An attempt that lasts this long must have reached a leader, so its failure starts the timeout afresh.
	steadyAttempt  = 2 * time.Second
	timeoutSharing = 10 * time.Millisecond
)

// Router takes requests to the leaders of groups, wherever they are.
type Router struct {
	host   *Host
	placed func(group string) []string
	// Timeout is how long a request may take, elections included.
	Timeout time.Duration
	// hints holds the last leader that answered, for groups with no replica here.
	hints   sync.Map
	timeout atomic.Pointer[timeout]
}

// An Attempt sends a request to one node.
type Attempt func(ctx context.Context, node string) error

// NewRouter returns a router that asks placed for the nodes that hold a group.
func NewRouter(host *Host, timeout time.Duration, placed func(group string) []string) *Router {
	return &Router{host: host, placed: placed, Timeout: timeout}
}

// Do repeats an attempt through elections, until a leader answers or the timeout ends. The request must be safe
// to repeat. It fails as Unavailable only if no attempt can have been committed, and otherwise as Uncertain.
func (r *Router) Do(ctx context.Context, group string, attempt Attempt) error {
	if ctx.Done() == nil {
		return r.Persist(r.sharedTimeout(), group, attempt)
	}
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	return r.Persist(ctx, group, attempt)
}

// A timeout ends all the requests that began with it, within timeoutSharing of one another.
type timeout struct {
	ctx   context.Context
	began time.Time
}

// sharedTimeout is for requests that no caller can cancel, which are most. A timer for each would cost more than routing it.
func (r *Router) sharedTimeout() context.Context {
	if t := r.timeout.Load(); t != nil && time.Since(t.began) < timeoutSharing {
		return t.ctx
	}
	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(r.Timeout, cancel)
	r.timeout.Store(&timeout{ctx, time.Now()})
	return ctx
}

// Read is Do for a request that changes nothing, and so is never Uncertain.
func (r *Router) Read(ctx context.Context, group string, attempt Attempt) error {
	return fault.Harmless(r.Do(ctx, group, attempt))
}

// Persist is Do for a request that may run for long, such as a wait. It gives up only when the group has had no leader
// for the timeout.
func (r *Router) Persist(ctx context.Context, group string, attempt Attempt) error {
	kind := fault.Unavailable
	pause := firstRetryPause
	suggested := ""
	leaderless := time.Now()
	for {
		began := time.Now()
		node, superseded := r.choose(group, suggested)
		err := r.try(ctx, superseded, group, node, attempt)
		if err == nil {
			return nil
		}
		failure := fault.From(err)
		switch failure.Kind {
		case fault.Uncertain:
			kind = fault.Uncertain
		case fault.Unavailable:
		default:
			return err
		}
		r.hints.CompareAndDelete(group, node)
		suggested = failure.Leader
		if time.Since(began) > steadyAttempt {
			leaderless = time.Now()
			pause = firstRetryPause
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, lastRetryPause)
		case <-superseded.Done():
			// A new leader refuses until its barrier has passed, which takes far less than the pause has grown to.
			pause = firstRetryPause
		case <-ctx.Done():
		}
		if ctx.Err() != nil || time.Since(leaderless) > r.Timeout {
			return kind.Errorf("no leader of %s answered (%v); `perdure status` shows which nodes are missing", group, err)
		}
	}
}

// choose returns the likeliest leader, and a context that ends if another is seen to take over.
func (r *Router) choose(group, suggested string) (string, context.Context) {
	superseded := context.Background()
	if local := r.host.replica(group); local != nil {
		known := local.knownLeader.Load()
		if _, leader := local.raftNode.Load().LeaderWithID(); string(leader) == known.leader && leader != "" && suggested == "" {
			return known.leader, known.ctx
		}
		superseded = known.ctx
	}
	isDown := func(node string) bool { return r.host.cfg.Network.Status(node).IsDown() }
	if suggested != "" && !isDown(suggested) {
		return suggested, superseded
	}
	hint, _ := r.hints.Load(group)
	if node, ok := hint.(string); ok && !isDown(node) {
		return node, superseded
	}
	nodes := r.placed(group)
	if up := slices.DeleteFunc(slices.Clone(nodes), isDown); len(up) > 0 {
		nodes = up
	}
	if len(nodes) > 0 {
		return nodes[rand.IntN(len(nodes))], superseded
	}
	return r.host.cfg.Network.Self(), superseded
}

func (r *Router) try(ctx, superseded context.Context, group, node string, attempt Attempt) error {
	if node == r.host.cfg.Network.Self() {
		return attempt(ctx, node)
	}
	// A frozen leader never answers, so its successor's election ends the attempt. A node with no replica sees none.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(superseded, cancel)()
	defer context.AfterFunc(r.host.cfg.Network.Status(node).Lost, cancel)()
	err := attempt(ctx, node)
	if hint, _ := r.hints.Load(group); err == nil && hint != node {
		r.hints.Store(group, node)
	}
	return err
}
