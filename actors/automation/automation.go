// Package automation runs a cluster's bulk jobs and cron schedules, as one state machine over the store of the catalog's
// group. It joins the rules in packages job and cron to that store. It has no clock, disk, socket or goroutine.
//
// Whoever drives it passes in requests, and calls Tick after anything has happened. It carries out the steps that Tick
// returns only once all writes so far have been applied, and passes each to Done. So what is stored is never behind what
// has been tried, and a new leader repeats at most the steps that were under way, which is harmless.
package automation

import (
	"time"

	"github.com/perdure-dev/perdure/actors/audit"
	"github.com/perdure-dev/perdure/actors/cron"
	"github.com/perdure-dev/perdure/actors/engine"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/engine/mail"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/resources"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	// Due times follow the time of day, which may be stepped, so it is asked for at least this often.
	longestSleep  = time.Second
	sweepInterval = 10 * time.Second
)

// Config holds what does not change while a node leads the catalog's group.
type Config struct {
	Zones cron.Zones
	// UpSince is when the node began to run, on its monotonic clock. In a server that is zero.
	UpSince time.Duration
	// ReceiptLifetime must be longer than a request may be repeated.
	ReceiptLifetime time.Duration
}

// Automation is the jobs and the schedules under one leader.
type Automation struct {
	receipts  *mail.Receipts
	jobs      *jobs
	crons     *crons
	audit     *audit.Log
	nextSweep time.Duration
}

// Open reads what a store holds. The cluster must be at level 2.
func Open(now engine.Time, cfg Config, store kv.Store) *Automation {
	receipts := mail.OpenReceipts(store, now.Monotonic, cfg.ReceiptLifetime)
	return &Automation{receipts: receipts, jobs: openJobs(store), crons: openCrons(cfg, store), audit: audit.Open(store)}
}

// A call is a request with its circumstances.
type call struct {
	*peerv1.AutomationRequest
	now   engine.Time
	hub   *resources.Hub
	audit *audit.Log
	resp  *peerv1.AutomationResponse
}

// record adds the call's change to the audit.
func (c *call) record(action, target, detail string) {
	record := &storev1.AuditRecord{Time: c.now.Wall, By: c.By, Action: action, Hub: c.hub.Path(), Target: target, Detail: detail}
	c.audit.Add(kv.Hash(string(c.RequestId)+action), record)
}

// Request answers a user, who may be told once the writes so far have been applied. A change is made at most once.
func (a *Automation) Request(now engine.Time, index *resources.Index, req *peerv1.AutomationRequest) (*peerv1.AutomationResponse, error) {
	c := &call{AutomationRequest: req, now: now, hub: index.HubByID(req.Hub), audit: a.audit, resp: new(peerv1.AutomationResponse)}
	if index.Deleted(req.Hub) {
		return nil, fault.NotFound.Errorf("Task hub not found: it has been deleted")
	}
	if c.hub == nil {
		return nil, fault.Unavailable.Errorf("the catalog's leader has yet to apply the hub's creation")
	}
	if len(req.RequestId) == 0 {
		return c.resp, a.read(c)
	}
	receipt := a.receipts.Find(req.RequestId)
	if receipt == nil {
		receipt = new(storev1.Receipt)
		if err := a.change(c, receipt); err != nil {
			return nil, err
		}
		a.receipts.Save(req.RequestId, receipt)
	}
	c.resp.InstanceId = receipt.InstanceId
	a.jobs.show(c, uint64(receipt.Count))
	a.crons.show(c, req.GetSetCron().GetName())
	return c.resp, nil
}

func (a *Automation) read(c *call) error {
	switch op := c.Op.(type) {
	case *peerv1.AutomationRequest_GetJob_:
		return a.jobs.get(c, op.GetJob)
	case *peerv1.AutomationRequest_ListJobs:
		a.jobs.list(c)
	case *peerv1.AutomationRequest_GetCron:
		return a.crons.get(c, op.GetCron)
	case *peerv1.AutomationRequest_ListCrons:
		a.crons.list(c)
	default:
		return errUnknownRequest
	}
	return nil
}

var errUnknownRequest = fault.Unavailable.Errorf("the catalog's leader runs a release that does not know this request")

// change notes in the receipt the number of a job, or the id of a run.
func (a *Automation) change(c *call, receipt *storev1.Receipt) (err error) {
	var number uint64
	switch op := c.Op.(type) {
	case *peerv1.AutomationRequest_CreateJob:
		number, err = a.jobs.create(c, op.CreateJob)
	case *peerv1.AutomationRequest_ConfirmJob:
		number, err = op.ConfirmJob, a.jobs.confirm(c, op.ConfirmJob)
	case *peerv1.AutomationRequest_CancelJob:
		number, err = op.CancelJob, a.jobs.cancel(c, op.CancelJob)
	case *peerv1.AutomationRequest_SetCron:
		err = a.crons.set(c, op.SetCron)
	case *peerv1.AutomationRequest_DeleteCron:
		err = a.crons.delete(c, op.DeleteCron)
	case *peerv1.AutomationRequest_RunCron:
		receipt.InstanceId, err = a.crons.runNow(c, op.RunCron)
	default:
		err = errUnknownRequest
	}
	receipt.Count = uint32(number)
	return err
}

// Tick returns the steps that are due, and how long it can do without another call if nothing happens.
func (a *Automation) Tick(now engine.Time, index *resources.Index) (steps []*Step, sleep time.Duration) {
	a.sweep(now, index)
	t := &tick{now: now, index: index, sleep: longestSleep}
	a.jobs.tick(t)
	a.crons.tick(t)
	return t.steps, t.sleep
}

// sweep deletes old receipts, and the old records of the group's audit, whoever wrote them.
func (a *Automation) sweep(now engine.Time, index *resources.Index) {
	if now.Monotonic < a.nextSweep {
		return
	}
	a.receipts.Expire(now.Monotonic)
	if !a.audit.Expire(now.Wall, index.AuditRetention()) {
		a.nextSweep = now.Monotonic + sweepInterval
	}
}

// Done takes a step that has its outcome.
func (a *Automation) Done(now engine.Time, step *Step) { step.done(now) }

// A tick gathers what is due.
type tick struct {
	now   engine.Time
	index *resources.Index
	steps []*Step
	sleep time.Duration
}

func (t *tick) wakeIn(span time.Duration) { t.sleep = max(min(t.sleep, span), 0) }

// A pace says when a job or a schedule may take its next step. It has one at a time.
type pace struct {
	busy      bool
	notBefore time.Duration
	// backOff is the last pause after a failure, or zero.
	backOff time.Duration
}

const (
	shortestBackOff = 50 * time.Millisecond
	longestBackOff  = 2 * time.Second
)

func (p *pace) allows(t *tick) bool {
	if !p.busy && p.notBefore > t.now.Monotonic {
		t.wakeIn(p.notBefore - t.now.Monotonic)
	}
	return !p.busy && p.notBefore <= t.now.Monotonic
}

// begin adds a step to a tick. Its outcome goes to a function that reports whether it must be tried again.
func (p *pace) begin(t *tick, step *Step, take func(now engine.Time) (again bool)) {
	p.busy = true
	t.steps = append(t.steps, step)
	step.done = func(now engine.Time) {
		p.busy = false
		if !take(now) {
			p.backOff = 0
			return
		}
		p.backOff = min(max(2*p.backOff, shortestBackOff), longestBackOff)
		p.notBefore = max(p.notBefore, now.Monotonic+p.backOff)
	}
}
