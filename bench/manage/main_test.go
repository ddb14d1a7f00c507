package manage

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func TestMain(m *testing.M) {
	// Most of these tests wait for tokens, so more of them can run at once than there are cores.
	_ = flag.Set("test.parallel", "6")
	os.Exit(harness.Main(m))
}

const storagePerUnit = 2 << 20

var lone = harness.Share(func(t harness.T) *harness.Node {
	return harness.StartNode(t, "--shards", "8", "--storage-per-cu", strconv.Itoa(storagePerUnit))
})

var names atomic.Int64

func unique(prefix string) string { return prefix + "-" + strconv.FormatInt(names.Add(1), 10) }

// hub is a hub of one test's own.
type hub struct {
	*worker.Client
	t         *testing.T
	ctx       context.Context
	node      *harness.Node
	scheduler string
	path      string
}

// newHub makes the test parallel, and gives it a new scheduler of one capacity unit with a hub, on the shared node.
func newHub(t *testing.T) *hub {
	t.Parallel()
	return addHub(t, lone(t), addScheduler(t, lone(t), 1))
}

func addScheduler(t *testing.T, node *harness.Node, units uint32) string {
	t.Helper()
	set, err := node.Admin().SetScheduler(t.Context(), &adminv1.SetSchedulerRequest{Scheduler: unique("scheduler"), CapacityUnits: &units})
	harness.Check(t, err)
	awaitChange(t, node, set.Revision)
	return set.Scheduler.Name
}

func addHub(t *testing.T, node *harness.Node, scheduler string) *hub {
	t.Helper()
	h := &hub{t: t, ctx: harness.Deadline(t), node: node, scheduler: scheduler, path: scheduler + "/" + unique("hub")}
	_, err := node.Admin().CreateHub(h.ctx, &adminv1.CreateHubRequest{Hub: h.path})
	harness.Check(t, err)
	h.Client = harness.Dial(t, h.path, node)
	return h
}

func awaitChange(t *testing.T, node *harness.Node, revision uint64) {
	t.Helper()
	harness.Eventually(t, "a change to be in force", func() error {
		change, err := node.Admin().GetChange(t.Context(), &adminv1.GetChangeRequest{Revision: revision})
		return holds(change.GetInForce(), "not yet (%v)", err)
	})
}

func holds(condition bool, format string, args ...any) error {
	if condition {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// setQueue creates or changes a queue, and returns once that is in force. A rate of zero is no limit.
func (h *hub) setQueue(name string, rate uint32, paused bool) {
	h.t.Helper()
	set, err := h.node.Admin().SetQueue(h.ctx, &adminv1.SetQueueRequest{Hub: h.path, Queue: name, ActionsPerSecond: &rate, Paused: &paused})
	harness.Check(h.t, err)
	awaitChange(h.t, h.node, set.Revision)
}

// start starts an orchestration, again if its scheduler refuses it, and returns its id.
func (h *hub) start(queue, name, input string) string {
	h.t.Helper()
	id := unique(name)
	harness.Eventually(h.t, "a start", func() error { return h.StartOn(h.ctx, queue, id, name, input) })
	return id
}

func (h *hub) startMany(count int, queue, name, input string) (ids []string) {
	h.t.Helper()
	for range count {
		ids = append(ids, h.start(queue, name, input))
	}
	return ids
}

func (h *hub) finish(ids ...string) {
	h.t.Helper()
	for _, id := range ids {
		harness.Output(h.t, h.Client, id)
	}
}

// awaitReason waits until an instance waits for a reason, and returns the whole answer.
func (h *hub) awaitReason(id string, reason adminv1.WaitReason) (why *adminv1.ExplainInstanceResponse) {
	h.t.Helper()
	harness.Eventually(h.t, id+" to wait with "+reason.String(), func() (err error) {
		why, err = h.node.Admin().ExplainInstance(h.ctx, &adminv1.ExplainInstanceRequest{Hub: h.path, InstanceId: id})
		return holds(slices.ContainsFunc(why.GetWaits(), func(w *adminv1.Wait) bool { return w.Reason == reason }), "%v (%v)", why, err)
	})
	return why
}

// awaitBacklog waits until the hub holds so many activities.
func (h *hub) awaitBacklog(activities int) {
	h.t.Helper()
	harness.Eventually(h.t, "the backlog", func() error {
		backlog, err := h.node.Admin().GetBacklog(h.ctx, &adminv1.GetBacklogRequest{Hub: h.path})
		count := 0
		for _, lane := range backlog.GetLanes() {
			if lane.Kind == "activity" {
				count += int(lane.Waiting)
			}
		}
		return holds(count == activities, "%v (%v)", backlog, err)
	})
}

// cli runs a command, whose words are separated by spaces, and fails the test if it fails.
func cli(t *testing.T, node *harness.Node, line string, more ...string) string {
	t.Helper()
	out, err := node.CLI(append(strings.Fields(line), more...)...)
	if err != nil {
		t.Fatalf("perdure %s: %v", line, err)
	}
	return out
}

func (h *hub) cli(line string, more ...string) string {
	h.t.Helper()
	return cli(h.t, h.node, line, append(more, "--hub", h.path)...)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// app is a worker that notes what it is handed.
type app struct {
	worker.Worker
	mu    sync.Mutex
	items []*dt.WorkItem
}

func newApp() *app {
	a := new(app)
	a.Orchestrators = map[string]worker.Orchestrator{
		"noop": func(o *worker.Orchestration) (string, error) { return o.Input(), nil },
		"wait": func(o *worker.Orchestration) (string, error) { return o.Event("go").Await() },
		"fail": func(o *worker.Orchestration) (string, error) { return "", fmt.Errorf("%s", o.Input()) },
		// The input is a count of activities and, after a space, their queue.
		"fan": func(o *worker.Orchestration) (_ string, err error) {
			digits, queue, _ := strings.Cut(o.Input(), " ")
			count, _ := strconv.Atoi(digits)
			tasks := make([]worker.Task, count)
			for i := range tasks {
				tasks[i] = o.ActivityOn(queue, "echo", "")
			}
			for _, task := range tasks {
				_, err = task.Await()
			}
			return digits, err
		},
		"steps": func(o *worker.Orchestration) (output string, err error) {
			for range 3 {
				output, err = o.Activity("echo", "step").Await()
			}
			return output, err
		},
		"call": func(o *worker.Orchestration) (string, error) { return o.Call("@cell@one", "set", o.Input()).Await() },
	}
	a.Activities = map[string]worker.Activity{"echo": func(_ context.Context, input string) (string, error) { return input, nil }}
	a.Entities = map[string]worker.Entity{"cell": func(_ context.Context, op *worker.Operation) (string, error) {
		op.State = op.Input
		return op.State, nil
	}}
	a.OnItem = a.note
	return a
}

func (a *app) note(item *dt.WorkItem) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if item.GetHealthPing() == nil {
		a.items = append(a.items, item)
	}
}

// handouts counts the work items so far, and the activities among them.
func (a *app) handouts() (all, activities int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, item := range a.items {
		if item.GetActivityRequest() != nil {
			activities++
		}
	}
	return len(a.items), activities
}

func (a *app) awaitActivities(t *testing.T, count int) {
	t.Helper()
	harness.Eventually(t, "activities", func() error {
		_, activities := a.handouts()
		return holds(activities >= count, "%d of %d", activities, count)
	})
}

// work runs an app on the hub, after any changes to it.
func (h *hub) work(changes ...func(*app)) *app {
	a := newApp()
	for _, change := range changes {
		change(a)
	}
	harness.Work(h.t, h.Client, &a.Worker)
	return a
}

// onlyOrchestrations gives an app the filters that name its orchestrators, and nothing else.
func onlyOrchestrations(a *app) {
	filters := new(dt.WorkItemFilters)
	for name := range a.Orchestrators {
		filters.Orchestrations = append(filters.Orchestrations, &dt.OrchestrationFilter{Name: name})
	}
	a.Request = &dt.GetWorkItemsRequest{WorkItemFilters: filters}
}

// checkBound fails the test if more was let through since a moment than a rate allows under any fault.
func checkBound(t *testing.T, count int, rate float64, since time.Time) {
	t.Helper()
	if span := time.Since(since).Seconds(); float64(count) > rate*(span+1)+1 {
		t.Errorf("%d in %.2f s is over the bound for %v a second", count, span, rate)
	}
}
