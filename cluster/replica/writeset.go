package replica

import "maps"

// A writeSet holds the net effect of a series of writes.
type writeSet struct {
	// cleared lists the ranges to delete. They apply before writes.
	cleared []keyRange
	writes  map[string]write
	// bytes counts all the writes, those that have been overwritten too.
	bytes int
}

type write struct {
	// value is nil for a deletion.
	value []byte
	// created says that the key did not exist before this set, so deleting it leaves no trace.
	created bool
}

type keyRange struct{ from, to string }

func (r keyRange) contains(key string) bool { return r.from <= key && key < r.to }

func newWriteSet(expected int) writeSet { return writeSet{writes: make(map[string]write, expected)} }

func (s *writeSet) put(key string, value []byte) {
	s.writes[key] = write{value, s.writes[key].created}
	s.bytes += len(key) + len(value)
}

// create is put for a key that does not exist.
func (s *writeSet) create(key string, value []byte) {
	// If it was deleted in this set, it may still exist below.
	earlier, written := s.writes[key]
	s.writes[key] = write{value, !written || earlier.created}
	s.bytes += len(key) + len(value)
}

func (s *writeSet) delete(key string) {
	if s.writes[key].created {
		delete(s.writes, key)
		return
	}
	s.writes[key] = write{}
	s.bytes += len(key)
}

func (s *writeSet) clear(r keyRange) {
	maps.DeleteFunc(s.writes, func(key string, _ write) bool { return r.contains(key) })
	s.cleared = append(s.cleared, r)
	s.bytes += len(r.from) + len(r.to)
}

// lookUp reports whether the set decides a key's value, and if so the value, or nil.
func (s *writeSet) lookUp(key string) ([]byte, bool) {
	if w, ok := s.writes[key]; ok {
		return w.value, true
	}
	for _, r := range s.cleared {
		if r.contains(key) {
			return nil, true
		}
	}
	return nil, false
}
