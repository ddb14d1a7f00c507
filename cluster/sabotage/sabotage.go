// Package sabotage lets bench/chaos step a node's wall clock, and take away a mechanism to show that its checks
// notice. All of that exists only under the build tag "chaos": in any other build, nothing can be broken.
package sabotage

// Mechanism is something that a guarantee depends on.
type Mechanism string

// The mechanisms that can be broken.
const (
	OutputGate           Mechanism = "output-gate"
	OutboxDeduplication  Mechanism = "outbox-deduplication"
	RequestDeduplication Mechanism = "request-deduplication"
	AllocatorLease       Mechanism = "allocator-lease"
)
