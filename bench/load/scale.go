package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/perdure-dev/perdure/bench/cases"
	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/workload"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

var (
	stored   = flag.Int("stored", 1_000_000, "how many instances the scenarios of scale store")
	soakSpan = flag.Duration("soak", 20*time.Minute, "how long the soak lasts")
)

func init() {
	register("waiting", scenario{about: "many instances, each waiting for a timer", slow: true, run: measureWaiting})
	register("soak", scenario{about: "W for a long time, with retention purging", slow: true, run: soak})
	register("idle-cluster", scenario{about: "three nodes with nothing to do", run: func(t harness.T) {
		cluster := harness.StartCluster(t, 3)
		newRig(t, cluster.Nodes...)
		before := cluster.CPU()
		time.Sleep(2 * *duration)
		report("each node", "%.1f%% of a core (target: 1.5%% or less)", 100*(cluster.CPU()-before).Seconds()/3/(2**duration).Seconds())
	}})
}

func measureWaiting(t harness.T) {
	node := harness.StartNode(t)
	client := harness.Dial(t, "default", node)
	stop := harness.Work(t, client, newShapeWorker())
	harness.Each(t, *stored, func(i int) error {
		return client.Start(t.Context(), fmt.Sprintf("%x", uint32(i)*2654435761), "Sleep", "")
	})
	harness.Eventually(t, "every timer to be set", func() error {
		backlog, err := node.Admin().GetBacklog(t.Context(), &adminv1.GetBacklogRequest{})
		if err == nil && len(backlog.Lanes) > 0 {
			return fmt.Errorf("the backlog is %v", backlog)
		}
		return err
	})
	stop()
	report("resident memory", "%d MiB (target: 512 or less)", residentBytes(t, node)>>20)
	report("disk", "%d MiB", node.DiskUse()>>20)
	node.Kill()
	began := time.Now()
	node.Start()
	report("ready after SIGKILL", "%.1f s (target: 5 or less), with %d MiB resident", time.Since(began).Seconds(), residentBytes(t, node)>>20)
	cases.AwaitWait(t, node, "default", "0", func(wait *adminv1.Wait) bool { return wait.Reason == adminv1.WaitReason_WAIT_REASON_TIMER })
}

func soak(t harness.T) {
	const periods = 20
	period := *soakSpan / periods
	node := harness.StartNode(t, "--retention", period.String())
	r := newRig(t, node)
	var rates []float64
	for n := range periods {
		result, cpu := r.run(workload.W, *inFlight, period)
		rates = append(rates, result.Rate())
		log, err := os.Stat(filepath.Join(node.DataDir, "groups", "shard-0", "log"))
		harness.Check(t, err)
		report(fmt.Sprint("until ", period*time.Duration(n+1)), "%.0f a second, %.2f ms of server CPU each, %d MiB resident, a log of %d MiB, %d MiB on disk",
			result.Rate(), cpu, residentBytes(t, node)>>20, log.Size()>>20, node.DiskUse()>>20)
	}
	report("the last against the first", "%.0f%% (target: 85%% or more)", 100*rates[periods-1]/rates[0])
}
