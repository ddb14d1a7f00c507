package state

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/actors/orchestration"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// A payload over this size gets a key of its own, so that it is not written again at every step.
const inlineBytes = 4 << 10

// An Actor is one id of a hub, in memory. It is kept for an id that has no instance or entity, too.
// It is valid until the batch is sealed, and must be loaded again after that.
type Actor struct {
	ID  string
	Hub *Hub
	// Record may be changed by whoever then calls MarkChanged.
	Record *storev1.Actor
	// HolderInbox has an entity's calls from the holder of its lock, and Inbox everything else.
	Inbox, HolderInbox Inbox
	History            History

	// These four say what the store holds, as of the last save.
	stored   bool
	indexed  indexEntry
	tagged   taggedEntry
	payloads payloads

	unsaved bool
	weight  int
}

// payloads is in the order of the bits of Actor.spilled.
type payloads [4]*wrapperspb.StringValue

// payloadFields returns the places of those payloads that a record can have.
func payloadFields(record *storev1.Actor) (fields [len(payloads{})]**wrapperspb.StringValue) {
	if s := record.Instance; s != nil {
		fields[0] = &s.Input
		fields[1] = &s.CustomStatus
		fields[2] = &s.Output
	}
	if record.Entity != nil {
		fields[3] = &record.Entity.State
	}
	return fields
}

func inlinePayloadBytes(record *storev1.Actor) (size int) {
	for _, field := range payloadFields(record) {
		if field != nil {
			size += len((*field).GetValue())
		}
	}
	return size
}

func actorKey(hub kv.Hub, id string) string { return string(hub) + kv.ActorTable + id }

func payloadKey(hub kv.Hub, id string, which int) string {
	return string(hub) + kv.PayloadTable + id + "\x00" + string(rune(which))
}

// readRecord returns an empty record for an id that has none.
func readRecord(r kv.Reader, hub kv.Hub, id string) (record *storev1.Actor, found bool) {
	record = new(storev1.Actor)
	return record, kv.Load(r, actorKey(hub, id), record)
}

// readPayloads completes a record that has just been decoded, and returns the payloads that it read.
func readPayloads(r kv.Reader, hub kv.Hub, id string, record *storev1.Actor) (read payloads) {
	for i, field := range payloadFields(record) {
		if record.Spilled&(1<<i) != 0 {
			read[i] = wrapperspb.String(string(r.Get(payloadKey(hub, id, i))))
			*field = read[i]
		}
	}
	return read
}

// Load returns the actor with an id.
func (h *Hub) Load(id string) *Actor {
	key := cacheKey{h.ID, id}
	if a := h.actors.cache.get(key); a != nil {
		return a
	}
	a := &Actor{ID: id, Hub: h}
	a.History.actor = a
	a.Record, a.stored = readRecord(a.store(), h.Keys, id)
	switch {
	case a.stored:
		a.payloads = readPayloads(a.store(), h.Keys, id, a.Record)
		a.indexed = indexEntryOf(a.Record.Instance)
		a.tagged = taggedEntryOf(a.Record.Instance)
		a.openInboxes()
	case limit.IsEntity(id):
		a.BeginRun()
	}
	h.actors.cache.put(key, a)
	return a
}

func (a *Actor) store() kv.Store { return a.Hub.actors.store }

// Exists reports whether an instance or an entity has the id.
func (a *Actor) Exists() bool { return a.Record.Instance != nil || a.Record.Entity != nil }

// Backlog counts what waits in both inboxes of a record.
func Backlog(record *storev1.Actor) uint64 {
	return record.Inbox.GetCount() + record.HolderInbox.GetCount()
}

// BeginRun gives the actor new keys for its history, its timers and its inboxes, which must all be empty.
func (a *Actor) BeginRun() {
	a.BeginRunKeepingInbox()
	a.Record.InboxRun = 0
	a.openInboxes()
}

// BeginRunKeepingInbox is BeginRun for an actor whose inbox is to stay as it is.
func (a *Actor) BeginRunKeepingInbox() {
	a.Record.InboxRun = inboxRun(a.Record)
	a.Record.Run = a.Hub.actors.seq.Next()
	a.Record.Version = a.Record.Run
}

// MarkChanged has the record written when the batch is sealed.
func (a *Actor) MarkChanged() {
	if !a.unsaved {
		a.unsaved = true
		a.Hub.actors.unsaved = append(a.Hub.actors.unsaved, a)
	}
}

// Reweigh tells the cache that reading has brought more of the actor into memory.
func (a *Actor) Reweigh() { a.Hub.actors.cache.weigh(a) }

func (a *Actor) memoryBytes() int {
	size := 1024 + cap(a.History.cached) + a.Inbox.memoryBytes() + a.HolderInbox.memoryBytes()
	return size + inlinePayloadBytes(a.Record) + 128*len(a.Record.Instance.GetTags())
}

// WithoutPayloads returns a copy of the record that is small enough to send.
func (a *Actor) WithoutPayloads() *storev1.Actor {
	record := proto.CloneOf(a.Record)
	for _, field := range payloadFields(record) {
		if field != nil {
			*field = nil
		}
	}
	return record
}

func (a *Actor) save() {
	a.unsaved = false
	a.reindex()
	a.reindexTags()
	spilledBytes := a.spillPayloads()
	before := a.Record.Footprint
	a.Record.Footprint = 0
	if a.Exists() {
		a.Record.Footprint = spilledBytes + a.footprint()
		kv.Save(a.store(), actorKey(a.Hub.Keys, a.ID), a.Record)
	} else if a.stored {
		a.store().Delete(actorKey(a.Hub.Keys, a.ID))
	}
	a.stored = a.Exists()
	a.restorePayloads()

	a.Hub.resize(before, a.Record.Footprint)
	if before > a.Record.Footprint {
		a.store().Freed(before - a.Record.Footprint)
	}
	if !a.stored || orchestration.Finished(a.Record.Instance.GetStatus()) {
		a.Hub.actors.cache.drop(cacheKey{a.Hub.ID, a.ID}, a)
	} else {
		a.Reweigh()
	}
}

// spillPayloads takes the large payloads out of the record, writes those that have changed, and returns their size.
func (a *Actor) spillPayloads() (size uint64) {
	a.Record.Spilled = 0
	for i, field := range payloadFields(a.Record) {
		var large *wrapperspb.StringValue
		if field != nil && len((*field).GetValue()) > inlineBytes {
			large = *field
			*field = nil
			a.Record.Spilled |= 1 << i
			size += uint64(len(large.Value))
		}
		if large == nil && a.payloads[i] != nil {
			a.store().Delete(payloadKey(a.Hub.Keys, a.ID, i))
		} else if large.GetValue() != a.payloads[i].GetValue() {
			a.store().Put(payloadKey(a.Hub.Keys, a.ID, i), []byte(large.Value))
		}
		a.payloads[i] = large
	}
	return size
}

func (a *Actor) restorePayloads() {
	for i, field := range payloadFields(a.Record) {
		if a.payloads[i] != nil {
			*field = a.payloads[i]
		}
	}
}

// footprint estimates all that the actor stores but its spilled payloads and its activities.
func (a *Actor) footprint() uint64 {
	r := a.Record
	recordAndIndexes := 256 + 4*len(a.ID) + inlinePayloadBytes(r)
	size := uint64(recordAndIndexes) + r.HistoryBytes + r.Inbox.GetBytes() + r.HolderInbox.GetBytes() + uint64(r.Timers)*overheadBytes
	for _, rewrite := range r.Rewrites {
		size += rewrite.EarlierBytes
	}
	return size
}
