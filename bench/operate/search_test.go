package operate

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/perdure-dev/perdure/bench/harness"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func TestInstancesAreFilteredCountedAndExported(t *testing.T) {
	s := newSite(t)
	s.startMany(3, "waiting", "wait")
	s.startMany(150, "done", "echo")
	s.startMany(4, "unpaid", "pay")
	s.cli("instance start echo --id versioned --orchestration-version 2.0 --wait")
	s.awaitCount("--finished-since 1h", 155)
	s.awaitCount("--status running", 3)

	for filter, want := range map[string]int{
		"": 158, "--tag n=2": 3, "--tag n=2 --tag batch=done": 1, "--tag n=": 157, "--tag N=2": 0, "--error-type ERROR": 4, "--error-type Timeout": 0,
		"--orchestration-version 2.0": 1, "--unversioned": 157, "--finished-before 1h": 0, "--finished-since 1h --tag n=2": 2,
	} {
		s.expectCount(filter, want)
		if lines := strings.Count(s.cli("instance list --jsonl "+filter), `"instanceId"`); lines != want {
			t.Errorf("%d instances are listed for %q, want %d", lines, filter, want)
		}
	}
	const table = "NAME STATUS COUNT echo completed 151 pay failed 4 wait running 3"
	if got := strings.Join(strings.Fields(s.cli("instance count --by name,Status")), " "); got != table {
		t.Errorf("the groups are %q, want %q", got, table)
	}
	s.expectRefusal("give it once", "instance count --tag n=1 --tag n=2")
	s.expectRefusal("give it once", "instance count --name wait --name echo")
	s.expectRefusal("give --unversioned", "instance count --orchestration-version=")
	s.expectRefusal("--by takes", "instance count --by colour")
	contains(t, s.cli("instance list --jsonl --payloads --id-prefix done149"), `"output":"\"input\""`)

	history := new(adminv1.GetHistoryResponse)
	s.read(history, "instance history unpaid0")
	one, all := strings.Split(s.cli("instance history unpaid0 --jsonl"), "\n"), strings.Split(s.cli("instance history --all --status failed --jsonl"), "\n")
	if len(one) != len(history.Events) || len(all) != 4*len(one) {
		t.Errorf("a history of %d events gave %d lines, and four gave %d", len(history.Events), len(one), len(all))
	}
	for _, line := range append(one, all...) {
		if !json.Valid([]byte(line)) {
			t.Errorf("%s is not JSON", line)
		}
	}
}

func TestASearchIsWholeThroughAnElectionASplitAndABackup(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, "--shards", "2")
	s := openSite(t, "orders", cluster.Nodes...)
	const count = 600
	s.startMany(count, "order", "echo")

	listed, query := map[string]int{}, &adminv1.ListInstancesRequest{Hub: s.hub, Tags: map[string]string{"batch": "order"}, PageSize: 100}
	for page := 0; page == 0 || query.PageToken != ""; page++ {
		if page == 2 {
			s.killLeaderOf(cluster, "shard-0").Start()
		}
		if page == 4 {
			cluster.AwaitSettled()
			s.split()
		}
		found, err := s.node.Admin().ListInstances(s.ctx, query)
		harness.Check(t, err)
		for _, instance := range found.Instances {
			listed[instance.InstanceId]++
		}
		query.PageToken = found.NextPageToken
	}
	for i := range count {
		if times := listed[fmt.Sprint("order", i)]; times != 1 {
			t.Errorf("order%d was listed %d times", i, times)
		}
	}
	for _, at := range []*site{s, s.restored()} {
		at.expectCount("--tag batch=order", count)
		for i := 0; i < count; i += 100 {
			contains(t, at.cli("instance list --tag", fmt.Sprint("n=", i)), fmt.Sprint("order", i, " "))
		}
	}
}
