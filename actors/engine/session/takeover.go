package session

import (
	"slices"
	"time"

	"github.com/perdure-dev/perdure/actors/defect"
	"github.com/perdure-dev/perdure/actors/engine/queue"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// A takeover is a new leader's wait to learn what workers are running.
//
// A worker outlives its node, and then nobody can say what it has. Other work is delivered again at once, but work under a
// cap waits out that worker's grace, so that the two deliveries do not run side by side.
type takeover struct {
	// unreported lists the nodes that have not said what their workers hold.
	unreported []string
	graceEnds  time.Duration
}

// GiveUpOn stops waiting for a node to say what its workers hold.
func (t *Table) GiveUpOn(node string) { t.heardFrom(node, t.cfg.Began+t.cfg.WorkerGrace) }

// heardFrom takes the time until which a node may have workers that it has not accounted for.
func (t *Table) heardFrom(node string, graceEnds time.Duration) {
	i := slices.Index(t.takeover.unreported, node)
	if i >= 0 {
		t.takeover.unreported = slices.Delete(t.takeover.unreported, i, i+1)
		t.takeover.graceEnds = max(t.takeover.graceEnds, graceEnds)
	}
	if len(t.takeover.unreported) > 0 || t.queues.KnowsAllLeases() {
		return
	}
	if !t.queues.HasUnclaimedInheritance(t.hasCaps) {
		t.takeover.graceEnds = 0
	}
	for _, token := range t.queues.ReleaseInherited() {
		t.conclude(&peerv1.Loss{Token: token})
	}
}

func (t *Table) hasCaps(route queue.Route) bool {
	hub := t.offers.index.HubByID(route.Hub)
	if hub == nil || route.Kind != queue.Activity {
		return false
	}
	settings := hub.Queue(route.Queue)
	return settings.GetConcurrency() > 0 || settings.GetKeyConcurrency() > 0
}

// A confirmation is a number whose batch shows that this node still led the shard after it had heard of an allocator.
// Without one, a new allocator could take a deposed leader's word for what the shard holds.
type confirmation struct{ term, seq uint64 }

func (t *Table) confirm() {
	if term := t.permits.Term(); term != t.confirmation.term {
		t.confirmation = confirmation{term, t.seq.NextAwaited()}
	}
}

func (t *Table) isConfirmed() bool {
	return t.confirmation.term == t.permits.Term() && t.seq.IsApplied(t.confirmation.seq)
}

// knowsPermitsAt returns when the leader may first report its permits, and so be given any.
func (t *Table) knowsPermitsAt() time.Duration {
	switch {
	case t.cfg.Defect == defect.PermitRecount:
		return 0
	case !t.queues.KnowsAllLeases():
		return queue.Never
	}
	return t.takeover.graceEnds
}

func (t *Table) awaitsTakeover(now time.Duration, lane *queue.Lane) bool {
	return lane != nil && (t.queues.WithholdsInherited(lane) || t.hasCaps(lane.Route) && now < t.knowsPermitsAt())
}

// HeldBy returns the limit that a key's work in a lane is waiting for, if any.
func (t *Table) HeldBy(now time.Duration, lane *queue.Lane, key string) peerv1.Limit {
	if t.awaitsTakeover(now, lane) {
		return peerv1.Limit_LIMIT_FAILOVER
	}
	return t.budgets.HeldBy(now, lane, key)
}

// LaneHeldBy is HeldBy for whichever of a lane's keys are waiting.
func (t *Table) LaneHeldBy(now time.Duration, lane *queue.Lane) peerv1.Limit {
	if t.awaitsTakeover(now, lane) {
		return peerv1.Limit_LIMIT_FAILOVER
	}
	return t.budgets.LaneHeldBy(now, lane)
}
