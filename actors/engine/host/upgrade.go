package host

import (
	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// Each batch of the pass looks at this many actors.
const actorsPerBatch = 512

// Upgrade raises a shard's feature level, and brings its data along. The level is stored, so that no later leader goes back on it.
//
// At level 2, one pass over all actors indexes their tags, and has each older child ask its parent for a link.
type Upgrade struct {
	runtime *Runtime
	// cursor is the key from which the pass goes on. It is empty before the pass and after it.
	cursor string
	// Each request for a link that the pass made has a number up to lastSeq.
	lastSeq uint64
}

// OpenUpgrade reads the shard's level, and goes on with any pass that an earlier leader began.
func OpenUpgrade(r *Runtime) *Upgrade {
	store := r.cfg.Store
	r.cfg.Actors.SetLevel(uint32(kv.LoadNumber(store, kv.LevelKey)))
	return &Upgrade{runtime: r, cursor: string(store.Get(kv.UpgradeCursorKey)), lastSeq: r.cfg.Sequence.Last()}
}

// Follow takes the cluster's level.
func (u *Upgrade) Follow(level uint32) {
	cfg := u.runtime.cfg
	if level <= cfg.Actors.Level() {
		return
	}
	if cfg.Actors.Level() < actors.LevelRecords {
		u.setCursor(kv.HubsPrefix)
	}
	cfg.Actors.SetLevel(level)
	kv.SaveNumber(cfg.Store, kv.LevelKey, uint64(level))
}

func (u *Upgrade) setCursor(cursor string) {
	u.cursor = cursor
	if cursor == "" {
		u.runtime.cfg.Store.Delete(kv.UpgradeCursorKey)
	} else {
		u.runtime.cfg.Store.Put(kv.UpgradeCursorKey, []byte(cursor))
	}
}

// Advance does one batch's share of the pass, if there is one.
func (u *Upgrade) Advance() {
	if u.cursor == "" {
		return
	}
	r := u.runtime
	// The store does not have these yet.
	for _, stored := range r.cfg.Actors.Unsaved() {
		r.Actor(r.Hub(stored.Hub.ID), stored.ID).seekParent()
	}
	u.setCursor(u.passFrom(u.cursor))
	r.PassOnMail()
	u.lastSeq = r.cfg.Sequence.Last()
}

func (u *Upgrade) passFrom(cursor string) (next string) {
	visited := 0
	for _, h := range u.runtime.hubs {
		for stored := range h.Records(cursor) {
			if visited == actorsPerBatch {
				return stored.Key
			}
			visited++
			h.IndexTags(stored.Record.Instance)
			if needsLink(stored.Record) {
				u.runtime.Actor(h, stored.ID).seekParent()
			}
		}
	}
	return ""
}

func needsLink(record *storev1.Actor) bool {
	return record.Instance.GetParent() != nil && record.Instance.Link == ""
}

func (a *Actor) seekParent() {
	if needsLink(a.stored.Record) {
		a.Orchestration().SeekParent()
		a.stored.MarkChanged()
	}
}

// ChildrenLinked reports whether the pass has ended, and its requests have been delivered.
func (u *Upgrade) ChildrenLinked() bool {
	cfg := u.runtime.cfg
	return cfg.Actors.Level() >= actors.LevelRecords && u.cursor == "" && cfg.Outboxes.DeliveredThrough(u.lastSeq)
}
