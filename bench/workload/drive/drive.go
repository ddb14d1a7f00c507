// Package drive measures one server under workload W. Perdure and its peers all go through it, so that they are measured alike.
//
// It imports only the standard library, since the module in bench/peers builds it too.
package drive

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"
)

// Server is what a driver needs of a running server and its worker.
type Server struct {
	// Run takes one orchestration to its end, and returns an error unless the result is right. The lane picks a node.
	Run func(ctx context.Context, lane int, id string) error
	// CPU is all the processor time that the server has used, with its database's.
	CPU func() time.Duration
	// DatabaseCPU, if set, is the database's part of it.
	DatabaseCPU func() time.Duration
	// Pace is the one that the server's worker follows.
	Pace *Pace
}

// Plan says what to measure beside the peak rate and the unloaded median.
type Plan struct {
	Duration time.Duration
	InFlight int
	// SlowWorker adds the unloaded medians with a slow worker.
	SlowWorker bool
	// Tail adds the p99s below the peak rate.
	Tail bool
}

// PlanFromFlags returns a plan that is filled in when the flags are parsed.
func PlanFromFlags(flags *flag.FlagSet) *Plan {
	p := new(Plan)
	flags.DurationVar(&p.Duration, "duration", 10*time.Second, "how long to measure a rate")
	flags.IntVar(&p.InFlight, "in-flight", 256, "orchestrations in flight while the peak rate is measured")
	flags.BoolVar(&p.SlowWorker, "slow-worker", false, "also measure the unloaded median with a slow worker")
	flags.BoolVar(&p.Tail, "tail", false, "also measure p99 at half and at 90% of the peak rate")
	return p
}

// Flags returns the arguments from which PlanFromFlags makes the same plan.
func (p Plan) Flags() []string {
	return []string{
		fmt.Sprint("-duration=", p.Duration), fmt.Sprint("-in-flight=", p.InFlight),
		fmt.Sprint("-slow-worker=", p.SlowWorker), fmt.Sprint("-tail=", p.Tail),
	}
}

// Measure carries out a plan on a fresh server. The first orchestration that fails ends it.
func Measure(ctx context.Context, server Server, plan Plan) (Figures, error) {
	if plan.InFlight < 1 || plan.Duration <= 0 {
		return Figures{}, errors.New("-in-flight and -duration must be above zero")
	}
	m := &measurement{server: server, plan: plan}
	phases := []func(context.Context) error{m.warmUp, m.peak, m.alone}
	if plan.SlowWorker {
		phases = append(phases, m.slowWorker)
	}
	if plan.Tail {
		phases = append(phases, m.tail)
	}
	for _, phase := range phases {
		if err := phase(ctx); err != nil {
			return Figures{}, err
		}
	}
	return m.figures, nil
}

type measurement struct {
	server  Server
	plan    Plan
	figures Figures
}

// shortSpan is the length of the phases that need few samples.
func (m *measurement) shortSpan() time.Duration { return m.plan.Duration / 5 }

func (m *measurement) warmUp(ctx context.Context) error {
	_, err := closedLoop(ctx, m.server.Run, min(m.plan.InFlight, 32), m.shortSpan())
	return err
}

func (m *measurement) peak(ctx context.Context) error {
	allBefore, databaseBefore := m.server.CPU(), m.databaseCPU()
	busy, err := closedLoop(ctx, m.server.Run, m.plan.InFlight, m.plan.Duration)
	if err != nil {
		return err
	}
	m.figures.Rate = busy.rate()
	m.figures.CPUMillis = busy.millisEach(m.server.CPU() - allBefore)
	m.figures.DatabaseMillis = busy.millisEach(m.databaseCPU() - databaseBefore)
	return nil
}

func (m *measurement) databaseCPU() time.Duration {
	if m.server.DatabaseCPU == nil {
		return 0
	}
	return m.server.DatabaseCPU()
}

func (m *measurement) alone(ctx context.Context) error {
	alone, err := closedLoop(ctx, m.server.Run, 1, m.shortSpan())
	if err != nil {
		return err
	}
	m.figures.AloneMillis = alone.percentileMillis(50)
	return nil
}

func (m *measurement) slowWorker(ctx context.Context) (err error) {
	m.figures.SlowSteps, err = m.aloneWith(ctx, slowSteps)
	if err != nil {
		return err
	}
	m.figures.SlowAnswers, err = m.aloneWith(ctx, slowAnswers)
	return err
}

func (m *measurement) aloneWith(ctx context.Context, level slowness) (Slowed, error) {
	pace := m.server.Pace
	pace.set(level)
	defer pace.set(quick)
	alone, err := closedLoop(ctx, m.server.Run, 1, m.shortSpan())
	if err != nil {
		return Slowed{}, err
	}
	return Slowed{MedianMillis: alone.percentileMillis(50), WorkerMillis: alone.millisEach(pace.waited())}, nil
}

// tail takes the lighter load first, since the heavier may leave the server with work to catch up on.
func (m *measurement) tail(ctx context.Context) error {
	half, err := openLoop(ctx, m.server.Run, 0.5*m.figures.Rate, m.plan.InFlight, m.plan.Duration)
	if err != nil {
		return err
	}
	nearPeak, err := openLoop(ctx, m.server.Run, 0.9*m.figures.Rate, m.plan.InFlight, m.plan.Duration)
	if err != nil {
		return err
	}
	m.figures.HalfP99Millis = half.percentileMillis(99)
	m.figures.NearPeakP99Millis = nearPeak.percentileMillis(99)
	return nil
}
