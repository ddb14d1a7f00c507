package main

import (
	"context"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	"github.com/perdure-dev/perdure/bench/workload"
	"github.com/perdure-dev/perdure/bench/workload/drive"
)

// A rig is a server with a client and a worker at each of its nodes.
type rig struct {
	t       harness.T
	clients []*worker.Client
	cpu     func() time.Duration
	pace    drive.Pace
}

func newRig(t harness.T, nodes ...*harness.Node) *rig {
	r := &rig{t: t, cpu: func() (total time.Duration) {
		for _, node := range nodes {
			total += node.CPU()
		}
		return total
	}}
	for _, node := range nodes {
		app := r.paced(newShapeWorker())
		app.OnStreamEnd = func(err error) { t.Errorf("a worker's stream ended: %v", err) }
		r.clients = append(r.clients, harness.Dial(t, "default", node))
		harness.Work(t, harness.Dial(t, "default", node), app)
	}
	return r
}

// run keeps jobs in flight for a time, and also returns the server's CPU for each, in milliseconds.
func (r *rig) run(job workload.Job, inFlight int, span time.Duration) (workload.Result, float64) {
	before := r.cpu()
	load := workload.Start(r.t, job, inFlight, r.clients...)
	time.Sleep(span)
	result := load.Finish()
	return result, (r.cpu() - before).Seconds() * 1000 / float64(len(result.Latencies))
}

type figures = drive.Figures

// measure uses the driver that also measures the peers.
func (r *rig) measure(job workload.Job, plan drive.Plan) figures {
	run := func(ctx context.Context, lane int, id string) error {
		return job(ctx, r.clients[lane%len(r.clients)], id)
	}
	f, err := drive.Measure(r.t.Context(), drive.Server{Run: run, CPU: r.cpu, Pace: &r.pace}, plan)
	harness.Check(r.t, err)
	return f
}

// paced makes a worker's part in W follow the rig's pace.
func (r *rig) paced(app *worker.Worker) *worker.Worker {
	sequence, step := app.Orchestrators["Sequence"], app.Activities["Step"]
	app.Orchestrators["Sequence"] = func(o *worker.Orchestration) (string, error) {
		r.pace.Turn()
		return sequence(o)
	}
	app.Activities["Step"] = func(ctx context.Context, input string) (string, error) {
		r.pace.Step()
		return step(ctx, input)
	}
	return app
}
