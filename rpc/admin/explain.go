package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/perdure-dev/perdure/actors/engine/state"
	"github.com/perdure-dev/perdure/actors/orchestration"
	"github.com/perdure-dev/perdure/actors/tag"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/gateway"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
	"github.com/perdure-dev/perdure/rpc/auth"
)

const (
	maxWaits   = 100
	namedLocks = 10
)

// ExplainInstance says what an instance or an entity is waiting for.
func (s *Service) ExplainInstance(ctx context.Context, req *adminv1.ExplainInstanceRequest) (*adminv1.ExplainInstanceResponse, error) {
	hub, err := s.cfg.Catalog.Hub(ctx, req.Hub)
	if err != nil {
		return nil, err
	}
	found, err := s.cfg.Gateway.Inspect(ctx, hub, req.InstanceId)
	if err != nil {
		return nil, err
	}
	answer := explain(hub, found)
	if len(answer.Waits) > 0 {
		answer.Notices = append(answer.Notices, s.queueNotices(ctx, hub, found.Inspection)...)
	}
	return answer, nil
}

func explain(hub *catalog.Hub, found gateway.Inspection) *adminv1.ExplainInstanceResponse {
	answer := &adminv1.ExplainInstanceResponse{Notes: notesOf(found.Inspection)}
	if orchestration.Finished(found.Actor.Instance.GetStatus()) {
		if len(found.Work) == 0 {
			return answer
		}
		answer.Notices = append(answer.Notices, fmt.Sprintf(
			"The instance has finished, and the activities that it left behind (%d) still run. Terminate it to drop them; its status stays.", found.Actor.Activities))
	}
	answer.Waits = mergeAlike(waitsOf(hub, found))
	if len(answer.Waits) > maxWaits || len(found.Awaited) == state.InspectedItems {
		answer.Waits = answer.Waits[:min(len(answer.Waits), maxWaits)]
		answer.Notices = append(answer.Notices, fmt.Sprintf("Only the first %d waits are shown. The history has them all.", len(answer.Waits)))
	}
	return answer
}

func waitsOf(hub *catalog.Hub, found gateway.Inspection) []*adminv1.Wait {
	waits := explainState(found.Inspection)
	limits := gateway.LimitsOf(hub, found.Backlogs)
	for i, work := range found.Work {
		heldBy := limits.Resolve(work.Route, work.HeldBy)
		waits = append(waits, explainWork(hub, work, circumstances{
			fit: found.Fits[i], holder: found.Holders[work.Ticket.Seq], heldBy: heldBy, moreUrgent: moreUrgent(hub, work.Route, heldBy, found.Backlogs),
		}))
	}
	waits = append(waits, explainUnlisted(found.Inspection)...)
	for i, event := range found.Awaited {
		count := uint32(1)
		if i < len(found.AwaitedCounts) {
			count = found.AwaitedCounts[i]
		}
		waits = append(waits, explainAwaited(event, count))
	}
	switch {
	case len(waits) == 0 && found.Actor.Instance != nil:
		waits = append(waits, &adminv1.Wait{
			Reason: adminv1.WaitReason_WAIT_REASON_EVENT, Subject: "the orchestration",
			Detail: "Nothing that it asked for is outstanding, so it waits for an external event. Only its code knows which.",
		})
	case slices.ContainsFunc(found.Awaited, func(event *pb.HistoryEvent) bool { return event.GetTimerCreated() != nil }):
		waits = append(waits, &adminv1.Wait{
			Reason: adminv1.WaitReason_WAIT_REASON_POSSIBLE_EVENT, Subject: "the orchestration",
			Detail: "It may also wait for an external event, with the timer as its deadline. Only its code knows.",
		})
	}
	return waits
}

// mergeAlike makes one of the waits that read the same, with their count and the earliest end.
func mergeAlike(waits []*adminv1.Wait) (merged []*adminv1.Wait) {
	for _, wait := range waits {
		wait.Count = max(wait.Count, 1)
		i := slices.IndexFunc(merged, func(other *adminv1.Wait) bool {
			return other.Subject == wait.Subject && other.Detail == wait.Detail && other.Attempts == wait.Attempts && other.LastCause == wait.LastCause
		})
		if i < 0 {
			merged = append(merged, wait)
			continue
		}
		merged[i].Count += wait.Count
		if wait.Until.AsTime().Before(merged[i].Until.AsTime()) {
			merged[i].Until = wait.Until
		}
	}
	return merged
}

func explainUnlisted(found *peerv1.Inspection) (waits []*adminv1.Wait) {
	const subject = "other activities"
	if found.UnlistedLeased > 0 {
		waits = append(waits, &adminv1.Wait{Reason: adminv1.WaitReason_WAIT_REASON_RUNNING, Subject: subject, Detail: "Workers have them.", Count: found.UnlistedLeased})
	}
	if found.Unlisted > found.UnlistedLeased {
		waits = append(waits, &adminv1.Wait{
			Reason: adminv1.WaitReason_WAIT_REASON_UNEXAMINED, Subject: subject, Count: found.Unlisted - found.UnlistedLeased,
			Detail: "No worker has them. They are too many to look up one by one; `perdure hub backlog` says what holds each kind back.",
		})
	}
	return waits
}

// queueNotices points out each queue that the actor or its work names, and whose limits may not apply to it.
func (s *Service) queueNotices(ctx context.Context, hub *catalog.Hub, found *peerv1.Inspection) (notices []string) {
	names := []string{tag.QueueOf(found.Actor.Instance.GetTags())}
	for _, work := range found.Work {
		names = append(names, work.Route.Queue)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		switch settings := hub.Queue(name); {
		case name == "":
		case settings == nil:
			notices = append(notices, fmt.Sprintf("The tag %s names %q, which is no queue of the hub %s, so that work has normal routing and no queue limit.%s",
				tag.Queue, name, hub.Path(), s.queueElsewhere(ctx, name)))
		case s.isProvisioning(ctx, settings):
			notices = append(notices, fmt.Sprintf("Provisioning has not finished: some shards do not yet obey the latest settings of the queue %s.", settings.Name))
		}
	}
	return notices
}

// queueElsewhere names a hub that has the queue, if the caller may see one.
func (s *Service) queueElsewhere(ctx context.Context, name string) string {
	view := s.cfg.Catalog.View()
	for _, scheduler := range view.Schedulers {
		for _, stored := range scheduler.Hubs {
			other := view.HubByID(stored.Id)
			if other.Queue(name) != nil && auth.IdentityOf(ctx).May(auth.Observe, auth.HubScope(other.Path())) {
				return fmt.Sprintf(" The hub %s has a queue of that name, but a tag selects only a queue of its own hub.", other.Path())
			}
		}
	}
	return ""
}

func (s *Service) isProvisioning(ctx context.Context, settings *storev1.TaskQueue) bool {
	if s.inForce(settings.Changed) {
		return false
	}
	_, err := s.current(ctx)
	return err == nil && !s.inForce(settings.Changed)
}

func explainState(found *peerv1.Inspection) []*adminv1.Wait {
	switch s, lock := found.Actor.Instance, found.Actor.Entity.GetLock(); {
	case s.GetStatus() == orchestration.Suspended:
		return []*adminv1.Wait{{Reason: adminv1.WaitReason_WAIT_REASON_SUSPENDED, Subject: "the orchestration", Detail: "It is suspended until it is resumed."}}
	case s.GetDormant():
		return []*adminv1.Wait{{Reason: adminv1.WaitReason_WAIT_REASON_TIMER, Subject: "the start", Detail: "It is scheduled for later.", Until: s.ScheduledStart}}
	case lock != nil:
		return []*adminv1.Wait{{
			Reason: adminv1.WaitReason_WAIT_REASON_LOCK, Subject: "the entity", Detail: fmt.Sprintf("The orchestration %q holds its lock.", lock.InstanceId),
			InstanceIds: []string{lock.InstanceId},
		}}
	}
	return nil
}

// explainAwaited takes an event that has no answer, and how many of its kind and name have none.
func explainAwaited(event *pb.HistoryEvent, count uint32) *adminv1.Wait {
	unanswered := func(reason adminv1.WaitReason, subject, kind, id string) *adminv1.Wait {
		detail := fmt.Sprintf("The %s %q has not answered.", kind, id)
		if count > 1 {
			detail = fmt.Sprintf("They have not been answered. The first waits for the %s %q.", kind, id)
		}
		return &adminv1.Wait{Reason: reason, Subject: subject, Detail: detail, Count: count, InstanceIds: []string{id}}
	}
	if timer := event.GetTimerCreated(); timer != nil {
		return &adminv1.Wait{Reason: adminv1.WaitReason_WAIT_REASON_TIMER, Subject: "a timer", Detail: "It is not yet due.", Until: timer.FireAt, Count: count}
	}
	if child := event.GetSubOrchestrationInstanceCreated(); child != nil {
		return unanswered(adminv1.WaitReason_WAIT_REASON_CHILD, fmt.Sprintf("child %q", child.Name), "instance", child.InstanceId)
	}
	if call := event.GetEntityOperationCalled(); call != nil {
		return unanswered(adminv1.WaitReason_WAIT_REASON_ENTITY_CALL, fmt.Sprintf("operation %q", call.Operation), "entity", call.TargetInstanceId.GetValue())
	}
	locks := event.GetEntityLockRequested().GetLockSet()
	named := locks[:min(len(locks), namedLocks)]
	detail := "It waits for the locks of " + strings.Join(named, ", ")
	if len(locks) > len(named) {
		detail += fmt.Sprintf(" and %d more", len(locks)-len(named))
	}
	return &adminv1.Wait{Reason: adminv1.WaitReason_WAIT_REASON_LOCK, Subject: "a critical section", Detail: detail + ".", Count: count, InstanceIds: named}
}
