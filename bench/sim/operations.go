package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/audit"
	"github.com/perdure-dev/perdure/actors/cron"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/job"
	"github.com/perdure-dev/perdure/actors/orchestration"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	cronName     = "tick"
	cronInterval = time.Second
)

var operator = audit.By("operator", "", "")

// operations is an operator with a schedule and a bulk job, in a hub that has no workers. The job restarts instances,
// which would show if it were done twice. Meanwhile the operator purges the schedule's runs, and meddles with the job's targets.
type operations struct {
	*world
	// committed is the store of the catalog's group.
	committed *kv.Memory
	// executions holds every execution that each id has had, and runs every outcome that the schedule has stored, by its due time.
	executions map[string]map[string]bool
	runs       map[int64]*storev1.CronRun

	overlap storev1.Overlap
	hasCron bool
	// wanted lists the ids that the job is to restart, taken those that it listed and another instance then took, and others the rest.
	wanted, taken, others []string
	job                   uint64
	jobPending            bool
}

func newOperations(w *world) *operations {
	return &operations{world: w, committed: kv.NewMemory(), executions: map[string]map[string]bool{}, runs: map[int64]*storev1.CronRun{}}
}

// commit applies a batch of the catalog's group.
func (o *operations) commit(writes []kv.Write) {
	o.committed.Apply(writes...)
	for _, write := range writes {
		o.digest.Write(write.Value)
		stored := new(storev1.Cron)
		if strings.HasPrefix(write.Key, kv.CronPrefix) && kv.Decode(o.committed, write.Value, stored) {
			for _, run := range stored.Runs {
				o.runs[run.Due] = run
			}
		}
	}
}

// observe sees each write that a shard commits.
func (o *operations) observe(write kv.Write) {
	record := new(storev1.Actor)
	if !strings.HasPrefix(write.Key, kv.HubKeys(opsHub).Key(kv.ActorTable)) || write.Value == nil || !kv.Decode(o.committed, write.Value, record) {
		return
	}
	id := record.Instance.Id
	isNew := o.executions[id] == nil
	if isNew {
		o.executions[id] = map[string]bool{}
	}
	isRestart := !isNew && !o.executions[id][record.Instance.ExecutionId]
	o.executions[id][record.Instance.ExecutionId] = true
	switch {
	case isNew && strings.HasPrefix(id, cronName) && o.chance(0.7):
		o.end(id, func() { o.purge(id) })
		// The next leader must then repeat the start.
		if o.faults.active && o.chance(0.2) {
			o.after(0, o.faults.moveAllocator)
		}
	case isRestart && slices.Contains(o.wanted, id):
		o.end(id, func() {}) // It passes the job's filter again.
	}
}

func (o *operations) end(id string, then func()) {
	o.workload.insist(o.workload.telling(opsHub, id, terminating), func(*peerv1.ShardResponse, error) { then() })
}

func (o *operations) purge(id string) {
	req := o.workload.request(opsHub, id)
	req.Op = &peerv1.ShardRequest_Purge{Purge: &peerv1.Purge{Targets: []*peerv1.Purge_Target{{Id: id}}}}
	o.workload.insist(req, func(*peerv1.ShardResponse, error) {})
}

// change repeats a request, under one id, until a leader has answered it.
func (o *operations) change(req *peerv1.AutomationRequest, done func(*peerv1.AutomationResponse)) {
	req.Hub = opsHub
	req.By = operator
	req.RequestId = []byte(o.newID())
	o.workload.pending++
	answered := false
	var attempt func()
	attempt = func() {
		if answered {
			return
		}
		o.after(attemptTimeout, attempt)
		a := o.automator
		if a == nil || !o.allocator.isReachable() {
			return
		}
		a.request(req, func(resp *peerv1.AutomationResponse, err error) {
			if !answered && !o.chance(o.network.loss) {
				answered = true
				o.workload.pending--
				o.note("the operator's %T gives %v", req.Op, err)
				done(resp)
			}
		})
	}
	attempt()
}

func (o *operations) begin() {
	if o.catalog.Level() < actors.LevelRecords {
		return
	}
	o.hasCron = true
	o.overlap = pick(o.agenda, storev1.Overlap_OVERLAP_ALLOW, storev1.Overlap_OVERLAP_SKIP, storev1.Overlap_OVERLAP_REPLACE)
	create := &peerv1.CronChange{Name: cronName, MayCreate: true, Orchestration: new("idle"), Spec: new("@every " + cronInterval.String()), Overlap: o.overlap}
	o.change(&peerv1.AutomationRequest{Op: &peerv1.AutomationRequest_SetCron{SetCron: create}}, func(*peerv1.AutomationResponse) {})

	o.jobPending = true
	count := o.between(6, 14)
	open := count
	for i := range count {
		id, batch := fmt.Sprint("old", i), pick(o.agenda, "bad", "bad", "bad", "good")
		if batch == "bad" {
			o.wanted = append(o.wanted, id)
		} else {
			o.others = append(o.others, id)
		}
		o.startEnded(id, batch, func() {
			open--
			if open == 0 {
				o.createJob()
			}
		})
	}
}

func (o *operations) startEnded(id, batch string, then func()) {
	start := actors.Start(&dt.ExecutionStartedEvent{Name: "idle", Tags: map[string]string{"batch": batch}})
	o.workload.insist(o.workload.telling(opsHub, id, start), func(*peerv1.ShardResponse, error) { o.end(id, then) })
}

func (o *operations) storedJob() *storev1.Job {
	stored := new(storev1.Job)
	kv.Load(o.committed, kv.Key(kv.JobPrefix, o.job), stored)
	return stored
}

func (o *operations) createJob() {
	asked := &storev1.Job{Action: job.Restart, Filter: &storev1.InstanceFilter{Tags: map[string]string{"batch": "bad"}}, Rate: pick[uint32](o.agenda, 3, 60)}
	o.change(&peerv1.AutomationRequest{Op: &peerv1.AutomationRequest_CreateJob{CreateJob: asked}}, func(resp *peerv1.AutomationResponse) {
		o.job = resp.Jobs[0].Number
		o.meddleOnceListed()
	})
}

// meddleOnceListed gives a target's id to a new instance that matches, and adds another, before it confirms the job.
func (o *operations) meddleOnceListed() {
	if o.storedJob().State != job.Ready {
		o.after(50*time.Millisecond, o.meddleOnceListed)
		return
	}
	o.others = append(o.others, "late")
	o.startEnded("late", "bad", func() {
		if len(o.wanted) == 0 {
			o.confirmJob()
			return
		}
		o.taken = o.wanted[:1]
		o.wanted = o.wanted[1:]
		o.startEnded(o.taken[0], "bad", o.confirmJob)
	})
}

func (o *operations) confirmJob() {
	o.change(&peerv1.AutomationRequest{Op: &peerv1.AutomationRequest_ConfirmJob{ConfirmJob: o.job}}, func(*peerv1.AutomationResponse) {
		o.jobPending = false
		if o.chance(0.25) {
			o.workload.later(time.Second, func() {
				o.change(&peerv1.AutomationRequest{Op: &peerv1.AutomationRequest_CancelJob{CancelJob: o.job}}, func(*peerv1.AutomationResponse) {})
			})
		}
	})
}

// stop pauses the schedule, so that all work can end.
func (o *operations) stop() {
	if o.hasCron {
		pause := &peerv1.CronChange{Name: cronName, MayChange: true, MayCreate: true, Paused: new(true), Orchestration: new("idle"), Spec: new("@every " + cronInterval.String())}
		o.change(&peerv1.AutomationRequest{Op: &peerv1.AutomationRequest_SetCron{SetCron: pause}}, func(*peerv1.AutomationResponse) {})
	}
}

func (o *operations) storedCron() *storev1.Cron {
	stored := new(storev1.Cron)
	kv.Load(o.committed, kv.Key(kv.CronPrefix, opsHub)+cronName, stored)
	return stored
}

func (o *operations) busy() error {
	if o.hasCron && (o.jobPending || !job.HasEnded(o.storedJob())) {
		return fmt.Errorf("the job has not ended: {%v}", o.storedJob())
	}
	if len(o.storedCron().Pending) > 0 {
		return errors.New("a run of the schedule has no outcome")
	}
	return nil
}

// checkCron checks that each due time has one outcome, and at most one instance, and that runs overlap only if they may.
func (o *operations) checkCron() {
	started := 0
	var last *storev1.CronRun
	for _, due := range slices.Sorted(maps.Keys(o.runs)) {
		run, want := o.runs[due], 0
		if run.State == cron.Started {
			want = 1
		}
		started += want
		if got := len(o.executions[run.InstanceId]); got != want {
			o.fail("the run {%v} has had %d instances", run, got)
		}
		if last != nil && last.State != cron.Missed && due != last.Due+cronInterval.Microseconds() {
			o.fail("the run {%v} follows {%v}", run, last)
		}
		last = run
	}
	instances, unfinished := 0, 0
	for id := range o.executions {
		if s := o.instance(id); strings.HasPrefix(id, cronName) {
			instances++
			if s != nil && !orchestration.Finished(s.Status) {
				unfinished++
			}
		}
	}
	if instances != started || unfinished > 1 && o.overlap != storev1.Overlap_OVERLAP_ALLOW {
		o.fail("the schedule has started %d runs, and has had %d instances, of which %d have not ended", started, instances, unfinished)
	}
}

func (o *operations) instance(id string) *storev1.Instance {
	record := new(storev1.Actor)
	kv.Load(o.shards[o.catalog.ShardOf(opsHub, id)].committed, kv.HubKeys(opsHub).Key(kv.ActorTable)+id, record)
	return record.Instance
}

// checkJob checks that the job has restarted each of its targets once, and nothing else, and that its counts and the audit say so.
func (o *operations) checkJob() {
	stored, restarted := o.storedJob(), 0
	for _, id := range o.wanted {
		restarts := len(o.executions[id]) - 1
		restarted += restarts
		if restarts > 1 || restarts == 0 && stored.State == job.Done || o.auditedRestarts(id) != restarts {
			o.fail("the job {%v} has restarted %s %d times, and the audit has %d", stored, id, restarts, o.auditedRestarts(id))
		}
	}
	for _, id := range slices.Concat(o.others, o.taken) {
		if o.auditedRestarts(id) > 0 {
			o.fail("the job has restarted %s, which it had not listed", id)
		}
	}
	// A job that is canceled counts as failed what it cannot find out about.
	isExact := restarted >= int(stored.Done) && restarted <= int(stored.Done+stored.Failed)
	isWhole := stored.State == job.Canceled || stored.Failed == 0 && int(stored.Skipped) == len(o.taken)
	if int(stored.Matched) != len(o.wanted)+len(o.taken) || !isExact || !isWhole {
		o.fail("the job ended as {%v}, having restarted %d of %d", stored, restarted, len(o.wanted))
	}
}

func (o *operations) auditedRestarts(id string) (count int) {
	for _, s := range o.shards {
		for _, row := range audit.Read(s.committed, &peerv1.AuditQuery{InstanceId: id, Subject: operator.Subject, Limit: 10}) {
			if row.Audit.Action == "instance.restart" && row.Audit.By.Job == o.job {
				count++
			}
		}
	}
	return count
}
