package telemetry

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/rpc/status"
)

const workerStream = "GetWorkItems"

// Observe measures one task call. It is the taskhub service's hook.
func (t *Telemetry) Observe(ctx context.Context, method string, header func(string) string) (context.Context, func(error)) {
	began := time.Now()
	switch {
	case method == workerStream:
		leave := func() {}
		if hub := t.view().Hub(header("taskhub")); hub != nil {
			t.workers.add(hub.Id, 1)
			leave = func() { t.workers.add(hub.Id, -1) }
		}
		return ctx, func(err error) {
			leave()
			t.requests.record(ctx, method, codeOf(ctx, err), began)
		}
	case t.tracer == nil:
		return ctx, func(err error) { t.requests.record(ctx, method, codeOf(ctx, err), began) }
	}
	traced := t.newCall(method, header, began)
	return context.WithValue(ctx, callKey{}, traced), func(err error) {
		code := codeOf(ctx, err)
		t.requests.record(ctx, method, code, began)
		traced.end(ctx, t.tracer, code)
	}
}

func codeOf(ctx context.Context, err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(ctx.Err(), context.Canceled):
		return "canceled" // A caller that has hung up is no fault of the server's.
	case ctx.Err() != nil && fault.Internal.Is(err):
		return "deadline_exceeded"
	}
	return status.Code(err).String()
}

type requests struct {
	count    metric.Int64Counter
	duration metric.Float64Histogram
	// labels maps an outcome to its *labelled, since building labels costs more than counting.
	labels sync.Map
}

type outcome struct{ method, code string }

type labelled struct {
	count []metric.AddOption
	// duration is nil for a call that lasts as long as its caller likes.
	duration []metric.RecordOption
}

func newRequests(meter metric.Meter) (*requests, error) {
	count, countErr := meter.Int64Counter("perdure_requests_total", metric.WithDescription("Task calls that this node has answered."))
	duration, err := meter.Float64Histogram("perdure_request_duration_seconds", metric.WithUnit("s"),
		metric.WithDescription("How long this node took over task calls, other than waits and workers' streams."),
		metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10))
	return &requests{count: count, duration: duration}, errors.Join(countErr, err)
}

func (r *requests) record(ctx context.Context, method, code string, began time.Time) {
	known, _ := r.labels.Load(outcome{method, code})
	labels, ok := known.(*labelled)
	if !ok {
		name := attribute.String("method", method)
		labels = &labelled{count: []metric.AddOption{metric.WithAttributes(name, attribute.String("code", code))}}
		if method != workerStream && !isWait(method) {
			labels.duration = []metric.RecordOption{metric.WithAttributes(name)}
		}
		r.labels.Store(outcome{method, code}, labels)
	}
	if r.count.Add(ctx, 1, labels.count...); labels.duration != nil {
		r.duration.Record(ctx, time.Since(began).Seconds(), labels.duration...)
	}
}

func isWait(method string) bool {
	return method == "WaitForInstanceStart" || method == "WaitForInstanceCompletion"
}

// workers counts the open streams of each hub.
type workers struct {
	mu    sync.Mutex
	byHub map[uint64]int
}

func (w *workers) add(hub uint64, n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byHub[hub] += n; w.byHub[hub] == 0 {
		delete(w.byHub, hub)
	}
}

func (w *workers) of(hub uint64) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byHub[hub]
}
