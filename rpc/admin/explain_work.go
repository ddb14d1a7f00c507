package admin

import (
	"fmt"
	"time"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/activity"
	"github.com/perdure-dev/perdure/actors/billing"
	"github.com/perdure-dev/perdure/actors/tag"
	"github.com/perdure-dev/perdure/cluster/catalog"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// circumstances is what the rest of the cluster says of one piece of work.
type circumstances struct {
	fit        peerv1.Fit
	holder     *peerv1.Holder
	heldBy     peerv1.Limit
	moreUrgent uint64
}

// moreUrgent counts the ready work that goes before a route's: for tokens that of any kind, and otherwise that of its own.
func moreUrgent(hub *catalog.Hub, route *storev1.Route, heldBy peerv1.Limit, backlogs []*peerv1.Backlog) (count uint64) {
	needsToken := heldBy == peerv1.Limit_LIMIT_QUEUE_RATE || heldBy == peerv1.Limit_LIMIT_CAPACITY
	for _, other := range backlogs {
		competes := hub.Queue(other.Route.Queue) == hub.Queue(route.Queue) && (needsToken || other.Route.Kind == route.Kind)
		if competes && other.Route.Rank < route.Rank {
			count += other.Waiting - other.BackingOff
		}
	}
	return count
}

func explainWork(hub *catalog.Hub, work *peerv1.Inspection_Work, c circumstances) *adminv1.Wait {
	wait := &adminv1.Wait{Subject: "the entity's operations", Count: work.Count, Attempts: work.Ticket.Attempts, LastCause: work.Ticket.LastCause}
	switch work.Route.Kind {
	case storev1.WorkKind_WORK_KIND_TURN:
		wait.Subject = fmt.Sprintf("a turn of %q", work.Name)
	case storev1.WorkKind_WORK_KIND_ACTIVITY:
		wait.Subject = fmt.Sprintf("activity %q", work.Name)
	default:
	}
	queue, allowed := hub.Queue(work.Route.Queue), uint64(hub.Scheduler.CapacityUnits)*billing.WorkItemsPerSecond
	because := func(reason adminv1.WaitReason, format string, args ...any) {
		wait.Reason, wait.Detail = reason, fmt.Sprintf(format, args...)
	}
	switch {
	case work.Leased && work.Count > 1:
		because(adminv1.WaitReason_WAIT_REASON_RUNNING, "Workers have them.%s", explainHolder(c.holder, "the first", time.Now()))
	case work.Leased:
		because(adminv1.WaitReason_WAIT_REASON_RUNNING, "A worker has it.%s", explainHolder(c.holder, "it", time.Now()))
	case work.Ticket.RetryAt != 0:
		because(adminv1.WaitReason_WAIT_REASON_BACK_OFF, "Its deliveries have brought no result, so the next is put off.")
		wait.Until = actors.Timestamp(work.Ticket.RetryAt)
	case queue.GetPaused():
		because(adminv1.WaitReason_WAIT_REASON_QUEUE_PAUSED, "The queue %s is paused; `perdure queue resume` lets it go on.", queue.Name)
	case c.fit != peerv1.Fit_FIT_TAKES:
		wait.Reason, wait.Detail = explainFit(hub, work.Route, c.fit)
	case c.heldBy == peerv1.Limit_LIMIT_FAILOVER:
		because(adminv1.WaitReason_WAIT_REASON_FAILOVER, "Its shard has a new leader, which waits a few seconds to learn what workers are still running.")
	case c.heldBy == peerv1.Limit_LIMIT_KEY_RATE:
		because(adminv1.WaitReason_WAIT_REASON_KEY_RATE,
			"The key %q is at its rate: the queue %s hands out %d items a second for each key.", work.Ticket.Key, queue.GetName(), queue.GetKeyRate())
	case c.heldBy == peerv1.Limit_LIMIT_KEY_CONCURRENCY:
		because(adminv1.WaitReason_WAIT_REASON_KEY_CONCURRENCY,
			"The key %q is at its concurrency of %d in the queue %s.", work.Ticket.Key, queue.GetKeyConcurrency(), queue.GetName())
	case c.moreUrgent > 0:
		because(adminv1.WaitReason_WAIT_REASON_PRIORITY,
			"It has priority %d, and more urgent work goes first (%d waiting).", tag.DefaultPriority+work.Route.Rank, c.moreUrgent)
	case c.heldBy == peerv1.Limit_LIMIT_QUEUE_CONCURRENCY:
		because(adminv1.WaitReason_WAIT_REASON_QUEUE_CONCURRENCY, "The queue %s is at its concurrency of %d.", queue.Name, queue.Concurrency)
	case c.heldBy == peerv1.Limit_LIMIT_QUEUE_RATE:
		because(adminv1.WaitReason_WAIT_REASON_QUEUE_RATE, "The queue %s hands out %d items a second.", queue.Name, queue.ActionsPerSecond)
	case c.heldBy == peerv1.Limit_LIMIT_CAPACITY:
		because(adminv1.WaitReason_WAIT_REASON_CAPACITY, "The scheduler %s is at its limit of %d work items a second.", hub.Scheduler.Name, allowed)
	case work.Ticket.Losses >= activity.SuspectLosses:
		because(adminv1.WaitReason_WAIT_REASON_WORKERS_BUSY,
			"It has been lost with its worker %d times, so it waits for a worker that has room and no other such item.", work.Ticket.Losses)
	default:
		because(adminv1.WaitReason_WAIT_REASON_WORKERS_BUSY, "Every worker that takes it is busy.")
	}
	return wait
}

// explainFit says why no worker takes a route. It returns nothing if one does.
func explainFit(hub *catalog.Hub, route *storev1.Route, fit peerv1.Fit) (adminv1.WaitReason, string) {
	switch {
	case fit == peerv1.Fit_FIT_TAKES:
		return adminv1.WaitReason_WAIT_REASON_UNSPECIFIED, ""
	case fit == peerv1.Fit_FIT_FILTERED:
		return adminv1.WaitReason_WAIT_REASON_ONLY_FILTERED_WORKERS, fmt.Sprintf(
			"Only a worker with no work-item filters gets the work of the queue %s, and every connected worker has filters. "+
				"`perdure queue update --filtered-workers` lets those that match take it.", hub.Queue(route.Queue).GetName())
	case fit == peerv1.Fit_FIT_TOO_LARGE:
		return adminv1.WaitReason_WAIT_REASON_HISTORY_TOO_LARGE, "Its history is larger than any connected worker can receive. Connect one that streams history, " +
			"or raise both the workers' message limit and --worker-max-message-bytes."
	case fit == peerv1.Fit_FIT_INACTIVE:
		return adminv1.WaitReason_WAIT_REASON_NO_WORKER, "Every worker that takes it is silent, not reading or refused; `perdure hub workers` shows which."
	case route.Version == "":
		return adminv1.WaitReason_WAIT_REASON_NO_WORKER, "No connected worker takes it."
	}
	return adminv1.WaitReason_WAIT_REASON_NO_WORKER, fmt.Sprintf("No connected worker takes it at version %q.", route.Version)
}

// explainHolder returns nothing if the worker's node did not answer.
func explainHolder(holder *peerv1.Holder, what string, now time.Time) string {
	if holder == nil {
		return ""
	}
	since := func(then time.Time) time.Duration { return max(now.Sub(then), 0).Round(time.Second) }
	worker := holder.Worker
	name := "An unnamed worker"
	if worker.Id != "" {
		name = fmt.Sprintf("The worker %q", worker.Id)
	} else if worker.Address != "" {
		name = "The worker at " + worker.Address
	}
	text := fmt.Sprintf(" %s on the node %s has had %s for %v", name, worker.Node, what, since(holder.Since.AsTime()))
	if worker.LastHeard != nil {
		text += fmt.Sprintf(", and was last heard %v ago", since(worker.LastHeard.AsTime()))
	}
	return text + "."
}
