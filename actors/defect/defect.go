// Package defect names the mechanisms that the chaos runs and the simulator take away, to show that their checks notice.
// A server has a defect only if it was built with the tag "chaos".
package defect

// A Defect is the lack of one mechanism that a guarantee depends on.
type Defect string

// None is the value in every server that users run.
const None Defect = ""

// The defects that the pure packages can be given.
const (
	// Answers leave before their batch has been applied.
	OutputGate Defect = "output-gate"
	// A message from another shard is delivered each time that it is sent.
	OutboxDeduplication Defect = "outbox-deduplication"
	// A request takes effect each time that it is sent.
	RequestDeduplication Defect = "request-deduplication"
	// An allocator grants without a lease.
	AllocatorLease Defect = "allocator-lease"
	// A new leader ignores what the nodes' workers hold.
	LeaseAdoption Defect = "lease-adoption"
	// A terminated instance keeps its locks.
	LockRelease Defect = "lock-release"
	// An activity is handed out before its cause has been applied.
	HandoutGate Defect = "handout-gate"
	// A message leaves for another shard before its cause has been applied.
	OutboxGate Defect = "outbox-gate"
	// A timer fires ahead of its time.
	TimerClock Defect = "timer-clock"
	// Work that is given back is never handed out again.
	Redelivery Defect = "redelivery"
	// A new leader reports its permits before it knows what the workers hold.
	PermitRecount Defect = "permit-recount"
	// A new leader does not count the activities that were withdrawn while they ran.
	StrayRecords Defect = "stray-records"
	// A split moves an actor while messages that it has sent are still in an outbox.
	ParcelGate Defect = "parcel-gate"
	// A shard sends to a split's new shard while its earlier messages are on their way through the old one.
	SwitchMarker Defect = "switch-marker"
	// A split's new shard hands out work that a worker still has from the old one.
	Loans Defect = "loans"
	// A bulk job acts on whatever has a listed id, each time that it is sent.
	JobGuards Defect = "job-guards"
	// A schedule's start is made again if its instance has been purged.
	CronReceipts Defect = "cron-receipts"
)

// The defects that only a real node can be given.
const (
	// A replica skips some deletions.
	ReplicatedDeletes Defect = "replicated-deletes"
	// Some entities' signals are acknowledged and dropped.
	SignalDelivery Defect = "signal-delivery"
	// Some starts are refused and yet made.
	CleanRefusal Defect = "clean-refusal"
	// Large outputs are cut short.
	WholePayloads Defect = "whole-payloads"
	// Each page of a query lacks a row.
	WholePages Defect = "whole-pages"
	// A rewind is acknowledged and dropped.
	Rewind Defect = "rewind"
)
