package workload

import (
	"context"
	"strconv"
	"time"

	"github.com/perdure-dev/perdure/bench/worker"
)

const (
	ticks = 4
	tick  = 100 * time.Millisecond

	// TimersSpan is the least time that the Timers job can take.
	TimersSpan = ticks * tick
)

// Timers is a Job that waits for timers in a loop, through any outage. Replay fails it if one fires twice or early.
func Timers(ctx context.Context, client *worker.Client, id string) error {
	return runPatiently(ctx, client, id, "Tick", "0", strconv.Itoa(ticks))
}

// ticker continues as new half way, so that timers of two executions share their ids.
func ticker(o *worker.Orchestration) (string, error) {
	count, err := strconv.Atoi(o.Input())
	for i := 0; err == nil && i < ticks/2; i++ {
		_, err = o.Timer(tick).Await()
		count++
	}
	if err == nil && count < ticks {
		err = worker.ErrContinueAsNew
	}
	return strconv.Itoa(count), err
}
