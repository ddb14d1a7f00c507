package operate

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/bench/harness"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
)

// securedSite has a node with authentication, whose own Access has every role.
type securedSite struct {
	*site
	keyFile string
}

func newSecuredSite(t *testing.T) securedSite {
	t.Parallel()
	s := securedSite{site: &site{t: t}, keyFile: harness.NewKeyFile(t)}
	node := harness.NewNode(t, "n1", "--auth-key-file", s.keyFile, "--shards", "2")
	node.Access.Token = s.token("root", "contributor,data-contributor")
	node.Start()
	s.site = openSite(t, "orders", node)
	return s
}

func (s securedSite) token(subject, roles string) string {
	token, err := harness.CLI(s.t, "token", "create", subject, "--auth-key-file", s.keyFile, "--role", roles)
	harness.Check(s.t, err)
	return strings.TrimSpace(token)
}

func (s securedSite) as(subject, roles string) *harness.Node {
	other := *s.node
	other.Access.Token = s.token(subject, roles)
	return &other
}

func run(t *testing.T, node *harness.Node, line string, more ...string) {
	t.Helper()
	_, err := node.CLI(append(strings.Fields(line), more...)...)
	harness.Check(t, err)
}

func send(t *testing.T, node *harness.Node, method, path, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, node.URL()+path, strings.NewReader(body))
	harness.Check(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := node.HTTP().Do(request)
	harness.Check(t, err)
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s %s gave %s", method, path, response.Status)
	}
}

// expectRecords takes them oldest first.
func expectRecords(t *testing.T, records []record, want ...string) {
	t.Helper()
	var got []string
	for _, r := range slices.Backward(records) {
		got = append(got, strings.TrimSpace(fmt.Sprintln(r.Subject, r.Action, r.Target, r.Reason)))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the records are:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestSteeringIsRecordedFromEveryAPIAndOutlivesItsHub(t *testing.T) {
	s := newSecuredSite(t)
	const secret = `"card 4242"`
	harness.Check(t, s.Start(s.ctx, "order", "wait", secret))
	harness.Check(t, s.Raise(s.ctx, "order", "other", secret))
	shop := harness.Dial(t, s.hub, s.as("shop", "data-contributor:orders"))
	harness.Check(t, shop.Call(s.ctx, "SuspendInstance", &dt.SuspendRequest{InstanceId: "order", Reason: wrapperspb.String("fraud check")}, nil))
	send(t, s.as("hook", "data-contributor"), http.MethodPost, "/runtime/webhooks/durabletask/instances/order/resume?taskHub=orders&reason=cleared", "")
	harness.Check(t, shop.Call(s.ctx, "TerminateInstance", &dt.TerminateRequest{InstanceId: "order", Output: wrapperspb.String(secret)}, nil))
	contains(t, s.cli("instance history order"), "STEERED BY", "shop", "fraud check", "hook", "instance.terminate")

	ana := s.as("ana", "contributor,data-contributor")
	run(t, ana, "instance restart order --hub orders --reason", "für Müller, 100%\nagain")
	replace := &dt.OrchestrationIdReusePolicy{ReplaceableStatus: []dt.OrchestrationStatus{
		dt.OrchestrationStatus_ORCHESTRATION_STATUS_PENDING, dt.OrchestrationStatus_ORCHESTRATION_STATUS_RUNNING, dt.OrchestrationStatus_ORCHESTRATION_STATUS_TERMINATED,
	}}
	harness.Check(t, shop.Call(s.ctx, "StartInstance", &dt.CreateInstanceRequest{InstanceId: "order", Name: "wait", OrchestrationIdReusePolicy: replace}, nil))
	run(t, ana, "instance terminate order --hub orders --reason stuck")
	run(t, ana, "instance purge --all --yes --hub orders --reason erasure")
	s.stopWorker()
	run(t, ana, "hub delete orders")

	expectRecords(t, readAudit(t, s.node, "--instance", "order", "--hub", "default/ORDERS"),
		"shop instance.suspend order fraud check", "hook instance.resume order cleared", "shop instance.terminate order",
		"ana instance.restart order für Müller, 100%\nagain", "shop instance.replace order", "ana instance.terminate order stuck", "ana instance.purge order erasure")
	expectRecords(t, readAudit(t, s.node, "--subject", "hook"), "hook instance.resume order cleared")
	expectRecords(t, readAudit(t, s.node, "--before", "1h"))
	if all := fmt.Sprint(readAudit(t, s.node)); strings.Contains(all, "4242") {
		t.Errorf("the audit holds a payload: %s", all)
	}
}

func TestResourcesRevocationsAndBackupsAreRecorded(t *testing.T) {
	s := newSecuredSite(t)
	ana := s.as("ana", "contributor,data-contributor")
	for _, line := range []string{
		"queue create cards --rate 5 --hub orders", "queue update cards --rate 5 --hub orders", "queue pause cards --hub orders --reason outage",
		"cron create nightly echo --at @yearly --input \"hush\" --hub orders", "cron pause nightly --hub orders",
		"pubsub create chat", "pubsub rotate chat primary --reason leaked", "token revoke --subject shop", "audit retention 730d",
		"backup " + t.TempDir() + "/archive",
	} {
		run(t, ana, line)
	}
	const hubs = "/subscriptions/s/resourceGroups/g/providers/Microsoft.DurableTask/schedulers/default/taskHubs/"
	send(t, ana, http.MethodPut, hubs+"from-arm?api-version=2025-11-01", "{}")
	harness.Check(t, harness.Dial(t, "from-sdk", ana).Call(s.ctx, "CreateTaskHub", &dt.CreateTaskHubRequest{}, nil))

	records := readAudit(t, s.node, "--subject", "ana")
	expectRecords(t, records, "ana queue.create cards", "ana queue.pause cards outage", "ana cron.create nightly", "ana cron.pause nightly",
		"ana pubsub.create chat", "ana pubsub.update chat leaked", "ana subject.revoke shop", "ana audit.update audit", "ana cluster.backup cluster",
		"ana hub.create from-arm", "ana hub.create from-sdk")
	keys, err := ana.CLI("pubsub", "keys", "chat")
	harness.Check(t, err)
	_, key, _ := strings.Cut(keys, "AccessKey=")
	if all := fmt.Sprint(records); strings.Contains(all, key[:16]) || strings.Contains(all, "hush") || !strings.Contains(all, "actions_per_second=5") {
		t.Errorf("the audit holds a secret, or lacks a setting: %s", all)
	}

	reader := s.as("ben", "reader:default/*")
	if got := len(readAudit(t, reader, "--hub", "orders")); got != 5 {
		t.Errorf("a reader of the hub sees %d records", got)
	}
	if _, err := reader.CLI("audit"); err == nil || !strings.Contains(err.Error(), "name a hub") {
		t.Errorf("a reader of one scheduler asked for the whole audit, and got %v", err)
	}
}

func TestEachChangeHasOneRecordThroughElectionsASplitAndABackup(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, "--shards", "2")
	s := openSite(t, "orders", cluster.Nodes...)
	const count = 200
	s.startMany(count, "order", "wait")
	for i, group := range []string{"catalog", "shard-0"} {
		leader := cluster.Leader(group)
		s.node = cluster.Except(leader)[0]
		client := harness.Dial(t, s.hub, s.node)
		harness.Each(t, count/2, func(n int) error {
			if n == count/4 {
				leader.Kill()
			}
			return client.Call(s.ctx, "SuspendInstance", &dt.SuspendRequest{InstanceId: fmt.Sprint("order", i*count/2+n)}, nil)
		})
		s.cli("queue create", "after-"+group)
		leader.Start()
		cluster.AwaitSettled()
	}
	s.split()
	for _, at := range []*site{s, s.restored()} {
		actions := map[string]int{}
		for _, r := range readAudit(t, at.node) {
			actions[r.Action]++
		}
		if actions["instance.suspend"] != count || actions["queue.create"] != 2 || actions["shard.split"] != 1 || actions["cluster.backup"] != 1 {
			t.Errorf("%s has the records %v", at.node.Name, actions)
		}
		contains(t, at.cli("instance history order7"), "anonymous", "instance.suspend")
	}
}
