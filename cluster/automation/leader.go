package automation

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/automation"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/clock"
	"github.com/perdure-dev/perdure/cluster/replica"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const (
	// A backup that has not let go after this long has been lost.
	holdLimit = 10 * time.Second
	heldPause = 20 * time.Millisecond
)

// leader drives the jobs and the schedules for as long as this node leads the catalog's group.
type leader struct {
	cfg        Config
	leadership *replica.Leadership
	// wake asks for a tick.
	wake chan struct{}

	// The rest belongs to the leadership's loop. The core is nil until its first use.
	core  *automation.Automation
	holds map[*time.Time]bool
	// done holds the steps whose outcomes have yet to be passed on.
	done []*automation.Step
}

// Lead is a duty of the catalog's leader.
func (s *Service) Lead(ctx context.Context, leadership *replica.Leadership) {
	if !s.awaitLevel(ctx) {
		return
	}
	l := &leader{cfg: s.cfg, leadership: leadership, wake: make(chan struct{}, 1), holds: map[*time.Time]bool{}}
	s.leader.Store(l)
	defer s.leader.Store(nil)
	l.run(ctx)
}

func (s *Service) awaitLevel(ctx context.Context) bool {
	select {
	case <-s.cfg.Synced:
	case <-ctx.Done():
		return false
	}
	for view := s.cfg.Catalog.View(); view.Level() < actors.LevelRecords; view = s.cfg.Catalog.View() {
		select {
		case <-view.Superseded():
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// opened returns the core. It runs on the loop.
func (l *leader) opened() *automation.Automation {
	if l.core == nil {
		cfg := automation.Config{Zones: l.cfg.Zones, ReceiptLifetime: max(2*time.Minute, 4*l.cfg.Router.Timeout)}
		l.core = automation.Open(clock.Now(), cfg, l.leadership)
	}
	return l.core
}

func (l *leader) requestTick() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *leader) run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	for {
		steps, next, err := l.tick(ctx)
		if err != nil {
			return
		}
		for _, step := range steps {
			tasks.Go(func() { l.carryOut(ctx, step) })
		}
		select {
		case <-l.wake:
		case <-time.After(time.Until(next)):
		case <-ctx.Done():
			return
		}
	}
}

// tick returns the steps that are due, once their causes have been applied, and when to tick again.
// With no steps it waits for no commit, so an idle cluster makes none.
func (l *leader) tick(ctx context.Context) ([]*automation.Step, time.Time, error) {
	var steps []*automation.Step
	var next time.Time
	applied := make(chan error, 1)
	err := l.leadership.Post(ctx, func() {
		var sleep time.Duration
		steps, sleep = l.tickOnLoop()
		next = time.Now().Add(sleep)
		if len(steps) == 0 {
			applied <- nil
		} else {
			l.leadership.After(func(err error) { applied <- err })
		}
	})
	if err == nil {
		err = l.leadership.Await(ctx, applied)
	}
	if err != nil {
		return nil, time.Time{}, err
	}
	return steps, next, nil
}

func (l *leader) tickOnLoop() ([]*automation.Step, time.Duration) {
	maps.DeleteFunc(l.holds, func(expires *time.Time, _ bool) bool { return time.Now().After(*expires) })
	if len(l.holds) > 0 {
		return nil, heldPause
	}
	now := clock.Now()
	for _, step := range l.done {
		l.opened().Done(now, step)
	}
	l.done = nil
	return l.opened().Tick(now, l.cfg.Catalog.View().Index)
}

func (l *leader) carryOut(ctx context.Context, step *automation.Step) {
	if hub := l.cfg.Catalog.View().HubByID(step.Hub); hub != nil {
		l.cfg.Gateway.CarryOut(ctx, hub, step)
	} else {
		step.Fail(fault.Unavailable.Errorf("the hub has been deleted"))
	}
	// A step that was cut short has no outcome, and the next leader repeats it.
	if ctx.Err() == nil && l.leadership.Post(ctx, func() { l.done = append(l.done, step) }) == nil {
		l.requestTick()
	}
}

func (l *leader) request(ctx context.Context, req *peerv1.AutomationRequest) (*peerv1.AutomationResponse, error) {
	var resp *peerv1.AutomationResponse
	err := l.leadership.Do(ctx, func() (err error) {
		resp, err = l.opened().Request(clock.Now(), l.cfg.Catalog.View().Index, req)
		l.requestTick()
		return err
	})
	if err != nil {
		return nil, err
	}
	return resp, nil
}

func (l *leader) hold(ctx context.Context) (release func(context.Context) error, err error) {
	expires := new(time.Now().Add(holdLimit))
	err = l.leadership.Do(ctx, func() error {
		l.holds[expires] = true
		return nil
	})
	return func(ctx context.Context) error {
		return l.leadership.Do(ctx, func() error {
			if !l.holds[expires] {
				return fault.Unavailable.Errorf("jobs and schedules were held for longer than %v", holdLimit)
			}
			delete(l.holds, expires)
			return nil
		})
	}, err
}
