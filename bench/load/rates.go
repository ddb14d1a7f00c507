package main

import (
	"context"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	"github.com/perdure-dev/perdure/bench/workload"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

var rateSpan = flag.Duration("rate-span", 30*time.Second, "how long to watch a queue's rate")

// rateWarmUp covers the burst of a full bucket, which would flatter the achieved rate.
const rateWarmUp = 2 * time.Second

func init() {
	register("rates", scenario{about: "queues of 1, 20 and 500 a second, on three nodes", run: func(t harness.T) {
		measureRates(t, harness.StartCluster(t, 3), *rateSpan, false, 1, 20, 500)
	}})
	register("rates-failover", scenario{about: "the same queues across SIGKILL of the allocator's node", run: func(t harness.T) {
		measureRates(t, harness.StartCluster(t, 3), *rateSpan, true, 1, 20, 500)
	}})
	register("capacity", scenario{about: "the 2,000 work items a second of one capacity unit, on three nodes", slow: true, run: measureCapacity})
	register("f17", scenario{about: "2 a second over 8 shards, for a minute", slow: true, run: func(t harness.T) {
		measureRates(t, harness.StartCluster(t, 3, "--shards", "8"), time.Minute, false, 2)
	}})
}

// A line is one queue with its backlog, and when each of its items reached a worker.
type line struct {
	label     string
	rate      int
	instances int
	arrivals  workload.Arrivals
}

// measureRates runs two queues at each rate, all at once: one with its backlog on every shard, one with it on one.
func measureRates(t harness.T, cluster *harness.Cluster, span time.Duration, kill bool, rates ...int) {
	lines := map[string]*line{}
	var order []*line
	for _, rate := range rates {
		// An activity lives in its orchestration's shard.
		even, skewed := &line{label: "even", rate: rate, instances: 32}, &line{label: "one shard", rate: rate, instances: 1}
		lines[fmt.Sprint("even-", rate)], lines[fmt.Sprint("one-", rate)] = even, skewed
		order = append(order, even, skewed)
	}
	allocator := cluster.Leader("catalog")
	nodes := cluster.Nodes
	if kill {
		nodes = cluster.Except(allocator)
	}
	app := fanOutWorker(func(queue string) { lines[queue].arrivals.Note() })
	var stops []func()
	for _, node := range nodes {
		stops = append(stops, harness.Work(t, harness.Dial(t, "default", node), app))
	}
	fillQueues(t, nodes[0], lines, span+rateWarmUp+15*time.Second)

	for name, l := range lines {
		setQueue(t, nodes[0], name, l.rate, false)
	}
	time.Sleep(rateWarmUp)
	began := time.Now()
	if kill {
		time.Sleep(span / 3)
		allocator.Kill()
	}
	time.Sleep(time.Until(began.Add(span)))
	pausing := time.Now()
	setQueue(t, nodes[0], fmt.Sprint("even-", rates[len(rates)-1]), rates[len(rates)-1], true)
	report("a pause is in force after", "%s", ms(time.Since(pausing)))
	for _, stop := range stops {
		stop()
	}
	for _, l := range order {
		l.report(t, began, span, !kill)
	}
}

func measureCapacity(t harness.T) {
	cluster, l := harness.StartCluster(t, 3), &line{label: "one unit", rate: 2000, instances: 32}
	stop := harness.Work(t, harness.Dial(t, "default", cluster.Nodes[0]), fanOutWorker(func(string) { l.arrivals.Note() }))
	fillQueues(t, cluster.Nodes[0], map[string]*line{"held": l}, *duration+2*rateWarmUp)
	_, err := cluster.Nodes[0].CLI("scheduler", "update", "default", "--capacity", "1")
	harness.Check(t, err)
	setQueue(t, cluster.Nodes[0], "held", 0, false)
	began := time.Now().Add(rateWarmUp)
	time.Sleep(rateWarmUp + *duration)
	stop()
	l.report(t, began, *duration, true)
}

// fanOutWorker's orchestrator takes a count and a queue, and schedules that many activities there.
func fanOutWorker(arrived func(queue string)) *worker.Worker {
	return &worker.Worker{
		Orchestrators: map[string]worker.Orchestrator{"fan": func(o *worker.Orchestration) (string, error) {
			digits, queue, _ := strings.Cut(o.Input(), " ")
			count, _ := strconv.Atoi(digits)
			for range count {
				o.ActivityOn(queue, "noop", queue)
			}
			return o.Event("never").Await()
		}},
		Activities: map[string]worker.Activity{"noop": func(context.Context, string) (string, error) { return "", nil }},
		OnItem: func(item *dt.WorkItem) {
			if activity := item.GetActivityRequest(); activity != nil {
				arrived(activity.Input.GetValue())
			}
		},
	}
}

// fillQueues pauses each queue and gives it work for a span. It then parks the orchestrations, so that only the
// activities are measured.
func fillQueues(t harness.T, node *harness.Node, lines map[string]*line, span time.Duration) {
	client, ctx := harness.Dial(t, "default", node), harness.Deadline(t)
	setQueue(t, node, "parents", 0, false)
	for name, l := range lines {
		setQueue(t, node, name, l.rate, true)
		each := l.rate*int(span.Seconds())/l.instances + 1
		for i := range l.instances {
			id := fmt.Sprint(name, "-", i)
			harness.Check(t, client.StartOn(ctx, "parents", id, "fan", fmt.Sprint(each, " ", name)))
			harness.Check(t, client.Call(ctx, "WaitForInstanceStart", &dt.GetInstanceRequest{InstanceId: id}, nil))
		}
	}
	setQueue(t, node, "parents", 0, true)
}

func setQueue(t harness.T, node *harness.Node, name string, rate int, paused bool) {
	set, err := node.Admin().SetQueue(t.Context(), &adminv1.SetQueueRequest{Queue: name, ActionsPerSecond: new(uint32(rate)), Paused: &paused})
	harness.Check(t, err)
	if paused {
		change, err := node.Admin().GetChange(t.Context(), &adminv1.GetChangeRequest{Revision: set.Revision})
		if !change.GetInForce() {
			t.Fatalf("the pause of %s did not come into force: %v", name, err)
		}
	}
}

// report checks both promises. The second, of 95%, is made only for a run without faults.
func (l *line) report(t harness.T, began time.Time, span time.Duration, faultless bool) {
	measured := 0
	for _, at := range l.arrivals.Times() {
		if !at.Before(began) && at.Before(began.Add(span)) {
			measured++
		}
	}
	achieved := float64(measured) / span.Seconds()
	worst := workload.WorstWindow(l.arrivals.Times(), l.rate)
	label := fmt.Sprintf("%d a second, %s", l.rate, l.label)
	report(label, "%.2f a second (%.1f%%); worst window %d in %.2f s, bound %.1f", achieved, 100*achieved/float64(l.rate), worst.Count, worst.Length.Seconds(), worst.Bound)
	if worst.Excess() > 0 || (faultless && achieved < 0.95*float64(l.rate)) {
		t.Errorf("%s: a promise was broken", label)
	}
}
