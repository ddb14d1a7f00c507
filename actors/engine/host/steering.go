package host

import (
	"slices"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/audit"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/orchestration"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// An instance remembers this many of the times that it was steered. The audit has them all.
const steeringsKept = 20

// A Cause says who has sent a message that steers. Its zero value is for any other message.
type Cause struct {
	By *storev1.Attribution
	// RestartOf is the id of the instance that a start repeats.
	RestartOf string
}

// ReceiveFrom is Receive, and also records who has steered the instance, in the audit and in the instance itself.
func (a *Actor) ReceiveFrom(cause Cause, message *storev1.Message) error {
	if cause.By == nil {
		return a.Receive(message)
	}
	before := a.stored.Record.Instance
	status := before.GetStatus()
	a.steeredBy = cause.By
	if err := a.Receive(message); err != nil {
		return err
	}
	after := a.stored.Record.Instance
	changed := after != before || after.GetStatus() != status
	replaced := changed && before != nil && !orchestration.Finished(status)
	if message.GetRestart() != nil {
		after.Steered = before.Steered
	}
	record := &storev1.AuditRecord{Time: a.runtime.now, By: cause.By, Target: a.stored.ID}
	switch verb := verbOf(message); {
	case cause.RestartOf != "":
		a.noteSteering(record, "restart", "from "+cause.RestartOf)
		record.Target = cause.RestartOf
		a.runtime.record(a.hub, record, "restart", "as "+a.stored.ID)
	case verb == "", verb == "replace" && !replaced:
	case changed:
		a.noteSteering(record, verb, originOf(message))
		a.runtime.record(a.hub, record, verb, originOf(message))
	case originOf(message) == "":
		a.runtime.record(a.hub, record, verb, "its status did not change")
	}
	return nil
}

// verbOf returns "" for a message that does not steer.
func verbOf(message *storev1.Message) string {
	switch message.Kind.(type) {
	case *storev1.Message_Terminate:
		return "terminate"
	case *storev1.Message_Suspend:
		return "suspend"
	case *storev1.Message_Resume:
		return "resume"
	case *storev1.Message_Rewind:
		return "rewind"
	case *storev1.Message_Restart:
		return "restart"
	case *storev1.Message_Start:
		return "replace"
	}
	return ""
}

// originOf returns "" unless the message passes on what was asked of an ancestor.
func originOf(message *storev1.Message) string {
	if parent := message.GetTerminate().GetParent(); parent != nil {
		return "with its parent " + parent.InstanceId
	}
	return ""
}

// passesOnSteering reports whether a message that an actor sends is part of the steering that it has just received.
func passesOnSteering(message *storev1.Message) bool {
	return message.GetTerminate() != nil || message.GetCascade() != nil
}

func (a *Actor) noteSteering(record *storev1.AuditRecord, verb, detail string) {
	s := a.stored.Record.Instance
	if s == nil || a.runtime.cfg.Actors.Level() < actors.LevelRecords {
		return
	}
	kept := s.Steered[max(0, len(s.Steered)+1-steeringsKept):]
	// The list is copied, since an answer that waits at the gate may hold it.
	s.Steered = append(slices.Clone(kept), &storev1.AuditRecord{Time: record.Time, By: record.By, Action: audit.Instance + verb, Detail: detail})
}

// record completes a record about an instance, and adds it to the audit.
func (r *Runtime) record(h *Hub, record *storev1.AuditRecord, verb, detail string) {
	if r.cfg.Actors.Level() < actors.LevelRecords {
		return
	}
	record.Action = audit.Instance + verb
	record.Detail = detail
	if hub := r.index.HubByID(h.ID); hub != nil {
		record.Hub = hub.Path()
	}
	r.cfg.Audit.Add(r.cfg.Sequence.Next(), record)
}

// CanRecord reports whether the shard has heard enough of the catalog to record a change in a hub.
func (r *Runtime) CanRecord(h *Hub) bool {
	return r.cfg.Actors.Level() >= actors.LevelRecords && r.index.HubByID(h.ID) != nil
}

// Steered returns the latest times that the instance was steered.
func (a *Actor) Steered() []*storev1.AuditRecord { return a.stored.Record.Instance.GetSteered() }

// CheckGuard refuses a job's request unless the instance is the one that the job listed, and still passes its filter.
// It reports whether what the job asks for has been done already.
func (a *Actor) CheckGuard(req *peerv1.ShardRequest) (done bool, err error) {
	s, guard, job := a.stored.Record.Instance, req.Guard, req.By.GetJob()
	switch {
	case s == nil && req.GetPurge() != nil:
		return true, nil
	case s == nil:
		return false, fault.NotFound.Errorf("it has been purged")
	case slices.ContainsFunc(s.Steered, func(r *storev1.AuditRecord) bool { return r.By.Job == job }):
		return true, nil
	case s.Created != guard.Created:
		return false, fault.NotFound.Errorf("another instance has taken its id")
	case guard.ExecutionId != "" && guard.ExecutionId != s.ExecutionId:
		return false, fault.NotFound.Errorf("it has been rewound, and is %s", orchestration.StatusName(s.Status))
	case !orchestration.Matches(s, guard.Filter):
		return false, fault.NotFound.Errorf("it no longer matches, and is %s", orchestration.StatusName(s.Status))
	}
	return false, nil
}
