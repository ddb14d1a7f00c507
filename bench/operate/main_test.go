package operate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

var lone = harness.Share(func(t harness.T) *harness.Node { return harness.StartNode(t, "--shards", "3") })

var hubs atomic.Int64

// A site is one test's hub, with a worker.
type site struct {
	*worker.Client
	t   *testing.T
	ctx context.Context
	// node is the one that commands go to.
	node       *harness.Node
	hub        string
	stopWorker func()

	// mended says that the activity "charge" now succeeds.
	mended atomic.Bool
	mu     sync.Mutex
	// executions holds the id of each that a worker has had a turn of.
	executions map[string]bool
}

// newSite makes the test parallel, and gives it a hub on the shared node.
func newSite(t *testing.T) *site {
	t.Parallel()
	return openSite(t, fmt.Sprint("hub", hubs.Add(1)), lone(t))
}

func openSite(t *testing.T, hub string, nodes ...*harness.Node) *site {
	s := &site{t: t, ctx: t.Context(), node: nodes[0], hub: hub, executions: map[string]bool{}}
	_, err := s.node.Admin().CreateHub(s.ctx, &adminv1.CreateHubRequest{Hub: hub})
	harness.Check(t, err)
	s.Client = harness.Dial(t, hub, nodes...)
	s.stopWorker = harness.Work(t, harness.Dial(t, hub, nodes...), s.worker())
	return s
}

func (s *site) worker() *worker.Worker {
	return &worker.Worker{
		Orchestrators: map[string]worker.Orchestrator{
			"echo":   func(o *worker.Orchestration) (string, error) { return o.Input(), nil },
			"wait":   func(o *worker.Orchestration) (string, error) { return o.Event("go").Await() },
			"pay":    func(o *worker.Orchestration) (string, error) { return o.Activity("charge", o.ID()).Await() },
			"parent": func(o *worker.Orchestration) (string, error) { return o.Child(o.ID()+"-child", o.Input(), "").Await() },
			"loop": func(o *worker.Orchestration) (string, error) {
				next, _ := o.Event("go").Await()
				return next, worker.ErrContinueAsNew
			},
		},
		Activities: map[string]worker.Activity{"charge": s.charge},
		OnItem:     s.noteExecution,
	}
}

func (s *site) charge(context.Context, string) (string, error) {
	if !s.mended.Load() {
		return "", errors.New("declined")
	}
	return "charged", nil
}

// noteExecution counts one only at a turn that follows a committed one, since a first turn may be built on writes that are then lost.
func (s *site) noteExecution(item *dt.WorkItem) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if turn := item.GetOrchestratorRequest(); len(turn.GetPastEvents()) > 0 {
		s.executions[turn.ExecutionId.GetValue()] = true
	}
}

func (s *site) executionsSeen() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.executions)
}

// try runs a command in the hub. Its words are separated by spaces, but for those that follow.
func (s *site) try(line string, more ...string) (string, error) {
	s.t.Helper()
	return s.node.CLI(append(append(strings.Fields(line), more...), "--hub", s.hub)...)
}

func (s *site) cli(line string, more ...string) string {
	s.t.Helper()
	out, err := s.try(line, more...)
	if err != nil {
		s.t.Fatalf("perdure %s: %v\n%s", line, err, out)
	}
	return strings.TrimSpace(out)
}

func (s *site) read(into proto.Message, line string, more ...string) {
	s.t.Helper()
	harness.Check(s.t, protojson.Unmarshal([]byte(s.cli(line+" --json", more...)), into))
}

func (s *site) expectRefusal(cause, line string, more ...string) {
	s.t.Helper()
	if out, err := s.try(line, more...); err == nil || !strings.Contains(err.Error(), cause) {
		s.t.Errorf("perdure %s %v gave %q and %v, want %q", line, more, out, err, cause)
	}
}

func (s *site) count(filter string) int {
	s.t.Helper()
	count, err := strconv.Atoi(s.cli("instance count " + filter))
	harness.Check(s.t, err)
	return count
}

func (s *site) expectCount(filter string, want int) {
	s.t.Helper()
	if got := s.count(filter); got != want {
		s.t.Errorf("%d instances match %q, want %d", got, filter, want)
	}
}

func (s *site) awaitCount(filter string, want int) {
	s.t.Helper()
	harness.Eventually(s.t, filter, func() error {
		got := s.count(filter)
		return holds(got == want, "%d of %d", got, want)
	})
}

// startMany starts instances whose ids are a prefix and a number, which is also their tag "n".
func (s *site) startMany(count int, prefix, name string) {
	s.t.Helper()
	harness.Each(s.t, count, func(i int) error {
		tags := map[string]string{"n": strconv.Itoa(i), "batch": prefix}
		return worker.Retry(s.ctx, func() error { return s.StartTagged(s.ctx, tags, prefix+strconv.Itoa(i), name, `"input"`) })
	})
}

type record struct{ Time, Subject, Action, Target, Reason, Hub, Detail, Job string }

func readAudit(t *testing.T, node *harness.Node, flags ...string) (records []record) {
	t.Helper()
	out, err := node.CLI(append([]string{"audit", "--json", "--limit", "0"}, flags...)...)
	harness.Check(t, err)
	harness.Check(t, json.Unmarshal([]byte(out), &records))
	return records
}

func holds(condition bool, format string, args ...any) error {
	if condition {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// killLeaderOf kills the leader of a group, has commands go to another node, and returns the one that it killed.
func (s *site) killLeaderOf(c *harness.Cluster, group string) *harness.Node {
	leader := c.Leader(group)
	s.node = c.Except(leader)[0]
	leader.Kill()
	return leader
}

func (s *site) split() {
	s.t.Helper()
	_, err := s.node.CLI("shard", "split", "shard-0")
	harness.Check(s.t, err)
}

// restored returns the hub on a lone node that a backup has been restored to. It has no worker.
func (s *site) restored() *site {
	s.t.Helper()
	archive := s.t.TempDir() + "/backup"
	_, err := s.node.CLI("backup", archive, "--reason", "a drill")
	harness.Check(s.t, err)
	node := harness.NewNode(s.t, "restored")
	node.Restore(archive)
	node.Start()
	return &site{t: s.t, ctx: s.ctx, node: node, hub: s.hub, Client: harness.Dial(s.t, s.hub, node)}
}
