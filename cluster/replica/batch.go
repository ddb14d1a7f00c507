package replica

import "maps"

// A batch holds writes that are not applied yet, and everything that waits for them.
type batch struct {
	// cleared lists the ranges to delete. They apply before writes, in which a nil value deletes its key.
	cleared []keyRange
	writes  map[string][]byte
	bytes   int
	freed   uint64
	waiters []func(error)
	// leader is set in a leadership's first batch, so that two leaders who were given one term make different histories.
	leader string
}

type keyRange struct{ from, to string }

func (r keyRange) contains(key string) bool { return r.from <= key && key < r.to }

func newBatch() *batch { return &batch{writes: map[string][]byte{}} }

func (b *batch) empty() bool { return len(b.cleared)+len(b.writes)+len(b.waiters) == 0 }

func (b *batch) set(key string, value []byte) {
	b.writes[key] = value
	b.bytes += len(key) + len(value)
}

func (b *batch) clear(r keyRange) {
	maps.DeleteFunc(b.writes, func(key string, _ []byte) bool { return r.contains(key) })
	b.cleared = append(b.cleared, r)
	b.bytes += len(r.from) + len(r.to)
}

// lookUp reports whether the batch decides a key's value, and if so the value, or nil.
func (b *batch) lookUp(key string) ([]byte, bool) {
	if value, ok := b.writes[key]; ok {
		return value, true
	}
	for _, r := range b.cleared {
		if r.contains(key) {
			return nil, true
		}
	}
	return nil, false
}

func (b *batch) settle(err error) {
	for _, waiter := range b.waiters {
		waiter(err)
	}
}
