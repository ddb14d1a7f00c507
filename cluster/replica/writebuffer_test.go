package replica

import (
	"fmt"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/perdure-dev/perdure/actors/engine/kv"
)

func nextEntry(s *store, fill func(*batch)) *raft.Log {
	b := newBatch()
	fill(b)
	at := s.progress.Load()
	data, _ := encodeEntry(1, at.stamp, b)
	return &raft.Log{Index: at.index + 1, Term: 1, Data: data}
}

func apply(t *testing.T, s *store, fill func(*batch)) {
	t.Helper()
	if err := s.Apply(nextEntry(s, fill)); err != nil {
		t.Fatal(err)
	}
}

func TestAKeyThatIsDeletedSoonAfterItsCreationLeavesNoTrace(t *testing.T) {
	s := openStore(t)
	apply(t, s, func(b *batch) { b.create("brief", []byte("1")) })
	apply(t, s, func(b *batch) { b.put("brief", []byte("2")) })
	apply(t, s, func(b *batch) { b.delete("brief") })
	if _, written := s.buffer.get("brief"); written {
		t.Error("the deletion would reach Pebble")
	}
}

func TestAStoredKeyThatIsDeletedCreatedAndDeletedStaysDeleted(t *testing.T) {
	s := openStore(t)
	apply(t, s, func(b *batch) { b.create("key", []byte("stored")) })
	check(t, s.buffer.drain(s.db))
	apply(t, s, func(b *batch) { b.delete("key") })
	apply(t, s, func(b *batch) { b.create("key", []byte("buffered")) })
	apply(t, s, func(b *batch) { b.delete("key") })
	check(t, s.view(func(state kv.Snapshot) error {
		if value := state.Get("key"); value != nil {
			t.Errorf("the key is back, as %q", value)
		}
		return nil
	}))
}

// What Pebble has is all that a crash leaves.
func TestPebbleHasExactlyTheEntriesThatItsProgressNames(t *testing.T) {
	s := openStore(t)
	const entries, keysEach = 20, bufferedWrites / 7
	drains := map[uint64]bool{}
	for entry := range entries {
		apply(t, s, func(b *batch) {
			for i := range keysEach {
				b.put(fmt.Sprint("k", entry, "-", i), []byte("value"))
			}
		})
		stored := &storeReader{source: s.db}
		index := decodeProgress(stored.Get(progressKey)).index
		drains[index] = true
		var keys uint64
		for range stored.Scan("k", "l") {
			keys++
		}
		if keys != index*keysEach {
			t.Fatalf("Pebble has %d keys at entry %d", keys, index)
		}
	}
	if len(drains) != 3 {
		t.Errorf("Pebble was seen at the entries %v, want none and two drains", drains)
	}
}

func TestNoPartOfAnEntryThatIsRefusedIsBuffered(t *testing.T) {
	s := openStore(t)
	log := nextEntry(s, func(b *batch) { b.put("key", []byte("value")) })
	log.Data = resum(appendOp(log.Data, opCreate+1, "later", nil))
	if s.Apply(log) == nil {
		t.Error("an unknown operation was applied")
	}
	if _, written := s.buffer.get("key"); written {
		t.Error("the write before it was kept")
	}
}

// The buffer counts an entry's writes, and keeps its whole array.
func TestAnEntryKeepsNoRoomForValuesThatItsBatchHasDropped(t *testing.T) {
	b := newBatch()
	b.create("brief", make([]byte, 1<<20))
	b.delete("brief")
	b.put("key", make([]byte, 1<<20))
	b.put("key", []byte("small"))
	if data, _ := encodeEntry(1, stamp{}, b); cap(data) > 100 {
		t.Errorf("an entry of %d bytes holds %d", len(data), cap(data))
	}
}
