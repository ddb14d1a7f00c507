package state

import (
	"iter"
	"maps"
	"slices"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/engine/page"
	"github.com/perdure-dev/perdure/actors/orchestration"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// This file chooses the index from which a query of instances reads.

const (
	// A tag that no more instances have than this is rare, and they are sorted in memory.
	rareTagInstances = 512
	// Indexes are compared by how far this many of their entries reach.
	sampledEntries = 256
	// Of a query's tags, this many are considered for their indexes.
	consideredTags = 8
)

// A candidate is an instance that an index has in the query's range.
type candidate struct {
	position string
	// The index of creation times gives these too.
	isDescribed bool
	status      pb.OrchestrationStatus
	name        string
}

// candidates yields, in the query's order, at least every instance that it wants.
func (q *query) candidates() iter.Seq[candidate] {
	best := q.merged(q.classPrefixes()...)
	if len(q.Tags) == 0 || !hasTagIndex(q.snapshot) {
		return best
	}
	keys := slices.Sorted(maps.Keys(q.Tags))
	keys = keys[:min(len(keys), consideredTags)]
	for _, key := range keys {
		if entries, isRare := q.entriesIfRare(tagPrefix(q.hub, key, q.Tags[key])); isRare {
			return q.sorted(entries)
		}
	}
	for _, key := range keys {
		// Only the entries of one value are in an order, which is that of creation.
		if q.Tags[key] != "" && !q.isByCompletion() {
			best = q.sparser(best, q.merged(tagPrefix(q.hub, key, q.Tags[key]), manyTagsPrefix(q.hub)))
		}
	}
	return best
}

func (q *query) isByCompletion() bool {
	return q.Order == peerv1.Order_ORDER_COMPLETED || q.Order == peerv1.Order_ORDER_LAST_COMPLETED
}

func (q *query) comesBefore(a, b string) bool {
	if page.IsBackwards(q.Order) {
		return a > b
	}
	return a < b
}

func (q *query) wantsStatus(status pb.OrchestrationStatus) bool {
	return len(q.Statuses) == 0 || slices.Contains(q.Statuses, status)
}

func (q *query) classPrefixes() (prefixes []string) {
	table := kv.CreatedTable
	if q.isByCompletion() {
		table = kv.FinishedTable
	}
	wantsLive := q.wantsStatus(orchestration.Pending) || q.wantsStatus(orchestration.Running) || q.wantsStatus(orchestration.Suspended)
	if wantsLive && !q.isByCompletion() {
		prefixes = append(prefixes, indexPrefix(q.hub, table, liveClass))
	}
	for _, status := range FinalStatuses {
		if q.wantsStatus(status) {
			prefixes = append(prefixes, indexPrefix(q.hub, table, classOf(status)))
		}
	}
	return prefixes
}

// bounds returns the range of positions that is left to the query. Its end is not in it.
func (q *query) bounds() (from, to string) {
	from, to = kv.Key("", uint64(max(q.GetFrom(), 0))), "\xff"
	if q.To != nil {
		to = kv.Key("", uint64(max(*q.To+1, 0)))
	}
	switch {
	case len(q.After) == 0:
	case page.IsBackwards(q.Order):
		to = min(to, string(q.After))
	default:
		from = max(from, string(q.After)+"\x00")
	}
	return from, to
}

// entries yields those of one part of an index, in which positions follow a prefix.
func (q *query) entries(prefix string) iter.Seq[candidate] {
	scan := q.snapshot.Scan
	if page.IsBackwards(q.Order) {
		scan = q.snapshot.ScanBack
	}
	return func(yield func(candidate) bool) {
		from, to := q.bounds()
		for key, value := range scan(prefix+from, prefix+to) {
			c := candidate{position: key[len(prefix):], isDescribed: len(value) > 0}
			if c.isDescribed {
				c.status = pb.OrchestrationStatus(value[0])
				c.name = string(value[1:])
			}
			if !yield(c) {
				return
			}
		}
	}
}

// A cursor is a query's place in one part of an index.
type cursor struct {
	candidate
	next func() (candidate, bool)
}

// merged yields the entries of several parts in one order.
func (q *query) merged(prefixes ...string) iter.Seq[candidate] {
	return func(yield func(candidate) bool) {
		var cursors []cursor
		for _, prefix := range prefixes {
			next, stop := iter.Pull(q.entries(prefix))
			defer stop()
			if c, ok := next(); ok {
				cursors = append(cursors, cursor{c, next})
			}
		}
		for len(cursors) > 0 {
			first := q.foremost(cursors)
			if !yield(cursors[first].candidate) {
				return
			}
			c, ok := cursors[first].next()
			cursors[first].candidate = c
			if !ok {
				cursors = slices.Delete(cursors, first, first+1)
			}
		}
	}
}

func (q *query) foremost(cursors []cursor) (first int) {
	for i, c := range cursors {
		if q.comesBefore(c.position, cursors[first].position) {
			first = i
		}
	}
	return first
}

// sparser returns the one of two indexes in which fewer records will have to be read.
func (q *query) sparser(a, b iter.Seq[candidate]) iter.Seq[candidate] {
	reachOfA, endsA := q.reach(a)
	reachOfB, endsB := q.reach(b)
	if endsA || !endsB && q.comesBefore(reachOfB, reachOfA) {
		return a
	}
	return b
}

// reach returns the position at which a sample of an index ends, or that the index ends before it.
func (q *query) reach(index iter.Seq[candidate]) (position string, ends bool) {
	count := 0
	for c := range index {
		count++
		if count == sampledEntries {
			return c.position, false
		}
	}
	return "", true
}

// entriesIfRare returns the creation time and the id of each instance that may have a tag, if they are few.
func (q *query) entriesIfRare(prefix string) (entries []string, isRare bool) {
	hashesEnd := len(manyTagsPrefix(q.hub))
	for _, part := range []string{prefix, manyTagsPrefix(q.hub)} {
		for key := range kv.ScanPrefix(q.snapshot, part) {
			if len(entries) == rareTagInstances {
				return nil, false
			}
			entries = append(entries, key[hashesEnd:])
		}
	}
	return entries, true
}

// sorted takes what entriesIfRare has returned, and yields those of them that are in the query's range.
func (q *query) sorted(entries []string) iter.Seq[candidate] {
	from, to := q.bounds()
	var positions []string
	for _, entry := range entries {
		if position := q.positionOf(entry); position >= from && position < to {
			positions = append(positions, position)
		}
	}
	slices.Sort(positions)
	if page.IsBackwards(q.Order) {
		slices.Reverse(positions)
	}
	return func(yield func(candidate) bool) {
		for _, position := range slices.Compact(positions) {
			if !yield(candidate{position: position}) {
				return
			}
		}
	}
}

// positionOf returns "" for an instance that has no place in the query's order.
func (q *query) positionOf(entry string) string {
	if !q.isByCompletion() {
		return entry
	}
	id := entry[kv.NumberBytes:]
	record, _ := readRecord(q.snapshot, q.hub, id)
	if !orchestration.Finished(record.Instance.GetStatus()) {
		return ""
	}
	return kv.Key("", uint64(record.Instance.Completed)) + id
}
