package orchestration

import (
	"iter"
	"maps"
	"slices"

	pb "github.com/perdure-dev/perdure/proto/durabletask"
)

// A topic is what a question in the history shares with its answer.
type topic struct {
	kind    byte
	id      int32
	request string
}

// role is what an event does about its topic.
type role int

const (
	unrelated role = iota
	asks
	answers
	fails
)

func classify(event *pb.HistoryEvent) (topic, role) {
	switch e := event.EventType.(type) {
	case *pb.HistoryEvent_TaskScheduled:
		return topic{kind: 'a', id: event.EventId}, asks
	case *pb.HistoryEvent_TaskCompleted:
		return topic{kind: 'a', id: e.TaskCompleted.TaskScheduledId}, answers
	case *pb.HistoryEvent_TaskFailed:
		return topic{kind: 'a', id: e.TaskFailed.TaskScheduledId}, fails
	case *pb.HistoryEvent_SubOrchestrationInstanceCreated:
		return topic{kind: 'c', id: event.EventId}, asks
	case *pb.HistoryEvent_SubOrchestrationInstanceCompleted:
		return topic{kind: 'c', id: e.SubOrchestrationInstanceCompleted.TaskScheduledId}, answers
	case *pb.HistoryEvent_SubOrchestrationInstanceFailed:
		return topic{kind: 'c', id: e.SubOrchestrationInstanceFailed.TaskScheduledId}, fails
	case *pb.HistoryEvent_TimerCreated:
		return topic{kind: 't', id: event.EventId}, asks
	case *pb.HistoryEvent_TimerFired:
		return topic{kind: 't', id: e.TimerFired.TimerId}, answers
	case *pb.HistoryEvent_EntityOperationCalled:
		return topic{kind: 'e', request: e.EntityOperationCalled.RequestId}, asks
	case *pb.HistoryEvent_EntityOperationCompleted:
		return topic{kind: 'e', request: e.EntityOperationCompleted.RequestId}, answers
	case *pb.HistoryEvent_EntityOperationFailed:
		return topic{kind: 'e', request: e.EntityOperationFailed.RequestId}, fails
	case *pb.HistoryEvent_EntityLockRequested:
		return topic{kind: 'l', request: e.EntityLockRequested.CriticalSectionId}, asks
	case *pb.HistoryEvent_EntityLockGranted:
		return topic{kind: 'l', request: e.EntityLockGranted.CriticalSectionId}, answers
	}
	return topic{}, unrelated
}

// Unanswered returns, in order, the activities, children, timers, entity calls and lock requests that have no result.
func Unanswered(history iter.Seq[*pb.HistoryEvent]) []*pb.HistoryEvent {
	latest, open := map[topic]int{}, map[int]*pb.HistoryEvent{}
	position := 0
	for event := range history {
		position++
		if about, does := classify(event); does == asks {
			latest[about], open[position] = position, event
		} else if does != unrelated {
			delete(open, latest[about])
			delete(latest, about)
		}
	}
	events := make([]*pb.HistoryEvent, 0, len(open))
	for _, position := range slices.Sorted(maps.Keys(open)) {
		events = append(events, open[position])
	}
	return events
}
