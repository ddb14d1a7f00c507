package pool

import (
	"bytes"
	"slices"

	"github.com/perdure-dev/perdure/actors/engine/queue"
)

// A Pause keeps new work from some workers. They keep what they hold.
type Pause struct{ workers []*Worker }

// Pause takes the slots from the workers that have a connection and credentials, as in [Identity].
// Each of their streams makes a pause of its own, and any of those can give the slots back.
func (p *Pool) Pause(connection string, credentials []byte) Pause {
	var pause Pause
	for _, w := range p.allWorkers() {
		if w.Connection != connection || !bytes.Equal(w.Credentials, credentials) {
			continue
		}
		pause.workers = append(pause.workers, w)
		if w.withheld == nil {
			w.withheld = new(w.slots)
			p.setSlots(w, [queue.Kinds]int{})
		}
	}
	return pause
}

// IsIdle reports whether the workers that are still connected hold nothing.
func (pause Pause) IsIdle() bool {
	return !slices.ContainsFunc(pause.workers, func(w *Worker) bool { return !w.gone && !w.IsIdle() })
}

// Resume gives the slots back.
func (p *Pool) Resume(pause Pause) {
	for _, w := range pause.workers {
		if !w.gone && w.withheld != nil {
			p.setSlots(w, *w.withheld)
			w.withheld = nil
			p.matcher.hasRoom(w)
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
