package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/orchestration"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// patience allows for back-offs, and for timers that were set while a clock was ahead.
const patience = 15 * time.Minute

// auditor checks, once the faults have ended, that all work ends and how it has.
type auditor struct {
	*workload
	instances map[string]*dt.OrchestrationState
}

func (w *world) audit() {
	a := &auditor{workload: w.workload}
	stages := []func(){
		a.awaitEnd, w.operations.checkCron, w.operations.checkJob,
		a.checkOrder, a.rewindFailures, a.checkSaga, a.checkInstances, a.checkEntities, a.checkBacklog, a.purgeAll,
	}
	for _, stage := range stages {
		if w.err == nil {
			stage()
		}
	}
}

// ask makes a request, and lets time pass until it has been answered.
func (a *auditor) ask(req *peerv1.ShardRequest) (resp *peerv1.ShardResponse, err error) {
	answered := false
	a.insist(req, func(r *peerv1.ShardResponse, e error) { resp, err, answered = r, e, true })
	for deadline := a.now + patience; !answered && a.err == nil; a.runUntil(a.now + 20*time.Millisecond) {
		if a.now > deadline {
			a.fail("shard %d does not answer", req.Shard)
		}
	}
	return resp, err
}

// list reads all instances or entities, in small pages.
func (a *auditor) list(hub uint64, order peerv1.Order) (rows []*peerv1.Row) {
	for _, s := range a.shards {
		scan := &peerv1.Scan{Order: order, Limit: 16, Transient: true, Payloads: true}
		for more := true; more && a.err == nil; {
			resp, _ := a.ask(&peerv1.ShardRequest{Shard: s.number, Hub: hub, Op: &peerv1.ShardRequest_Scan{Scan: scan}})
			page := resp.GetRows()
			rows = append(rows, page...)
			more = len(page) > 0 && page[len(page)-1].More
			if more {
				scan = &peerv1.Scan{Order: order, Limit: 16, Transient: true, Payloads: true, After: page[len(page)-1].Position}
			}
		}
	}
	return rows
}

func (a *auditor) readInstances() {
	a.instances = map[string]*dt.OrchestrationState{}
	for _, row := range a.list(mainHub, peerv1.Order_ORDER_CREATED) {
		if a.instances[row.Instance.InstanceId] != nil {
			a.fail("a query lists %s twice", row.Instance.InstanceId)
		}
		a.instances[row.Instance.InstanceId] = row.Instance
	}
}

func (a *auditor) ids() []string { return slices.Sorted(maps.Keys(a.instances)) }

// busy says what the cluster still has to do, from its stores and its pools.
func (a *auditor) busy() error {
	if a.pending > 0 {
		return errors.New("a request has had no answer")
	}
	if a.splitsToCome > 0 {
		return fmt.Errorf("a split has not ended: %v", a.catalog.Split)
	}
	if err := a.operations.busy(); err != nil {
		return err
	}
	for _, s := range a.shards {
		if err := busyShard(s.committed); err != nil {
			return fmt.Errorf("shard %d: %w", s.number, err)
		}
	}
	for _, n := range a.nodes {
		if !n.isHealthy() {
			return fmt.Errorf("%s is not back", n.id)
		}
	}
	for _, w := range a.workers {
		if w.hub == mainHub && (w.stream == nil || !w.stream.inPool.IsIdle()) {
			return fmt.Errorf("%s has no stream, or has a slot that is never freed", w.name)
		}
	}
	return nil
}

func busyShard(store *kv.Memory) error {
	for range kv.ScanPrefix(store, kv.OutboxPrefix) {
		return errors.New("a message waits in an outbox")
	}
	for range kv.ScanPrefix(store, kv.HeldMailPrefix) {
		return errors.New("a message is held for an actor that has moved")
	}
	hub := kv.HubKeys(mainHub)
	for range kv.ScanPrefix(store, hub.Key(kv.CancellationTable)) {
		return errors.New("a cancellation is under way")
	}
	for _, raw := range kv.ScanPrefix(store, hub.Key(kv.ActorTable)) {
		record := new(storev1.Actor)
		kv.Decode(store, raw, record)
		if s := record.Instance; s != nil && !orchestration.Finished(s.Status) {
			return fmt.Errorf("%s is %s", s.Id, orchestration.StatusName(s.Status))
		}
		if e := record.Entity; e.GetLock() != nil || e != nil && record.Inbox != nil {
			return fmt.Errorf("%s is locked or has operations waiting: %v", e.Id, e.Lock)
		}
	}
	for _, raw := range kv.ScanPrefix(store, hub.Key(kv.ActivityTable)) {
		activity := new(storev1.Activity)
		if kv.Decode(store, raw, activity) && activity.Route.Queue != parkedQueue {
			return fmt.Errorf("the activity %s has no result", activity.Request.Input.GetValue())
		}
	}
	return nil
}

func (a *auditor) awaitEnd() {
	a.await(patience, a.busy)
	// A request whose outcome is in doubt may still be on its way.
	a.runUntil(a.now + requestTimeout)
	a.await(patience, a.busy)
}

// rewindFailures mends the fragile activities, and rewinds the roots that they have failed.
func (a *auditor) rewindFailures() {
	a.app.mended = true
	a.readInstances()
	rewound := false
	for _, r := range a.roots {
		state := a.instances[r.id]
		if state.GetOrchestrationStatus() != orchestration.Failed || !strings.Contains(state.FailureDetails.GetErrorMessage(), outOfOrder) {
			continue
		}
		rewound = true
		if _, err := a.ask(a.rewinding(r.id)); err != nil {
			a.fail("%v", err)
		}
	}
	if rewound {
		a.await(patience, a.busy)
		a.readInstances()
	}
}

func (a *auditor) rewinding(id string) *peerv1.ShardRequest {
	return a.telling(mainHub, id, &storev1.Message{Kind: &storev1.Message_Rewind{Rewind: &storev1.Rewind{}}})
}

func (a *auditor) checkSaga() {
	_, err := a.ask(a.rewinding(sagaName))
	after, _ := a.ask(a.getting(sagaName))
	if !fault.WrongState.Is(err) || !proto.Equal(after.GetInstance(), a.instances[sagaName]) {
		a.fail("the rewind of a saga that had compensated gave %v, and left {%v}", err, after)
	}
}

func (a *auditor) checkInstances() {
	if finished := a.list(mainHub, peerv1.Order_ORDER_COMPLETED); len(finished) != len(a.instances) {
		a.fail("%d instances are listed by their ends, and %d by their starts", len(finished), len(a.instances))
	}
	for _, r := range a.roots {
		switch exists := a.instances[r.id] != nil; {
		case r.started == acknowledged && !exists:
			a.fail("the start of %s was acknowledged, and it does not exist", r.id)
		case r.started == refused && exists:
			a.fail("the start of %s was refused, and it exists", r.id)
		case exists:
			r.walk(func(p *program) { a.checkProgram(p, r.terminated) })
		}
	}
	for _, id := range slices.Sorted(maps.Keys(a.collectors)) {
		resp, _ := a.ask(a.getting(id))
		if output := resp.GetInstance().GetOutput().GetValue(); output != a.collectors[id] {
			a.fail("%s was sent %q and ended as {%v}", id, a.collectors[id], resp.GetInstance())
		}
	}
}

func (a *auditor) checkProgram(p *program, terminated bool) {
	state := a.instances[p.id]
	status := state.GetOrchestrationStatus()
	if terminated && (state == nil || status == orchestration.Terminated) {
		return
	}
	if status != orchestration.Completed || state.Output.GetValue() != p.output() {
		a.fail("%s ended as {%v}", p.id, state)
	}
}

// checkBacklog checks that the backlog is exactly what finished instances have left, and that a termination drops that.
func (a *auditor) checkBacklog() {
	for _, s := range a.shards {
		stored, shown := uint64(0), uint64(0)
		for range kv.ScanPrefix(s.committed, kv.HubKeys(mainHub).Key(kv.ActivityTable)) {
			stored++
		}
		survey, _ := a.ask(&peerv1.ShardRequest{Shard: s.number, Op: &peerv1.ShardRequest_Survey{Survey: &peerv1.Survey{}}})
		for _, hub := range survey.GetHubs() {
			for _, backlog := range hub.Backlogs {
				if hub.Hub == mainHub {
					shown += backlog.Waiting + backlog.Leased
				}
			}
		}
		if shown != stored {
			a.fail("shard %d has %d activities, and shows a backlog of %d", s.number, stored, shown)
		}
	}
	id := pick(a.agenda, a.ids()...)
	_, _ = a.ask(a.telling(mainHub, id, &storev1.Message{Kind: &storev1.Message_Terminate{Terminate: &storev1.Terminate{}}})) // The inspection tells.
	inspect := a.request(mainHub, id)
	inspect.Op = &peerv1.ShardRequest_Inspect{Inspect: &peerv1.Inspect{}}
	resp, _ := a.ask(inspect)
	if found := resp.GetInspection(); len(found.GetWork()) > 0 || found.GetActor().GetInstance().GetStatus() != a.instances[id].OrchestrationStatus {
		a.fail("%s had finished and was terminated, and is now {%v}", id, found)
	}
}

// purgeAll checks that purging every instance and entity leaves nothing, and that a deleted hub has left nothing.
func (a *auditor) purgeAll() {
	targets := make([][]*peerv1.Purge_Target, len(a.shards))
	ids := slices.Concat(a.ids(), logs, counters)
	a.random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	for _, id := range ids {
		shard := a.catalog.ShardOf(mainHub, id)
		targets[shard] = append(targets[shard], &peerv1.Purge_Target{Id: id})
	}
	for _, s := range a.shards {
		purge := &peerv1.ShardRequest_Purge{Purge: &peerv1.Purge{Targets: targets[s.number], Strict: true}}
		if _, err := a.ask(&peerv1.ShardRequest{Shard: s.number, Hub: mainHub, Op: purge}); err != nil {
			a.fail("a purge was refused: %v", err)
		}
	}
	a.await(time.Minute, a.leftovers)
}

func (a *auditor) leftovers() error {
	for _, s := range a.shards {
		for _, hub := range []uint64{mainHub, sideHub} {
			if hub != mainHub && !a.catalog.Deleted(hub) {
				continue
			}
			keys := kv.HubKeys(hub)
			for key := range kv.ScanPrefix(s.committed, string(keys)) {
				if key != keys.Key(kv.SizeTable) || kv.LoadNumber(s.committed, key) != 0 {
					return fmt.Errorf("shard %d still has the key %q of hub %d", s.number, key[len(keys):], hub)
				}
			}
		}
	}
	return nil
}
