package shard

import "time"

const (
	cacheBytes = 32 << 20
	// An actor that has had no message for twice this long is dropped.
	cacheAge = 30 * time.Second
)

type actorKey struct {
	hub uint64
	id  string
}

// cache keeps actors in two generations. Use makes an actor young, and a rotation drops the old.
type cache struct {
	young, old map[actorKey]*resident
	youngBytes int
	rotated    time.Time
}

func (c *cache) get(key actorKey) *resident {
	r := c.young[key]
	if r == nil {
		if r = c.old[key]; r != nil {
			delete(c.old, key)
			c.put(key, r)
		}
	}
	return r
}

func (c *cache) put(key actorKey, r *resident) {
	c.young[key], r.weight = r, 0
	c.weigh(r)
}

// weigh notes the present size of a young actor.
func (c *cache) weigh(r *resident) {
	weight := r.size()
	c.youngBytes, r.weight = c.youngBytes+weight-r.weight, weight
}

func (c *cache) drop(key actorKey, r *resident) {
	delete(c.young, key)
	c.youngBytes -= r.weight
}

// trim may be called only when no actor has unsaved changes.
func (c *cache) trim() {
	if c.youngBytes > cacheBytes/2 || time.Since(c.rotated) > cacheAge {
		c.rotate()
	}
}

func (c *cache) rotate() {
	*c = cache{young: map[actorKey]*resident{}, old: c.young, rotated: time.Now()}
}
