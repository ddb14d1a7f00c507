package state

import (
	"maps"
	"slices"
	"strings"

	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/actors/orchestration"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// An inspection names this many of the external events that came.
const receivedNames = 10

// inspectHistory finds, in one reading, what has no answer and which external events came.
func (v View) inspectHistory(found *peerv1.Inspection) {
	received := map[string]*peerv1.Inspection_Received{}
	unanswered := orchestration.Unanswered(func(yield func(*pb.HistoryEvent) bool) {
		for event := range readEvents(v.snapshot, v.hub, found.Actor) {
			if raised := event.GetEventRaised(); raised != nil {
				name := limit.Clip(raised.Name, limit.NameBytes)
				received[name] = &peerv1.Inspection_Received{Name: name, Count: received[name].GetCount() + 1, Last: event.Timestamp}
			}
			if !yield(event) {
				return
			}
		}
	})
	groupAwaited(found, unanswered)

	oldestFirst := slices.SortedFunc(maps.Values(received), func(a, b *peerv1.Inspection_Received) int {
		if order := a.Last.AsTime().Compare(b.Last.AsTime()); order != 0 {
			return order
		}
		return strings.Compare(a.Name, b.Name)
	})
	unlisted := max(len(oldestFirst)-receivedNames, 0)
	found.Received = oldestFirst[unlisted:]
	found.UnlistedReceived = uint32(unlisted)
}

// groupAwaited lists the first event of each kind and name, with their number. Of timers, the first is the one that is due first.
func groupAwaited(found *peerv1.Inspection, unanswered []*pb.HistoryEvent) {
	type group struct {
		child, operation string
		isTimer, isLock  bool
	}
	places := map[group]int{}
	for _, event := range unanswered {
		if event.GetTaskScheduled() != nil {
			continue
		}
		timer := event.GetTimerCreated()
		g := group{
			child: event.GetSubOrchestrationInstanceCreated().GetName(), operation: event.GetEntityOperationCalled().GetOperation(),
			isTimer: timer != nil, isLock: event.GetEntityLockRequested() != nil,
		}
		if place, listed := places[g]; listed {
			found.AwaitedCounts[place]++
			if g.isTimer && timer.FireAt.AsTime().Before(found.Awaited[place].GetTimerCreated().FireAt.AsTime()) {
				found.Awaited[place] = event
			}
		} else if len(found.Awaited) < InspectedItems {
			places[g] = len(found.Awaited)
			found.Awaited = append(found.Awaited, withoutPayload(event))
			found.AwaitedCounts = append(found.AwaitedCounts, 1)
		}
	}
}
