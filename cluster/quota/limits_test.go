package quota

import (
	"slices"
	"testing"

	"github.com/perdure-dev/perdure/cluster/catalog"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// A slow machine never reaches these rates, so no test of real nodes can be relied on to notice a wrong one.
func TestC1C3C4AndQ7EachFlowDrawsOnTheRightBuckets(t *testing.T) {
	view := catalog.ViewOf(&storev1.Catalog{Schedulers: []*storev1.Scheduler{
		{Id: 1, Name: "three", CapacityUnits: 3, Hubs: []*storev1.Hub{
			{Id: 10, Name: "a", Queues: []*storev1.TaskQueue{{Id: 100, Name: "slow", ActionsPerSecond: 5}, {Id: 101, Name: "open"}}},
			{Id: 11, Name: "b"},
		}},
		{Id: 2, Name: "one", CapacityUnits: 1, Hubs: []*storev1.Hub{{Id: 20, Name: "a"}}},
		{Id: 3, Name: "unlimited", Hubs: []*storev1.Hub{{Id: 30, Name: "a"}}},
	}})
	items, starts := limit{bucketKey{1, false}, 6000}, limit{bucketKey{1, true}, 600}
	for f, want := range map[flow][]limit{
		{hub: 10}:                {items},
		{hub: 11}:                {items},
		{hub: 10, queue: "open"}: {items},
		{hub: 10, queue: "slow"}: {items, {bucketKey{100, false}, 5}},
		{hub: 11, queue: "slow"}: {items},
		{hub: 10, starts: true}:  {starts},
		{hub: 11, starts: true}:  {starts},
		{hub: 20}:                {{bucketKey{2, false}, 2000}},
		{hub: 20, starts: true}:  {{bucketKey{2, true}, 200}},
		{hub: 30}:                nil,
	} {
		if _, got := limitsIn(view, f); !slices.Equal(got, want) || Limited(view.HubByID(f.hub), f.queue) != (want != nil) {
			t.Errorf("%+v draws on %v, want %v", f, got, want)
		}
	}
}
