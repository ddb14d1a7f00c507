package storage

import (
	"errors"
	"strings"
	"testing"

	"github.com/perdure-dev/perdure/bench/harness"
)

// outgrownCopy returns a cluster of three that grew from its first node, and a copy of that node from when it was alone.
func outgrownCopy(t *testing.T, take func(*testing.T, *harness.Node) string) (cluster *harness.Cluster, older string, stored inputs) {
	t.Helper()
	cluster = harness.NewCluster(t, 0, "--auto-split=false")
	first := harness.NewNode(t, "n1", "--auto-split=false")
	first.Start()
	first.Stop()
	older = take(t, first)
	cluster.Adopt(first)
	cluster.Add()
	cluster.Add()
	cluster.Start()
	awaitRebuilt(cluster)
	return cluster, older, storeInputs(t, harness.Dial(t, "default", first), 5)
}

func awaitHeldBack(t *testing.T, node *harness.Node) {
	t.Helper()
	harness.Eventually(t, node.Name+" to lead or hold back", func() error {
		if log := node.Log(); !strings.Contains(log, "--trust-data-dir") && !strings.Contains(log, "msg=leading") {
			return errors.New("it has done neither")
		}
		return nil
	})
	if strings.Contains(node.Log(), "msg=leading") {
		t.Fatalf("%s leads on a copy that its cluster may have outgrown", node.Name)
	}
}

func TestACopyOfASoleVoterFollowsTheClusterThatHasGrownFromIt(t *testing.T) {
	t.Parallel()
	for name, take := range map[string]func(*testing.T, *harness.Node) string{"files": copyOf, "blocks": snapshotOf} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster, older, stored := outgrownCopy(t, take)
			first := cluster.Nodes[0]
			first.Kill()
			putBack(t, first, older)
			first.Start()
			harness.Check(t, stored.check(t, harness.Dial(t, "default", first)))
			expectWritesWithout(t, cluster, cluster.Nodes[1], stored)
		})
	}
}

func TestACopyOfASoleVoterWaitsForTheNodesThatItIsToldToJoin(t *testing.T) {
	t.Parallel()
	cluster, older, stored := outgrownCopy(t, copyOf)
	first := cluster.Nodes[0]
	cluster.KillAll()
	putBack(t, first, older)
	first.Launch()
	awaitHeldBack(t, first)
	expectWritesWithout(t, cluster, cluster.Nodes[1], stored)
}

func TestAMovedSoleVoterLeadsOnceItHasHeardFromItsLearner(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, 1, "--auto-split=false")
	first, second := cluster.Nodes[0], cluster.Add()
	cluster.Start()
	stored := storeInputs(t, harness.Dial(t, "default", first), 3)
	cluster.KillAll()
	putBack(t, first, copyOf(t, first))
	first.Launch()
	awaitHeldBack(t, first)
	second.Start()
	harness.Check(t, stored.check(t, harness.Dial(t, "default", first)))
}
