package main

import (
	"slices"
	"time"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/automation"
	"github.com/perdure-dev/perdure/actors/defect"
	"github.com/perdure-dev/perdure/actors/engine"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/engine/page"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/job"
	"github.com/perdure-dev/perdure/actors/orchestration"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// An automator runs jobs and schedules on the catalog's leader. It stands in for package automation, and for the gateway.
// One that has been succeeded never learns of it: its commits just stop succeeding.
type automator struct {
	*world
	node *node
	// store is the committed state with this leader's own writes on top.
	store *kv.Memory
	core  *automation.Automation

	// uncommitted is the batch that is being committed. waiting holds what depends on the open batch.
	uncommitted []kv.Write
	committing  bool
	waiting     []func()
	alarm       time.Duration
}

// electAutomator deposes the last, whose last batch may or may not survive.
func (w *world) electAutomator(n *node) {
	if old := w.automator; old != nil && w.chance(0.5) {
		w.operations.commit(old.uncommitted)
	}
	a := &automator{world: w, node: n, store: w.operations.committed.Clone()}
	cfg := automation.Config{Zones: time.LoadLocation, UpSince: n.origin + n.bootedAt, ReceiptLifetime: 2 * time.Minute}
	a.core = automation.Open(n.clock(), cfg, a.store)
	w.automator = a
	a.tick()
}

func (a *automator) request(req *peerv1.AutomationRequest, done func(*peerv1.AutomationResponse, error)) {
	resp, err := a.core.Request(a.node.clock(), a.node.index, req)
	a.waiting = append(a.waiting, func() { done(resp, err) })
	a.tick()
}

func (a *automator) tick() {
	steps, sleep := a.core.Tick(a.node.clock(), a.node.index)
	for _, step := range steps {
		a.waiting = append(a.waiting, func() { a.carryOut(step) })
	}
	a.commit()
	at := a.now + sleep + time.Microsecond
	a.alarm = at
	a.node.on(at-a.now, func() {
		if a.alarm == at && a.automator == a {
			a.tick()
		}
	})
}

func (a *automator) commit() {
	if a.committing || len(a.waiting) == 0 && len(a.store.Writes) == 0 {
		return
	}
	released := a.waiting
	a.committing = true
	a.uncommitted = a.store.Writes
	a.store.Writes = nil
	a.waiting = nil
	a.node.on(a.node.cutFor()+a.upTo(a.network.commitTime), func() {
		if a.automator != a {
			return
		}
		a.operations.commit(a.uncommitted)
		a.uncommitted = nil
		a.committing = false
		for _, release := range released {
			release()
		}
		a.commit()
	})
}

func (a *automator) carryOut(step *automation.Step) {
	finish := func(err error) {
		step.Err = err
		a.core.Done(a.node.clock(), step)
		a.tick()
	}
	switch {
	case step.List != nil:
		a.list(step.List, finish)
	case step.Act != nil:
		a.act(step.Act, finish)
	case step.Check != nil:
		req := a.workload.request(opsHub, step.Check.ID)
		req.Op = &peerv1.ShardRequest_Get{Get: &peerv1.Get{}}
		a.node.call(req, func(resp *peerv1.ShardResponse, err error) {
			step.Check.Unfinished = resp.GetInstance() != nil && !orchestration.Finished(resp.Instance.OrchestrationStatus)
			finish(err)
		})
	case step.Terminate != nil:
		req := a.workload.telling(opsHub, step.Terminate.ID, terminating)
		req.By = step.Terminate.By
		a.node.call(req, func(_ *peerv1.ShardResponse, err error) { finish(err) })
	default:
		a.start(step.Start, finish)
	}
}

var terminating = &storev1.Message{Kind: &storev1.Message_Terminate{Terminate: &storev1.Terminate{}}}

func (a *automator) start(start *automation.Start, finish func(error)) {
	message := actors.Start(start.Event)
	message.GetStart().Reuse = &dt.OrchestrationIdReusePolicy{}
	req := a.workload.telling(opsHub, start.ID, message)
	req.StartTerms = &peerv1.StartTerms{Digest: []byte("run " + start.ID), Resent: a.defect != defect.CronReceipts}
	a.node.call(req, func(_ *peerv1.ShardResponse, err error) {
		if fault.Exists.Is(err) {
			err = nil
		}
		finish(err)
	})
}

func (a *automator) act(act *automation.Act, finish func(error)) {
	act.Errs = make([]error, len(act.Targets))
	open := len(act.Targets)
	for i, target := range act.Targets {
		req := job.Request(act.Job, target)
		req.Shard = a.catalog.ShardOf(opsHub, target.Id)
		req.RequestId = []byte(a.newID())
		if a.defect == defect.JobGuards {
			req.Guard = nil
		}
		a.node.call(req, func(_ *peerv1.ShardResponse, err error) {
			act.Errs[i] = err
			open--
			if open == 0 {
				finish(nil)
			}
		})
	}
}

// list takes small pages, so that a listing lasts through faults.
func (a *automator) list(list *automation.List, finish func(error)) {
	list.Scan.Limit = 2
	ranges := a.node.index.Shards
	var rows []*peerv1.Row
	var failure error
	open := 0
	var scan func(req *peerv1.ShardRequest)
	scan = func(req *peerv1.ShardRequest) {
		open++
		a.node.call(req, func(resp *peerv1.ShardResponse, err error) {
			if err == nil && int(resp.ShardCount) > len(ranges) {
				err = fault.Unavailable.Errorf("a shard has been split")
			}
			if err != nil {
				failure = err
			} else if rest := engine.RestOfScan(req, resp); rest != nil {
				scan(rest)
			}
			rows = slices.Concat(rows, resp.GetRows())
			open--
			if open == 0 {
				list.Found = page.Merge(rows, page.IsBackwards(list.Scan.Order))
				finish(failure)
			}
		})
	}
	for _, r := range ranges {
		scan(&peerv1.ShardRequest{Shard: r.Shard, Hub: opsHub, Op: &peerv1.ShardRequest_Scan{Scan: list.Scan}})
	}
}
