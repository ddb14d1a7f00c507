package gateway

import (
	"testing"

	"github.com/perdure-dev/perdure/actors/automation"
	"github.com/perdure-dev/perdure/cluster/catalog"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

func TestALateRunWhoseInstanceHasBeenPurgedDoesNotStartAgain(t *testing.T) {
	n := startNode(t)
	n.ok(n.Catalog.Update(n.ctx, func(c *storev1.Catalog) error {
		c.Level = catalog.LatestLevel
		return nil
	}))
	// This start leaves no receipt that the run would find.
	_, started := n.Start(n.ctx, n.hub, &pb.CreateInstanceRequest{InstanceId: "purged", Name: "flow"}, false)
	_, ended := n.Terminate(n.ctx, n.hub, &pb.TerminateRequest{InstanceId: "purged"})
	_, purged := n.Purge(n.ctx, n.hub, &pb.PurgeInstancesRequest{Request: &pb.PurgeInstancesRequest_InstanceId{InstanceId: "purged"}})
	if started != nil || ended != nil || purged != nil {
		t.Fatal(started, ended, purged)
	}
	for id, want := range map[string]bool{"purged": false, "new": true} {
		step := &automation.Step{Start: &automation.Start{ID: id, Event: &pb.ExecutionStartedEvent{Name: "flow"}, Late: true}}
		n.CarryOut(n.ctx, n.hub, step)
		if found, err := n.Get(n.ctx, n.hub, &pb.GetInstanceRequest{InstanceId: id}); step.Err != nil || err != nil || found.Exists != want {
			t.Errorf("the run %s gave %v, and left {%v}, %v", id, step.Err, found, err)
		}
	}
}
