package drive

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"
)

// patience bounds one orchestration.
const patience = 90 * time.Second

type runFunc = func(ctx context.Context, lane int, id string) error

// closedLoop keeps one orchestration in flight in each lane: each that ends is followed by another.
func closedLoop(ctx context.Context, run runFunc, lanes int, span time.Duration) (sample, error) {
	ctx, l := newLoop(ctx, run)
	for lane := range lanes {
		l.running.Go(func() {
			for n := 0; ctx.Err() == nil && (n == 0 || time.Since(l.began) < span); n++ {
				l.runOne(ctx, lane, n, time.Now())
			}
		})
	}
	return l.finish(ctx)
}

// openLoop starts orchestrations at even intervals, however many are still in flight. Each is timed from when it was due,
// so that a stall, in the server or in the driver, counts against all that it held up.
func openLoop(ctx context.Context, run runFunc, rate float64, lanes int, span time.Duration) (sample, error) {
	ctx, l := newLoop(ctx, run)
	count := max(1, int(rate*span.Seconds()))
	for n := 0; n < count && ctx.Err() == nil; n++ {
		due := l.began.Add(span * time.Duration(n) / time.Duration(count))
		time.Sleep(time.Until(due))
		l.running.Go(func() { l.runOne(ctx, n%lanes, n/lanes, due) })
	}
	return l.finish(ctx)
}

// A loop gathers the latencies of its orchestrations, and ends its context at the first that fails.
type loop struct {
	run      runFunc
	idPrefix string
	began    time.Time
	abort    context.CancelCauseFunc
	running  sync.WaitGroup

	mu        sync.Mutex
	latencies []time.Duration
}

func newLoop(ctx context.Context, run runFunc) (context.Context, *loop) {
	ctx, abort := context.WithCancelCause(ctx)
	return ctx, &loop{run: run, idPrefix: rand.Text()[:8], began: time.Now(), abort: abort}
}

func (l *loop) runOne(ctx context.Context, lane, n int, due time.Time) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	id := fmt.Sprintf("%s-%d-%d", l.idPrefix, lane, n)
	err := l.run(ctx, lane, id)
	latency := time.Since(due)
	if err != nil {
		l.abort(fmt.Errorf("orchestration %s, after %v: %w", id, latency, err))
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latencies = append(l.latencies, latency)
}

func (l *loop) finish(ctx context.Context) (sample, error) {
	defer l.abort(nil)
	l.running.Wait()
	elapsed := time.Since(l.began)
	slices.Sort(l.latencies)
	return sample{elapsed, l.latencies}, context.Cause(ctx)
}

// A sample is a finished loop's latencies, shortest first. Unless the loop failed, there is at least one.
type sample struct {
	elapsed   time.Duration
	latencies []time.Duration
}

func (s sample) rate() float64 { return float64(len(s.latencies)) / s.elapsed.Seconds() }

func (s sample) millisEach(total time.Duration) float64 {
	return millis(total) / float64(len(s.latencies))
}

func (s sample) percentileMillis(percent int) float64 {
	return millis(s.latencies[(len(s.latencies)*percent+99)/100-1])
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
