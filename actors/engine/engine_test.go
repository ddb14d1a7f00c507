package engine

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/engine/host"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/engine/mail"
	"github.com/perdure-dev/perdure/actors/engine/queue"
	"github.com/perdure-dev/perdure/actors/engine/session"
	"github.com/perdure-dev/perdure/actors/entity"
	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/actors/orchestration"
	"github.com/perdure-dev/perdure/actors/resources"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// No batch may have more writes than this, whatever the input.
const boundedWrites = 8192

// shard drives an engine by hand. It has hubs 1 and 2, and one node.
type shard struct {
	*Engine
	t          *testing.T
	number     uint32
	store      *kv.Memory
	now        Time
	node       *session.Session
	answered   map[*Call]bool
	handouts   []*peerv1.Handout
	deliveries []mail.Delivery
	// mostWrites is the size of the largest batch so far.
	mostWrites int
}

func newShard(t *testing.T) *shard { return newNumberedShard(t, 0) }

func newNumberedShard(t *testing.T, number uint32) *shard {
	s := &shard{t: t, number: number, store: kv.NewMemory(), now: Time{Wall: 1e15}, answered: map[*Call]bool{}}
	s.elect()
	return s
}

func catalogWith(split *storev1.Split) *resources.Index {
	return resources.NewIndex(&storev1.Catalog{
		Level: actors.LevelRecords, NextId: 3, Members: []*storev1.Member{{Id: "n"}}, Shards: []*storev1.ShardRange{{}}, Split: split,
		Schedulers: []*storev1.Scheduler{{Hubs: []*storev1.Hub{{Id: 1}, {Id: 2}}}},
	})
}

// elect gives the shard a new leader. The open batch must be empty.
func (s *shard) elect() {
	seq := Reserve(s.store, s.number)
	cfg := Config{
		Shard: s.number, TurnTimeout: time.Hour, Retention: host.KeepForever, ReceiptLifetime: time.Hour, WorkerMessageBytes: 4 << 20,
		Random: rand.NewPCG(seq.First(), 0),
	}
	s.Engine = Open(s.now, cfg, s.store, seq, catalogWith(nil))
	s.node = &session.Session{Node: "n"}
	s.Receive(s.now, s.node, &peerv1.NodeMessage{Attach: &peerv1.Attach{}})
}

func (s *shard) flush() {
	out := s.Flush(s.now)
	for _, call := range out.Answered {
		s.answered[call] = true
	}
	s.deliveries = append(s.deliveries, out.Deliveries...)
	for _, message := range out.Messages {
		for _, offer := range message.Body.Offers {
			s.handouts = append(s.handouts, offer.Handouts...)
		}
	}
}

// commit runs the loop for one batch.
func (s *shard) commit() {
	s.Tick(s.now)
	s.flush()
	awaited := s.Seal(s.now)
	s.mostWrites = max(s.mostWrites, len(s.store.Writes))
	s.store.Writes = nil
	if s.store.Err != nil {
		s.t.Fatal(s.store.Err)
	}
	if awaited {
		s.Applied()
	}
	s.flush()
}

func (s *shard) settle() {
	s.commit()
	for s.Sleep(s.now) == 0 {
		s.commit()
	}
}

func (s *shard) submit(req *peerv1.ShardRequest) *Call {
	call := &Call{Request: req}
	s.Request(s.now, call)
	return call
}

func (s *shard) do(req *peerv1.ShardRequest) *peerv1.ShardResponse {
	s.t.Helper()
	call := s.submit(req)
	for !s.answered[call] {
		s.commit()
	}
	if call.Err != nil {
		s.t.Fatal(call.Err)
	}
	return call.Response
}

func telling(hub uint64, id string, message *storev1.Message) *peerv1.ShardRequest {
	return &peerv1.ShardRequest{Hub: hub, Id: id, Op: &peerv1.ShardRequest_Tell{Tell: message}}
}

func starting(hub uint64, id string) *peerv1.ShardRequest {
	return telling(hub, id, actors.Start(&pb.ExecutionStartedEvent{Name: "flow"}))
}

func raising(id, name string) *peerv1.ShardRequest {
	return telling(1, id, actors.Notify("", &pb.HistoryEvent{EventType: &pb.HistoryEvent_EventRaised{EventRaised: &pb.EventRaisedEvent{Name: name}}}))
}

func (s *shard) terminate(id string) {
	s.do(telling(1, id, &storev1.Message{Kind: &storev1.Message_Terminate{Terminate: &storev1.Terminate{}}}))
}

func (s *shard) instance(id string) *pb.OrchestrationState {
	return s.do(&peerv1.ShardRequest{Hub: 1, Id: id, Op: &peerv1.ShardRequest_Get{Get: &peerv1.Get{}}}).Instance
}

// claim returns nil if the route has nothing to hand out.
func (s *shard) claim(hub uint64, kind storev1.WorkKind, name string) *peerv1.Handout {
	s.handouts = nil
	s.Receive(s.now, s.node, &peerv1.NodeMessage{Claims: []*peerv1.Claim{{Route: queue.NewRoute(hub, kind, name, "", nil).Proto(), Slots: 1}}})
	s.flush()
	if len(s.handouts) == 0 {
		return nil
	}
	return s.handouts[0]
}

func (s *shard) turn(hub uint64) (*peerv1.Token, *pb.OrchestratorRequest) {
	s.t.Helper()
	handout, item := s.claim(hub, queue.Turn, "flow"), new(pb.WorkItem)
	if err := proto.Unmarshal(handout.GetItem(), item); err != nil || handout == nil {
		s.t.Fatalf("there is no turn: %v", err)
	}
	return handout.Token, item.GetOrchestratorRequest()
}

func answering(token *peerv1.Token, actions ...*pb.OrchestratorAction) *peerv1.ShardRequest {
	result := &peerv1.Result{Token: token, Outcome: &peerv1.Result_Turn{Turn: &pb.OrchestratorResponse{Actions: actions}}}
	return &peerv1.ShardRequest{Hub: token.Hub, Op: &peerv1.ShardRequest_Result{Result: result}}
}

// run starts an instance, and answers its first turn.
func (s *shard) run(hub uint64, id string, actions ...*pb.OrchestratorAction) {
	s.do(starting(hub, id))
	token, _ := s.turn(hub)
	s.do(answering(token, actions...))
}

func many(count int, action func(id int32) *pb.OrchestratorAction) (actions []*pb.OrchestratorAction) {
	for id := range int32(count) {
		actions = append(actions, action(id))
	}
	return actions
}

func task(id int32) *pb.OrchestratorAction {
	return &pb.OrchestratorAction{Id: id, OrchestratorActionType: &pb.OrchestratorAction_ScheduleTask{ScheduleTask: &pb.ScheduleTaskAction{Name: "step"}}}
}

func timerAt(at int64) func(int32) *pb.OrchestratorAction {
	return func(id int32) *pb.OrchestratorAction {
		create := &pb.CreateTimerAction{FireAt: actors.Timestamp(at)}
		return &pb.OrchestratorAction{Id: id, OrchestratorActionType: &pb.OrchestratorAction_CreateTimer{CreateTimer: create}}
	}
}

func signal(id int32) *pb.OrchestratorAction {
	event := &pb.EntityOperationSignaledEvent{RequestId: fmt.Sprint(id), Operation: "add", TargetInstanceId: wrapperspb.String("@counter@one")}
	message := &pb.SendEntityMessageAction{EntityMessageType: &pb.SendEntityMessageAction_EntityOperationSignaled{EntityOperationSignaled: event}}
	return &pb.OrchestratorAction{Id: id, OrchestratorActionType: &pb.OrchestratorAction_SendEntityMessage{SendEntityMessage: message}}
}

func ending(end *pb.CompleteOrchestrationAction) *pb.OrchestratorAction {
	return &pb.OrchestratorAction{Id: -1, OrchestratorActionType: &pb.OrchestratorAction_CompleteOrchestration{CompleteOrchestration: end}}
}

func (s *shard) expectKeys(table string, want int) {
	s.t.Helper()
	got := 0
	for range kv.ScanPrefix(s.store, kv.HubKeys(1).Key(table)) {
		got++
	}
	if got != want {
		s.t.Errorf("the table %q has %d keys, want %d", table, got, want)
	}
}

func (s *shard) expectBoundedBatches() {
	s.t.Helper()
	if s.mostWrites > boundedWrites {
		s.t.Errorf("one batch had %d writes", s.mostWrites)
	}
}

func TestAnAnswerWaitsForItsBatchAndATurnDoesNot(t *testing.T) {
	s := newShard(t)
	start := s.submit(starting(1, "one"))
	s.turn(1)
	s.Seal(s.now)
	later := s.submit(starting(1, "two"))
	s.flush()
	if s.answered[start] {
		t.Fatal("the start was answered before its commit")
	}
	s.Applied()
	s.flush()
	if !s.answered[start] || s.answered[later] {
		t.Errorf("after one commit, the first is answered: %v, and the second: %v", s.answered[start], s.answered[later])
	}
}

func TestOnlyTheCallsOfTheSealedBatchAreInDoubtWhenItFails(t *testing.T) {
	s := newShard(t)
	sealed := s.submit(starting(1, "one"))
	s.Seal(s.now)
	s.submit(starting(1, "two"))
	if got := s.Failed(); len(got) != 1 || got[0] != sealed {
		t.Errorf("these are in doubt: %v", got)
	}
}

func TestALargeTurnAndItsTerminationGoInSlicesThroughElections(t *testing.T) {
	const count = 12_000
	s := newShard(t)
	s.run(1, "wide", append(many(count, task), many(count, timerAt(2e15))...)...)
	s.do(starting(2, "bystander"))
	if s.Sleep(s.now) != 0 {
		t.Fatal("the bystander waited for the whole turn")
	}
	s.elect()
	s.settle()
	s.expectKeys(kv.ActivityTable, count)
	s.expectKeys(kv.TimerTable, count)
	s.expectKeys(kv.SliceTable, 0)

	s.terminate("wide")
	s.elect()
	if s.claim(1, queue.Activity, "step") != nil {
		t.Error("an activity was handed out after the termination")
	}
	s.settle()
	for _, table := range []string{kv.ActivityTable, kv.WorkTable, kv.TimerTable, kv.OwnedTimerTable, kv.CancellationTable} {
		s.expectKeys(table, 0)
	}
	s.expectBoundedBatches()
}

func TestALargeTurnWithOneInvalidActionHasNoEffect(t *testing.T) {
	s := newShard(t)
	s.run(1, "wide", append(many(10*orchestration.SliceActions, task), &pb.OrchestratorAction{})...)
	s.settle()
	if state := s.instance("wide"); state.OrchestrationStatus != orchestration.Failed {
		t.Errorf("it is %v", state)
	}
	s.expectKeys(kv.ActivityTable, 0)
	s.expectKeys(kv.SliceTable, 0)
}

func TestATerminationFindsALargeTurnWhole(t *testing.T) {
	const count = 5 * orchestration.SliceActions
	s := newShard(t)
	s.run(1, "wide", many(count, signal)...)
	s.terminate("wide")
	s.settle()
	s.expectKeys(kv.InboxTable, count)
}

func TestALargeTurnEndsItsInstanceAfterAllItsActions(t *testing.T) {
	const count = 2*orchestration.SliceActions + 1
	s := newShard(t)
	end := ending(&pb.CompleteOrchestrationAction{OrchestrationStatus: orchestration.Completed})
	s.run(1, "wide", append([]*pb.OrchestratorAction{end}, many(count, task)...)...)
	s.settle()
	if state := s.instance("wide"); state.OrchestrationStatus != orchestration.Completed {
		t.Errorf("it is %v", state)
	}
	s.expectKeys(kv.ActivityTable, count)
}

func TestATurnPastTheLimitFailsAndSaysSo(t *testing.T) {
	s := newShard(t)
	one := task(0)
	s.run(1, "wide", many(limit.TurnActions+1, func(int32) *pb.OrchestratorAction { return one })...)
	if failure := s.instance("wide").FailureDetails.GetErrorMessage(); !strings.Contains(failure, "the limit is 1000000") {
		t.Errorf("the failure is %q", failure)
	}
}

func TestContinuingAsNewCostsTheSameHoweverManyEventsWait(t *testing.T) {
	const events = 12_000
	s := newShard(t)
	s.do(starting(1, "loop"))
	for i := range events {
		s.submit(raising("loop", fmt.Sprint(i)))
	}
	s.commit()
	s.mostWrites = 0
	for round := range 3 {
		token, turn := s.turn(1)
		// The turn opens with two events of its own.
		raised := turn.NewEvents[2:]
		for i, event := range raised {
			if name := event.GetEventRaised().GetName(); name != fmt.Sprint(round+i) {
				t.Fatalf("event %d of round %d is %v", i, round, event)
			}
		}
		continued := &pb.CompleteOrchestrationAction{OrchestrationStatus: pb.OrchestrationStatus_ORCHESTRATION_STATUS_CONTINUED_AS_NEW, CarryoverEvents: raised[1:]}
		s.do(answering(token, ending(continued)))
		s.elect()
	}
	s.expectKeys(kv.InboxTable, 1+events-3)
	s.expectBoundedBatches()
}

func TestOneHubsTimersDoNotHoldUpAnothers(t *testing.T) {
	s := newShard(t)
	due := s.now.Wall + 1e6
	s.run(1, "many", many(12_000, timerAt(due))...)
	s.settle()
	s.run(2, "one", timerAt(due+1)(0))
	s.now.Wall = due + 1
	s.commit()
	s.turn(2)
	s.settle()
	s.expectKeys(kv.TimerTable, 0)
	s.expectBoundedBatches()
}

func TestARefusalThatMayPassSticksToItsCallAndNotToTheClientsKey(t *testing.T) {
	s := newShard(t)
	signal := func(call uint64) error {
		tell := &peerv1.ShardRequest_Tell{Tell: entity.Signal(&pb.EntityOperationSignaledEvent{Operation: "add"})}
		sent := s.submit(&peerv1.ShardRequest{Hub: 1, Id: "@counter@a", RequestId: []byte("the client's key"), Call: call, Op: tell})
		s.settle()
		return sent.Err
	}
	s.SetFullDisk("n")
	first := signal(1)
	s.SetFullDisk("")
	if late, again, third := signal(1), signal(2), signal(3); first == nil || late == nil || again != nil || third != nil {
		t.Errorf("the call gave %v, its late repeat %v, and the client's resends %v and %v", first, late, again, third)
	}
	found := s.do(&peerv1.ShardRequest{Hub: 1, Id: "@counter@a", Op: &peerv1.ShardRequest_Inspect{Inspect: &peerv1.Inspect{}}})
	if waiting := found.Inspection.Actor.Inbox.GetCount(); waiting != 1 {
		t.Errorf("%d signals wait", waiting)
	}
}
