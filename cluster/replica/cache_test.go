package replica

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2"
)

func TestBlocksAreStillCachedWhenSeveralStoresHaveFullMemoryTables(t *testing.T) {
	const stores, budget = 4, 100 << 20
	cache := newSharedCache(budget)
	defer cache.Unref()
	cache.fit(stores)
	value := make([]byte, 4<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value) // It never fails.
	var last *store
	for range stores {
		last = &store{dir: t.TempDir(), cache: cache.Cache, memTableBytes: cache.memTableBytes, logger: quiet, fatal: func(err error) { t.Error(err) }}
		check(t, last.open())
		stop := last.close
		defer func() { check(t, stop()) }()
		// A memory table starts small, and doubles at each flush.
		for i := range 3 * int(cache.memTableBytes) / len(value) {
			check(t, last.db.Set(fmt.Append(nil, i), value, pebble.NoSync))
		}
		check(t, last.db.Flush())
	}
	reader := &storeReader{source: last.db}
	var misses [2]int64
	for round := range misses {
		before := cache.Metrics().Misses
		for i := range 1000 {
			reader.Get(fmt.Sprint(i))
		}
		misses[round] = cache.Metrics().Misses - before
	}
	if reader.err != nil || misses[1] > misses[0]/4 {
		t.Errorf("two rounds of the same reads missed %v blocks, %v", misses, reader.err)
	}
}
