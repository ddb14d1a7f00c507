package admin

import (
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/actors/orchestration"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// notesOf tells what is on record about an actor beside its state and its history.
func notesOf(found *peerv1.Inspection) (notes []*adminv1.Note) {
	add := func(kind adminv1.NoteKind, at *timestamppb.Timestamp, text string) {
		notes = append(notes, &adminv1.Note{Kind: kind, Time: at, Text: text})
	}
	s := found.Actor.Instance
	for _, rewind := range s.GetRewinds() {
		text := fmt.Sprintf("Rewound%s from the failure %q.", because(rewind.Reason), rewind.Failure)
		if rewind.Refusal != "" {
			text = fmt.Sprintf("A rewind%s was undone: %s.", because(rewind.Reason), rewind.Refusal)
		}
		add(adminv1.NoteKind_NOTE_KIND_REWIND, actors.Timestamp(rewind.Time), text)
	}
	if found.UnlistedReceived > 0 {
		add(adminv1.NoteKind_NOTE_KIND_EVENT, nil, fmt.Sprintf("Events of %d other names came earlier; see the history.", found.UnlistedReceived))
	}
	for _, event := range found.Received {
		text := fmt.Sprintf("The event %q came.", event.Name)
		if event.Count > 1 {
			text = fmt.Sprintf("The event %q came, the last of %d.", event.Name, event.Count)
		}
		add(adminv1.NoteKind_NOTE_KIND_EVENT, event.Last, text)
	}
	if event := found.Suspension; event != nil {
		add(adminv1.NoteKind_NOTE_KIND_SUSPENSION, event.Timestamp, "Suspended"+because(event.GetExecutionSuspended().Input.GetValue())+".")
	}
	fate := "waits for the next turn"
	if s.GetStatus() == orchestration.Suspended {
		fate = "is held until the instance is resumed"
	} else if orchestration.Finished(s.GetStatus()) {
		fate = "was not taken before the instance ended"
	}
	for _, event := range found.Untaken {
		if what := describeUntaken(event); what != "" {
			add(adminv1.NoteKind_NOTE_KIND_UNTAKEN, event.Timestamp, what+" "+fate+".")
		}
	}
	if all, shown := found.Actor.Inbox.GetCount(), uint64(len(found.Untaken)); shown > 0 && all > shown {
		add(adminv1.NoteKind_NOTE_KIND_UNTAKEN, nil, fmt.Sprintf("%d more events and results have not been taken.", all-shown))
	}
	for _, signal := range found.Actor.Entity.GetFailedSignals() {
		add(adminv1.NoteKind_NOTE_KIND_FAILED_SIGNAL, actors.Timestamp(signal.Time), fmt.Sprintf("The signaled operation %q failed: %s", signal.Operation, signal.Failure))
	}
	return notes
}

func because(reason string) string {
	if reason == "" {
		return ""
	}
	return fmt.Sprintf(" (%q)", reason)
}

// describeUntaken returns "" for an event that the status already tells of.
func describeUntaken(event *pb.HistoryEvent) string {
	switch e := event.EventType.(type) {
	case *pb.HistoryEvent_EventRaised:
		if data := e.EventRaised.Input.GetValue(); data != "" {
			return fmt.Sprintf("The event %q, with %s,", e.EventRaised.Name, limit.Clip(data, limit.IDChars))
		}
		return fmt.Sprintf("The event %q", e.EventRaised.Name)
	case *pb.HistoryEvent_TaskCompleted:
		return fmt.Sprintf("The result of activity %d", e.TaskCompleted.TaskScheduledId)
	case *pb.HistoryEvent_TaskFailed:
		return fmt.Sprintf("The failure of activity %d", e.TaskFailed.TaskScheduledId)
	case *pb.HistoryEvent_SubOrchestrationInstanceCompleted:
		return fmt.Sprintf("The result of child %d", e.SubOrchestrationInstanceCompleted.TaskScheduledId)
	case *pb.HistoryEvent_SubOrchestrationInstanceFailed:
		return fmt.Sprintf("The failure of child %d", e.SubOrchestrationInstanceFailed.TaskScheduledId)
	case *pb.HistoryEvent_TimerFired:
		return fmt.Sprintf("The firing of timer %d", e.TimerFired.TimerId)
	case *pb.HistoryEvent_EntityOperationCompleted, *pb.HistoryEvent_EntityOperationFailed, *pb.HistoryEvent_EntityLockGranted:
		return "An entity's answer"
	}
	return ""
}
