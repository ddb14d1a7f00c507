package kv

import (
	"fmt"
	"iter"
	"maps"
	"slices"
)

// Memory is a Store and a Snapshot in memory, for tests and the simulator.
type Memory struct {
	keys   []string
	values map[string][]byte
	// Writes lists what has changed since its user last emptied it.
	Writes []Write
	// MaxWrites, unless it is zero, is the number of them at which the store is Full.
	MaxWrites int
	// Err is the first failure.
	Err error
}

// A Write sets a key or, with no value, deletes the keys from Key up to End.
type Write struct {
	Key, End string
	Value    []byte
}

// NewMemory returns an empty store.
func NewMemory() *Memory { return &Memory{values: map[string][]byte{}} }

// Clone returns a store with the same keys, and no list of writes.
func (m *Memory) Clone() *Memory {
	return &Memory{keys: slices.Clone(m.keys), values: maps.Clone(m.values), MaxWrites: m.MaxWrites}
}

// Apply makes writes without listing them.
func (m *Memory) Apply(writes ...Write) {
	for _, w := range writes {
		from, exists := slices.BinarySearch(m.keys, w.Key)
		if w.Value == nil {
			to, _ := slices.BinarySearch(m.keys, w.End)
			for _, key := range m.keys[from:to] {
				delete(m.values, key)
			}
			m.keys = slices.Delete(m.keys, from, to)
			continue
		}
		if !exists {
			m.keys = slices.Insert(m.keys, from, w.Key)
		}
		m.values[w.Key] = w.Value
	}
}

func (m *Memory) write(w Write) {
	m.Writes = append(m.Writes, w)
	m.Apply(w)
}

// Put implements Store.
func (m *Memory) Put(key string, value []byte) {
	if value == nil {
		value = []byte{}
	}
	m.write(Write{Key: key, Value: value})
}

// Create implements Store. It fails on a key that exists, whose old value a real store could bring back.
func (m *Memory) Create(key string, value []byte) {
	if m.values[key] != nil {
		m.Fail(fmt.Errorf("key %q was created, but exists", key))
	}
	m.Put(key, value)
}

// Delete implements Store.
func (m *Memory) Delete(key string) { m.DeleteRange(key, key+"\x00") }

// DeleteRange implements Store.
func (m *Memory) DeleteRange(from, to string) { m.write(Write{Key: from, End: to}) }

// Freed implements Store.
func (m *Memory) Freed(uint64) {}

// Full implements Store.
func (m *Memory) Full() bool { return m.MaxWrites > 0 && len(m.Writes) >= m.MaxWrites }

// Get implements Reader.
func (m *Memory) Get(key string) []byte { return m.values[key] }

// Fail implements Reader.
func (m *Memory) Fail(err error) {
	if m.Err == nil {
		m.Err = err
	}
}

// Scan implements Reader. It looks each key up afresh, since the loop's body may change the store.
func (m *Memory) Scan(from, to string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		next, _ := slices.BinarySearch(m.keys, from)
		for next < len(m.keys) && m.keys[next] < to {
			key := m.keys[next]
			if !yield(key, m.values[key]) {
				return
			}
			position, stillThere := slices.BinarySearch(m.keys, key)
			next = position
			if stillThere {
				next++
			}
		}
	}
}

// ScanBack implements Snapshot.
func (m *Memory) ScanBack(from, to string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		end, _ := slices.BinarySearch(m.keys, to)
		for _, key := range slices.Backward(m.keys[:end]) {
			if key < from || !yield(key, m.values[key]) {
				return
			}
		}
	}
}
