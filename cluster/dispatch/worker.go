package dispatch

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/shard"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	pingInterval = 10 * time.Second
	// A worker that has this much waiting to be sent gets no more.
	unsentBytes = 16 << 20
	maxWorkers  = 10_000
	// WorkItem.completionToken.
	tokenField = 10
	streamLost = "the worker's stream ended before it answered"
)

var healthPing, _ = proto.Marshal(&pb.WorkItem{Request: &pb.WorkItem_HealthPing{HealthPing: &pb.HealthPing{}}})

// worker is one stream. Its fields belong to the dispatcher's lock.
type worker struct {
	profile
	connected time.Time
	// busy counts the slots that are filled or set aside.
	busy     [kinds]int
	gaveBack map[shard.RouteKey]bool
	unsent   []*holding
	bytes    int
	wake     chan struct{}
	gone     bool
	// leaving is true once the node drains.
	leaving bool
}

func (w *worker) free(kind storev1.WorkKind) int {
	if w.bytes >= unsentBytes {
		return 0
	}
	return w.slots[kind] - w.busy[kind]
}

func (w *worker) vacate(kind storev1.WorkKind, slots int) {
	if w.busy[kind] -= slots; w.leaving {
		w.nudge()
	}
}

func (w *worker) noteOutcome(route shard.RouteKey, gaveBack bool) {
	if !gaveBack {
		delete(w.gaveBack, route)
	} else if len(w.gaveBack) < 1000 {
		w.gaveBack[route] = true
	}
}

func (w *worker) queue(held *holding) {
	w.unsent, w.bytes = append(w.unsent, held), w.bytes+len(held.item)
	w.nudge()
}

func (w *worker) nudge() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Serve sends a worker its items, each an encoded WorkItem, until ctx ends or sending fails.
// It returns nil when the node drains, which tells SDKs to connect again.
func (d *Dispatcher) Serve(ctx context.Context, hub *catalog.Hub, who Identity, request *pb.GetWorkItemsRequest, send func([]byte) error) error {
	w := &worker{profile: newProfile(who, request), connected: time.Now(), gaveBack: map[shard.RouteKey]bool{}, wake: make(chan struct{}, 1)}
	if err := d.connect(hub.Id, w); err != nil {
		return err
	}
	defer d.disconnect(hub.Id, w)
	ping := time.NewTicker(pingInterval)
	defer ping.Stop()
	var graceOver <-chan time.Time
	for err := send(healthPing); err == nil; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-graceOver:
			return nil
		case <-ping.C:
			err = send(healthPing)
		case <-w.wake:
			if d.catalog.View().Deleted(hub.Id) {
				return catalog.HubNotFound(hub.Path())
			}
			var idle, leaving bool
			if idle, leaving, err = d.sendQueued(hub.Id, w, send); leaving && idle {
				return nil
			} else if leaving && graceOver == nil {
				graceOver = time.After(d.shards.WorkerGrace)
			}
		}
	}
	return fault.Unavailable.Errorf("the worker's stream broke")
}

func (d *Dispatcher) sendQueued(hub uint64, w *worker, send func([]byte) error) (idle, leaving bool, err error) {
	for err == nil {
		d.mu.Lock()
		w.leaving = d.draining
		if len(w.unsent) == 0 {
			defer d.mu.Unlock()
			return w.busy == [kinds]int{}, w.leaving, nil
		}
		held, wasFull := w.unsent[0], w.bytes >= unsentBytes
		item := held.item
		w.unsent[0], w.unsent, w.bytes, held.item = nil, w.unsent[1:], w.bytes-len(item), nil
		if wasFull {
			d.match(d.hub(hub))
		}
		d.mu.Unlock()
		item = protowire.AppendTag(item, tokenField, protowire.BytesType)
		err = send(protowire.AppendString(item, d.catalog.View().Sign(TokenPurpose, held.token)))
	}
	return false, false, err
}

func (d *Dispatcher) connect(hub uint64, w *worker) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.draining {
		return fault.Unavailable.Errorf("this node is shutting down")
	}
	h := d.hub(hub)
	if len(h.workers) >= maxWorkers {
		return fault.Exhausted.Errorf("this node already has %d workers of this hub; connect to another", maxWorkers)
	}
	h.workers = append(h.workers, w)
	d.match(h)
	return nil
}

// disconnect gives back turns at once. Work with side effects gets a grace, since SDKs shut down by closing the stream
// first and finishing their items afterwards.
func (d *Dispatcher) disconnect(hub uint64, w *worker) {
	d.mu.Lock()
	defer d.mu.Unlock()
	h := d.hub(hub)
	w.gone, w.unsent = true, nil
	h.workers = slices.DeleteFunc(h.workers, func(other *worker) bool { return other == w })
	d.giveBackFrom(w, func(held *holding) bool {
		return held.item != nil || held.route.Kind == storev1.WorkKind_WORK_KIND_TURN
	})
	if w.busy != [kinds]int{} {
		time.AfterFunc(d.shards.WorkerGrace, func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.giveBackFrom(w, func(*holding) bool { return true })
		})
	}
	d.match(h)
}

func (d *Dispatcher) giveBackFrom(w *worker, chosen func(*holding) bool) {
	for _, held := range d.held {
		switch {
		case held.worker != w || !chosen(held):
		case held.item != nil:
			d.giveBack(held, "")
		default:
			d.giveBack(held, streamLost)
		}
	}
}
