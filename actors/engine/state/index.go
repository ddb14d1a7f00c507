package state

import (
	"slices"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/orchestration"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// Instances are indexed by their creation times and, once they have finished, by their completion times.

// FinalStatuses lists those with which an instance can end.
var FinalStatuses = [...]pb.OrchestrationStatus{orchestration.Completed, orchestration.Failed, orchestration.Terminated}

// All live statuses have one class, so that an entry moves only when its instance finishes.
const liveClass = 0

func classOf(status pb.OrchestrationStatus) byte {
	if orchestration.Finished(status) {
		return byte(status)
	}
	return liveClass
}

func indexPrefix(hub kv.Hub, table string, class byte) string {
	return string(hub) + table + string(rune(class))
}

// indexEntry is what the indexes say of an instance. It is zero where there is none.
type indexEntry struct {
	name               string
	status             pb.OrchestrationStatus
	created, completed int64
}

func indexEntryOf(s *storev1.Instance) indexEntry {
	return indexEntry{s.GetName(), s.GetStatus(), s.GetCreated(), s.GetCompleted()}
}

func (a *Actor) createdKey(e indexEntry) string {
	return kv.Key(indexPrefix(a.Hub.Keys, kv.CreatedTable, classOf(e.status)), uint64(e.created)) + a.ID
}

func (a *Actor) finishedKey(e indexEntry) string {
	return kv.Key(indexPrefix(a.Hub.Keys, kv.FinishedTable, classOf(e.status)), uint64(e.completed)) + a.ID
}

func (a *Actor) reindex() {
	before, after := a.indexed, indexEntryOf(a.Record.Instance)
	if before == after {
		return
	}
	a.indexed = after
	a.reindexCreation(before, after)
	if orchestration.Finished(before.status) {
		a.store().Delete(a.finishedKey(before))
	}
	if i := slices.Index(FinalStatuses[:], after.status); i >= 0 {
		a.store().Put(a.finishedKey(after), nil)
		a.Hub.purgedTo[i] = min(a.Hub.purgedTo[i], after.completed)
	}
}

func (a *Actor) reindexCreation(before, after indexEntry) {
	var oldKey, newKey string
	if before != (indexEntry{}) {
		oldKey = a.createdKey(before)
	}
	if after != (indexEntry{}) {
		newKey = a.createdKey(after)
	}
	value := append([]byte{byte(after.status)}, after.name...)
	if oldKey == newKey {
		a.store().Put(newKey, value)
		return
	}
	if oldKey != "" {
		a.store().Delete(oldKey)
	}
	if newKey != "" {
		a.store().Create(newKey, value)
	}
}

// FinishedBefore returns up to a number of the instances that ended with a status before a time, and whether there
// are more. The caller must purge them, since the next call goes on from there.
func (h *Hub) FinishedBefore(status pb.OrchestrationStatus, cutoff int64, most int) (expired []*Actor, more bool) {
	purgedTo := &h.purgedTo[slices.Index(FinalStatuses[:], status)]
	if cutoff <= *purgedTo {
		return nil, false
	}
	prefix := indexPrefix(h.Keys, kv.FinishedTable, classOf(status))
	for key := range h.actors.store.Scan(kv.Key(prefix, uint64(*purgedTo)), kv.Key(prefix, uint64(cutoff))) {
		position := key[len(prefix):]
		*purgedTo = int64(kv.NumberAt(position))
		if most == 0 {
			return expired, true
		}
		most--
		// The index lags behind an actor that has changed in this batch.
		a := h.Load(position[kv.NumberBytes:])
		if a.Record.Instance != nil && indexEntryOf(a.Record.Instance) == a.indexed {
			expired = append(expired, a)
		}
	}
	*purgedTo = cutoff
	return expired, false
}
