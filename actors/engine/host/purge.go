package host

import (
	"math"
	"time"

	"github.com/perdure-dev/perdure/actors/engine/state"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/orchestration"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// KeepForever is the retention that purges nothing.
const KeepForever = time.Duration(math.MaxInt64)

const expiriesPerBatch = 256

// Purge deletes those of the targets that have finished, and returns how many that was. It records who asked, if that is known.
func (r *Runtime) Purge(h *Hub, purge *peerv1.Purge, by *storev1.Attribution) (count uint32, err error) {
	for _, target := range purge.Targets {
		purged, err := r.Actor(h, target.Id).purge(target)
		if purged {
			count++
		}
		if purged && by != nil {
			r.record(h, &storev1.AuditRecord{Time: r.now, By: by, Target: target.Id}, "purge", "")
		}
		if err != nil && purge.Strict {
			return count, err
		}
	}
	return count, nil
}

func (a *Actor) purge(target *peerv1.Purge_Target) (purged bool, err error) {
	record := a.stored.Record
	switch s := record.Instance; {
	case record.Entity != nil && (record.Entity.Lock != nil || state.Backlog(record) > 0):
		return false, fault.WrongState.Errorf("the entity '%s' is locked or has operations waiting, so it cannot be purged yet", target.Id)
	case record.Entity != nil:
		record.Entity = nil
		a.stored.MarkChanged()
	case !isTarget(s, target):
		return false, nil
	case !orchestration.Finished(s.Status):
		return false, fault.WrongState.Errorf("the orchestration '%s' is %s, and only a finished one can be purged; terminate it first",
			target.Id, orchestration.StatusName(s.Status))
	default:
		a.purgeInstance()
	}
	return true, nil
}

func isTarget(s *storev1.Instance, target *peerv1.Purge_Target) bool {
	if s == nil {
		return false
	}
	return (target.ExecutionId == "" || target.ExecutionId == s.ExecutionId) && (target.Link == "" || target.Link == s.Link)
}

func (a *Actor) purgeInstance() {
	a.effects().CancelActivities(true)
	a.stored.Inbox.Clear()
	a.stored.History.Drop()
	a.Orchestration().Purge()
	a.stored.Record.Instance = nil
	a.stored.MarkChanged()
}

// PurgeExpired purges one batch's share of the instances whose retention has ended, and reports whether more are due.
// It takes the node's own setting, for schedulers that have no policy.
func (r *Runtime) PurgeExpired(own time.Duration) (more bool) {
	fallback := r.index.Retention(own)
	room := expiriesPerBatch
	for _, h := range r.hubs {
		settings := r.index.HubByID(h.ID)
		if settings == nil {
			continue
		}
		for _, status := range state.FinalStatuses {
			keep := retention(settings.Scheduler.Retention, status, fallback)
			if keep == KeepForever {
				continue
			}
			expired, more := h.FinishedBefore(status, r.now-keep.Microseconds(), room)
			for _, stored := range expired {
				if !r.hasLeft(h.ID, stored.ID) {
					r.Actor(h, stored.ID).purgeInstance()
				}
			}
			if more {
				return true
			}
			room -= len(expired)
		}
	}
	return false
}

// retention returns how long instances that ended with a status are kept. A rule for that status beats one for all.
func retention(policy *storev1.RetentionPolicy, status pb.OrchestrationStatus, fallback time.Duration) time.Duration {
	if policy == nil {
		return fallback
	}
	keep := KeepForever
	for _, rule := range policy.Rules {
		days := time.Duration(rule.Days) * 24 * time.Hour
		if rule.Status == nil {
			keep = days
		} else if *rule.Status == status {
			return days
		}
	}
	return keep
}
