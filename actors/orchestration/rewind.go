package orchestration

import (
	"slices"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/limit"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// A rewind rewrites the history here, and not in a worker, so that it works with every SDK.

func (a *Actor) rewind(m *storev1.Rewind) error {
	if m.Child != nil {
		a.followRewoundParent(m)
		return nil
	}
	switch {
	case a.State == nil:
		return NotFound(a.ID)
	case a.State.Status != Failed:
		return fault.WrongState.Errorf("the orchestration '%s' is %s, and only a FAILED one can be rewound", a.ID, StatusName(a.State.Status))
	}
	if err := a.checkRevivable(); err != nil {
		return err
	}
	a.revive()
	return nil
}

// checkRevivable refuses to go on from a failure where that would break what entities promise.
func (a *Actor) checkRevivable() error {
	if a.State.LostLocks {
		return fault.WrongState.Errorf("the orchestration '%s' failed while it held entity locks, which were then released, "+
			"so it cannot go on from there; restart it instead", a.ID)
	}
	for _, event := range Unanswered(a.Host.History()) {
		if call := event.GetEntityOperationCalled(); call != nil {
			return fault.WrongState.Errorf("the orchestration '%s' failed before its call to %s was answered, "+
				"and a rewind would run that operation twice; check the entity, and then restart the orchestration", a.ID, call.TargetInstanceId.GetValue())
		}
	}
	return nil
}

func (a *Actor) followRewoundParent(m *storev1.Rewind) {
	parent := m.Child.ParentInstance
	if !a.childOf(parent.OrchestrationInstance.InstanceId, m.FormerParentExecution) || a.State.Status == Terminated {
		_ = a.start(&storev1.Start{Event: m.Child}) // The parent hears of a refusal.
		return
	}
	if a.State.Parent = parent; a.State.Status == Failed && a.checkRevivable() == nil {
		a.revive()
	} else if !a.live() {
		a.tellParent()
	}
}

func (a *Actor) revive() {
	s, former := a.State, a.State.ExecutionId
	history := withoutFailures(slices.Collect(a.Host.History()))
	a.Host.CancelActivities()
	a.Host.Reset()
	s.ExecutionId, s.Status, s.Output, s.Failure, s.Completed = a.Host.NewID(), Running, nil, nil, 0
	a.touch()

	// Answers on their way to the failed execution are lost, so every open question is put again.
	// A worker repeats those that it finds missing from the history.
	repeated := map[*pb.HistoryEvent]bool{}
	for _, event := range Unanswered(slices.Values(history)) {
		if timer := event.GetTimerCreated(); timer != nil {
			a.arm(event.EventId, timer)
		} else if child := event.GetSubOrchestrationInstanceCreated(); child != nil && limit.InstanceID(child.InstanceId) == nil {
			a.Host.Send(child.InstanceId, &storev1.Message{Kind: &storev1.Message_Rewind{
				Rewind: &storev1.Rewind{Child: a.childStart(event.EventId, child), FormerParentExecution: former},
			}})
		} else {
			repeated[event] = true
		}
	}
	history = slices.DeleteFunc(history, func(event *pb.HistoryEvent) bool { return repeated[event] })
	suspended := false
	for i, event := range history {
		if event.GetExecutionStarted() != nil {
			history[i] = a.executionStarted()
			history[i].EventId, history[i].Timestamp = event.EventId, event.Timestamp
		}
		suspended = event.GetExecutionSuspended() != nil || suspended && event.GetExecutionResumed() == nil
	}
	a.Host.Record(history)
	if a.Host.Inbox().Push(&storev1.Mail{}); suspended {
		s.Status = Suspended
		a.resume(nil)
	}
}

// withoutFailures drops the end of a history and the failures that led to it. A failure whose turn went on to ask
// for something was handled, as by a retry, and the events that follow depend on it. It stays, unless all are of that kind.
func withoutFailures(history []*pb.HistoryEvent) []*pb.HistoryEvent {
	handled, unhandled := map[*pb.HistoryEvent]bool{}, map[*pb.HistoryEvent]bool{}
	askedLater := false
	for _, event := range slices.Backward(history) {
		switch _, does := classify(event); {
		case event.GetOrchestratorStarted() != nil:
			askedLater = false
		case does == asks:
			askedLater = true
		case does == fails && askedLater:
			handled[event] = true
		case does == fails:
			unhandled[event] = true
		}
	}
	dropped := unhandled
	if len(dropped) == 0 {
		dropped = handled
	}
	return slices.DeleteFunc(history, func(event *pb.HistoryEvent) bool { return dropped[event] || event.GetExecutionCompleted() != nil })
}
