package queue

import (
	"cmp"
	"slices"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	busiestPerLane = 10
	// A new leader looks for the busiest among this many keys of a lane. It finds the others as they get work or are served.
	sampledKeys = 200
)

// busiestKeys remembers which of a lane's keys had the most work when they last changed. Its counts are exact, but a key
// that has dropped out comes back only with its next change.
type busiestKeys struct {
	counts  []keyCount
	sampled bool
}

type keyCount struct {
	key   string
	count uint64
}

func (b *busiestKeys) note(key string, count uint64) {
	least := 0
	for i, known := range b.counts {
		if known.key == key {
			b.counts[i].count = count
			return
		}
		if known.count < b.counts[least].count {
			least = i
		}
	}
	if len(b.counts) < busiestPerLane {
		b.counts = append(b.counts, keyCount{key, count})
	} else if count > b.counts[least].count {
		b.counts[least] = keyCount{key, count}
	}
}

// BusiestKeys returns the few keys of a lane that have the most work, the busiest first.
func (q *Queues) BusiestKeys(lane *Lane) (busiest []*peerv1.KeyBacklog) {
	if lane.keys.inherited && !lane.keys.busiest.sampled {
		q.sampleKeys(lane)
	}
	for _, known := range lane.keys.busiest.counts {
		backlog := &peerv1.KeyBacklog{Key: known.key, Waiting: known.count}
		if k := lane.keys.loaded[known.key]; k != nil {
			backlog.Waiting = k.waiting()
			backlog.Leased = k.leased
		}
		if backlog.Waiting+backlog.Leased > 0 {
			busiest = append(busiest, backlog)
		}
	}
	slices.SortStableFunc(busiest, func(a, b *peerv1.KeyBacklog) int { return cmp.Compare(b.Waiting+b.Leased, a.Waiting+a.Leased) })
	return busiest
}

func (q *Queues) sampleKeys(lane *Lane) {
	lane.keys.busiest.sampled = true
	prefix, read := lane.recordKey(""), 0
	for key, raw := range kv.ScanPrefix(q.store, prefix) {
		record := new(storev1.KeyLine)
		if read == sampledKeys || !kv.Decode(q.store, raw, record) {
			return
		}
		read++
		lane.keys.busiest.note(key[len(prefix):], record.Count)
	}
}
