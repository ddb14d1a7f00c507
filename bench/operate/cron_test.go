package operate

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

const runLayout = "20060102T150405Z"

func (s *site) awaitRun(name, what string, check func(*adminv1.CronRun) bool) (runs []*adminv1.CronRun) {
	s.t.Helper()
	harness.Eventually(s.t, "a run that is "+what, func() error {
		found, err := s.node.Admin().GetCron(s.ctx, &adminv1.GetCronRequest{Hub: s.hub, Name: name})
		runs = found.GetCron().GetRuns()
		return holds(slices.ContainsFunc(runs, check), "%v, %v", runs, err)
	})
	return runs
}

func (s *site) awaitRunFromNow(name string) {
	s.t.Helper()
	now := time.Now()
	s.awaitRun(name, "new", func(run *adminv1.CronRun) bool {
		return run.Outcome == adminv1.CronOutcome_CRON_OUTCOME_STARTED && run.Due.AsTime().After(now)
	})
}

func TestAScheduleIsShownChangedRunAndDeleted(t *testing.T) {
	s := newSite(t)
	contains(t, s.cli("cron create Nightly echo --time-zone Asia/Kolkata --tag kind=night --input", `{"full":true}`, "--at", "30 2 29 2 *"), "-02-29T02:30:00+05:30")
	id := s.cli("cron run nightly")
	if output := harness.Output(t, s.Client, id); output != `{"full":true}` || !strings.HasPrefix(id, "Nightly-") {
		t.Errorf("%s gave %s", id, output)
	}
	s.expectCount("--tag kind=night", 1)
	contains(t, s.cli("cron update nightly wait --overlap Skip"), "Asia/Kolkata", "kind=night", id, "asked for")
	running := s.cli("cron run nightly")
	s.expectRefusal("skipped: "+running+" had not ended", "cron run nightly")
	s.cli("cron update nightly --overlap replace")
	s.cli("cron run nightly")
	contains(t, s.cli("instance history", running), "perdure", "the schedule Nightly replaces it")
	contains(t, s.cli("cron pause nightly"), "paused")
	contains(t, s.cli("cron list"), "Nightly", "paused", "started")

	s.expectRefusal("exists already", "cron create nightly echo --at @daily")
	s.expectRefusal("--at is missing", "cron create other echo")
	s.expectRefusal("cannot be read", "cron create other echo --at nightly")
	s.expectRefusal("never comes due", "cron create other echo --at", "0 0 30 2 *")
	s.expectRefusal("no time zone", "cron create other echo --at @daily --time-zone Local")
	s.expectRefusal("skip, allow or replace", "cron update nightly --overlap queue")
	s.expectRefusal("no schedule", "cron update nightyl --at @daily")
	s.cli("cron delete nightly")
	s.expectRefusal("no schedule", "cron show nightly")
	s.expectCount("", 3)
}

func TestDowntimeGetsOneRun(t *testing.T) {
	t.Parallel()
	s := openSite(t, "orders", harness.StartNode(t))
	s.cli("cron create tick echo --overlap allow --at", "@every 1s")
	s.awaitRunFromNow("tick")
	s.node.Kill()
	killed := time.Now()
	harness.Eventually(t, "three due times to pass", func() error { return holds(time.Since(killed) > 3*time.Second, "not yet") })
	launched := time.Now()
	s.node.Start()
	s.awaitRunFromNow("tick")
	s.cli("cron pause tick")

	runs := s.awaitRun("tick", "a catch-up", (*adminv1.CronRun).GetCatchUp)
	catchUp := slices.IndexFunc(runs, (*adminv1.CronRun).GetCatchUp)
	if runs[catchUp+1].Outcome != adminv1.CronOutcome_CRON_OUTCOME_MISSED || runs[catchUp].Due.AsTime().Before(launched.Add(-time.Second)) {
		t.Errorf("the runs are %v", runs)
	}
	for _, due := range s.dueTimesOf("tick") {
		if due.After(killed) && due.Before(runs[catchUp].Due.AsTime()) {
			t.Errorf("the run of %v was made as well as %v", due, runs[catchUp])
		}
	}
}

// dueTimesOf returns those of a schedule's instances, in order.
func (s *site) dueTimesOf(name string) (times []time.Time) {
	s.t.Helper()
	instances, err := s.Query(s.ctx, &dt.InstanceQuery{})
	harness.Check(s.t, err)
	for _, instance := range instances {
		due, err := time.Parse(runLayout, strings.TrimPrefix(instance.InstanceId, name+"-"))
		harness.Check(s.t, err)
		times = append(times, due)
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

func TestEachDueTimeStartsOnceThroughElectionsASplitAndABackup(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, "--shards", "2")
	s := openSite(t, "orders", cluster.Nodes...)
	s.cli("cron create tick pay --overlap allow --at", "@every 1s")
	for _, group := range []string{"catalog", "shard-0", "catalog"} {
		s.awaitRunFromNow("tick")
		killed := s.killLeaderOf(cluster, group)
		s.awaitRunFromNow("tick")
		killed.Start()
		cluster.AwaitSettled()
	}
	s.split()
	restored := s.restored()
	restored.awaitRunFromNow("tick")
	s.cli("cron pause tick")

	executions := s.executionsSeen()
	times := s.dueTimesOf("tick")
	for i, due := range times {
		if want := times[0].Add(time.Duration(i) * time.Second); !due.Equal(want) {
			t.Fatalf("the run of %v is missing from %v", want, times)
		}
	}
	if executions == 0 || executions > len(times) {
		t.Errorf("%d due times have had %d executions", len(times), executions)
	}
	if records := readAudit(t, s.node, "--instance", "tick-"+times[0].Format(runLayout)); len(records) > 0 {
		t.Errorf("an ordinary start was recorded: %v", records)
	}
}
