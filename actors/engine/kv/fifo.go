package kv

import (
	"cmp"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"
)

// A FIFO keeps about this much of its head in memory.
const (
	windowEntries = 1024
	windowBytes   = 1 << 20
)

// Record is a pointer to a protobuf message.
type Record[T any] interface {
	*T
	proto.Message
}

// Entry is one element of a FIFO.
type Entry[P any] struct {
	Seq   uint64
	Size  int
	Value P
}

// FIFO is a queue in the store, whose keys are a prefix and a rising sequence number. A window of its head is in memory.
// It reads on from a cursor, and so never passes over the entries that were deleted behind it.
type FIFO[T any, P Record[T]] struct {
	store  Store
	prefix string
	window []Entry[P]
	bytes  int
	// The entries from the cursor up to end are only in the store. With no cursor, there are none.
	cursor, end uint64
}

// NewFIFO returns a queue that has nothing in the store.
func NewFIFO[T any, P Record[T]](store Store, prefix string) FIFO[T, P] {
	return FIFO[T, P]{store: store, prefix: prefix, end: math.MaxUint64}
}

// Resume notes that the store may hold entries from one sequence number on.
func (f *FIFO[T, P]) Resume(from uint64) { f.cursor = max(from, 1) }

// EndBefore keeps the queue from reading entries from a sequence number on, which then belong to another.
func (f *FIFO[T, P]) EndBefore(end uint64) { f.end = end }

// Push stores an entry at the tail, under a number that is new, and returns its size.
func (f *FIFO[T, P]) Push(seq uint64, value P) int {
	size := SaveNew(f.store, Key(f.prefix, seq), value)
	switch {
	case f.cursor != 0:
	case len(f.window) < windowEntries && f.bytes < windowBytes:
		f.keep(Entry[P]{seq, size, value})
	default:
		f.cursor = seq
	}
	return size
}

// Prepend stores values under consecutive numbers, which must be below all that the queue has. It returns their size.
func (f *FIFO[T, P]) Prepend(first uint64, values []P) (size int) {
	entries := make([]Entry[P], len(values), len(values)+len(f.window))
	for i, value := range values {
		seq := first + uint64(i)
		entries[i] = Entry[P]{seq, Save(f.store, Key(f.prefix, seq), value), value}
		size += entries[i].Size
	}
	f.window = append(entries, f.window...)
	f.bytes += size
	return size
}

func (f *FIFO[T, P]) keep(e Entry[P]) {
	f.window = append(f.window, e)
	f.bytes += e.Size
}

// At returns the entry at a position, and reads on from the store if it must.
func (f *FIFO[T, P]) At(position int) (Entry[P], bool) {
	for position >= len(f.window) && f.cursor != 0 {
		f.readOn()
	}
	if position >= len(f.window) {
		return Entry[P]{}, false
	}
	return f.window[position], true
}

func (f *FIFO[T, P]) readOn() {
	from := f.cursor
	f.cursor = 0
	entriesBefore, bytesBefore := len(f.window), f.bytes
	for key, raw := range f.store.Scan(Key(f.prefix, from), Key(f.prefix, f.end)) {
		if len(f.window)-entriesBefore >= windowEntries || f.bytes-bytesBefore >= windowBytes {
			f.cursor = LastNumber(key)
			return
		}
		value := P(new(T))
		if Decode(f.store, raw, value) {
			f.keep(Entry[P]{LastNumber(key), len(raw), value})
		}
	}
}

// Window returns the entries that are in memory. The caller must not change them.
func (f *FIFO[T, P]) Window() []Entry[P] { return f.window }

// WindowBytes returns their encoded size.
func (f *FIFO[T, P]) WindowBytes() int { return f.bytes }

// KnownEmpty reports, without reading, whether the queue has nothing.
func (f *FIFO[T, P]) KnownEmpty() bool { return len(f.window) == 0 && f.cursor == 0 }

// Skip moves past the first entry, which must have been read, and leaves it in the store.
func (f *FIFO[T, P]) Skip() Entry[P] {
	first := f.window[0]
	f.window[0] = Entry[P]{}
	f.bytes -= first.Size
	if len(f.window) == 1 {
		f.window = f.window[:0] // This keeps the array for the next entry.
	} else {
		f.window = f.window[1:]
	}
	return first
}

// Pop deletes the first entry, which must have been read.
func (f *FIFO[T, P]) Pop() Entry[P] {
	first := f.Skip()
	f.store.Delete(Key(f.prefix, first.Seq))
	return first
}

// Delete removes the entry with a number, wherever it is.
func (f *FIFO[T, P]) Delete(seq uint64) {
	f.store.Delete(Key(f.prefix, seq))
	position, found := slices.BinarySearchFunc(f.window, seq, func(e Entry[P], seq uint64) int { return cmp.Compare(e.Seq, seq) })
	switch {
	case !found:
	case position == 0:
		f.Skip()
	default:
		f.bytes -= f.window[position].Size
		f.window = slices.Delete(f.window, position, position+1)
	}
}

// DeleteAll removes every entry as one range.
func (f *FIFO[T, P]) DeleteAll() {
	f.store.DeleteRange(f.prefix, PrefixEnd(f.prefix))
	f.Forget()
}

// Forget is for when the queue is known to have nothing left to read.
func (f *FIFO[T, P]) Forget() {
	clear(f.window)
	f.window = f.window[:0]
	f.bytes = 0
	f.cursor = 0
}
