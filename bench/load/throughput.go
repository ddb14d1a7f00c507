package main

import (
	"flag"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/workload"
)

var profile = flag.String("profile", "", "write the server's CPU profile in scenario w to this file")

func init() {
	register("w", scenario{about: "three activities in sequence, on one node", run: func(t harness.T) {
		node := harness.StartNode(t, "--cpu-profile", *profile)
		t.Cleanup(node.Stop)
		reportW(newRig(t, node))
	}})
	register("w-cluster", scenario{about: "three activities in sequence, on three nodes", slow: true, run: func(t harness.T) {
		reportW(newRig(t, harness.StartCluster(t, 3).Nodes...))
	}})
	register("roles", scenario{about: "what W costs a gateway, a leader and a follower", slow: true, run: measureRoles})
}

// measureRoles has one shard, and connects only to one of its followers, so that each node has its own mix of roles.
func measureRoles(t harness.T) {
	cluster := harness.StartCluster(t, 3, "--shards", "1")
	leader := cluster.Leader("shard-0")
	gateway, follower := cluster.Except(leader)[0], cluster.Except(leader)[1]
	r := newRig(t, gateway)
	r.run(workload.W, 32, *duration/5)
	leaderBefore, followerBefore := leader.CPU(), follower.CPU()
	result, gatewayAndFollower := r.run(workload.W, *inFlight, *duration)
	each := func(used time.Duration) float64 { return used.Seconds() * 1000 / float64(len(result.Latencies)) }
	following := each(follower.CPU() - followerBefore)
	report("CPU per orchestration", "gateway %.2f ms, leader %.2f ms, follower %.2f ms", gatewayAndFollower-following, each(leader.CPU()-leaderBefore), following)
}

func reportW(r *rig) {
	r.run(workload.W, min(*inFlight, 32), *duration/5) // Warms caches and connections.
	busy, cpu := r.run(workload.W, *inFlight, *duration)
	alone, _ := r.run(workload.W, 1, *duration/5)
	report("orchestrations a second", "%.0f, with %d in flight", busy.Rate(), *inFlight)
	report("latency", "p50 %s, p99 %s", ms(busy.Percentile(50)), ms(busy.Percentile(99)))
	report("server CPU per orchestration", "%.2f ms", cpu)
	report("latency with one in flight", "p50 %s", ms(alone.Percentile(50)))
}
