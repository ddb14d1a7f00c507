// Package host runs a shard's actors. It joins the rules of each kind of actor to the state, the queues, the timers and
// the mail. A new kind of actor gets a package of rules beside package orchestration, and an entry in kinds.go.
//
// No step is long. What is too large for one is recorded, and then carried out in slices between other work.
package host

import (
	"cmp"
	"github.com/perdure-dev/perdure/actors/audit"
	"slices"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/defect"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/engine/mail"
	"github.com/perdure-dev/perdure/actors/engine/queue"
	"github.com/perdure-dev/perdure/actors/engine/shardmap"
	"github.com/perdure-dev/perdure/actors/engine/state"
	"github.com/perdure-dev/perdure/actors/engine/timer"
	"github.com/perdure-dev/perdure/actors/resources"
	"github.com/perdure-dev/perdure/actors/tag"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// Config holds the parts that a Runtime joins, and its settings.
type Config struct {
	Shard    uint32
	Store    kv.Store
	Sequence *kv.Sequence
	Actors   *state.Actors
	Queues   *queue.Queues
	Outboxes *mail.Outboxes
	Receipts *mail.Receipts
	Map      *shardmap.Map
	Audit    *audit.Log
	Observer Observer
	Random   actors.Random
	// WorkerMessageBytes is the largest item that every worker can receive.
	WorkerMessageBytes int
	Defect             defect.Defect
}

// Observer is told of what happens to actors, as it happens.
type Observer interface {
	// InstanceMoved follows a change of an instance's status or execution, or the end of a rewind's trial.
	InstanceMoved(hub uint64, s *storev1.Instance)
	// InstanceShown follows a change of its status or custom status.
	InstanceShown(hub *resources.Hub, s *storev1.Instance)
	// WorkSuspected follows each loss of work that may be what kills its workers.
	WorkSuspected(Suspect)
	// ActionDropped follows each action that came to nothing without its sender's knowing.
	ActionDropped(DroppedAction)
}

// Runtime runs the actors of one shard.
type Runtime struct {
	cfg   Config
	index *resources.Index
	// now is the time of day, in microseconds.
	now int64
	// hubs is in the order of their ids.
	hubs []*Hub
	// sent holds the messages that the present step has sent.
	sent []*storev1.Envelope
	// No hub has a timer, or a slice of a cancellation, due before nextDue.
	nextDue   int64
	departure *Departure
}

// Hub is a shard's part of a task hub.
type Hub struct {
	*state.Hub
	lanes  *queue.Hub
	timers *timer.Schedule
}

// Open finds the hubs that a shard has.
func Open(cfg Config, index *resources.Index) *Runtime {
	r := &Runtime{cfg: cfg, index: index}
	r.departure = openDeparture(r)
	for _, id := range kv.NumbersAfter(cfg.Store, kv.HubsPrefix) {
		stored := cfg.Actors.OpenHub(id)
		r.hubs = append(r.hubs, &Hub{Hub: stored, lanes: cfg.Queues.OpenHub(id), timers: timer.Open(cfg.Store, stored.Keys)})
	}
	return r
}

// SetTime sets the time of day for the steps that follow.
func (r *Runtime) SetTime(micros int64) { r.now = micros }

// SetResources takes a new revision of the catalog. It deletes the hubs that have gone, and returns their ids.
func (r *Runtime) SetResources(index *resources.Index) (deleted []uint64) {
	r.index = index
	r.hubs = slices.DeleteFunc(r.hubs, func(h *Hub) bool {
		if index.Deleted(h.ID) {
			r.cfg.Actors.DropHub(h.Hub)
			deleted = append(deleted, h.ID)
		}
		return index.Deleted(h.ID)
	})
	return deleted
}

// Hubs returns those that the shard has heard of. The caller must not change the list.
func (r *Runtime) Hubs() []*Hub { return r.hubs }

func (r *Runtime) position(id uint64) (int, bool) {
	return slices.BinarySearchFunc(r.hubs, id, func(h *Hub, id uint64) int { return cmp.Compare(h.ID, id) })
}

// knownHub returns nil for a hub of which the shard has nothing.
func (r *Runtime) knownHub(id uint64) *Hub {
	if i, found := r.position(id); found {
		return r.hubs[i]
	}
	return nil
}

// Hub returns nil for one that has been deleted. It may be one that this node's catalog is too old to know.
func (r *Runtime) Hub(id uint64) *Hub {
	i, found := r.position(id)
	if found {
		return r.hubs[i]
	}
	if r.index.Deleted(id) {
		return nil
	}
	stored := r.cfg.Actors.AddHub(id)
	h := &Hub{Hub: stored, lanes: r.cfg.Queues.AddHub(id), timers: timer.New(r.cfg.Store, stored.Keys)}
	// The list is copied, since a caller further up may be going through it.
	r.hubs = slices.Insert(slices.Clone(r.hubs), i, h)
	return h
}

// Actor loads an actor.
func (r *Runtime) Actor(h *Hub, id string) *Actor {
	return &Actor{runtime: r, hub: h, stored: h.Load(id)}
}

// Deliver passes on a message from another actor, which tells its sender of a refusal if that needs to know.
func (r *Runtime) Deliver(envelope *storev1.Envelope) {
	switch h := r.Hub(envelope.Hub); {
	case envelope.Parcel != nil:
		r.receiveParcel(h, envelope.Parcel)
	case envelope.Marker, h == nil:
	case r.hasLeft(h.ID, envelope.Target):
		r.departure.forward(envelope)
	case envelope.Report != nil:
		r.Work().takeReport(h, envelope.Target, envelope.Report)
	default:
		r.deliverMessage(h, envelope)
	}
}

// hasLeft reports whether a split has taken an id from this shard. What is still stored under it must not change.
func (r *Runtime) hasLeft(hub uint64, id string) bool { return r.cfg.Map.Owner(hub, id) != r.cfg.Shard }

// PassOnMail ends a step. A message within the shard is delivered in the same batch, unless that is full or earlier
// ones still wait in the shard's outbox to itself. Any other goes into an outbox.
func (r *Runtime) PassOnMail() {
	// Each delivery may send more.
	for i := 0; i < len(r.sent); i++ {
		envelope := r.sent[i]
		to := r.cfg.Map.Route(envelope.Hub, envelope.Target)
		if to == r.cfg.Shard && r.cfg.Outboxes.IsEmpty(to) && !r.cfg.Store.Full() {
			r.Deliver(envelope)
		} else {
			r.cfg.Outboxes.Add(to, envelope)
		}
	}
	clear(r.sent)
	r.sent = r.sent[:0]
}

func (r *Runtime) setTimer(h *Hub, at int64, seq uint64, t *storev1.Timer) timer.ID {
	id := timer.ID{At: max(at, r.now), Seq: seq}
	h.timers.Set(id, t)
	r.nextDue = min(r.nextDue, id.At)
	return id
}

// enqueue takes the tags for the work's key.
func (r *Runtime) enqueue(h *Hub, route queue.Route, tags map[string]string, id string, activity uint64) (*storev1.Ticket, *queue.Lane) {
	key := tags[tag.Key]
	// A leader of level 1 would not see keys, and would serve only one of the lanes that differ in what it does not know.
	if r.cfg.Actors.Level() < actors.LevelRecords {
		key = ""
		route.Rank = 0
		route.Losses = 0
	}
	return r.cfg.Queues.Add(h.lanes, route, key, &storev1.WorkRef{Id: id, Activity: activity, Since: r.now})
}

// withdraw takes work out of its lane or its back-off.
func (r *Runtime) withdraw(h *Hub, ticket *storev1.Ticket) {
	switch {
	case ticket.GetSeq() == 0:
	case ticket.RetryAt != 0:
		h.timers.Cancel(timer.ID{At: ticket.RetryAt, Seq: ticket.Seq})
		h.lanes.BackOffs.Remove(ticket.Seq)
	default:
		r.cfg.Queues.Withdraw(h.lanes, ticket)
	}
}

func (r *Runtime) dropActivity(h *Hub, id string, seq uint64, activity *storev1.Activity) {
	r.withdraw(h, activity.Ticket)
	h.DeleteActivity(id, seq, activity)
}

// canSlice reports whether the shard may record work to be done in slices, which a leader of level 1 would not finish.
func (r *Runtime) canSlice() bool { return r.cfg.Actors.Level() >= actors.LevelRecords }
