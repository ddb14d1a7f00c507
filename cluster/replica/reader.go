package replica

import (
	"bytes"
	"errors"
	"iter"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"
)

// Reader reads a group's state. A failed read looks like a missing key, and is reported by whoever
// lent out the Reader, before anything that was computed from it is committed or answered.
//
// Keys that start with a zero byte belong to this package.
type Reader interface {
	// Get returns a key's value, or nil. The caller may keep it but not change it.
	Get(key string) []byte
	// Scan yields the keys in [from, to) in order. A value is valid only until the next.
	Scan(from, to string) iter.Seq2[string, []byte]
	// Fail records that the state could not be read or understood.
	Fail(err error)
}

// Snapshot is a Reader of one moment.
type Snapshot interface {
	Reader
	// ScanBack is Scan from the last key to the first.
	ScanBack(from, to string) iter.Seq2[string, []byte]
}

// Load decodes a key's value into message, and reports whether there was one.
func Load(r Reader, key string, message proto.Message) bool {
	value := r.Get(key)
	return value != nil && Decode(r, value, message)
}

// Decode decodes a stored value, and fails the reader if it cannot.
func Decode(r Reader, value []byte, message proto.Message) bool {
	err := proto.Unmarshal(value, message)
	r.Fail(err)
	return err == nil
}

// PrefixEnd returns the first key after all those with a prefix, which must not be all 0xff.
func PrefixEnd(prefix string) string {
	end := []byte(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return string(end)
}

type storeReader struct {
	source pebble.Reader
	err    error
}

func (r *storeReader) Fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *storeReader) Get(key string) []byte {
	value, closer, err := r.source.Get([]byte(key))
	if err != nil {
		if !errors.Is(err, pebble.ErrNotFound) {
			r.Fail(err)
		}
		return nil
	}
	defer closer.Close()
	if len(value) == 0 {
		return []byte{}
	}
	return bytes.Clone(value)
}

func (r *storeReader) Scan(from, to string) iter.Seq2[string, []byte] {
	return r.scan(from, to, (*pebble.Iterator).First, (*pebble.Iterator).Next)
}

func (r *storeReader) ScanBack(from, to string) iter.Seq2[string, []byte] {
	return r.scan(from, to, (*pebble.Iterator).Last, (*pebble.Iterator).Prev)
}

func (r *storeReader) scan(from, to string, first, next func(*pebble.Iterator) bool) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		if from >= to {
			return
		}
		it, err := r.source.NewIter(&pebble.IterOptions{LowerBound: []byte(from), UpperBound: []byte(to)})
		if err != nil {
			r.Fail(err)
			return
		}
		defer func() { r.Fail(it.Close()) }()
		for ok := first(it); ok; ok = next(it) {
			value, err := it.ValueAndErr()
			if r.Fail(err); err != nil || !yield(string(it.Key()), value) {
				return
			}
		}
	}
}
