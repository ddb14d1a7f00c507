package storage

import (
	"strings"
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

func TestAFounderRefusesAnAddressToJoinThatCouldNeverAnswer(t *testing.T) {
	t.Parallel()
	for _, address := range []string{"127.0.0.1:70x2", "127.0.0.1:70002", "127.0.0.1:0", "127.0.0.1:"} {
		node := harness.NewCluster(t, 1, "--join", address).Nodes[0]
		node.Launch()
		if err := node.AwaitExit(); err == nil || !strings.Contains(node.Log(), "--join takes") {
			t.Errorf("with --join %s the node ended with %v, and said %s", address, err, node.Log())
		}
	}
}
