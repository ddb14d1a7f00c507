package shard

import (
	"github.com/perdure-dev/perdure/actors/fault"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	// Each lane is kept in memory, here and on every node.
	maxLanes = 10_000
	// Continuing as new carries a whole inbox over in one batch.
	maxInboxEvents = 100_000
	maxInboxBytes  = 64 << 20
)

// admit refuses what a client would add past a bound. Messages between actors are never refused, so work that has begun can end.
func (l *leader) admit(r *resident, message *storev1.Message) error {
	start, inbox := message.GetStart().GetEvent(), r.stored.Inbox
	switch {
	case start != nil && l.diskLow:
		return fault.Exhausted.Errorf("the disk of the leader of %s is nearly full; purge finished instances, or give it more space", l.g.Group())
	case start != nil && len(r.hub.lanes) >= maxLanes && r.hub.lanes[routeOf(r.hub.id, storev1.WorkKind_WORK_KIND_TURN, start.Name, start.Version.GetValue(), start.Tags)] == nil:
		return fault.Exhausted.Errorf("this task hub has work waiting under %d combinations of name, version and queue, which is the limit; "+
			"keep what is unique to an instance in its id or input", maxLanes)
	case message.GetNotify() != nil && (inbox.GetCount() >= maxInboxEvents || inbox.GetBytes() >= maxInboxBytes):
		return fault.Exhausted.Errorf("the orchestration '%s' has %d events or %d MiB waiting, which is the limit; raise more once it has taken some",
			r.id, maxInboxEvents, maxInboxBytes>>20)
	}
	return nil
}

// checkDisk keeps the last of the disk for work that has begun, and for purges.
func (l *leader) checkDisk() {
	free, err := l.shards.Host.FreeBytes()
	low := err == nil && free < l.shards.MinFreeBytes
	if low && !l.diskLow {
		l.shards.Logger.Error("refusing new orchestrations, since the disk is nearly full", "group", l.g.Group(), "free", free)
	}
	l.diskLow = low
}
