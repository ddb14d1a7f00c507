package replica

import (
	"cmp"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// Every node's cache has this much for blocks, and more for each shard.
	baseBlockBytes  = 64 << 20
	shardBlockBytes = 16 << 20

	largestMemTable  = 16 << 20
	smallestMemTable = 4 << 20
	// A budget should hold this many memory tables.
	memTablesInBudget = 16
	// The budget of a node that does not say, or has more memory than its stores could use.
	largestBudget = 16 << 30
)

// sharedCache is the block cache of all of a node's stores. Pebble charges it for each store's memory table, and for the
// one that it keeps to use again, so one of a fixed size would have no room left for blocks on a node with a few shards.
//
// Pebble cannot resize a cache. This one is made as large as the budget, and what is not needed is held back.
type sharedCache struct {
	*pebble.Cache
	memTableBytes int64
	release       func()
}

func newSharedCache(budget int64) *sharedCache {
	budget = min(cmp.Or(budget, largestBudget), largestBudget)
	c := &sharedCache{
		Cache: pebble.NewCache(budget), memTableBytes: min(max(budget/memTablesInBudget, smallestMemTable), largestMemTable), release: func() {},
	}
	c.fit(1)
	return c
}

// fit sizes the cache for a number of busy stores.
func (c *sharedCache) fit(stores int) {
	wanted := baseBlockBytes + int64(stores)*(shardBlockBytes+2*c.memTableBytes)
	c.release()
	c.release = c.Reserve(int(max(c.MaxSize()-wanted, 0)))
}
