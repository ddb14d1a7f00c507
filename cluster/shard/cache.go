package shard

import (
	"time"

	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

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

const activityCacheBytes = 8 << 20

// activityCache holds activities that were scheduled lately, by their numbers. When it is full it starts again.
type activityCache struct {
	byNumber map[uint64]cachedActivity
	bytes    int
}

type cachedActivity struct {
	*storev1.Activity
	size int
}

func (c *activityCache) put(number uint64, activity *storev1.Activity, encodedSize int) {
	if c.byNumber == nil || c.bytes > activityCacheBytes {
		*c = activityCache{byNumber: map[uint64]cachedActivity{}}
	}
	c.drop(number)
	c.byNumber[number] = cachedActivity{activity, encodedSize + 512}
	c.bytes += encodedSize + 512
}

func (c *activityCache) drop(number uint64) {
	c.bytes -= c.byNumber[number].size
	delete(c.byNumber, number)
}
