package placement

import (
	"cmp"
	"slices"
	"strings"

	"github.com/perdure-dev/perdure/cluster/catalog"
)

// Task shards carry the load, so they are spread by their own number. The other groups then fill the gaps.

func anyGroup(string) bool      { return true }
func isShard(group string) bool { return strings.HasPrefix(group, catalog.GroupShard) }

func peersOf(group string) func(string) bool {
	if isShard(group) {
		return isShard
	}
	return anyGroup
}

func (w World) load(node string, counts func(group string) bool) (replicas int) {
	for _, g := range w.Catalog.Groups {
		if counts(g.Name) && slices.Contains(g.Nodes, node) {
			replicas++
		}
	}
	return replicas
}

func (w World) byLoad(group string) func(a, b string) int {
	return func(a, b string) int {
		return cmp.Or(cmp.Compare(w.load(a, peersOf(group)), w.load(b, peersOf(group))), cmp.Compare(w.load(a, anyGroup), w.load(b, anyGroup)))
	}
}

func (w World) lightest(nodes []string, group string) string {
	return slices.MinFunc(nodes, w.byLoad(group))
}

// balance returns one move that evens out replicas or, when they are even, leaders. Each move narrows a gap
// of two or more, so moves come to an end.
func (w World) balance() []Step {
	for _, g := range w.Catalog.Groups {
		free := slices.DeleteFunc(w.available(), func(node string) bool { return slices.Contains(g.Nodes, node) })
		if len(free) == 0 {
			continue
		}
		from, to := slices.MaxFunc(g.Nodes, w.byLoad(g.Name)), w.lightest(free, g.Name)
		if w.load(from, peersOf(g.Name))-w.load(to, peersOf(g.Name)) >= 2 {
			return []Step{{Action: Place, Group: g.Name, Node: to, Instead: from}}
		}
	}
	var groups []group
	for _, stored := range w.Catalog.Groups {
		groups = append(groups, w.group(stored))
	}
	for _, g := range groups {
		led := map[string]int{}
		for _, other := range groups {
			if peersOf(g.Name)(other.Name) {
				led[other.leader]++
			}
		}
		voters := slices.DeleteFunc(slices.Clone(g.Nodes), func(node string) bool { return !g.seat(node).GetVoter() })
		if to := slices.MinFunc(voters, func(a, b string) int { return cmp.Compare(led[a], led[b]) }); led[g.leader]-led[to] >= 2 {
			return []Step{*g.step(Lead, to)}
		}
	}
	return nil
}
