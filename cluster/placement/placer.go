package placement

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/peer"
	"github.com/perdure-dev/perdure/cluster/replica"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	reportTimeout = time.Second
	stepTimeout   = 5 * time.Second
	busyPause     = 100 * time.Millisecond
	settledPause  = time.Second
	// departedLevel is the feature level that has the list of departed members.
	departedLevel = 2
)

var configChanges = map[Action]peerv1.ConfigChange{
	AddLearner: peerv1.ConfigChange_CONFIG_CHANGE_ADD_LEARNER,
	Promote:    peerv1.ConfigChange_CONFIG_CHANGE_PROMOTE,
	Demote:     peerv1.ConfigChange_CONFIG_CHANGE_DEMOTE,
	Remove:     peerv1.ConfigChange_CONFIG_CHANGE_REMOVE,
	Lead:       peerv1.ConfigChange_CONFIG_CHANGE_LEAD,
}

// Config is what a Placer works with.
type Config struct {
	Network *peer.Network
	Host    *replica.Host
	Catalog *catalog.Catalog
	Router  *replica.Router
	// Resolve gives a node's peer address, for display.
	Resolve func(node string) (string, bool)
	// DeadAfter is how long a member may be silent before it is replaced.
	DeadAfter time.Duration
	// Release is the one that this node runs.
	Release string
	Logger  *slog.Logger
}

// Placer reports on its node, and carries out plans while the node leads the catalog.
type Placer struct {
	Config
	draining     atomic.Bool
	report       *peer.Method[*peerv1.ReportRequest, *peerv1.NodeReport]
	changeConfig *peer.Method[*peerv1.ConfigChangeRequest, *peerv1.ConfigChangeResponse]
}

// New returns a placer. Its Lead must be among the duties of the catalog's leader.
func New(cfg Config) *Placer {
	p := &Placer{Config: cfg}
	p.report = peer.NewMethod(cfg.Network, peer.Control, "report", func(context.Context, string, *peerv1.ReportRequest) (*peerv1.NodeReport, error) {
		return &peerv1.NodeReport{Draining: p.draining.Load(), Replicas: cfg.Host.Report(), Level: catalog.LatestLevel, Release: cfg.Release}, nil
	})
	p.changeConfig = peer.NewMethod(cfg.Network, peer.Control, "seat", func(ctx context.Context, _ string, req *peerv1.ConfigChangeRequest) (*peerv1.ConfigChangeResponse, error) {
		return &peerv1.ConfigChangeResponse{}, cfg.Host.ChangeConfig(ctx, req)
	})
	return p
}

// Drain hands over the node's leaderships, and keeps new ones from being moved to it.
func (p *Placer) Drain(ctx context.Context) {
	p.draining.Store(true)
	p.Host.Resign(ctx)
}

// Retire starts to move everything off the member with a name or id, and returns its id.
func (p *Placer) Retire(ctx context.Context, node string) (id string, err error) {
	_, err = p.Catalog.Update(ctx, func(c *storev1.Catalog) error {
		// Of two members with one name, the later has replaced the earlier.
		for _, member := range slices.Backward(c.Members) {
			if member.Id != node && member.Name != node {
				continue
			}
			id = member.Id
			member.Leaving = true
			if !slices.ContainsFunc(c.Members, func(m *storev1.Member) bool { return !m.Leaving }) {
				return fault.WrongState.Errorf("%s is the last member, and its data would have nowhere to go", member.Name)
			}
			return nil
		}
		return fault.NotFound.Errorf("no member is named %.80q; `perdure status` lists them", node)
	})
	return id, err
}

// GiveUpVote has a group commit that this node has no vote in it, and returns the term by then. It commits even if the
// node has no vote already, since only a commit proves that the leader is still current. A later plan gives the vote
// back.
func (p *Placer) GiveUpVote(ctx context.Context, group string) (term uint64, err error) {
	demotion := &peerv1.ConfigChangeRequest{Group: group, Node: p.Network.Self(), Change: peerv1.ConfigChange_CONFIG_CHANGE_DEMOTE}
	err = p.Router.Do(ctx, group, func(ctx context.Context, leader string) error {
		if _, err := p.changeConfig.Call(ctx, leader, demotion); err != nil {
			return err
		}
		report, err := p.report.Call(ctx, leader, &peerv1.ReportRequest{})
		if err != nil {
			return err
		}
		term = replicaIn(report, group).GetTerm()
		if term == 0 {
			return fault.Unavailable.Errorf("node %s no longer runs %s", leader, group)
		}
		return nil
	})
	return term, err
}

// Reports asks nodes for their reports, and returns those that come in time, by node.
func (p *Placer) Reports(ctx context.Context, nodes []string) map[string]*peerv1.NodeReport {
	return p.report.Poll(ctx, nodes, reportTimeout, &peerv1.ReportRequest{})
}

// Survey asks every member for its report.
func (p *Placer) Survey(ctx context.Context, view *catalog.View) World {
	return World{Catalog: view.Catalog, Reports: p.Reports(ctx, view.MemberIDs()), Dead: map[string]bool{}}
}

// Lead is the catalog.Duty that makes plans and carries them out.
func (p *Placer) Lead(ctx context.Context, _ *replica.Leadership) {
	lastHeard := map[string]time.Time{}
	for {
		view := p.Catalog.View()
		w := p.Survey(ctx, view)
		for _, member := range view.Members {
			if w.Reports[member.Id] != nil || lastHeard[member.Id].IsZero() {
				lastHeard[member.Id] = time.Now()
			}
			w.Dead[member.Id] = w.Reports[member.Id] == nil && time.Since(lastHeard[member.Id]) > p.DeadAfter
		}
		steps, settled := Plan(w)
		pause := settledPause
		if !settled {
			pause = busyPause
		}
		if len(steps) > 0 && p.take(ctx, w, steps) {
			pause = busyPause / 10
		}
		select {
		case <-ctx.Done():
			return
		case <-view.Superseded():
		case <-time.After(pause):
		}
	}
}

var errOutdated = errors.New("the catalog changed while the plan was made")

// take carries out steps, and reports whether all succeeded. Those that fail are planned again.
func (p *Placer) take(ctx context.Context, w World, steps []Step) bool {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	// A Place step changes the loads by which the next one is chosen, so only one is taken from each plan.
	var edits []Step
	var failed atomic.Bool
	done := func(step Step, err error) {
		if err != nil {
			failed.Store(true)
			p.Logger.Debug("a placement step failed", "group", step.Group, "cause", err)
			return
		}
		p.Logger.Info("placement", "step", actionNames[step.Action], "group", step.Group, "node", cmp.Or(w.member(step.Node).GetName(), step.Node))
	}
	var calls sync.WaitGroup
	for _, step := range steps {
		if change, ok := configChanges[step.Action]; ok {
			leader := w.group(&storev1.Group{Name: step.Group}).leader
			calls.Go(func() {
				_, err := p.changeConfig.Call(ctx, leader, &peerv1.ConfigChangeRequest{Group: step.Group, Node: step.Node, Change: change})
				done(step, err)
			})
		} else if step.Action != Place || !slices.ContainsFunc(edits, func(s Step) bool { return s.Action == Place }) {
			edits = append(edits, step)
		}
	}
	calls.Wait()
	if len(edits) > 0 {
		_, err := p.Catalog.Update(ctx, func(c *storev1.Catalog) error {
			if c.Revision != w.Catalog.Revision {
				return errOutdated
			}
			for _, step := range edits {
				step.edit(c)
			}
			return nil
		})
		for _, step := range edits {
			done(step, err)
		}
	}
	return !failed.Load()
}

var actionNames = [...]string{
	Retire: "retire", Forget: "forget", Place: "place", Withdraw: "withdraw", Unplace: "unplace",
	AddLearner: "add learner", Promote: "promote", Demote: "demote", Remove: "remove", Lead: "move leader",
}

// edit applies a step that changes the catalog.
func (s Step) edit(c *storev1.Catalog) {
	isNode := func(node string) bool { return node == s.Node }
	switch s.Action {
	case Retire:
		World{Catalog: c}.member(s.Node).Leaving = true
		return
	case Forget:
		c.Members = slices.DeleteFunc(c.Members, func(m *storev1.Member) bool { return isNode(m.Id) })
		if c.Level >= departedLevel {
			c.Departed = append(c.Departed, s.Node)
		}
		return
	}
	g := c.Groups[slices.IndexFunc(c.Groups, func(g *storev1.Group) bool { return g.Name == s.Group })]
	if s.Action == Withdraw {
		g.Outgoing = append(g.Outgoing, s.Node)
		return
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, isNode)
	g.Outgoing = slices.DeleteFunc(g.Outgoing, isNode)
	if s.Action == Place {
		g.Nodes = append(g.Nodes, s.Node)
	}
	if s.Instead != "" {
		g.Outgoing = append(g.Outgoing, s.Instead)
	}
}
