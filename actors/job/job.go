// Package job holds the rules of a bulk operation.
//
// A job first lists the instances that pass its filter, as its targets. It then acts on those alone, each under a guard
// that the instance's shard checks. An instance remembers the job that has steered it, so a request may be repeated.
package job

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/orchestration"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// The actions.
const (
	Terminate = storev1.JobAction_JOB_ACTION_TERMINATE
	Suspend   = storev1.JobAction_JOB_ACTION_SUSPEND
	Resume    = storev1.JobAction_JOB_ACTION_RESUME
	Rewind    = storev1.JobAction_JOB_ACTION_REWIND
	Restart   = storev1.JobAction_JOB_ACTION_RESTART
	Purge     = storev1.JobAction_JOB_ACTION_PURGE
)

// The states.
const (
	Listing   = storev1.JobState_JOB_STATE_LISTING
	Ready     = storev1.JobState_JOB_STATE_READY
	Running   = storev1.JobState_JOB_STATE_RUNNING
	Canceling = storev1.JobState_JOB_STATE_CANCELING
	Done      = storev1.JobState_JOB_STATE_DONE
	Canceled  = storev1.JobState_JOB_STATE_CANCELED
)

// Rates are in instances a second.
const (
	DefaultRate = 1000
	HighestRate = 100_000
	// MostTargets bounds a job, since every node stores its list.
	MostTargets = 2_000_000
)

var (
	liveStatuses     = []pb.OrchestrationStatus{orchestration.Pending, orchestration.Running, orchestration.Suspended}
	finishedStatuses = []pb.OrchestrationStatus{orchestration.Completed, orchestration.Failed, orchestration.Terminated}

	// appliesTo gives the statuses on which each action has an effect.
	appliesTo = map[storev1.JobAction][]pb.OrchestrationStatus{
		Terminate: liveStatuses,
		Suspend:   {orchestration.Pending, orchestration.Running},
		Resume:    {orchestration.Suspended},
		Rewind:    {orchestration.Failed},
		Restart:   finishedStatuses,
		Purge:     finishedStatuses,
	}
)

// Verb returns an action as users type it.
func Verb(action storev1.JobAction) string {
	return strings.ToLower(strings.TrimPrefix(action.String(), "JOB_ACTION_"))
}

// New checks what a user asks for, and returns the job that does it.
func New(asked *storev1.Job, now int64) (*storev1.Job, error) {
	if err := check(asked); err != nil {
		return nil, err
	}
	j := &storev1.Job{
		Action: asked.Action, Filter: proto.CloneOf(asked.Filter), Recursive: asked.Recursive, NewId: asked.NewId,
		Rate: cmp.Or(asked.Rate, DefaultRate), Confirmed: asked.Confirmed, State: Listing, Created: now,
	}
	if len(j.Filter.Statuses) == 0 {
		j.Filter.Statuses = appliesTo[j.Action]
	}
	// A parent that is restarted starts its children again, so they would run twice.
	j.Filter.TopLevel = j.Action == Restart
	return j, nil
}

func check(j *storev1.Job) error {
	statuses := appliesTo[j.Action]
	switch {
	case statuses == nil:
		return fault.Invalid.Errorf("the field action must say what to do")
	case j.Filter == nil:
		return fault.Invalid.Errorf("a job needs a filter; an empty one passes every instance")
	case j.Rate > HighestRate:
		return fault.Invalid.Errorf("a job's rate is at most %d instances a second", HighestRate)
	case j.Recursive && j.Action != Terminate && j.Action != Purge:
		return fault.Invalid.Errorf("only a termination or a purge can be recursive")
	case j.NewId && j.Action != Restart:
		return fault.Invalid.Errorf("only a restart can give new ids")
	case actsOnLive(j) && (orchestration.BoundsFinish(j.Filter) || j.Filter.ErrorType != ""):
		return fault.Invalid.Errorf("%s applies to instances that have not finished, which have no error or time of finishing", Verb(j.Action))
	}
	for _, status := range j.Filter.Statuses {
		if !slices.Contains(statuses, status) {
			return fault.Invalid.Errorf("%s applies to instances that are %s, and not to %s ones", Verb(j.Action), describe(statuses...), describe(status))
		}
	}
	return nil
}

func actsOnLive(j *storev1.Job) bool { return !orchestration.Finished(appliesTo[j.Action][0]) }

func describe(statuses ...pb.OrchestrationStatus) string {
	names := make([]string, len(statuses))
	for i, status := range statuses {
		names[i] = strings.ToLower(orchestration.StatusName(status))
	}
	return strings.Join(names, " or ")
}

// HasEnded reports whether a job will do nothing more.
func HasEnded(j *storev1.Job) bool { return j.State == Done || j.State == Canceled }
