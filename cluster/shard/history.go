package shard

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/replica"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// History is stored by appending parts. Laid end to end, they are the pastEvents of a work item.
const (
	partBytes = 1 << 20
	pageBytes = 3 << 20
	// A longer history is read from the store for each turn.
	cachedHistoryBytes = 4 << 20
)

func (r *resident) HistoryBytes() uint64 { return r.stored.HistoryBytes }

func (r *resident) Record(events []*pb.HistoryEvent) {
	for len(events) > 0 {
		count, size := 0, 0
		for ; count < len(events); count++ {
			next := 1 + protowire.SizeBytes(proto.Size(events[count]))
			if count > 0 && size+next > partBytes {
				break
			}
			size += next
		}
		part, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(make([]byte, 0, size), &storev1.HistoryPart{Events: events[:count]})
		r.l.g.Fail(err)
		r.appendPart(part)
		events = events[count:]
	}
}

func (r *resident) appendPart(part []byte) {
	a := r.stored
	r.l.g.Put(r.hub.keys.key(historyTable, a.Run, uint64(a.HistoryParts)), part)
	if uint64(len(r.history)) == a.HistoryBytes && len(r.history) < cachedHistoryBytes {
		r.history = append(r.history, part...)
	} else {
		r.history = nil
	}
	a.HistoryParts++
	a.HistoryBytes += uint64(len(part))
}

func historyParts(r replica.Reader, keys hubKeys, a *storev1.Actor, from uint32) iter.Seq2[string, []byte] {
	return r.Scan(keys.key(historyTable, a.Run, uint64(from)), keys.key(historyTable, a.Run, uint64(a.HistoryParts)))
}

// encodedHistory must not be changed by its caller.
func (r *resident) encodedHistory() []byte {
	if uint64(len(r.history)) == r.stored.HistoryBytes {
		return r.history
	}
	history := make([]byte, 0, r.stored.HistoryBytes)
	for _, part := range historyParts(r.l.g, r.hub.keys, r.stored, 0) {
		history = append(history, part...)
	}
	if len(history) < cachedHistoryBytes {
		r.history = history
	}
	return history
}

func (r *resident) History() iter.Seq[*pb.HistoryEvent] {
	return historyEvents(r.l.g, r.hub.keys, r.stored)
}

func historyEvents(r replica.Reader, keys hubKeys, a *storev1.Actor) iter.Seq[*pb.HistoryEvent] {
	return func(yield func(*pb.HistoryEvent) bool) {
		for _, raw := range historyParts(r, keys, a, 0) {
			part := new(storev1.HistoryPart)
			replica.Decode(r, raw, part)
			for _, event := range part.Events {
				if !yield(event) {
					return
				}
			}
		}
	}
}

func (r *resident) dropHistory() {
	a, keys := r.stored, r.hub.keys
	if a.HistoryParts > pointDeletes {
		r.l.g.DeleteRange(keys.key(historyTable, a.Run), keys.key(historyTable, a.Run+1))
	} else {
		for part := range a.HistoryParts {
			r.l.g.Delete(keys.key(historyTable, a.Run, uint64(part)))
		}
	}
	a.HistoryParts, a.HistoryBytes, r.history = 0, 0, nil
}

// readHistory returns no page for an instance or an execution that does not exist.
func readHistory(s replica.Snapshot, keys hubKeys, id string, req *peerv1.ReadHistory) (*peerv1.HistoryPage, error) {
	a := new(storev1.Actor)
	replica.Load(s, keys.actor(id), a)
	if a.Instance == nil || req.ExecutionId != "" && req.ExecutionId != a.Instance.ExecutionId {
		if req.FromPart > 0 {
			return nil, fault.NotFound.Errorf("the history of '%s' was replaced or purged while it was being read", id)
		}
		return &peerv1.HistoryPage{}, nil
	}
	page := &peerv1.HistoryPage{ExecutionId: a.Instance.ExecutionId}
	for key, part := range historyParts(s, keys, a, req.FromPart) {
		if len(page.Events) > 0 && len(page.Events)+len(part) > pageBytes {
			page.NextPart = uint32(lastNumber(key))
			break
		}
		page.Events = append(page.Events, part...)
	}
	return page, nil
}
