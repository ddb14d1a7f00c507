package main

import (
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	"github.com/perdure-dev/perdure/bench/workload"
)

// A rig is a server with a client and a worker at each of its nodes.
type rig struct {
	t       harness.T
	clients []*worker.Client
	cpu     func() time.Duration
}

func newRig(t harness.T, nodes ...*harness.Node) *rig {
	r := &rig{t: t, cpu: func() (total time.Duration) {
		for _, node := range nodes {
			total += node.CPU()
		}
		return total
	}}
	for _, node := range nodes {
		app := newShapeWorker()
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

// figures is the same as in bench/peers.
type figures struct {
	Rate, CPUMillis, AloneMillis float64
}

func (r *rig) measure(job workload.Job) (figures, workload.Result) {
	r.run(job, min(*inFlight, 32), *duration/5) // Warms caches and connections.
	busy, cpu := r.run(job, *inFlight, *duration)
	alone, _ := r.run(job, 1, *duration/5)
	return figures{busy.Rate(), cpu, alone.Percentile(50).Seconds() * 1000}, busy
}
