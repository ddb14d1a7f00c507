package drive

import (
	"sync/atomic"
	"time"
)

// Pace lets the driver slow a worker down. Its zero value adds no delay.
type Pace struct {
	level atomic.Int32
	slept atomic.Int64
}

type slowness int32

const (
	quick slowness = iota
	slowSteps
	slowAnswers
)

// Step is called by the worker in each step.
func (p *Pace) Step() { p.sleepAt(slowSteps) }

// Turn is called by the worker before each answer that is not a step's result.
func (p *Pace) Turn() { p.sleepAt(slowAnswers) }

// sleepAt notes how long it slept, since a sleep always runs over by some amount.
func (p *Pace) sleepAt(level slowness) {
	if slowness(p.level.Load()) < level {
		return
	}
	began := time.Now()
	time.Sleep(time.Millisecond)
	p.slept.Add(int64(time.Since(began)))
}

func (p *Pace) set(level slowness) {
	p.level.Store(int32(level))
	p.slept.Store(0)
}

// waited is how long the worker has slept since the last set.
func (p *Pace) waited() time.Duration { return time.Duration(p.slept.Load()) }
