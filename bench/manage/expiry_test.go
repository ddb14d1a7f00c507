package manage

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

// An expiringWorker holds one activity on a stream whose token has run out.
type expiringWorker struct {
	*hub
	stream   worker.Stream[dt.WorkItem]
	activity *dt.WorkItem
	// renewed has a token that lasts, on the stream's connection.
	renewed *worker.Client
}

func (w *expiringWorker) next() (*dt.WorkItem, error) {
	for {
		if item, err := w.stream.Next(); err != nil || item.GetHealthPing() == nil {
			return item, err
		}
	}
}

func (w *expiringWorker) awaitSlots(some bool) {
	harness.Eventually(w.t, fmt.Sprint("the worker to have slots: ", some), func() error {
		list, err := w.node.Admin().ListWorkers(w.ctx, &adminv1.ListWorkersRequest{Hub: w.path})
		if len(list.GetWorkers()) != 1 || (list.GetWorkers()[0].GetActivities().GetLimit() > 0) != some {
			return errors.Join(fmt.Errorf("the workers are %v", list), err)
		}
		return nil
	})
}

func (w *expiringWorker) answer(client *worker.Client) {
	request := w.activity.GetActivityRequest()
	harness.Check(w.t, client.Call(w.ctx, "CompleteActivityTask", &dt.ActivityResponse{
		InstanceId: request.GetOrchestrationInstance().GetInstanceId(), TaskId: request.GetTaskId(), CompletionToken: w.activity.GetCompletionToken(),
	}, nil))
}

// connect opens a stream with a brief token. On a slow machine that may have run out already.
func (w *expiringWorker) connect(f *fortress, connection *worker.Client, subject string) {
	harness.Eventually(w.t, "an activity", func() error {
		var turn *dt.WorkItem
		token, err := harness.CLI(w.t, "token", "create", subject, "--auth-key-file", f.keyFile, "--role", "worker", "--ttl", "3s")
		harness.Check(w.t, err)
		w.stream, err = connection.With("authorization", "Bearer "+strings.TrimSpace(token)).WorkItems(w.ctx, &dt.GetWorkItemsRequest{})
		if err == nil {
			turn, err = w.next()
		}
		if err != nil || turn.GetActivityRequest() != nil {
			w.activity = turn
			return err
		}
		// Another connection answers, so that this one shows no better token.
		schedule := &dt.OrchestratorAction_ScheduleTask{ScheduleTask: &dt.ScheduleTaskAction{Name: "long"}}
		harness.Check(w.t, w.Call(w.ctx, "CompleteOrchestratorTask", &dt.OrchestratorResponse{
			InstanceId: "held", CompletionToken: turn.GetCompletionToken(), Actions: []*dt.OrchestratorAction{{OrchestratorActionType: schedule}},
		}, nil))
		w.activity, err = w.next()
		return err
	})
}

func holdPastExpiry(t *testing.T) *expiringWorker {
	t.Parallel()
	f := secured(t)
	w := &expiringWorker{hub: addHub(t, f.Node, "default")}
	harness.Check(t, w.Start(w.ctx, "held", "steps", ""))
	subject := unique("app")
	connection := harness.Dial(t, w.path, f.as(""))
	w.renewed = connection.With("authorization", "Bearer "+f.token(t, subject, "worker"))
	w.connect(f, connection, subject)
	w.awaitSlots(false)
	harness.Check(t, w.Start(w.ctx, "later", "steps", ""))
	return w
}

func TestAStreamWhoseTokenHasExpiredGetsNothingNewAndEndsWhenItsWorkIsDone(t *testing.T) {
	w := holdPastExpiry(t)
	w.answer(w.Client)
	item, err := w.next()
	if item != nil {
		t.Fatalf("it was given %v", item)
	}
	expectCode(t, "the stream", codes.Unavailable, err)

	// The activity's result has counted, so only the two turns are left.
	w.stream, err = w.renewed.WorkItems(w.ctx, &dt.GetWorkItemsRequest{})
	harness.Check(t, err)
	w.expectTwoTurns()
}

func TestANewTokenOnItsConnectionKeepsAStreamGoing(t *testing.T) {
	w := holdPastExpiry(t)
	w.answer(w.renewed)
	w.expectTwoTurns()
	w.awaitSlots(true)
}

func (w *expiringWorker) expectTwoTurns() {
	for range 2 {
		if item, err := w.next(); item.GetOrchestratorRequest() == nil {
			w.t.Fatalf("got %v and %v, and want a turn", item, err)
		}
	}
}
