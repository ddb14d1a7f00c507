package pool

import (
	"time"

	"github.com/perdure-dev/perdure/actors/engine/queue"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/resources"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	// A worker that has this much waiting to be sent gets no more.
	maxUnsentBytes = 16 << 20
	maxWorkers     = 10_000
	// A worker's reluctance is remembered for this many routes.
	maxGivenBack = 1000
	streamLost   = "the worker's stream ended before it answered"
)

// Worker is one stream.
type Worker struct {
	profile
	Hub *resources.Hub
	// Owner is for whoever writes to the stream.
	Owner any

	group     *group
	connected time.Time
	health    health
	suspects  isolation
	// serial stays empty unless the worker reads between items.
	serial serial
	// withheld holds the slots during a [Pause].
	withheld *[queue.Kinds]int
	// busy counts the slots that are filled or set aside.
	busy       [queue.Kinds]int
	lastChosen [queue.Kinds]uint64
	held       map[leaseKey]*holding
	gaveBack   map[queue.Route]bool

	unsent      []*holding
	unsentBytes int
	// doubted is true while any of its items may have a doubt.
	doubted bool
	gone    bool
}

func (w *Worker) takesWork() bool { return !w.gone && w.health.state == active }

// IsIdle reports whether none of the worker's slots is filled or set aside.
func (w *Worker) IsIdle() bool { return w.busy == [queue.Kinds]int{} }

func (w *Worker) freeSlots(kind storev1.WorkKind) int {
	if !w.takesWork() || w.serial.stalled || w.unsentBytes >= maxUnsentBytes {
		return 0
	}
	return w.slots[kind] - w.busy[kind]
}

// room returns how many items of a route the worker may be given.
func (w *Worker) room(now time.Time, route queue.Route) int {
	if route.Losses > 0 {
		return min(w.freeSlots(route.Kind), w.suspects.room(now, route.Losses))
	}
	return w.freeSlots(route.Kind)
}

func (w *Worker) occupy(now time.Time, route queue.Route, slots int) {
	w.busy[route.Kind] += slots
	if route.Losses > 0 {
		w.suspects.take(now, route.Losses, slots)
	}
}

func (w *Worker) noteOutcome(route queue.Route, gaveBack bool) {
	if !gaveBack {
		delete(w.gaveBack, route)
		w.health.accept()
	} else if len(w.gaveBack) < maxGivenBack {
		w.gaveBack[route] = true
	}
}

// Connect adds a worker of a hub.
func (p *Pool) Connect(now time.Time, hub *resources.Hub, who Identity, request *pb.GetWorkItemsRequest, owner any) (*Worker, error) {
	if p.draining {
		return nil, fault.Unavailable.Errorf("this node is shutting down")
	}
	h := p.hub(hub.Id)
	if len(h.workers) >= maxWorkers {
		return nil, fault.Exhausted.Errorf("this node already has %d workers of this hub; connect to another", maxWorkers)
	}
	w := &Worker{profile: newProfile(who, request), Hub: hub, Owner: owner, connected: now, held: map[leaseKey]*holding{}, gaveBack: map[queue.Route]bool{}}
	w.health = newHealth(p.cfg.WorkerTimeout, w.readsBetweenItems)
	h.addWorker(w, p.index.HubByID(hub.Id))
	p.matcher.hasRoom(w)
	return w, nil
}

// Dequeue takes a worker's first unsent item, which counts as sent from now on. With none, it returns nil.
func (p *Pool) Dequeue(w *Worker) (token *peerv1.Token, item []byte) {
	if len(w.unsent) == 0 {
		return nil, nil
	}
	if w.unsentBytes >= maxUnsentBytes {
		p.matcher.hasRoom(w)
	}
	held := w.unsent[0]
	w.unsent[0] = nil
	w.unsent = w.unsent[1:]
	item = held.item
	held.item = nil
	w.unsentBytes -= len(item)
	if w.readsBetweenItems {
		w.serial.noteSent(held)
	}
	return held.token, item
}

// Disconnect gives back a worker's turns at once. Its work with side effects gets a grace, since SDKs shut down by
// closing the stream first and finishing their items afterwards.
func (p *Pool) Disconnect(now time.Time, w *Worker) {
	if w.gone {
		return
	}
	w.gone = true
	h := p.hubs[w.Hub.Id]
	h.removeWorker(w)
	p.forgetIfEmpty(h)
	p.loseWith(now, w, streamLost, isTurnOrUnsent)
	if len(w.held) > 0 {
		p.departed = append(p.departed, departure{w, now.Add(p.cfg.WorkerGrace)})
	}
}

// dismiss ends a worker's stream. Its items do not wait for that, since a send may be blocked.
func (p *Pool) dismiss(now time.Time, w *Worker, cause error) {
	if !w.gone {
		p.out.Dismissed = append(p.out.Dismissed, Dismissal{w, cause})
		p.Disconnect(now, w)
	}
}

func isTurnOrUnsent(held *holding) bool { return held.item != nil || held.route.Kind == queue.Turn }

func everything(*holding) bool { return true }

// loseWith gives back some of the items of a worker that has died or frozen, which must include all that are unsent.
func (p *Pool) loseWith(now time.Time, w *Worker, cause string, chosen func(*holding) bool) {
	w.unsent = nil
	w.unsentBytes = 0
	for _, held := range inOrder(w.held) {
		switch {
		case !chosen(held):
		case held.item != nil:
			p.giveBack(now, held, &peerv1.Loss{})
		default:
			p.giveBack(now, held, &peerv1.Loss{Cause: cause, WorkerLost: true})
		}
	}
}
