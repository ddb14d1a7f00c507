package drive

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStallCountsAgainstAllThatCameDueInIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stallEnds := time.Now().Add(500 * time.Millisecond)
		stalled := func(context.Context, int, string) error {
			time.Sleep(time.Until(stallEnds))
			return nil
		}
		got, err := openLoop(t.Context(), stalled, 100, 1, time.Second)
		if err != nil || len(got.latencies) != 100 {
			t.Fatalf("%d of 100 ended: %v", len(got.latencies), err)
		}
		for percent, want := range map[int]float64{50: 0, 75: 250, 99: 490} {
			if latency := got.percentileMillis(percent); latency != want {
				t.Errorf("p%d is %v ms, want %v", percent, latency, want)
			}
		}
	})
}

func TestAKnownServerGetsItsFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var done atomic.Int64
		server := Server{
			CPU:         func() time.Duration { return time.Duration(done.Load()) * 3 * time.Millisecond },
			DatabaseCPU: func() time.Duration { return time.Duration(done.Load()) * 2 * time.Millisecond },
			Pace:        new(Pace),
		}
		server.Run = func(context.Context, int, string) error {
			time.Sleep(10 * time.Millisecond)
			server.Pace.Step()
			server.Pace.Turn()
			done.Add(1)
			return nil
		}
		got, err := Measure(t.Context(), server, Plan{Duration: time.Second, InFlight: 4, SlowWorker: true, Tail: true})
		want := Figures{
			Rate: 400, CPUMillis: 3, DatabaseMillis: 2, AloneMillis: 10,
			SlowSteps: Slowed{11, 1}, SlowAnswers: Slowed{12, 2}, HalfP99Millis: 10, NearPeakP99Millis: 10,
		}
		if err != nil || got != want {
			t.Errorf("got %+v and %v, want %+v", got, err, want)
		}
		if median := Median([]Figures{{Rate: math.MaxInt32}, got, got}); median != want {
			t.Errorf("the median is %+v, want %+v", median, want)
		}
	})
}

func TestOneFailureFailsTheMeasurement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wrong := errors.New("a wrong result")
		run := func(_ context.Context, lane int, _ string) error {
			time.Sleep(time.Millisecond)
			if lane == 3 {
				return wrong
			}
			return nil
		}
		if _, err := closedLoop(t.Context(), run, 4, time.Second); !errors.Is(err, wrong) {
			t.Errorf("the closed loop returned %v", err)
		}
		if _, err := openLoop(t.Context(), run, 100, 4, time.Second); !errors.Is(err, wrong) {
			t.Errorf("the open loop returned %v", err)
		}
	})
}
