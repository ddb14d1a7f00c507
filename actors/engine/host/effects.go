package host

import (
	"encoding/binary"
	"encoding/hex"
	"iter"
	"math"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/defect"
	"github.com/perdure-dev/perdure/actors/engine/queue"
	"github.com/perdure-dev/perdure/actors/engine/state"
	"github.com/perdure-dev/perdure/actors/engine/timer"
	"github.com/perdure-dev/perdure/actors/orchestration"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// Actor is one id of a hub, and the host of its rules. It is valid until the batch is sealed.
type Actor struct {
	runtime *Runtime
	hub     *Hub
	stored  *state.Actor
	// steeredBy is set while the actor takes a message that steers it.
	steeredBy *storev1.Attribution
}

// effects implements orchestration.Host and entity.Host, whose comments say what each method does.
type effects Actor

func (a *Actor) effects() *effects { return (*effects)(a) }
func (e *effects) actor() *Actor   { return (*Actor)(e) }

func (e *effects) Now() int64                          { return e.runtime.now }
func (e *effects) Level() uint32                       { return e.runtime.cfg.Actors.Level() }
func (e *effects) Inbox() actors.Inbox                 { return &e.stored.Inbox }
func (e *effects) HolderInbox() actors.Inbox           { return &e.stored.HolderInbox }
func (e *effects) Links() orchestration.Links          { return e.stored.Links() }
func (e *effects) History() iter.Seq[*pb.HistoryEvent] { return e.stored.History.Events() }
func (e *effects) HistoryBytes() uint64                { return e.stored.Record.HistoryBytes }
func (e *effects) Record(events []*pb.HistoryEvent)    { e.stored.History.Append(events) }
func (e *effects) UndoRewrite()                        { e.stored.History.UndoRewrite() }

func (e *effects) Rewrite(mark *pb.HistoryEvent, history []*pb.HistoryEvent) {
	e.stored.History.Rewrite(mark, history)
}

func (e *effects) TakeSlice(index uint32) []*pb.OrchestratorAction { return e.stored.TakeSlice(index) }

func (e *effects) NewID() string {
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:8], e.runtime.cfg.Random.Uint64())
	binary.BigEndian.PutUint64(raw[8:], e.runtime.cfg.Random.Uint64())
	return hex.EncodeToString(raw[:])
}

func (e *effects) Send(target string, message *storev1.Message) {
	if e.runtime.cfg.Defect == defect.LockRelease && e.stored.Record.Instance.GetStatus() == orchestration.Terminated && message.GetEntity() != nil {
		return
	}
	envelope := &storev1.Envelope{Hub: e.hub.ID, Target: target, Message: message}
	if passesOnSteering(message) {
		envelope.By = e.steeredBy
	}
	e.runtime.sent = append(e.runtime.sent, envelope)
}

// Remind ties an orchestration's reminders to its run. An entity's outlive its state.
func (e *effects) Remind(at int64, message *storev1.Message) {
	t := &storev1.Timer{Target: e.stored.ID, Message: message}
	if actors.ForEntity(message) {
		t.Footprint = e.hub.Charge(message)
	} else {
		t.Owner = e.stored.Record.Run
		e.stored.Record.Timers++
	}
	e.runtime.setTimer(e.hub, at, e.runtime.cfg.Sequence.Next(), t)
}

func (e *effects) Quiet() {
	e.cancelTimers()
	e.stored.DropSlices()
	e.actor().advanceVersion()
}

func (e *effects) Reset() {
	e.Quiet()
	e.stored.Inbox.Clear()
	e.stored.History.Drop()
	e.stored.BeginRun()
}

func (e *effects) ResetBefore(count int, first func() []*storev1.Mail) bool {
	if !e.stored.Inbox.CanPrepend(count) {
		return false
	}
	e.Quiet()
	e.stored.History.Drop()
	e.stored.BeginRunKeepingInbox()
	e.stored.Inbox.Prepend(first())
	return true
}

func (e *effects) Schedule(request *pb.ActivityRequest) {
	instance := e.stored.Record.Instance
	version := request.Version
	if version == nil {
		version = instance.Version
	}
	route := queue.NewRoute(e.hub.ID, queue.Activity, request.Name, version.GetValue(), request.Tags)
	seq := e.runtime.cfg.Sequence.Next()
	ticket, lane := e.runtime.enqueue(e.hub, route, request.Tags, e.stored.ID, seq)
	e.hub.AddActivity(e.stored.ID, seq, &storev1.Activity{
		Request: request, Route: lane.Proto, Ticket: ticket, InstanceCreated: instance.Created, Footprint: e.hub.Charge(request),
	})
	e.stored.Record.Activities++
}

func (e *effects) Activities() iter.Seq[*pb.ActivityRequest] {
	return func(yield func(*pb.ActivityRequest) bool) {
		for _, activity := range e.stored.Activities() {
			if !yield(activity.Request) {
				return
			}
		}
	}
}

// cancelsAtOnce returns how many activities or timers one step may delete. The rest are left to a cancellation.
func (e *effects) cancelsAtOnce() int {
	if e.runtime.canSlice() {
		return sliceItems
	}
	return math.MaxInt
}

func (e *effects) CancelActivities(inherited bool) {
	record := e.stored.Record
	kept, dropped := uint32(0), 0
	// Those of earlier holders of the id come first.
	for seq, activity := range e.stored.Activities() {
		if !inherited && activity.InstanceCreated != record.Instance.Created {
			kept++
			continue
		}
		if dropped == e.cancelsAtOnce() {
			e.beginCancellation(&storev1.Cancellation{Id: e.stored.ID, From: seq})
			break
		}
		e.runtime.dropActivity(e.hub, e.stored.ID, seq, activity)
		dropped++
	}
	record.Activities = kept
}

func (e *effects) cancelTimers() {
	record := e.stored.Record
	if record.Timers == 0 {
		return
	}
	if _, more := e.hub.timers.CancelOwned(record.Run, math.MaxUint64, timer.ID{}, e.cancelsAtOnce()); more {
		e.beginCancellation(&storev1.Cancellation{Id: e.stored.ID, TimerOwner: record.Run})
	}
	record.Timers = 0
}

func (e *effects) beginCancellation(cancellation *storev1.Cancellation) {
	e.hub.BeginCancellation(cancellation)
	e.runtime.nextDue = 0
}
