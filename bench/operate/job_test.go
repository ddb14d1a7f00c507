package operate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/perdure-dev/perdure/bench/harness"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func (s *site) awaitJob(id, what string, check func(*adminv1.Job) bool) (job *adminv1.Job) {
	s.t.Helper()
	harness.Eventually(s.t, "job "+id+" to be "+what, func() error {
		found, err := s.node.Admin().GetJob(s.ctx, &adminv1.GetJobRequest{Hub: s.hub, Id: id})
		job = found.GetJob()
		return holds(err == nil && check(job), "{%v}, %v", job, err)
	})
	return job
}

func (s *site) awaitState(id string, state adminv1.JobState) *adminv1.Job {
	s.t.Helper()
	return s.awaitJob(id, state.String(), func(job *adminv1.Job) bool { return job.State == state })
}

func TestEveryActionWorksOnAFilter(t *testing.T) {
	s := newSite(t)
	s.startMany(20, "a", "wait")
	s.startMany(5, "b", "wait")
	s.startMany(10, "c", "pay")
	s.awaitCount("--status failed", 10)

	contains(t, s.cli("instance suspend --all --tag batch=a --yes"), "20 of 20 done")
	s.expectCount("--status suspended", 20)
	contains(t, s.cli("instance resume --all --id-prefix a1 --yes"), "11 of 11 done")
	contains(t, s.cli("instance terminate --all --status suspended --yes --reason", "bad deploy"), "9 of 9 done")
	contains(t, s.cli("instance show a2"), `"bad deploy"`)
	contains(t, s.cli("instance restart --all --status terminated --new-id --yes"), "9 of 9 done")
	s.expectCount("--tag batch=a", 29)

	s.mended.Store(true)
	contains(t, s.cli("instance rewind --all --error-type Error --yes"), "10 of 10 done")
	s.awaitCount("--name pay --status completed", 10)
	contains(t, s.cli("instance purge --all --yes"), "19 of 19 done")
	s.expectCount("", 25)
	contains(t, s.cli("instance purge --all --yes"), "No instance matches")
	if jobs := strings.Count(s.cli("job list"), " done "); jobs != 6 {
		t.Errorf("%d jobs are listed as done", jobs)
	}
}

func TestABulkCommandThatIsNotClearChangesNothing(t *testing.T) {
	s := newSite(t)
	s.startMany(3, "a", "wait")
	s.startMany(2, "b", "echo")
	s.awaitCount("--status completed", 2)
	for line, cause := range map[string]string{
		"terminate --name wait":                    "needs --all",
		"terminate a1 --name wait":                 "needs --all",
		"purge --before 0s --name other":           "needs --all",
		"purge --status completed":                 "give one of an id, --before and --all",
		"terminate":                                "ID is missing",
		"terminate a1 --all":                       "either an id or --all",
		"terminate --all":                          "3 instances in the hub",
		"terminate --all --yes --name=":            "would match every instance",
		"terminate --all --yes --tag batch=":       "has no value",
		"terminate --all --yes --status failed":    "not to failed ones",
		"terminate --all --yes --error-type Error": "have not finished",
		"purge --all --yes --status running":       "not to running ones",
		"suspend --all --yes --rate 0":             "at least 1",
	} {
		s.expectRefusal(cause, "instance "+line)
	}
	s.expectRefusal("has no job 999999", "job cancel 999999")
	s.expectCount("--status pending,running", 3)
	s.expectCount("", 5)
	if list := s.cli("job list"); strings.Contains(list, "terminate") {
		t.Errorf("a job that was not confirmed is left:\n%s", list)
	}
	contains(t, s.cli("instance purge --before 0s --status completed"), "Purged 2.")
}

func TestAJobTouchesOnlyWhatMatchedAndStillMatches(t *testing.T) {
	s := newSite(t)
	s.startMany(4, "a", "wait")
	s.startMany(1, "loop", "loop")
	s.awaitCount("--status running", 5)
	created, err := s.node.Admin().CreateJob(s.ctx, &adminv1.CreateJobRequest{
		Hub: s.hub, Action: adminv1.JobAction_JOB_ACTION_TERMINATE, Filter: &adminv1.InstanceFilter{},
	})
	harness.Check(t, err)
	id := created.Job.Id
	s.awaitState(id, adminv1.JobState_JOB_STATE_READY)

	s.startMany(1, "later", "wait")
	for _, finished := range []string{"a0", "a1"} {
		harness.Check(t, s.Raise(s.ctx, finished, "go", ""))
		harness.Output(t, s.Client, finished)
	}
	harness.Check(t, s.Start(s.ctx, "a1", "wait", ""))
	harness.Check(t, s.Raise(s.ctx, "loop0", "go", "again"))
	harness.Eventually(t, "another execution", func() error {
		state, err := s.Get(s.ctx, "loop0")
		return holds(state.GetInput().GetValue() == "again", "%v", err)
	})
	_, err = s.node.Admin().ConfirmJob(s.ctx, &adminv1.ConfirmJobRequest{Hub: s.hub, Id: id})
	harness.Check(t, err)

	contains(t, s.cli("job show --wait", id), "3 of 5 done, 2 skipped, 0 failed", "no longer matches, and is COMPLETED", "another instance has taken its id")
	s.expectCount("--status terminated", 3)
	s.expectCount("--status pending,running", 2)
}

func TestFamiliesAreSteeredThroughTheirParents(t *testing.T) {
	s := newSite(t)
	harness.Check(t, s.Start(s.ctx, "failing", "parent", "pay"))
	harness.Check(t, s.Start(s.ctx, "waiting", "parent", "wait"))
	s.awaitCount("--status failed", 2)
	s.awaitCount("--status running", 2)

	s.mended.Store(true)
	contains(t, s.cli("instance restart --all --status failed --yes"), "1 of 1 done")
	s.awaitCount("--status completed", 2)
	contains(t, s.cli("instance terminate --all --name parent --recursive --yes"), "1 of 1 done")
	s.awaitCount("--status terminated", 2)
	contains(t, s.cli("instance history waiting-child"), "instance.terminate", "with its parent waiting, by job")
	contains(t, s.cli("instance purge --all --name parent --recursive --yes"), "2 of 2 done")
	s.expectCount("", 0)
}

func TestAJobListsWhatItCouldNotDo(t *testing.T) {
	s := newSite(t)
	s.startMany(3, "a", "unknown")
	s.awaitCount("--status failed", 3)
	out, err := s.try("instance rewind --all --yes")
	if err == nil || !strings.Contains(err.Error(), "could not rewind 3") {
		t.Errorf("the command ended with %v", err)
	}
	contains(t, out, "0 of 3 done, 0 skipped, 3 failed", "a2", "cannot be rewound")
}

func TestAJobSaysWhichRewindsNoWorkerHasTried(t *testing.T) {
	s := newSite(t)
	harness.Check(t, s.Start(s.ctx, "family", "parent", "pay"))
	s.awaitCount("--status failed", 2)
	s.stopWorker()
	job := new(adminv1.GetJobResponse)
	s.read(job, "instance rewind --all --name pay --yes")
	if job.Job.Done != 1 || job.Job.Untried != 1 || job.Job.Children != 1 {
		t.Errorf("the job is {%v}", job)
	}
}

func TestAJobsOwnHoldsCanBeLiftedAlone(t *testing.T) {
	s := newSite(t)
	s.startMany(4, "a", "wait")
	s.cli("instance suspend a0")
	id := s.cli("instance suspend --all --yes --no-wait")
	s.awaitState(id, adminv1.JobState_JOB_STATE_DONE)
	s.cli("instance resume a1")
	s.cli("instance suspend a1")
	contains(t, s.cli("instance resume --all --yes --job", id), "2 of 2 done")
	contains(t, s.cli("instance list --status suspended"), "a0", "a1")
}

func TestARestoreCanCancelAJob(t *testing.T) {
	t.Parallel()
	s := openSite(t, "orders", harness.StartNode(t))
	s.startMany(300, "a", "wait")
	id := s.cli("instance terminate --all --rate 1 --yes --no-wait")
	archive, node := t.TempDir()+"/backup", harness.NewNode(t, "restored")
	run(t, s.node, "backup "+archive)
	_, err := harness.CLI(t, "restore", archive, "--data-dir", node.DataDir, "--cancel-jobs")
	harness.Check(t, err)
	node.Start()
	s.node = node
	if job := s.awaitState(id, adminv1.JobState_JOB_STATE_CANCELED); s.count("--status terminated") > int(job.Done)+1 {
		t.Errorf("the job {%v} went on", job)
	}
}

func TestAJobThatIsCanceledSaysHowFarItCame(t *testing.T) {
	s := newSite(t)
	s.startMany(300, "a", "wait")
	id := s.cli("instance terminate --all --rate 2 --yes --no-wait")
	s.awaitJob(id, "under way", func(job *adminv1.Job) bool { return job.Done > 0 })
	job := new(adminv1.Job)
	s.read(job, "job cancel "+id)
	if job.State != adminv1.JobState_JOB_STATE_CANCELED || job.Done == job.Matched {
		t.Errorf("the job is {%v}", job)
	}
	s.expectCount("--status terminated", int(job.Done))
}

func TestAJobsStartsAreAdmittedAsAClientsAre(t *testing.T) {
	t.Parallel()
	node := harness.StartNode(t, "--storage-per-cu", "1")
	s := openSite(t, "orders", node)
	s.startMany(3, "a", "echo")
	s.awaitCount("--status completed", 3)
	_, err := node.CLI("scheduler", "update", "default", "--capacity", "1")
	harness.Check(t, err)
	s.cli("cron create hourly echo --at @hourly")
	harness.Eventually(t, "the store to be full", func() error { return holds(s.Start(s.ctx, "", "wait", "") != nil, "a start was taken") })
	s.expectRefusal("the run was refused", "cron run hourly")

	id := s.cli("instance restart --all --id-prefix a --name echo --yes --no-wait")
	if job := s.awaitJob(id, "waiting", func(job *adminv1.Job) bool { return job.Cause != "" }); job.Done > 0 {
		t.Errorf("the job is {%v}", job)
	}
	_, err = node.CLI("scheduler", "update", "default", "--capacity", "none")
	harness.Check(t, err)
	contains(t, s.cli("job show --wait", id), "3 of 3 done")
}

func TestAJobRestartsEachInstanceOnceThroughElectionsASplitAndABackup(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, "--shards", "2")
	s := openSite(t, "orders", cluster.Nodes...)
	const count = 400
	s.startMany(count, "order", "pay")
	s.awaitCount("--status failed", count)

	// They fail again, and so match again, while the job goes on.
	id := s.cli("instance restart --all --status failed --rate 60 --yes --no-wait")
	done := uint32(0)
	for _, group := range []string{"catalog", "shard-0"} {
		done = s.awaitJob(id, "further", func(job *adminv1.Job) bool { return job.Done > done || job.Done == count }).Done
		s.killLeaderOf(cluster, group).Start()
	}
	restored := s.restored()
	cluster.AwaitSettled()
	s.split()

	for _, at := range []*site{s, restored} {
		if job := at.awaitState(id, adminv1.JobState_JOB_STATE_DONE); job.Done != count {
			t.Errorf("the job is {%v}", job)
		}
		records := slices.DeleteFunc(readAudit(t, at.node), func(r record) bool { return r.Action != "instance.restart" })
		restarts := map[string]int{}
		for _, r := range records {
			restarts[r.Target]++
		}
		for i := range count {
			if got := restarts[fmt.Sprint("order", i)]; got != 1 {
				t.Errorf("order%d was restarted %d times on %s", i, got, at.node.Name)
			}
		}
	}
}
