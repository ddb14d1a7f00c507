package taskhub

import (
	"sync/atomic"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
)

// What a node takes on at once. Past either, it refuses at once rather than queueing.
const (
	maxCalls     = 8192
	maxCallBytes = 32 << 20
	// Waits and streams are counted apart, since they cost little and last long.
	maxLastingCalls = 100_000
)

// load counts the calls under way. Workers' results have allowances of their own, so that work drains when starts flood in.
type load struct{ clients, results, lasting allowance }

type allowance struct{ calls, bytes atomic.Int64 }

func (l *load) enter(c *call, t traits) error {
	limit := int64(maxCalls)
	switch {
	case t&lasting != 0:
		c.allowance, limit = &l.lasting, maxLastingCalls
	case t&bulky != 0:
		// SDKs drop a result that is refused, and its work has been done.
		c.allowance, limit = &l.results, maxLastingCalls
	default:
		c.allowance = &l.clients
	}
	if c.allowance.calls.Add(1) > limit {
		return overloaded()
	}
	return nil
}

// charge counts bytes that a call has read. A call is never refused for its own size alone.
func (l *load) charge(c *call, bytes int) error {
	limit := int64(maxCallBytes)
	if c.allowance == &l.results {
		limit *= 8
	}
	total := c.allowance.bytes.Add(int64(bytes))
	if own := c.bytes.Add(int64(bytes)); total-own > limit {
		return overloaded()
	}
	return nil
}

func (l *load) leave(c *call) {
	c.allowance.calls.Add(-1)
	c.allowance.bytes.Add(-c.bytes.Load())
}

func overloaded() error {
	return &fault.Error{
		Kind: fault.Exhausted, RetryAfter: 100 * time.Millisecond,
		Message: "this node is overloaded, and the request was not carried out; send fewer at a time, or add nodes",
	}
}
