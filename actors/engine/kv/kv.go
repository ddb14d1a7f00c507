// Package kv is the engine's view of a shard's store: ordered keys, and the few structures that its parts build on them.
//
// A failed read looks like a missing key. Whoever lent out the Reader learns of the failure, and neither commits nor
// answers anything that was computed from it.
package kv

import (
	"encoding/binary"
	"iter"

	"google.golang.org/protobuf/proto"
)

// Reader reads a store.
type Reader interface {
	// Get returns a key's value, or nil. The caller may keep it but not change it.
	Get(key string) []byte
	// Scan yields the keys in [from, to) in order. A value is valid only until the next.
	Scan(from, to string) iter.Seq2[string, []byte]
	// Fail records that the state could not be read or understood. It ignores nil.
	Fail(err error)
}

// Snapshot is a Reader of one moment.
type Snapshot interface {
	Reader
	// ScanBack is Scan from the last key to the first.
	ScanBack(from, to string) iter.Seq2[string, []byte]
}

// Store gathers writes in the open batch, and reads see them at once. The body of a scan may change and delete keys.
// Whether the scan then yields keys that were added is undefined.
type Store interface {
	Reader
	// Put sets a key. The value must not be changed afterwards.
	Put(key string, value []byte)
	// Create is Put for a key that does not exist. If that is deleted soon, it costs the store far less.
	Create(key string, value []byte)
	Delete(key string)
	// DeleteRange removes the keys in [from, to). It slows reads a little, so it is for large ranges.
	DeleteRange(from, to string)
	// Freed says that this many bytes have become garbage, so that every replica can give the space back.
	Freed(bytes uint64)
	// Full reports whether the open batch is so large that optional work should wait for the next.
	Full() bool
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

// Save sets a key to an encoded message, and returns its size. Equal messages give equal bytes, so that a run can be replayed.
func Save(s Store, key string, message proto.Message) int {
	value := encode(s, message)
	s.Put(key, value)
	return len(value)
}

// SaveNew is Save for a key that does not exist.
func SaveNew(s Store, key string, message proto.Message) int {
	value := encode(s, message)
	s.Create(key, value)
	return len(value)
}

func encode(s Store, message proto.Message) []byte {
	value, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	s.Fail(err)
	return value
}

// LoadNumber returns zero for a key that is missing.
func LoadNumber(r Reader, key string) uint64 {
	n, _ := binary.Uvarint(r.Get(key))
	return n
}

// SaveNumber stores what LoadNumber reads.
func SaveNumber(s Store, key string, n uint64) { s.Put(key, binary.AppendUvarint(nil, n)) }

// ScanPrefix yields the keys that have a prefix.
func ScanPrefix(r Reader, prefix string) iter.Seq2[string, []byte] {
	return r.Scan(prefix, PrefixEnd(prefix))
}

// NumbersAfter returns the distinct numbers that follow a prefix in the store's keys. It reads one key for each.
func NumbersAfter(r Reader, prefix string) (numbers []uint64) {
	from := prefix
	for {
		key, found := firstKey(r, from, PrefixEnd(prefix))
		if !found {
			return numbers
		}
		number := NumberAt(key[len(prefix):])
		numbers = append(numbers, number)
		from = Key(prefix, number+1)
	}
}

func firstKey(r Reader, from, to string) (string, bool) {
	for key := range r.Scan(from, to) {
		return key, true
	}
	return "", false
}
