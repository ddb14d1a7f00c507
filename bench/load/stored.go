package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/google/uuid"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	"github.com/perdure-dev/perdure/bench/workload"
	"github.com/perdure-dev/perdure/bench/workload/drive"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func init() {
	register("stored", scenario{about: "W, and queries beside it, with many finished instances stored, in turn; medians", slow: true, run: measureStored})
}

// measureStored has two nodes take turns, since the machine's speed changes in the minutes that it takes to fill one.
func measureStored(t harness.T) {
	few, many := startFilled(t, *stored/10), startFilled(t, *stored)
	var withFew, withMany, besideQueries []figures
	for range *rounds {
		withMany = append(withMany, many.runW())
		withFew = append(withFew, few.runW())
		besideQueries = append(besideQueries, many.runWBesideQueries())
	}
	small, large, queried := drive.Median(withFew), drive.Median(withMany), drive.Median(besideQueries)
	report(fmt.Sprintf("with %d stored", *stored/10), "%.0f a second, %.2f ms of server CPU each", small.Rate, small.CPUMillis)
	report(fmt.Sprintf("with %d stored", *stored), "%.0f a second, %.2f ms of server CPU each", large.Rate, large.CPUMillis)
	report("many against few", "%.0f%% (target: 90%% or more)", 100*large.Rate/small.Rate)
	report("p99 of W beside queries", "%.1f ms against %.1f ms: %.2fx (target: 2x or less)",
		queried.NearPeakP99Millis, large.NearPeakP99Millis, queried.NearPeakP99Millis/large.NearPeakP99Millis)
}

type filledNode struct {
	*rig
	node *harness.Node
}

// startFilled stores instances that have no activities, so that filling takes minutes.
func startFilled(t harness.T, instances int) filledNode {
	node := harness.StartNode(t)
	r := newRig(t, node)
	harness.Each(t, instances, func(int) error { return inRounds(0, 0)(t.Context(), r.clients[0], uuid.NewString()) })
	return filledNode{r, node}
}

// runW uses random ids, as SDKs do. They fall among all the stored ones.
func (n filledNode) runW() figures {
	job := func(ctx context.Context, client *worker.Client, _ string) error {
		return workload.W(ctx, client, uuid.NewString())
	}
	result, cpu := n.run(job, *inFlight, *duration)
	return figures{Rate: result.Rate(), CPUMillis: cpu, NearPeakP99Millis: result.Percentile(99).Seconds() * 1000}
}

func (n filledNode) runWBesideQueries() figures {
	var querying sync.WaitGroup
	defer querying.Wait()
	ctx, stop := context.WithCancel(n.t.Context())
	defer stop()
	// The last matches nothing, and so reads every entry of the index.
	queries := []*adminv1.ListInstancesRequest{{PageSize: 1000}, {Name: "Rounds", IdPrefix: "ab"}, {Name: "no such name"}}
	querying.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			if _, err := n.node.Admin().ListInstances(ctx, queries[i%len(queries)]); err != nil && ctx.Err() == nil {
				n.t.Errorf("a query failed: %v", err)
				return
			}
		}
	})
	return n.runW()
}
