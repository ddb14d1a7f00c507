package host

import (
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/orchestration"
	"github.com/perdure-dev/perdure/actors/resources"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// A DroppedAction is one that its target did not take, and of which the protocol cannot tell the sender.
type DroppedAction struct {
	Hub *resources.Hub
	// Kind is "event", "start" or "terminate".
	Kind  string
	Cause error
}

// deliverMessage passes a message from one actor to another, and reports it if it was an action that came to nothing.
func (r *Runtime) deliverMessage(h *Hub, envelope *storev1.Envelope) {
	target, message := envelope.Target, envelope.Message
	actor := r.Actor(h, target)
	cause := actor.ReceiveFrom(Cause{By: envelope.By}, message)
	kind := unansweredAction(message)
	if status := actor.stored.Record.Instance.GetStatus(); kind == "event" && orchestration.Finished(status) {
		cause = fault.WrongState.Errorf("the orchestration '%s' is %s", target, orchestration.StatusName(status))
	}
	if kind == "" || cause == nil {
		return
	}
	if hub := r.index.HubByID(h.ID); hub != nil {
		r.cfg.Observer.ActionDropped(DroppedAction{Hub: hub, Kind: kind, Cause: cause})
	}
}

// unansweredAction returns the kind of action for which a message stands, if its sender gets no answer, or else "".
func unansweredAction(message *storev1.Message) string {
	switch {
	case message.GetNotify().GetEvent().GetEventRaised() != nil:
		return "event"
	case message.GetStart() != nil && message.GetStart().GetEvent().GetParentInstance() == nil:
		return "start"
	case message.GetTerminate() != nil:
		return "terminate"
	}
	return ""
}
