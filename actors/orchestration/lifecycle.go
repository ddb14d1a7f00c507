package orchestration

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/fault"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// executionGap is how far the clock moves between two executions, in microseconds. The JavaScript SDK seeds its GUIDs
// from the millisecond of a turn, so two executions must never share a millisecond.
const executionGap = 1000

// A termination copies at most this much of the inbox into the history. The rest stays in the inbox.
const (
	lastTurnEvents = 1000
	lastTurnBytes  = 2 << 20
)

// WouldStart reports whether a start or a restart would begin a new instance.
func (a *Actor) WouldStart(message *storev1.Message) bool {
	m := message.GetStart()
	switch {
	case m == nil:
		return message.GetRestart() != nil && a.State != nil && !a.live()
	case a.State == nil:
		return true
	case m.Reuse == nil:
		return !a.live()
	}
	return a.listedIn(m) && !m.KeepExisting
}

func (a *Actor) listedIn(m *storev1.Start) bool {
	return slices.Contains(m.Reuse.GetReplaceableStatus(), a.State.Status)
}

func (a *Actor) start(m *storev1.Start) error {
	if !a.WouldStart(&storev1.Message{Kind: &storev1.Message_Start{Start: m}}) {
		return a.refuseStart(m)
	}
	a.settleLargeTurn()
	if a.live() {
		a.kill(wrapperspb.String("A new orchestration took its id."), false)
	}
	a.create(m.Event, m.Link)
	return nil
}

func (a *Actor) refuseStart(m *storev1.Start) error {
	if m.KeepExisting && a.listedIn(m) {
		return nil
	}
	err := fault.Exists.Errorf("an orchestration with the id '%s' already exists, and is %s", a.ID, StatusName(a.State.Status))
	if parent := m.Event.ParentInstance; parent != nil {
		failure := &pb.TaskFailureDetails{ErrorType: "OrchestrationAlreadyExistsException", ErrorMessage: err.Error()}
		a.answerParent(parent, childFailed(parent.TaskScheduledId, failure, true))
		a.sendUnlink(parentID(parent), m.Link)
	}
	return err
}

func (a *Actor) create(event *pb.ExecutionStartedEvent, link string) {
	a.leaveParent()
	now := a.Host.Now()
	a.State = &storev1.Instance{
		Id: a.ID, Name: event.Name, Version: event.Version, Input: event.Input, Tags: event.Tags, Parent: event.ParentInstance,
		ParentTrace: event.ParentTraceContext, Status: Pending, Created: now, Updated: now, Clock: a.State.GetClock(), Link: link,
	}
	a.SeekParent()
	// JavaScript writes 1970 for no schedule.
	at := actors.Micros(event.ScheduledStartTimestamp)
	if at > 0 {
		a.State.ScheduledStart = event.ScheduledStartTimestamp
		a.State.Dormant = at > now
	}
	a.beginExecution()
	if a.State.Dormant {
		a.Host.Remind(at, &storev1.Message{Kind: &storev1.Message_Wake{Wake: &storev1.Wake{ExecutionId: a.State.ExecutionId}}})
	}
}

func (a *Actor) beginExecution() {
	a.Host.Reset()
	a.renewExecution()
	a.enqueue(a.executionStarted())
}

func (a *Actor) renewExecution() {
	a.State.ExecutionId = a.Host.NewID()
	a.State.Span = nil
	a.State.RewoundFrom = nil
	a.State.FailedSteps = nil
	a.State.Clock += executionGap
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
	owners := a.ownersInUse()
	a.create(&pb.ExecutionStartedEvent{Name: a.State.Name, Version: a.State.Version, Input: a.State.Input, Tags: a.State.Tags}, "")
	a.State.FormerOwners = owners
	a.State.HasChildren = len(owners) > 0
	return nil
}

// suspend and resume record an event only if the status changes: a redundant one fails or hangs some workers.
func (a *Actor) suspend(reason *wrapperspb.StringValue) {
	if a.live() && a.State.Status != Suspended {
		a.State.Status = Suspended
		a.enqueue(&pb.HistoryEvent{EventType: &pb.HistoryEvent_ExecutionSuspended{ExecutionSuspended: &pb.ExecutionSuspendedEvent{Input: reason}}})
		a.touch()
	}
}

func (a *Actor) resume(reason *wrapperspb.StringValue) {
	if a.State.Status == Suspended {
		a.State.Status = Running
		if !a.State.Started {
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
	if m.Parent != nil && !a.childOf(m.Parent.InstanceId, m.Parent.ExecutionId.GetValue()) {
		// The child is gone, but its descendants may not be.
		a.cascade(&storev1.Cascade{Owners: []string{m.Parent.ExecutionId.GetValue()}, Output: m.Output})
		return nil
	}
	if a.State == nil {
		if !m.Recursive || !a.hasAnyLink() {
			return NotFound(a.ID)
		}
		// The instance has been purged, and some of its descendants have not.
		a.cascade(&storev1.Cascade{Output: m.Output})
		return nil
	}
	a.settleLargeTurn()
	if m.Recursive {
		a.terminateChildren(m.Output)
	}
	if a.live() {
		a.kill(m.Output, m.Recursive)
	} else {
		a.Host.CancelActivities(m.Parent == nil)
	}
	return nil
}

// kill ends a live instance at once. It asks no worker, since every worker would give the same answer and none may be
// connected. The instance's last turn records the events that were waiting.
func (a *Actor) kill(output *wrapperspb.StringValue, recursive bool) {
	turn := Turn{Time: TurnTime(a.State, a.Host.Now())}
	size := 0
	for mail := range a.Host.Inbox().All() {
		if len(turn.Mail) == lastTurnEvents || size > lastTurnBytes {
			break
		}
		turn.Mail = append(turn.Mail, mail)
		size += proto.Size(mail)
	}
	a.Host.Inbox().Pop(len(turn.Mail))
	terminated := a.stamp(-1, &pb.HistoryEvent{EventType: &pb.HistoryEvent_ExecutionTerminated{
		ExecutionTerminated: &pb.ExecutionTerminatedEvent{Input: output, Recurse: recursive},
	}})
	a.State.Trial = nil
	a.Host.CancelActivities(false)
	a.finish(append(turn.Events(), terminated), -1, Terminated, output, nil)
}

// finish records the last events of an instance, and its end.
func (a *Actor) finish(events []*pb.HistoryEvent, actionID int32, status pb.OrchestrationStatus, output *wrapperspb.StringValue, failure *pb.TaskFailureDetails) {
	a.touch()
	s := a.State
	s.Status = status
	s.Output = output
	s.Failure = failure
	s.Completed = s.Updated
	s.Dormant = false
	a.settleCause()
	a.Host.Record(append(events, a.stamp(actionID, &pb.HistoryEvent{EventType: &pb.HistoryEvent_ExecutionCompleted{
		ExecutionCompleted: &pb.ExecutionCompletedEvent{OrchestrationStatus: status, Result: output, FailureDetails: failure},
	}})))
	a.Host.Quiet()
	if a.Host.Level() < actors.LevelRecords {
		a.Host.Inbox().Clear()
	}
	// Some workers release locks themselves, in the turn that fails.
	s.LostLocks = len(s.Sections) > 0 || slices.ContainsFunc(events, func(e *pb.HistoryEvent) bool { return e.GetEntityUnlockSent() != nil })
	a.releaseLocks()
	a.tellParent()
}
