package main

import (
	"time"

	"github.com/perdure-dev/perdure/bench/cases"
	"github.com/perdure-dev/perdure/bench/harness"
)

func init() {
	registerCase("dead-worker-locks", "a worker dies in mid-operation, with 1,000 entities locked", func(t harness.T) {
		cases.WorkerDiesHoldingLocks(t, harness.StartNode(t, "--shards", "4"), "default", 250)
	})
	registerCase("dead-leader-locks", "a leader dies, with 1,000 entities locked", func(t harness.T) {
		cases.LeaderDiesHoldingLocks(t, harness.StartCluster(t, 3), "default", 250)
	})
	registerCase("poison", "one activity kills eight workers in a row", func(t harness.T) {
		for _, gap := range cases.PoisonItem(t, harness.StartNode(t), "default", 8) {
			report("redelivered after", "%s", ms(gap))
		}
	})
	registerCase("large-history", "20 MB of history, on three kinds of worker", func(t harness.T) {
		cases.LargeHistory(t, harness.StartNode(t), "default", 20)
	})
	registerCase("bulk-purge", "500,000 instances are purged under load", func(t harness.T) {
		purged := cases.BulkPurge(t, harness.StartNode(t), "default", 500_000, time.Second)
		report("purged in", "%.1f s, by %d calls", purged.Elapsed.Seconds(), purged.Calls)
		report("latency of other work", "p50 %s, p99 %s", ms(purged.Beside.Percentile(50)), ms(purged.Beside.Percentile(99)))
	})
}

func registerCase(name, about string, run func(t harness.T)) {
	register(name, scenario{about: about, slow: true, run: func(t harness.T) {
		began := time.Now()
		if run(t); !t.Failed() {
			report("passed in", "%.1f s", time.Since(began).Seconds())
		}
	}})
}
