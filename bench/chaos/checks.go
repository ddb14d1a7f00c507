package main

import (
	"context"
	"fmt"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	"github.com/perdure-dev/perdure/bench/workload"
)

// leastSuccesses is how often each workload must succeed before the faults, and again after them.
const leastSuccesses = 5

func startChecks(c *cluster, seed uint64, evidence string) []check {
	client := dial(c.t, "default", c.pool...)
	app := workload.NewWorker()
	app.Entities["ledger"] = ledger
	app.Request.WorkItemFilters = filtersOf(app)
	c.workers = startWorkers(c.t, "default", app, c.pool)
	bank := workload.NewBank(6)
	return []check{
		startJobs(c.t, "sequences", workload.PatientW, client, nil),
		startJobs(c.t, "event series", workload.Events, client, nil),
		startJobs(c.t, "families", workload.Family, client, nil),
		startJobs(c.t, "timer loops", workload.Timers, client, nil),
		startJobs(c.t, "transfers", bank.Transfer, client, func() { bank.Audit(c.t, client) }),
		startHistory(c.t, instances, client, seed, evidence),
		startHistory(c.t, entities, client, seed, evidence),
		startQuota(c),
		startBroadcast(c),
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
	audit func()
}

func startJobs(t harness.T, name string, job workload.Job, client *worker.Client, audit func()) jobs {
	// The pause leaves the processor to other seeds, and the lanes keep some jobs going while others wait out a fault.
	const lanes, pause = 4, 100 * time.Millisecond
	pausing := func(ctx context.Context, client *worker.Client, id string) error {
		time.Sleep(paced(pause))
		if err := job(ctx, client, id); err != nil {
			return fmt.Errorf("one of the %s: %w%s", name, err, explain(t, client, id))
		}
		return nil
	}
	return jobs{name, workload.Start(t, pausing, lanes, client), audit}
}

func (j jobs) progress() { j.load.AwaitMore(leastSuccesses) }

func (j jobs) finish() string {
	result := j.load.Finish()
	if j.audit != nil {
		j.audit()
	}
	return fmt.Sprintf("%d %s", len(result.Latencies), j.name)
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
		text = fmt.Sprintf("\n  its state is {%v}", state)
		for _, event := range events {
			text += fmt.Sprintf("\n  %v", event)
		}
		return err
	})
	if err != nil {
		text += fmt.Sprintf("\n  it cannot be read: %v", err)
	}
	return text
}
