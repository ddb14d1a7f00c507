package replica

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// A buffer past either size is drained.
	bufferedWrites = 8192
	bufferedBytes  = 4 << 20
	// So is one that has taken an entry this large. Gathering such entries would save little, and make one commit slow.
	unbufferedEntryBytes = 512 << 10
)

// A writeBuffer holds the latest applied writes in front of Pebble. Most keys are overwritten or deleted within moments,
// and those then cost no insertion, flush or compaction.
//
// It takes whole entries and is drained whole, so Pebble always has the state as of some entry. A crash loses it as it does
// the memory table. Whoever reads Pebble must drain it first, or else look here too.
type writeBuffer struct {
	mu sync.Mutex
	writeSet
}

// add makes the writes of one entry, and drains the buffer if it is full. The values must not be changed afterwards.
func (b *writeBuffer) add(db *pebble.DB, entry func(*writeSet)) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.bytes
	entry(&b.writeSet)
	full := len(b.writes) >= bufferedWrites || b.bytes >= bufferedBytes || b.bytes-before >= unbufferedEntryBytes
	// Each range would slow every look-up.
	if full || len(b.cleared) > 0 {
		return b.drainLocked(db)
	}
	return nil
}

func (b *writeBuffer) get(key string) (value []byte, decided bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lookUp(key)
}

func (b *writeBuffer) drain(db *pebble.DB) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.drainLocked(db)
}

func (b *writeBuffer) drainLocked(db *pebble.DB) error {
	if b.bytes == 0 {
		return nil
	}
	batch := db.NewBatch()
	defer batch.Close()
	var err error
	for _, r := range b.cleared {
		err = errors.Join(err, batch.DeleteRange([]byte(r.from), []byte(r.to), nil))
	}
	// In order, since the memory table inserts neighbours faster.
	keys := slices.AppendSeq(make([]string, 0, len(b.writes)), maps.Keys(b.writes))
	slices.Sort(keys)
	var key []byte
	for i := 0; i < len(keys) && err == nil; i++ {
		key = append(key[:0], keys[i]...)
		if value := b.writes[keys[i]].value; value != nil {
			err = batch.Set(key, value, nil)
		} else {
			err = batch.Delete(key, nil)
		}
	}
	if err == nil {
		err = batch.Commit(pebble.NoSync)
	}
	if err == nil {
		b.writeSet = newWriteSet(min(len(keys), bufferedWrites))
	}
	return err
}

// discard is for a state that is being replaced.
func (b *writeBuffer) discard() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.writeSet = newWriteSet(0)
}
