// Package cron holds the rules of a schedule that starts an orchestration. Times are microseconds since 1970.
//
// A due time becomes a run, which is stored before anything is done for it, and so is each decision about it. A run's
// instance has an id made from the schedule's name and the time, so a new leader may repeat its start.
package cron

import (
	"slices"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/limit"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// The states of a run.
const (
	Checking  = storev1.CronRunState_CRON_RUN_STATE_CHECKING
	Replacing = storev1.CronRunState_CRON_RUN_STATE_REPLACING
	Starting  = storev1.CronRunState_CRON_RUN_STATE_STARTING
	Started   = storev1.CronRunState_CRON_RUN_STATE_STARTED
	Skipped   = storev1.CronRunState_CRON_RUN_STATE_SKIPPED
	Missed    = storev1.CronRunState_CRON_RUN_STATE_MISSED
	Refused   = storev1.CronRunState_CRON_RUN_STATE_REFUSED
)

const (
	second = int64(time.Second / time.Microsecond)
	// A due time that is taken up later than this has been missed.
	longestDelay = 60 * second
	// A run that began late gets up to this long to end before the next is skipped for it.
	overlapGrace = 5 * second
	// A next time that is further ahead than this of where it should be was set by a clock that has since been put right.
	clockSlack = 3600 * second

	runsKept       = 20
	mostPending    = 4
	causeBytes     = 400
	idLayout       = "20060102T150405Z"
	manualIDLayout = "20060102T150405.000Z"
)

// Schedule is one schedule with its times.
type Schedule struct {
	*storev1.Cron
	Times Times
}

// Advance takes up the next due time, if that has come and no run is pending. It reports whether it changed anything.
// Due times from before upSince fell in a downtime.
func (s Schedule) Advance(now, upSince int64) bool {
	if s.Paused || len(s.Pending) > 0 || s.Next == 0 {
		return false
	}
	if s.Next > now {
		return s.followClockBack(now)
	}
	if s.Next >= max(upSince, now-longestDelay) {
		s.takeUp(&storev1.CronRun{Due: s.Next, InstanceId: s.idAt(s.Next, idLayout)})
		s.Next = s.Times.Next(s.Next)
		return true
	}
	last := s.Times.Last(s.Next, now)
	if s.NoCatchUp || last > s.Next {
		s.record(&storev1.CronRun{Due: s.Next, State: Missed, Ended: now, Cause: s.describeDowntime(last)})
	}
	if !s.NoCatchUp {
		s.takeUp(&storev1.CronRun{Due: last, InstanceId: s.idAt(last, idLayout), CatchUp: true})
	}
	s.Next = s.Times.Next(last)
	return true
}

func (s Schedule) describeDowntime(last int64) string {
	if s.NoCatchUp {
		return "downtime, through the run of " + format(last, time.RFC3339)
	}
	return "downtime, up to the run of " + format(last, time.RFC3339)
}

func (s Schedule) followClockBack(now int64) bool {
	if s.Next-now <= clockSlack {
		return false
	}
	right := s.Times.Next(now)
	if s.Next-right <= clockSlack {
		return false
	}
	s.Next = right
	return true
}

func format(at int64, layout string) string { return time.UnixMicro(at).UTC().Format(layout) }

func (s Schedule) idAt(due int64, layout string) string { return s.Name + "-" + format(due, layout) }

// RunNow takes up a run that is not on the schedule, and returns its instance's id.
func (s Schedule) RunNow(now int64) (string, error) {
	if len(s.Pending) >= mostPending {
		return "", fault.Exhausted.Errorf("the schedule %s has %d runs that have yet to start; see `perdure cron show %[1]s`", s.Name, len(s.Pending))
	}
	const millisecond = second / 1000
	for _, run := range slices.Concat(s.Runs, s.Pending) {
		if run.Manual {
			now = max(now, run.Due+millisecond)
		}
	}
	run := &storev1.CronRun{Due: now, InstanceId: s.idAt(now, manualIDLayout), Manual: true}
	s.takeUp(run)
	return run.InstanceId, nil
}

func (s Schedule) takeUp(run *storev1.CronRun) {
	s.Pending = append(s.Pending, run)
	if len(s.Pending) == 1 {
		s.beginFirst()
	}
}

func (s Schedule) beginFirst() {
	run := s.Pending[0]
	run.State = Checking
	if s.LastStarted == nil || s.Overlap == storev1.Overlap_OVERLAP_ALLOW {
		run.State = Starting
	}
}

// Checked takes whether the instance of the last run has yet to end. It reports whether to wait, and look again.
func (s Schedule) Checked(now int64, unfinished bool) (wait bool) {
	run, last := s.Pending[0], s.LastStarted
	switch {
	case !unfinished:
		run.State = Starting
	case s.Overlap == storev1.Overlap_OVERLAP_REPLACE:
		run.State = Replacing
	case !run.Manual && now >= last.Ended && now < last.Ended+min(run.Due-last.Due, overlapGrace):
		return true
	default:
		s.end(now, Skipped, last.InstanceId+" had not ended")
	}
	return false
}

// Replaced notes that the instance of the last run has been terminated.
func (s Schedule) Replaced() { s.Pending[0].State = Starting }

// StartAnswered takes the answer to a start, and reports whether to wait and try again. A start that is refused for want
// of capacity is tried until the next is due.
func (s Schedule) StartAnswered(now int64, err error) (wait bool) {
	run := s.Pending[0]
	switch {
	case err == nil:
		s.end(now, Started, "")
	case fault.Exhausted.Is(err) && !run.Manual && !s.Paused && now < s.Next, !isAnswer(err):
		s.Delayed(err)
		return true
	default:
		s.end(now, Refused, err.Error())
	}
	return false
}

// isAnswer reports whether an error says that the request was refused.
func isAnswer(err error) bool {
	return !fault.Unavailable.Is(err) && !fault.Uncertain.Is(err) && !fault.Internal.Is(err)
}

// Delayed notes why the first pending run has not got further.
func (s Schedule) Delayed(cause error) { s.Pending[0].Cause = limit.Clip(cause.Error(), causeBytes) }

func (s Schedule) end(now int64, outcome storev1.CronRunState, cause string) {
	run := s.Pending[0]
	s.Pending = s.Pending[1:]
	run.State = outcome
	run.Ended = now
	run.Cause = limit.Clip(cause, causeBytes)
	s.record(run)
	if outcome == Started {
		s.LastStarted = run
	}
	if len(s.Pending) > 0 {
		s.beginFirst()
	}
}

func (s Schedule) record(run *storev1.CronRun) {
	s.Runs = append(s.Runs[max(0, len(s.Runs)+1-runsKept):], run)
}
