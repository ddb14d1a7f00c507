package shard

import (
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/cluster/replica"
)

const (
	windowEntries = 1024
	windowBytes   = 1 << 20
)

// A window is the head of a queue on disk, whose keys are a prefix and a rising sequence number.
// It reads from a cursor, and so never wades through the entries that have been deleted behind it.
type window[T any, P record[T]] struct {
	prefix string
	head   []entry[P]
	bytes  int
	// Entries from the cursor up to end are only on disk. With no cursor, there are none.
	cursor, end uint64
}

type record[T any] interface {
	*T
	proto.Message
}

type entry[P any] struct {
	seq   uint64
	size  int
	value P
}

// resume notes that the store may hold entries with sequence numbers from a point on.
func (w *window[T, P]) resume(from uint64) { w.cursor = max(from, 1) }

func (w *window[T, P]) key(seq uint64) string { return numbered(w.prefix, seq) }

func (w *window[T, P]) keep(e entry[P]) {
	w.head, w.bytes = append(w.head, e), w.bytes+e.size
}

// add stores an entry at the tail, and returns its size.
func (w *window[T, P]) add(g *replica.Reign, seq uint64, value P) int {
	size := g.Save(w.key(seq), value)
	if w.cursor == 0 && len(w.head) < windowEntries && w.bytes < windowBytes {
		w.keep(entry[P]{seq, size, value})
	} else if w.cursor == 0 {
		w.cursor = seq
	}
	return size
}

// at returns the entry at a position, and reads on from the store if it must.
func (w *window[T, P]) at(g *replica.Reign, position int) (entry[P], bool) {
	for position >= len(w.head) && w.cursor != 0 {
		w.readOn(g)
	}
	if position >= len(w.head) {
		return entry[P]{}, false
	}
	return w.head[position], true
}

func (w *window[T, P]) readOn(g *replica.Reign) {
	from, end, entries, bytes := w.cursor, w.end, len(w.head), w.bytes
	if w.cursor = 0; end == 0 {
		end = math.MaxUint64
	}
	for key, raw := range g.Scan(w.key(from), w.key(end)) {
		if len(w.head)-entries >= windowEntries || w.bytes-bytes >= windowBytes {
			w.cursor = lastNumber(key)
			return
		}
		if value := P(new(T)); replica.Decode(g, raw, value) {
			w.keep(entry[P]{lastNumber(key), len(raw), value})
		}
	}
}

// skip moves past the first entry, which must have been read, and leaves it in the store.
func (w *window[T, P]) skip() entry[P] {
	first := w.head[0]
	w.head[0] = entry[P]{}
	if w.bytes -= first.size; len(w.head) == 1 {
		w.head = w.head[:0]
	} else {
		w.head = w.head[1:]
	}
	return first
}

// pop deletes the first entry, which must have been read.
func (w *window[T, P]) pop(g *replica.Reign) entry[P] {
	first := w.skip()
	g.Delete(w.key(first.seq))
	return first
}

// forget is for when the queue is known to have nothing left.
func (w *window[T, P]) forget() {
	clear(w.head)
	w.head, w.bytes, w.cursor = w.head[:0], 0, 0
}
