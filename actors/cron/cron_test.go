package cron

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// everyTenSeconds was created at the time zero.
func everyTenSeconds(t *testing.T, change *peerv1.CronChange) Schedule {
	t.Helper()
	change.Name = "tick"
	change.Spec = new("@every 10s")
	s, err := Changed(nil, change, 0, time.LoadLocation)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// runAt does all that is due at a second, and returns how many instances that terminated.
func (s Schedule) runAt(now, upSince int64, unfinished bool) (terminated int) {
	for s.Advance(now*second, upSince*second) || len(s.Pending) > 0 {
		switch {
		case len(s.Pending) == 0:
		case s.Pending[0].State == Checking:
			if s.Checked(now*second, unfinished) {
				return terminated
			}
		case s.Pending[0].State == Replacing:
			terminated++
			s.Replaced()
		default:
			s.StartAnswered(now*second, nil)
		}
	}
	return terminated
}

func (s Schedule) expectRuns(t *testing.T, want string) {
	t.Helper()
	var runs []string
	for _, run := range s.Runs {
		runs = append(runs, fmt.Sprint(run.Due/second, " ", strings.ToLower(strings.TrimPrefix(run.State.String(), "CRON_RUN_STATE_"))))
	}
	if got := strings.Join(runs, ", "); got != want {
		t.Errorf("the runs are %s, want %s", got, want)
	}
}

func TestOverlap(t *testing.T) {
	for overlap, want := range map[storev1.Overlap]string{
		storev1.Overlap_OVERLAP_UNSPECIFIED: "10 started, 20 skipped, 30 started",
		storev1.Overlap_OVERLAP_ALLOW:       "10 started, 20 started, 30 started",
		storev1.Overlap_OVERLAP_REPLACE:     "10 started, 20 started, 30 started",
	} {
		s := everyTenSeconds(t, &peerv1.CronChange{Overlap: overlap})
		terminated := s.runAt(10, 0, false) + s.runAt(20, 0, true) + s.runAt(30, 0, false)
		s.expectRuns(t, want)
		if (terminated == 1) != (overlap == storev1.Overlap_OVERLAP_REPLACE) || s.LastStarted.InstanceId != "tick-19700101T000030Z" {
			t.Errorf("%v terminated %d, and last started {%v}", overlap, terminated, s.LastStarted)
		}
	}
}

func TestAnElectionMissesNothingAndDowntimeGetsOneRun(t *testing.T) {
	for _, c := range []struct {
		now, upSince int64
		catchUp      bool
		want         string
	}{
		{35, 0, true, "10 started, 20 started, 30 started"},
		{35, 34, true, "10 missed, 30 started"},
		{15, 14, true, "10 started"},
		{35, 34, false, "10 missed"},
		// The node has run all along, with no quorum.
		{315_360_005, 0, true, "10 missed, 315360000 started"},
	} {
		s := everyTenSeconds(t, &peerv1.CronChange{CatchUp: &c.catchUp})
		s.runAt(c.now, c.upSince, false)
		s.expectRuns(t, c.want)
	}
}

func TestARunThatBeganLateGetsTimeToEnd(t *testing.T) {
	s := everyTenSeconds(t, &peerv1.CronChange{})
	s.runAt(21, 0, true)
	s.expectRuns(t, "10 started")
	s.runAt(22, 0, false)
	s.expectRuns(t, "10 started, 20 started")
}

func TestRunsThatReplaceEachOtherCatchUpWithTheirTimes(t *testing.T) {
	s := everyTenSeconds(t, &peerv1.CronChange{Overlap: storev1.Overlap_OVERLAP_REPLACE})
	s.runAt(18, 0, true)
	s.runAt(20, 0, true)
	s.expectRuns(t, "10 started, 20 started")
}

func TestAStartWithNoCapacityIsTriedUntilTheNextIsDue(t *testing.T) {
	s := everyTenSeconds(t, &peerv1.CronChange{})
	s.Advance(10*second, 0)
	full := fault.Exhausted.Errorf("the store is full")
	if !s.StartAnswered(19*second, full) || !s.StartAnswered(25*second, fault.Uncertain.Errorf("no answer")) || s.StartAnswered(25*second, full) {
		t.Error("it gave up too early, or not at all")
	}
	s.runAt(25, 0, false)
	s.expectRuns(t, "10 refused, 20 started")
}

func TestAPauseIsNoDowntime(t *testing.T) {
	s := everyTenSeconds(t, &peerv1.CronChange{Paused: new(true)})
	s.runAt(35, 0, false)
	s, _ = Changed(s.Cron, &peerv1.CronChange{Paused: new(false)}, 35*second, time.LoadLocation)
	s.runAt(40, 0, false)
	s.expectRuns(t, "40 started")
}

func TestAClockThatWasFarAheadDoesNotStopTheSchedule(t *testing.T) {
	s := everyTenSeconds(t, &peerv1.CronChange{CatchUp: new(false)})
	s.runAt(1_000_005, 1_000_004, false)
	s.runAt(15, 0, false)
	s.runAt(20, 0, false)
	s.expectRuns(t, "10 missed, 20 started")
}
