package main

import (
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	"github.com/perdure-dev/perdure/bench/workload"
)

func init() {
	register("w", scenario{about: "three activities in sequence, on one node", run: func(t harness.T) {
		measureW(t, harness.StartNode(t))
	}})
	register("w-cluster", scenario{about: "three activities in sequence, on three nodes", run: func(t harness.T) {
		measureW(t, harness.StartCluster(t, 3).Nodes...)
	}})
}

// measureW gives each node a client and a worker.
func measureW(t harness.T, nodes ...*harness.Node) {
	var clients []*worker.Client
	for _, node := range nodes {
		clients = append(clients, harness.Dial(t, "default", node))
		harness.Work(t, harness.Dial(t, "default", node), workload.NewWorker())
	}
	serverCPU := func() (total time.Duration) {
		for _, node := range nodes {
			total += node.CPU()
		}
		return total
	}
	run := func(inFlight int, span time.Duration) workload.Result {
		load := workload.Start(t, workload.W, inFlight, clients...)
		time.Sleep(span)
		return load.Finish()
	}

	run(*inFlight, *duration/10) // Warms caches and connections.
	before := serverCPU()
	busy := run(*inFlight, *duration)
	used := serverCPU() - before
	report("orchestrations a second", "%.0f, with %d in flight", busy.Rate(), *inFlight)
	report("latency", "p50 %s, p99 %s", ms(busy.Percentile(50)), ms(busy.Percentile(99)))
	if used > 0 {
		report("server CPU per orchestration", "%.2f ms", used.Seconds()*1000/float64(len(busy.Latencies)))
	}
	alone := run(1, *duration/5)
	report("latency with one in flight", "p50 %s, p99 %s", ms(alone.Percentile(50)), ms(alone.Percentile(99)))
}
