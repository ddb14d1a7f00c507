package orchestration

import (
	"slices"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/fault"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// JavaScript seeds its GUIDs from the millisecond of a turn, so two executions never share one.
const executionGap = 1000

func (a *Actor) start(m *storev1.Start) error {
	if a.State != nil {
		listed := slices.Contains(m.Reuse.GetReplaceableStatus(), a.State.Status)
		if m.KeepExisting && listed {
			return nil
		}
		if replaceable := listed || m.Reuse == nil && !a.live(); !replaceable {
			err := fault.Exists.Errorf("an orchestration with the id '%s' already exists, and is %s", a.ID, StatusName(a.State.Status))
			if m.Event.ParentInstance != nil {
				a.failChild(m.Event.ParentInstance, &pb.TaskFailureDetails{ErrorType: "OrchestrationAlreadyExistsException", ErrorMessage: err.Error()})
			}
			return err
		}
		if a.live() {
			a.kill(wrapperspb.String("A new orchestration took its id."), false)
		}
	}
	a.create(m.Event)
	return nil
}

func (a *Actor) create(event *pb.ExecutionStartedEvent) {
	now := a.Host.Now()
	a.State = &storev1.Instance{
		Id: a.ID, Name: event.Name, Version: event.Version, Input: event.Input, Tags: event.Tags, Parent: event.ParentInstance,
		ParentTrace: event.ParentTraceContext, Status: Pending, Created: now, Updated: now, Clock: a.State.GetClock(),
	}
	// JavaScript writes 1970 for no schedule.
	at := actors.Micros(event.ScheduledStartTimestamp)
	if at > 0 {
		a.State.ScheduledStart, a.State.Dormant = event.ScheduledStartTimestamp, at > now
	}
	a.beginExecution()
	if a.State.Dormant {
		a.Host.Remind(at, &storev1.Message{Kind: &storev1.Message_Wake{Wake: &storev1.Wake{ExecutionId: a.State.ExecutionId}}})
	}
}

func (a *Actor) beginExecution() {
	a.Host.Reset()
	a.State.ExecutionId, a.State.Span = a.Host.NewID(), nil
	a.State.Clock += executionGap
	a.enqueue(a.executionStarted())
}

func (a *Actor) executionStarted() *pb.HistoryEvent {
	s := a.State
	return &pb.HistoryEvent{EventType: &pb.HistoryEvent_ExecutionStarted{ExecutionStarted: &pb.ExecutionStartedEvent{
		Name: s.Name, Version: s.Version, Input: s.Input, OrchestrationInstance: a.execution(), ParentInstance: s.Parent,
		ScheduledStartTimestamp: s.ScheduledStart, ParentTraceContext: s.ParentTrace, Tags: s.Tags,
	}}}
}

func (a *Actor) restart() error {
	if a.live() {
		return fault.WrongState.Errorf("the orchestration '%s' is %s, and only a finished one can be restarted under the same id; "+
			"wait for it, or restart it with a new id", a.ID, StatusName(a.State.Status))
	}
	a.create(&pb.ExecutionStartedEvent{Name: a.State.Name, Version: a.State.Version, Input: a.State.Input, Tags: a.State.Tags})
	return nil
}

// Only real transitions are recorded: a redundant one fails or hangs some workers.
func (a *Actor) suspend(reason *wrapperspb.StringValue) {
	if a.live() && a.State.Status != Suspended {
		a.State.Status = Suspended
		a.enqueue(&pb.HistoryEvent{EventType: &pb.HistoryEvent_ExecutionSuspended{ExecutionSuspended: &pb.ExecutionSuspendedEvent{Input: reason}}})
		a.touch()
	}
}

func (a *Actor) resume(reason *wrapperspb.StringValue) {
	if a.State.Status == Suspended {
		if a.State.Status = Running; !a.State.Started {
			a.State.Status = Pending
		}
		a.enqueue(&pb.HistoryEvent{EventType: &pb.HistoryEvent_ExecutionResumed{ExecutionResumed: &pb.ExecutionResumedEvent{Input: reason}}})
		a.touch()
	}
}

func (a *Actor) terminate(m *storev1.Terminate) error {
	if m.Strict && (!a.live() || len(a.State.Sections) > 0) {
		return fault.WrongState.Errorf("the orchestration '%s' is missing, has finished or holds locks", a.ID)
	}
	if a.live() && (m.Parent == nil || a.childOf(m.Parent.InstanceId, m.Parent.ExecutionId.GetValue())) {
		a.kill(m.Output, m.Recursive)
	}
	return nil
}

func (a *Actor) childOf(id, executionID string) bool {
	parent := a.State.GetParent().GetOrchestrationInstance()
	return parent.GetInstanceId() == id && parent.GetExecutionId().GetValue() == executionID
}

// kill ends a live instance at once. No worker is asked, since all would answer alike and none may be there.
func (a *Actor) kill(output *wrapperspb.StringValue, recursive bool) {
	events := []*pb.HistoryEvent{TurnStarted(TurnTime(a.State, a.Host.Now()))}
	if a.Host.HistoryBytes() == 0 {
		events = append(events, a.stamp(-1, a.executionStarted()))
	}
	events = append(events, a.stamp(-1, &pb.HistoryEvent{EventType: &pb.HistoryEvent_ExecutionTerminated{
		ExecutionTerminated: &pb.ExecutionTerminatedEvent{Input: output, Recurse: recursive},
	}}))
	if recursive {
		for _, event := range Unanswered(a.Host.History()) {
			if child := event.GetSubOrchestrationInstanceCreated(); child != nil {
				a.Host.Send(child.InstanceId, &storev1.Message{Kind: &storev1.Message_Terminate{
					Terminate: &storev1.Terminate{Output: output, Recursive: true, Parent: a.execution()},
				}})
			}
		}
	}
	a.Host.CancelActivities()
	a.finish(events, -1, Terminated, output, nil)
}

// finish records the last events of an instance, and its end.
func (a *Actor) finish(events []*pb.HistoryEvent, actionID int32, status pb.OrchestrationStatus, output *wrapperspb.StringValue, failure *pb.TaskFailureDetails) {
	a.touch()
	s := a.State
	s.Status, s.Output, s.Failure, s.Completed, s.Dormant = status, output, failure, s.Updated, false
	a.Host.Record(append(events, a.stamp(actionID, &pb.HistoryEvent{EventType: &pb.HistoryEvent_ExecutionCompleted{
		ExecutionCompleted: &pb.ExecutionCompletedEvent{OrchestrationStatus: status, Result: output, FailureDetails: failure},
	}})))
	a.Host.Quiet()
	// Some workers release locks themselves, in the turn that fails.
	s.LostLocks = len(s.Sections) > 0 || slices.ContainsFunc(events, func(e *pb.HistoryEvent) bool { return e.GetEntityUnlockSent() != nil })
	a.releaseLocks()
	a.tellParent()
}

func (a *Actor) tellParent() {
	switch s := a.State; {
	case s.Parent == nil:
	case s.Status == Completed:
		a.answerParent(s.Parent, &pb.HistoryEvent{EventType: &pb.HistoryEvent_SubOrchestrationInstanceCompleted{
			SubOrchestrationInstanceCompleted: &pb.SubOrchestrationInstanceCompletedEvent{TaskScheduledId: s.Parent.TaskScheduledId, Result: s.Output},
		}})
	case s.Status == Failed:
		a.failChild(s.Parent, s.Failure)
	default:
		a.failChild(s.Parent, &pb.TaskFailureDetails{
			ErrorType: "OrchestrationTerminated", ErrorMessage: "The orchestration '" + a.ID + "' was terminated.", IsNonRetriable: true,
		})
	}
}

func (a *Actor) failChild(parent *pb.ParentInstanceInfo, failure *pb.TaskFailureDetails) {
	a.answerParent(parent, &pb.HistoryEvent{EventType: &pb.HistoryEvent_SubOrchestrationInstanceFailed{
		SubOrchestrationInstanceFailed: &pb.SubOrchestrationInstanceFailedEvent{TaskScheduledId: parent.TaskScheduledId, FailureDetails: failure},
	}})
}

func (a *Actor) answerParent(parent *pb.ParentInstanceInfo, event *pb.HistoryEvent) {
	to := parent.OrchestrationInstance
	a.Host.Send(to.InstanceId, actors.Notify(to.ExecutionId.GetValue(), event))
}
