package replica

import (
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"
)

// These methods give a leadership's loop one view of the store and of its own unapplied writes.

// Put sets a key. The value must not be changed afterwards.
func (l *Leadership) Put(key string, value []byte) {
	if value == nil {
		value = []byte{}
	}
	l.open.put(key, value)
}

// Create is Put for a key that does not exist.
func (l *Leadership) Create(key string, value []byte) {
	if l.logsCreations && value != nil {
		l.open.create(key, value)
	} else {
		l.Put(key, value)
	}
}

// LogCreations lets entries tell Create from Put. The cluster must be at feature level 2.
func (l *Leadership) LogCreations() { l.logsCreations = true }

// Save sets a key to an encoded message, and returns its size.
func (l *Leadership) Save(key string, message proto.Message) int {
	value, err := proto.Marshal(message)
	l.Fail(err)
	l.Put(key, value)
	return len(value)
}

// Delete removes a key.
func (l *Leadership) Delete(key string) { l.open.delete(key) }

// DeleteRange removes the keys in [from, to). It slows reads a little, so it is for large ranges.
func (l *Leadership) DeleteRange(from, to string) { l.open.clear(keyRange{from, to}) }

// Freed tells every replica that this many bytes have become garbage, so that it can give the space back.
func (l *Leadership) Freed(bytes uint64) { l.open.freed += bytes }

// Fail implements Reader. It ends the leadership before the open batch is committed.
func (l *Leadership) Fail(err error) { l.stored.Fail(err) }

// Get implements Reader.
func (l *Leadership) Get(key string) []byte {
	if value, ok := l.unapplied(key); ok {
		return value
	}
	return l.stored.Get(key)
}

func (l *Leadership) unapplied(key string) ([]byte, bool) {
	if value, ok := l.open.lookUp(key); ok || l.sealed == nil {
		return value, ok
	}
	return l.sealed.lookUp(key)
}

// Scan implements Reader. The loop's body may change and delete keys; whether it sees keys that it adds is undefined.
func (l *Leadership) Scan(from, to string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		fresh := l.unappliedKeys(keyRange{from, to})
		yieldFreshBefore := func(limit string) bool {
			for ; len(fresh) > 0 && fresh[0] < limit; fresh = fresh[1:] {
				if value, _ := l.unapplied(fresh[0]); value != nil && !yield(fresh[0], value) {
					return false
				}
			}
			return true
		}
		for key, value := range l.stored.Scan(from, to) {
			if !yieldFreshBefore(key) {
				return
			}
			if len(fresh) > 0 && fresh[0] == key {
				fresh = fresh[1:]
			}
			if newer, shadowed := l.unapplied(key); shadowed {
				value = newer
				if value == nil {
					continue
				}
			}
			if !yield(key, value) {
				return
			}
		}
		yieldFreshBefore(to)
	}
}

func (l *Leadership) unappliedKeys(r keyRange) []string {
	var keys []string
	for _, b := range []*batch{l.sealed, l.open} {
		if b == nil {
			continue
		}
		for key, w := range b.writes {
			if w.value != nil && r.contains(key) {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
