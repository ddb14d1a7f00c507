package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	"github.com/perdure-dev/perdure/bench/workload"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
)

// leastSuccesses is how often each workload must succeed before the faults, and again after them.
const leastSuccesses = 5

func startChecks(c *cluster, seed uint64, evidence string) []check {
	client := dial(c.t, "default", c.pool, c.front.intercept)
	rewinds := &rewinds{c: c, client: client}
	c.runs = newActivityRuns(c)
	app := workload.NewWorker()
	app.Entities["ledger"] = ledger
	maps.Copy(app.Orchestrators, map[string]worker.Orchestrator{
		"Audit": audit, "Linger": linger, "Carry": carry, "Hold": hold, "Mendable": mendable, "Undone": undone,
	})
	maps.Copy(app.Activities, map[string]worker.Activity{"Slow": slow, "Reverse": reverse, fragileActivity: rewinds.fragile})
	app.Request.WorkItemFilters = filtersOf(app)
	c.workers = startWorkers(c.t, "default", func(node *harness.Node) *worker.Worker { return c.runs.watch(app, node) }, c.pool)
	c.floods.prepare(c)
	c.onceUpgraded(rewinds.start)
	caps := &caps{c: c}
	c.onceUpgraded(caps.start)
	reliable := &reliableClients{c: c}
	c.onceUpgraded(reliable.start)
	bank := workload.NewBank(accounts)
	contended := instances
	if slices.ContainsFunc(c.pool, isReleased) {
		contended = instancesAcrossAnUpgrade()
	}
	return []check{
		startJobs(c.t, "sequences", workload.PatientW, client, brisk),
		startJobs(c.t, "event series", workload.Events, client, brisk),
		startJobs(c.t, "families", workload.Family, client, brisk),
		startJobs(c.t, "timer loops", workload.Timers, client, brisk),
		startJobs(c.t, "slow activities", awaitSlowActivity, client, tempo{lanes: 6, least: 1}),
		startJobs(c.t, "large payloads", carryLargePayload, client, tempo{lanes: 1, pause: time.Second, least: 1}),
		startJobs(c.t, "queries", queries{&c.front}.job, client, gentle),
		startJobs(c.t, "terminated holders", terminateHolder, client, gentle),
		audited{startJobs(c.t, "transfers", bank.Transfer, client, brisk), func() { bank.Audit(c.t, client) }},
		rewinds,
		startHistory(c.t, contended, client, seed, evidence),
		startHistory(c.t, entities, client, seed, evidence),
		startQuota(c),
		caps,
		startBroadcast(c),
		reliable,
		&c.floods,
	}
}

func awaitSuccesses(t harness.T, what string, count func() int) {
	target := count() + leastSuccesses
	harness.Eventually(t, "more "+what, func() error {
		if got := count(); got < target {
			return fmt.Errorf("there have been %d, of %d", got, target)
		}
		return nil
	})
}

// jobs is a check whose every orchestration verifies its own result.
type jobs struct {
	name  string
	load  *workload.Load
	least int
}

// A tempo is how hard a workload presses. The pause leaves the processor to other seeds, and the lanes keep some jobs
// going while others wait out a fault.
type tempo struct {
	lanes int
	pause time.Duration
	// least is how many successes count as progress.
	least int
}

var (
	brisk  = tempo{lanes: 4, pause: 100 * time.Millisecond, least: leastSuccesses}
	gentle = tempo{lanes: 2, pause: 400 * time.Millisecond, least: 1}
)

func startJobs(t harness.T, name string, job workload.Job, client *worker.Client, tempo tempo) *jobs {
	pausing := func(ctx context.Context, client *worker.Client, id string) error {
		time.Sleep(paced(tempo.pause))
		if err := job(ctx, client, id); err != nil {
			return fmt.Errorf("one of the %s: %w%s", name, err, explain(t, client, id))
		}
		return nil
	}
	return &jobs{name, workload.Start(t, pausing, tempo.lanes, client), tempo.least}
}

func (j *jobs) progress() { j.load.AwaitMore(j.least) }

func (j *jobs) finish() string {
	return fmt.Sprintf("%d %s", len(j.load.Finish().Latencies), j.name)
}

// audited is jobs whose joint result is checked at the end.
type audited struct {
	*jobs
	audit func()
}

func (a audited) finish() string {
	checked := a.jobs.finish()
	a.audit()
	return checked
}

// runJob starts an orchestration and checks its output, through any outage.
func runJob(ctx context.Context, client *worker.Client, id, name, input, want string) error {
	if err := client.StartOnce(ctx, id, name, input); err != nil {
		return err
	}
	return expectOutput(ctx, client, id, want)
}

func expectOutput(ctx context.Context, client *worker.Client, id, want string) error {
	output, err := patiently(ctx, func() (string, error) { return client.Output(ctx, id) })
	if err == nil && output != want {
		return fmt.Errorf("the output is %.60q, of %d bytes; want %.60q, of %d", output, len(output), want, len(want))
	}
	return err
}

// patiently is worker.Retry for a call that has a result.
func patiently[V any](ctx context.Context, call func() (V, error)) (value V, err error) {
	err = worker.Retry(ctx, func() (err error) {
		value, err = call()
		return err
	})
	return value, err
}

func terminate(ctx context.Context, client *worker.Client, id string) error {
	return worker.Retry(ctx, func() error { return client.Call(ctx, "TerminateInstance", &dt.TerminateRequest{InstanceId: id}, nil) })
}

// explain returns an instance's state and history, for the timeline.
func explain(t harness.T, client *worker.Client, id string) string {
	ctx, cancel := context.WithTimeout(t.Context(), 2*callTimeout)
	defer cancel()
	var text string
	err := worker.Retry(ctx, func() error {
		state, err := client.Get(ctx, id)
		if err != nil {
			return err
		}
		events, err := client.History(ctx, id)
		text = fmt.Sprintf("\n  its state is {%.1000s}", state.String())
		for _, event := range events {
			text += fmt.Sprintf("\n  %.1000s", event.String())
		}
		return err
	})
	if err != nil {
		text += fmt.Sprintf("\n  it cannot be read: %v", err)
	}
	return text
}
