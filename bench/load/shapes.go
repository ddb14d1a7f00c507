package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	"github.com/perdure-dev/perdure/bench/workload"
)

func init() {
	register("shapes", scenario{about: "other workloads, on one node", slow: true, run: func(t harness.T) {
		measureShapes(newRig(t, harness.StartNode(t)))
	}})
	register("shapes-cluster", scenario{about: "other workloads, on three nodes", slow: true, run: func(t harness.T) {
		measureShapes(newRig(t, harness.StartCluster(t, 3).Nodes...))
	}})
}

func newShapeWorker() *worker.Worker {
	app := workload.NewWorker()
	// Its input is how many rounds, and how many activities side by side in each. It counts their right results.
	app.Orchestrators["Rounds"] = func(o *worker.Orchestration) (string, error) {
		var rounds, width, right int
		if _, err := fmt.Sscan(o.Input(), &rounds, &width); err != nil {
			return "", err
		}
		for range rounds {
			tasks := make([]worker.Task, width)
			for i := range tasks {
				tasks[i] = o.Activity("Step", "x")
			}
			for _, task := range tasks {
				if result, _ := task.Await(); result == "x+" {
					right++
				}
			}
		}
		return strconv.Itoa(right), nil
	}
	app.Orchestrators["Count"] = func(o *worker.Orchestration) (string, error) { return o.Call(o.Input(), "add", o.ID()).Await() }
	app.Orchestrators["Sleep"] = func(o *worker.Orchestration) (string, error) { return o.Timer(24 * time.Hour).Await() }
	app.Entities["counter"] = func(_ context.Context, op *worker.Operation) (string, error) {
		count, _ := strconv.Atoi(op.State) // A new one has none.
		op.State = strconv.Itoa(count + 1)
		return strings.ToUpper(op.Input), nil
	}
	return app
}

func inRounds(rounds, width int) workload.Job {
	return func(ctx context.Context, client *worker.Client, id string) error {
		return workload.Run(ctx, client, id, "Rounds", fmt.Sprint(rounds, width), strconv.Itoa(rounds*width))
	}
}

func counting(entity func(id string) string) workload.Job {
	return func(ctx context.Context, client *worker.Client, id string) error {
		return workload.Run(ctx, client, id, "Count", "@counter@"+entity(id), strings.ToUpper(id))
	}
}

func measureShapes(r *rig) {
	show := func(label string, job workload.Job, inFlight int) (workload.Result, float64) {
		result, cpu := r.run(job, inFlight, *duration/2)
		report(label, "%6.1f a second, %7.2f ms of server CPU each, p50 %s with %d in flight", result.Rate(), cpu, ms(result.Percentile(50)), inFlight)
		return result, cpu
	}
	r.run(workload.W, 32, *duration/10)
	show("five activities in sequence", inRounds(5, 1), *inFlight)
	_, narrow := show("a fan-out of 100", inRounds(1, 100), 4)
	_, wide := show("a fan-out of 1,000", inRounds(1, 1000), 4)
	report("CPU of 1,000 against 100", "%.1fx (target: 12x or less)", wide/narrow)
	show("a history of over 10,000 events", inRounds(50, 100), 1)
	show("calls to many cold entities", counting(func(id string) string { return id }), *inFlight)
	hot, _ := show("calls to one hot entity", counting(func(string) string { return "hot" }), *inFlight)
	entity, err := r.clients[0].Entity(r.t.Context(), "@counter@hot")
	if harness.Check(r.t, err); entity.GetSerializedState().GetValue() != strconv.Itoa(len(hot.Latencies)) {
		r.t.Errorf("%d calls made the entity %v", len(hot.Latencies), entity)
	}
}
