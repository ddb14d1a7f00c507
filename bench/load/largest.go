package main

import (
	"context"
	"strings"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	"github.com/perdure-dev/perdure/bench/workload"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
)

func init() {
	registerCase("largest-turn", "30 MiB of actions in one turn, on three nodes", largestTurn)
}

// largestTurn makes the largest entry that a log can get, which must not cost its leader the lease for good.
func largestTurn(t harness.T) {
	const activities = 30
	cluster := harness.StartCluster(t, 3, "--shards", "1")
	client, app := harness.Dial(t, "default", cluster.Nodes...), workload.NewWorker()
	app.Request.Capabilities = append(app.Request.Capabilities, dt.WorkerCapability_WORKER_CAPABILITY_HISTORY_STREAMING)
	app.Activities["Drop"] = func(context.Context, string) (string, error) { return "", nil }
	app.Orchestrators["Wide"] = func(o *worker.Orchestration) (string, error) {
		tasks, input := make([]worker.Task, activities), strings.Repeat("x", 1<<20)
		for i := range tasks {
			tasks[i] = o.Activity("Drop", input)
		}
		for _, task := range tasks {
			if _, err := task.Await(); err != nil {
				return "", err
			}
		}
		return "done", nil
	}
	harness.Work(t, client, app)
	harness.Check(t, client.StartOnce(harness.Deadline(t), "wide", "Wide", ""))
	if output := harness.Output(t, client, "wide"); output != "done" {
		t.Errorf("the output is %q", output)
	}
}
