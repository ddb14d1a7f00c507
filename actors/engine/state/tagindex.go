package state

import (
	"maps"
	"slices"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// From level 2, instances are indexed by their tags. An entry says nothing of the status, so it is written once.
// It holds hashes, so a query checks each instance that it finds there.

// An instance with more tags than this has one entry for them all, which every query by tag looks at. That keeps its step short.
const mostIndexedTags = 64

// tagPrefix returns that of the entries of one tag or, with an empty value, of all tags with its key.
func tagPrefix(hub kv.Hub, key, value string) string {
	if value == "" {
		return hub.Key(kv.TagTable, kv.Hash(key))
	}
	return hub.Key(kv.TagTable, kv.Hash(key), kv.Hash(value))
}

func manyTagsPrefix(hub kv.Hub) string { return hub.Key(kv.TagTable, 0, 0) }

// taggedEntry is what the index of tags says of an instance.
type taggedEntry struct {
	created int64
	tags    map[string]string
}

// taggedEntryOf relies on an instance's tags being replaced, and never changed in place.
func taggedEntryOf(s *storev1.Instance) taggedEntry { return taggedEntry{s.GetCreated(), s.GetTags()} }

// keys returns the entry's keys in order, so that a run can be replayed.
func (e taggedEntry) keys(hub kv.Hub, id string) []string {
	if len(e.tags) > mostIndexedTags {
		return []string{kv.Key(manyTagsPrefix(hub), uint64(e.created)) + id}
	}
	keys := make([]string, 0, len(e.tags))
	for key, value := range e.tags {
		keys = append(keys, hub.Key(kv.TagTable, kv.Hash(key), kv.Hash(value), uint64(e.created))+id)
	}
	slices.Sort(keys)
	return keys
}

func (a *Actor) reindexTags() {
	before, after := a.tagged, taggedEntryOf(a.Record.Instance)
	a.tagged = after
	isSame := before.created == after.created && maps.Equal(before.tags, after.tags)
	if isSame || a.Hub.actors.level < actors.LevelRecords {
		return
	}
	for _, key := range before.keys(a.Hub.Keys, a.ID) {
		a.store().Delete(key)
	}
	a.Hub.IndexTags(a.Record.Instance)
}

// IndexTags writes the entries of an instance, which may be nil.
func (h *Hub) IndexTags(s *storev1.Instance) {
	for _, key := range taggedEntryOf(s).keys(h.Keys, s.GetId()) {
		h.actors.store.Put(key, nil)
	}
}

// hasTagIndex reports whether every instance in a store is in the index of tags.
func hasTagIndex(r kv.Reader) bool {
	return kv.LoadNumber(r, kv.LevelKey) >= actors.LevelRecords && r.Get(kv.UpgradeCursorKey) == nil
}
