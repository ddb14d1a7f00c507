// Package placement decides which nodes hold each Raft group, and which of them leads it.
//
// [Plan] is pure, and keeps nothing between calls: all that is under way can be read from the catalog and the nodes'
// reports, so any catalog leader can carry on. A replica moves by adding before removing, one step at a time in each group.
package placement

import (
	"cmp"
	"slices"

	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/replica"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// World is what a plan is made from.
type World struct {
	Catalog *storev1.Catalog
	// Reports holds those of the members that answered.
	Reports map[string]*peerv1.NodeReport
	// Dead holds the members that have been silent for too long.
	Dead map[string]bool
}

// Action is a kind of step.
type Action int

// The first five change the catalog, and the rest a Raft group.
const (
	// Retire marks a member as leaving.
	Retire Action = iota
	// Forget drops a leaving member that holds nothing, and lists it as departed.
	Forget
	// Place gives a node a replica of a group, in place of that of Step.Instead, if that is set.
	Place
	// Withdraw marks a node's replica as outgoing.
	Withdraw
	// Unplace records that a node has left a group.
	Unplace
	AddLearner
	Promote
	Demote
	Remove
	Lead
)

// Step is one thing to do.
type Step struct {
	Action               Action
	Group, Node, Instead string
}

// Plan returns the steps that can be taken now, and whether nothing remains to be done.
func Plan(w World) (steps []Step, settled bool) {
	settled = true
	for _, member := range w.Catalog.Members {
		switch {
		case member.Leaving && w.load(member.Id, anyGroup) == 0:
			steps = append(steps, Step{Action: Forget, Node: member.Id})
		case !member.Leaving && w.Dead[member.Id] && len(w.Available()) >= int(w.Catalog.Replicas):
			// With no node to take its place, it is kept, since it may yet return with its data.
			steps = append(steps, Step{Action: Retire, Node: member.Id})
		}
		settled = settled && !member.Leaving
	}
	for _, stored := range w.Catalog.Groups {
		step, complete := w.group(stored).repair()
		if step != nil {
			steps = append(steps, *step)
		}
		settled = settled && complete
	}
	if settled && len(steps) == 0 && len(w.Available()) == len(w.Catalog.Members) {
		steps = w.balance()
	}
	return steps, settled && len(steps) == 0
}

func (w World) member(node string) *storev1.Member {
	if i := slices.IndexFunc(w.Catalog.Members, func(m *storev1.Member) bool { return m.Id == node }); i >= 0 {
		return w.Catalog.Members[i]
	}
	return nil
}

// Available lists the members that can take on replicas and leaderships.
func (w World) Available() (nodes []string) {
	for _, member := range w.Catalog.Members {
		if report := w.Reports[member.Id]; report != nil && !report.Draining && !member.Leaving {
			nodes = append(nodes, member.Id)
		}
	}
	return nodes
}

// Leader returns the node that leads a group, or "", and how many voters the group then has.
func (w World) Leader(name string) (node string, voters int) {
	g := w.group(&storev1.Group{Name: name})
	for _, server := range g.servers {
		if server.Voter {
			voters++
		}
	}
	return g.leader, voters
}

// IsComplete reports whether a group has all the replicas that it should.
func (w World) IsComplete(stored *storev1.Group) bool {
	_, complete := w.group(stored).repair()
	return complete
}

// A group joins what the catalog intends with what the group's leader reports.
type group struct {
	*storev1.Group
	w       World
	leader  string
	term    uint64
	servers []*peerv1.RaftServer
}

func (w World) group(stored *storev1.Group) group {
	g := group{Group: stored, w: w}
	for node, report := range w.Reports {
		for _, r := range report.Replicas {
			if r.Group == g.Name && r.Leading && r.Term > g.term {
				g.leader = node
				g.term = r.Term
				g.servers = r.Servers
			}
		}
	}
	return g
}

func (g group) server(node string) *peerv1.RaftServer {
	if i := slices.IndexFunc(g.servers, func(s *peerv1.RaftServer) bool { return s.Node == node }); i >= 0 {
		return g.servers[i]
	}
	return nil
}

func (g group) step(action Action, node string) *Step {
	return &Step{Action: action, Group: g.Name, Node: node}
}

// observes reports whether a node stays in the group as a non-voter when it is not placed there. That is so for the
// catalog, of which every member holds a copy.
func (g group) observes(node string) bool {
	return g.Name == catalog.GroupCatalog && g.w.member(node) != nil
}

// repair returns the group's next step, if one can be taken, and whether it needs none.
func (g group) repair() (_ *Step, complete bool) {
	if len(g.servers) == 0 || catalog.IsFounding(g.w.Catalog, g.Name) {
		return nil, false
	}
	var staying, exiting []string
	for _, node := range g.Nodes {
		if slices.Contains(g.Outgoing, node) || g.w.member(node).GetLeaving() {
			exiting = append(exiting, node)
		} else {
			staying = append(staying, node)
		}
	}
	for _, server := range g.servers {
		if !slices.Contains(staying, server.Node) && !server.Voter && !g.observes(server.Node) {
			return g.step(Remove, server.Node), false
		}
		if !slices.Contains(g.Nodes, server.Node) && server.Voter {
			return g.removeVoter(server.Node, staying), false
		}
	}
	complete = true
	target := 0
	for _, member := range g.w.Catalog.Members {
		if !member.Leaving {
			target = min(target+1, int(g.w.Catalog.Replicas))
		}
		if (g.observes(member.Id) || slices.Contains(staying, member.Id)) && g.server(member.Id) == nil {
			if g.w.Reports[member.Id] != nil {
				return g.step(AddLearner, member.Id), false
			}
			complete = false
		}
	}
	for _, node := range exiting {
		if !g.server(node).GetVoter() {
			return g.step(Unplace, node), false
		}
	}
	if len(staying) > target {
		return g.step(Withdraw, staying[len(staying)-1]), false
	}
	if free := slices.DeleteFunc(g.w.Available(), func(n string) bool { return slices.Contains(staying, n) }); len(staying) < target && len(free) > 0 {
		return g.step(Place, g.w.lightest(free, g.Name)), false
	}
	step, voting := g.promote(staying, len(exiting) > 0)
	if voting && len(staying) == target {
		// Try each outgoing node in turn: an unreachable one may have to go first, or removing another would cost the
		// quorum.
		for _, node := range exiting {
			step = cmp.Or(step, g.removeVoter(node, staying))
		}
	}
	return step, complete && step == nil && voting && len(staying) == target && len(exiting) == 0
}

// promote returns the next promotion, and whether all who should vote do.
func (g group) promote(staying []string, moving bool) (_ *Step, voting bool) {
	var voters int
	var ready []string
	for _, node := range staying {
		if server := g.server(node); server.GetVoter() {
			voters++
		} else if server.GetCaughtUp() {
			ready = append(ready, node)
		}
	}
	// Two voters stop when either fails, so a lone voter waits for two more.
	if voters == 1 && !moving && len(ready) < 2 {
		return nil, len(staying) == 1 || len(staying) == 2 && len(ready) == 1
	}
	if len(ready) > 0 {
		return g.step(Promote, ready[0]), false
	}
	return nil, voters == len(staying)
}

func (g group) removeVoter(node string, staying []string) *Step {
	switch {
	case node == g.leader:
		for _, successor := range staying {
			if server := g.server(successor); server.GetVoter() && server.GetCaughtUp() {
				return g.step(Lead, successor)
			}
		}
		return nil
	case !replica.QuorumWithout(g.servers, node):
		return nil
	case g.observes(node):
		return g.step(Demote, node)
	}
	return g.step(Remove, node)
}
