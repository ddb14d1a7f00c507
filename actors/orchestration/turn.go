package orchestration

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/limit"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// Turn holds what is new to a worker in one work item: the time, and the events that are not in the history yet.
type Turn struct {
	Time int64
	// Mail is a prefix of the inbox. An entry with no event only prompts a turn.
	Mail []*storev1.Mail
}

// TurnTime is the time that a turn handed out now shows. It never falls, nor precedes a timer that has fired.
func TurnTime(s *storev1.Instance, now int64) int64 { return max(now, s.Clock) }

// TurnStarted is the event that opens a turn and sets the orchestration's clock.
func TurnStarted(time int64) *pb.HistoryEvent {
	return &pb.HistoryEvent{
		EventId: -1, Timestamp: actors.Timestamp(time),
		EventType: &pb.HistoryEvent_OrchestratorStarted{OrchestratorStarted: &pb.OrchestratorStartedEvent{}},
	}
}

// Events returns the turn's new events.
func (t Turn) Events() []*pb.HistoryEvent {
	events := append(make([]*pb.HistoryEvent, 0, len(t.Mail)+2), TurnStarted(t.Time))
	for _, mail := range t.Mail {
		if mail.Event != nil {
			events = append(events, mail.Event)
		}
	}
	return events
}

// processed cuts a turn just before the first event that the worker did not count.
func (t Turn) processed(count int32) Turn {
	for i, mail := range t.Mail {
		if e := mail.Event; e != nil && e.GetExecutionSuspended() == nil && e.GetExecutionResumed() == nil {
			if count <= 0 {
				return Turn{t.Time, t.Mail[:i]}
			}
			count--
		}
	}
	return t
}

// Commit applies a worker's answer to a turn. An error means that it was no answer, and the turn must be
// delivered again. An answer that cannot be stored fails the orchestration, since a replay would only repeat it.
func (a *Actor) Commit(turn Turn, response *pb.OrchestratorResponse) error {
	review := a.BeginReview(response)
	review.Check(review.actions)
	events, proceed, err := a.acceptTurn(turn, review)
	if proceed {
		events = a.carryOut(events, review.actions, review.hasInvalidCalls)
		a.endTurn(events, review.end)
	}
	return err
}

// acceptTurn is the part of a commit that comes before the actions. It returns the turn's events, and whether the actions
// are to be carried out.
func (a *Actor) acceptTurn(turn Turn, review *Review) (events []*pb.HistoryEvent, proceed bool, err error) {
	s := a.State
	response := review.response
	if response.RequiresHistory {
		return nil, false, errors.New("the worker asked for the history again")
	}
	if count := response.NumEventsProcessed; count != nil {
		turn = turn.processed(count.Value)
		if len(turn.Mail) == 0 {
			return nil, false, errors.New("the worker processed no event")
		}
	}
	if s.Trial != nil {
		if failure := failureOf(review.end, review.refusal); failure != nil {
			a.failTrial(failure)
			return nil, false, nil
		}
		a.passTrial()
	}
	events = turn.Events()
	a.noteFailedSteps(events)
	a.Host.Inbox().Pop(len(turn.Mail))
	s.Started = true
	s.Clock = max(s.Clock, turn.Time)
	a.touch()
	if s.Status == Pending {
		s.Status = Running
	}
	if review.refusal != nil {
		a.finish(events, -1, Failed, nil, limit.Refusal(review.refusal))
		return nil, false, nil
	}
	s.CustomStatus = response.CustomStatus
	// Java and Go write an empty status for none.
	if s.CustomStatus.GetValue() == "" {
		s.CustomStatus = nil
	}
	if response.OrchestrationTraceContext != nil {
		s.Span = response.OrchestrationTraceContext
	}
	return events, true, nil
}

// carryOut appends the events of actions that have passed a review.
func (a *Actor) carryOut(events []*pb.HistoryEvent, actions []*pb.OrchestratorAction, mayBeInvalid bool) []*pb.HistoryEvent {
	for _, action := range actions {
		var cause error
		if mayBeInvalid {
			cause = a.checkAction(action)
		}
		var event *pb.HistoryEvent
		if cause != nil {
			event = a.failCall(action, refusedCall(a.bareCall(action), cause))
		} else {
			event = a.act(action)
		}
		if event != nil {
			events = append(events, a.stamp(action.Id, event))
		}
	}
	return events
}

func (a *Actor) endTurn(events []*pb.HistoryEvent, end *pb.OrchestratorAction) {
	if end == nil {
		a.Host.Record(events)
	} else {
		a.complete(events, end)
	}
}

// failureOf returns what a turn fails with, or nil.
func failureOf(end *pb.OrchestratorAction, refusal error) *pb.TaskFailureDetails {
	completion := end.GetCompleteOrchestration()
	switch {
	case refusal != nil:
		return limit.Refusal(refusal)
	case completion.GetOrchestrationStatus() != Failed:
		return nil
	case completion.FailureDetails == nil:
		return limit.Failure(&pb.TaskFailureDetails{ErrorType: "OrchestrationFailed", ErrorMessage: completion.Details.GetValue()})
	}
	return limit.Failure(completion.FailureDetails)
}

func (a *Actor) complete(events []*pb.HistoryEvent, action *pb.OrchestratorAction) {
	end := action.GetCompleteOrchestration()
	switch end.OrchestrationStatus {
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_CONTINUED_AS_NEW:
		a.continueAsNew(end)
	case Completed, Failed:
		a.finish(events, action.Id, end.OrchestrationStatus, end.Result, failureOf(action, nil))
	default: // Python has no status for a cancellation.
		a.finish(events, action.Id, Terminated, end.Result, nil)
	}
}

func (a *Actor) continueAsNew(end *pb.CompleteOrchestrationAction) {
	s := a.State
	s.Continued = true
	a.releaseLocks()
	s.Input = end.Result
	s.Tags = overlay(s.Tags, end.Tags)
	s.ScheduledStart = nil
	if end.NewVersion != nil {
		s.Version = end.NewVersion
	}
	carried := slices.DeleteFunc(slices.Clone(end.CarryoverEvents), func(event *pb.HistoryEvent) bool { return event.GetEventRaised() == nil })
	if s.Status == Suspended || !a.beginBeforeBacklog(carried) {
		a.beginWithCopies(carried)
	}
}

// beginBeforeBacklog starts the next execution without moving the events that wait in the inbox, so its cost does not
// depend on their number. It reports false if the host cannot do that.
func (a *Actor) beginBeforeBacklog(carried []*pb.HistoryEvent) bool {
	return a.Host.ResetBefore(1+len(carried), func() []*storev1.Mail {
		a.renewExecution()
		mail := []*storev1.Mail{a.mailOf(a.executionStarted())}
		for _, event := range carried {
			mail = append(mail, a.mailOf(event))
		}
		return mail
	})
}

func (a *Actor) beginWithCopies(carried []*pb.HistoryEvent) {
	var suspension *pb.ExecutionSuspendedEvent
	for event := range a.inboxEvents {
		if event.GetEventRaised() != nil {
			carried = append(carried, event)
		}
		suspension = cmp.Or(event.GetExecutionSuspended(), suspension)
	}
	a.beginExecution()
	// The new execution has seen no suspension, so it is told of the one in force, and of no other.
	if a.State.Status == Suspended {
		a.State.Status = Running
		a.suspend(suspension.GetInput())
	}
	for _, event := range carried {
		a.enqueue(event)
	}
}

// overlay merges two sets of tags, in which own wins. It changes neither map, and may return one of them.
func overlay(inherited, own map[string]string) map[string]string {
	if len(own) == 0 {
		return inherited
	}
	merged := maps.Clone(own)
	for key, value := range inherited {
		if _, overridden := own[key]; !overridden {
			merged[key] = value
		}
	}
	return merged
}
