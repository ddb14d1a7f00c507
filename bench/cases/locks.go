package cases

import (
	"context"
	"fmt"
	"strconv"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
)

// WorkerDiesHoldingLocks kills a worker in the middle of an operation on one of four locked entities, for each of
// several holders. On the next worker every holder must finish, and new signals must run.
func WorkerDiesHoldingLocks(t harness.T, node *harness.Node, hub string, holders int) {
	client := harness.Dial(t, hub, node)
	hold := func(o *worker.Orchestration) (string, error) {
		unlock := o.Lock(lockSet(o.ID())...)
		for _, entity := range lockSet(o.ID()) {
			if _, err := o.Call(entity, "append", "call").Await(); err != nil {
				return "", err
			}
		}
		unlock()
		return "", nil
	}
	entered := make(chan string, holders)
	doomed := journalWorker(hold)
	doomed.Request = &dt.GetWorkItemsRequest{MaxConcurrentEntityWorkItems: int32(holders)}
	doomed.Entities["journal"] = func(ctx context.Context, op *worker.Operation) (string, error) {
		entered <- op.Entity
		<-ctx.Done()
		return "", ctx.Err()
	}
	kill := harness.Work(t, client, doomed)
	harness.Each(t, holders, func(i int) error { return client.Start(t.Context(), holderID(i), "Hold", "") })
	for range holders {
		harness.Receive(t, "an operation to begin", entered)
	}
	kill()

	harness.Work(t, client, journalWorker(hold))
	for i := range holders {
		harness.Output(t, client, holderID(i))
	}
	expectFree(t, client, holders, "call")
}

// LeaderDiesHoldingLocks kills a shard's leader between the grant of many locks and their release. The locks must
// outlive the leader, and then go: half by an unlock, and half because their holder ends.
func LeaderDiesHoldingLocks(t harness.T, cluster *harness.Cluster, hub string, holders int) {
	victim := cluster.Leader("shard-0")
	client := harness.Dial(t, hub, cluster.Except(victim)...)
	harness.Work(t, client, journalWorker(func(o *worker.Orchestration) (string, error) {
		unlock := o.Lock(lockSet(o.ID())...)
		o.SetStatus("granted")
		if how, _ := o.Event("release").Await(); how == "end" {
			return "", nil
		}
		unlock()
		return o.Event("never").Await()
	}))
	harness.Each(t, holders, func(i int) error { return client.Start(t.Context(), holderID(i), "Hold", "") })
	for i := range holders {
		harness.Eventually(t, "the grant to "+holderID(i), func() error {
			state, err := client.Get(t.Context(), holderID(i))
			if err == nil && state.GetCustomStatus().GetValue() != "granted" {
				return fmt.Errorf("%v", state)
			}
			return err
		})
	}

	victim.Kill()
	harness.Each(t, holders, func(i int) error {
		for _, entity := range lockSet(holderID(i)) {
			if holder, err := lockedBy(t.Context(), client, entity); err != nil {
				return err
			} else if holder != holderID(i) {
				return fmt.Errorf("after the election %s is locked by %q, want %s", entity, holder, holderID(i))
			}
		}
		return client.Raise(t.Context(), holderID(i), "release", []string{"unlock", "end"}[i%2])
	})
	expectFree(t, client, holders, "")
	cluster.Start()
}

func holderID(i int) string { return "holder-" + strconv.Itoa(i) }

func lockSet(holder string) (entities []string) {
	for _, key := range []string{"a", "b", "c", "d"} {
		entities = append(entities, "@journal@"+holder+"-"+key)
	}
	return entities
}

func journalWorker(hold worker.Orchestrator) *worker.Worker {
	return &worker.Worker{
		Orchestrators: map[string]worker.Orchestrator{"Hold": hold},
		Entities: map[string]worker.Entity{"journal": func(_ context.Context, op *worker.Operation) (string, error) {
			op.State += op.Input
			return "", nil
		}},
	}
}

// lockedBy finds an entity's holder with a query, which unlike GetEntity also sees one that has no state.
func lockedBy(ctx context.Context, client *worker.Client, entity string) (string, error) {
	var page dt.QueryEntitiesResponse
	query := &dt.EntityQuery{InstanceIdStartsWith: wrapperspb.String(entity), IncludeTransient: true}
	if err := client.Call(ctx, "QueryEntities", &dt.QueryEntitiesRequest{Query: query}, &page); err != nil || len(page.GetEntities()) == 0 {
		return "", err
	}
	return page.GetEntities()[0].GetLockedBy().GetValue(), nil
}

// expectFree signals every entity, and waits until each has run that signal once and has no lock.
func expectFree(t harness.T, client *worker.Client, holders int, before string) {
	t.Helper()
	var entities []string
	for i := range holders {
		entities = append(entities, lockSet(holderID(i))...)
	}
	harness.Each(t, len(entities), func(i int) error { return client.Signal(t.Context(), entities[i], "append", "+signal") })
	for _, id := range entities {
		harness.Eventually(t, id+" to be free", func() error {
			entity, err := client.Entity(t.Context(), id)
			if err == nil && (entity.GetSerializedState().GetValue() != before+"+signal" || entity.GetLockedBy() != nil) {
				return fmt.Errorf("it is {%v}", entity)
			}
			return err
		})
	}
}
