package replica

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/perdure-dev/perdure/actors/defect"
	"github.com/perdure-dev/perdure/cluster/sabotage"
)

// This file serves chaos runs, and does nothing in a release.

// logDigest logs a digest of every key and value, but for those that each replica keeps for itself.
// It runs between two batches, so replicas that log the same batch must log the same digest.
func (s *store) logDigest(batch uint64) {
	// The digest is a sum, so that the buffer can be read beside Pebble. Draining it would leave it untested.
	var sum uint64
	keys := 0
	add := func(key string, value []byte) {
		if key >= "\x01" {
			digest := sha256.Sum256(slices.Concat(binary.AppendUvarint(nil, uint64(len(key))), []byte(key), value))
			sum += binary.BigEndian.Uint64(digest[:])
			keys++
		}
	}
	s.buffer.mu.Lock()
	reader := &storeReader{source: s.db}
	for key, value := range reader.Scan("\x01", "\xff\xff") {
		if _, buffered := s.buffer.lookUp(key); !buffered {
			add(key, value)
		}
	}
	for key, w := range s.buffer.writes {
		if w.value != nil {
			add(key, w.value)
		}
	}
	s.buffer.mu.Unlock()
	if reader.err != nil {
		_ = s.halt(reader.err)
		return
	}
	s.logger.Info("stored data", "batch", batch, "keys", keys, "digest", fmt.Sprintf("%016x", sum))
}

// skipsDelete is a planted fault that no checksum of the log can show.
func skipsDelete() bool {
	return sabotage.Broken(defect.ReplicatedDeletes) && rand.IntN(2000) == 0
}
