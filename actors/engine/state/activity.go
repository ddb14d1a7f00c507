package state

import (
	"iter"
	"math"
	"slices"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// An activity is stored under its instance's id and a sequence number, from its scheduling until its first result.

func (h *Hub) activityPrefix(id string) string {
	return string(h.Keys) + kv.ActivityTable + id + "\x00"
}

// ActivityKey returns where an activity is stored.
func (h *Hub) ActivityKey(id string, seq uint64) string { return kv.Key(h.activityPrefix(id), seq) }

// AddActivity stores an activity under a number that is new.
func (h *Hub) AddActivity(id string, seq uint64, activity *storev1.Activity) {
	size := kv.SaveNew(h.actors.store, h.ActivityKey(id, seq), activity)
	h.actors.activities.put(seq, activity, size)
}

// SaveActivity stores an activity that has changed.
func (h *Hub) SaveActivity(id string, seq uint64, activity *storev1.Activity) {
	size := kv.Save(h.actors.store, h.ActivityKey(id, seq), activity)
	h.actors.activities.put(seq, activity, size)
}

// Activity returns an activity, which may have been cancelled, or nil if it is not stored.
func (h *Hub) Activity(id string, seq uint64) *storev1.Activity {
	if cached := h.actors.activities.get(seq); cached != nil {
		return cached
	}
	activity := new(storev1.Activity)
	if !kv.Load(h.actors.store, h.ActivityKey(id, seq), activity) {
		return nil
	}
	return activity
}

// DeleteActivity removes an activity from the store.
func (h *Hub) DeleteActivity(id string, seq uint64, activity *storev1.Activity) {
	h.actors.store.Delete(h.ActivityKey(id, seq))
	h.actors.activities.drop(seq)
	h.Refund(activity.Footprint)
}

// StoredActivities yields an id's activities with numbers in [from, below), those that have been cancelled too.
func (h *Hub) StoredActivities(id string, from, below uint64) iter.Seq2[uint64, *storev1.Activity] {
	return func(yield func(uint64, *storev1.Activity) bool) {
		for key, raw := range h.actors.store.Scan(h.ActivityKey(id, from), h.ActivityKey(id, below)) {
			activity := new(storev1.Activity)
			if !kv.Decode(h.actors.store, raw, activity) || !yield(kv.LastNumber(key), activity) {
				return
			}
		}
	}
}

// Activities yields those that any holder of the actor's id has scheduled and that have not ended, the oldest first.
func (a *Actor) Activities() iter.Seq2[uint64, *storev1.Activity] {
	return func(yield func(uint64, *storev1.Activity) bool) {
		from := uint64(0)
		for a.Record.Activities > 0 && from != math.MaxUint64 {
			gap := a.Hub.nextCancelledActivities(a.ID, from)
			for seq, activity := range a.Hub.StoredActivities(a.ID, from, max(from, gap.From)) {
				if !yield(seq, activity) {
					return
				}
			}
			from = gap.Below
		}
	}
}

// A Cancellation covers activities or timers that are too many to delete in one batch. They count as gone meanwhile.
type Cancellation struct {
	*storev1.Cancellation
	key string
}

func (h *Hub) loadCancellations() {
	for key, raw := range kv.ScanPrefix(h.actors.store, h.Keys.Key(kv.CancellationTable)) {
		c := &Cancellation{Cancellation: new(storev1.Cancellation), key: key}
		if kv.Decode(h.actors.store, raw, c.Cancellation) {
			h.Cancellations = append(h.Cancellations, c)
		}
	}
}

// BeginCancellation records a cancellation of all that has been numbered so far, from its From on.
func (h *Hub) BeginCancellation(record *storev1.Cancellation) {
	record.Below = h.actors.seq.Next()
	c := &Cancellation{Cancellation: record, key: h.Keys.Key(kv.CancellationTable, record.Below)}
	kv.Save(h.actors.store, c.key, record)
	h.Cancellations = append(h.Cancellations, c)
}

// EndCancellation forgets the oldest, all of whose activities or timers have been deleted.
func (h *Hub) EndCancellation() {
	h.actors.store.Delete(h.Cancellations[0].key)
	h.Cancellations = slices.Delete(h.Cancellations, 0, 1)
}

// IsActivityCancelled reports whether an activity that is still stored counts as gone.
func (h *Hub) IsActivityCancelled(id string, seq uint64) bool {
	return slices.ContainsFunc(h.Cancellations, func(c *Cancellation) bool {
		return c.TimerOwner == 0 && c.Id == id && c.From <= seq && seq < c.Below
	})
}

// IsTimerCancelled reports whether a timer that is still stored counts as gone.
func (h *Hub) IsTimerCancelled(owner, seq uint64) bool {
	return owner != 0 && slices.ContainsFunc(h.Cancellations, func(c *Cancellation) bool { return c.TimerOwner == owner && seq < c.Below })
}

// nextCancelledActivities returns the first range of an id's cancelled activities that ends after a number.
// If there is none, it returns an empty one beyond all numbers.
func (h *Hub) nextCancelledActivities(id string, after uint64) *storev1.Cancellation {
	next := &storev1.Cancellation{From: math.MaxUint64, Below: math.MaxUint64}
	for _, c := range h.Cancellations {
		if c.TimerOwner == 0 && c.Id == id && c.Below > after && c.From < next.From {
			next = c.Cancellation
		}
	}
	return next
}
