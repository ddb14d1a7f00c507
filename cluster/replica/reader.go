package replica

import (
	"bytes"
	"errors"
	"iter"

	"github.com/cockroachdb/pebble/v2"
)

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
			r.Fail(err)
			if err != nil || !yield(string(it.Key()), value) {
				return
			}
		}
	}
}

// A liveReader reads a store together with its buffer.
type liveReader struct {
	drained storeReader
	db      *pebble.DB
	buffer  *writeBuffer
}

func (r *liveReader) Fail(err error) { r.drained.Fail(err) }

func (r *liveReader) failure() error { return r.drained.err }

func (r *liveReader) Get(key string) []byte {
	if value, decided := r.buffer.get(key); decided {
		return bytes.Clone(value) // It would otherwise keep its whole entry in memory.
	}
	return r.drained.Get(key)
}

func (r *liveReader) Scan(from, to string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		r.Fail(r.buffer.drain(r.db))
		r.drained.Scan(from, to)(yield)
	}
}
