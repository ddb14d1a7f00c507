package storage

import (
	"testing"

	"github.com/perdure-dev/perdure/bench/harness"
)

func TestAWipedFounderOfOneWaitsForTheNodesThatItIsToldToJoin(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, 1)
	first := cluster.Nodes[0]
	cluster.Add()
	cluster.Add()
	cluster.Start()
	stored := storeInputs(t, harness.Dial(t, "default", first), 3)
	cluster.KillAll()

	first.Wipe()
	first.Launch()
	first.AwaitLog("no node has answered at " + cluster.Nodes[1].GossipAddr())
	cluster.Start()
	harness.Check(t, stored.check(t, harness.Dial(t, "default", first)))
}
