package pool

import (
	"bytes"
	"slices"

	"github.com/perdure-dev/perdure/actors/engine/queue"
)

// A Pause keeps new work from some workers. They keep what they hold.
type Pause struct{ paused []pausedWorker }

type pausedWorker struct {
	worker *Worker
	// slots is what has been taken from it. It is empty if another pause came first.
	slots [queue.Kinds]int
}

// Pause takes the slots from the workers that have a connection and credentials, as in [Identity].
func (p *Pool) Pause(connection string, credentials []byte) Pause {
	var pause Pause
	for _, w := range p.allWorkers() {
		if w.Connection == connection && bytes.Equal(w.Credentials, credentials) {
			pause.paused = append(pause.paused, pausedWorker{w, w.slots})
			p.setSlots(w, [queue.Kinds]int{})
		}
	}
	return pause
}

// IsIdle reports whether the workers that are still connected hold nothing.
func (pause Pause) IsIdle() bool {
	return !slices.ContainsFunc(pause.paused, func(paused pausedWorker) bool { return !paused.worker.gone && !paused.worker.IsIdle() })
}

// Resume gives the slots back.
func (p *Pool) Resume(pause Pause) {
	for _, paused := range pause.paused {
		if !paused.worker.gone && paused.slots != [queue.Kinds]int{} {
			p.setSlots(paused.worker, paused.slots)
			p.matcher.hasRoom(paused.worker)
		}
	}
}

// setSlots also moves the worker to the group that takes the same kinds of work.
func (p *Pool) setSlots(w *Worker, slots [queue.Kinds]int) {
	// The group that it leaves may be using its profile.
	w.group.profile = new(*w.group.profile)
	h := p.hubs[w.Hub.Id]
	h.removeWorker(w)
	w.slots = slots
	h.addWorker(w, p.index.HubByID(w.Hub.Id))
}
