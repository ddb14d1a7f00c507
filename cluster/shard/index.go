package shard

import (
	"slices"

	"github.com/perdure-dev/perdure/actors/orchestration"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

var finalStatuses = [...]pb.OrchestrationStatus{orchestration.Completed, orchestration.Failed, orchestration.Terminated}

// classOf gives all live statuses one class, so that an entry moves only when its instance finishes.
func classOf(status pb.OrchestrationStatus) byte {
	if orchestration.Finished(status) {
		return byte(status)
	}
	return 0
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

func (e indexEntry) createdKey(keys hubKeys, id string) string {
	return numbered(keys.index(createdTable, classOf(e.status)), uint64(e.created)) + id
}

func (e indexEntry) finishedKey(keys hubKeys, id string) string {
	return numbered(keys.index(finishedTable, classOf(e.status)), uint64(e.completed)) + id
}

func (r *resident) reindex() {
	g, keys, was, is := r.l.g, r.hub.keys, r.indexed, indexEntryOf(r.stored.Instance)
	if was == is {
		return
	}
	if was != (indexEntry{}) {
		g.Delete(was.createdKey(keys, r.id))
	}
	if orchestration.Finished(was.status) {
		g.Delete(was.finishedKey(keys, r.id))
	}
	if r.indexed = is; is != (indexEntry{}) {
		g.Put(is.createdKey(keys, r.id), append([]byte{byte(is.status)}, is.name...))
	}
	if i := slices.Index(finalStatuses[:], is.status); i >= 0 {
		g.Put(is.finishedKey(keys, r.id), nil)
		r.hub.purgedTo[i] = min(r.hub.purgedTo[i], is.completed)
	}
}
