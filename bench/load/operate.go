package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	"github.com/perdure-dev/perdure/bench/workload"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func init() {
	register("search", scenario{about: "a look-up by tag and a count, with a tenth of -stored and with all; what tags cost W", slow: true, run: measureSearch})
	register("job", scenario{about: "W beside a bulk job over a hundredth of -stored, and over a tenth", slow: true, run: func(t harness.T) {
		atEachSize(t, []int{*stored / 100, *stored / 10}, measureJob)
	}})
}

func tagsOf(id string) map[string]string { return map[string]string{"order": id, "region": "eu"} }

// storeTagged adds instances that no worker takes, so that filling is quick.
func storeTagged(t harness.T, client *worker.Client, from, to int) {
	harness.Each(t, to-from, func(i int) error {
		return client.StartTagged(t.Context(), tagsOf(strconv.Itoa(from+i)), fmt.Sprintf("%x", uint32(from+i)*2654435761), "Unserved", "")
	})
}

func measureSearch(t harness.T) {
	node := harness.StartNode(t, "--hubs", bystanderHub)
	measureTagCost(newRig(t, node))
	client, count := harness.Dial(t, bystanderHub, node), 0
	for _, size := range []int{*stored / 10, *stored} {
		storeTagged(t, client, count, size)
		count = size
		times := lookUpByTag(t, node, size)
		began := time.Now()
		counted, err := node.CLI("instance", "count", "--hub", bystanderHub)
		if counted != fmt.Sprintln(size) {
			t.Errorf("the count is %q, %v", counted, err)
		}
		report(fmt.Sprint(size, " stored"), "a look-up takes %s at the median and %s at worst (target: 50 ms); a count takes %s",
			ms(times[len(times)/2]), ms(times[len(times)-1]), ms(time.Since(began)))
	}
}

// lookUpByTag asks for a common tag and a rare one together, and returns the times in order.
func lookUpByTag(t harness.T, node *harness.Node, size int) (times []time.Duration) {
	for i := range 100 {
		order := strconv.Itoa(i * 7919 % size)
		began := time.Now()
		found, err := node.Admin().ListInstances(t.Context(), &adminv1.ListInstancesRequest{Hub: bystanderHub, Tags: tagsOf(order)})
		times = append(times, time.Since(began))
		if len(found.GetInstances()) != 1 || found.NextPageToken != "" {
			t.Fatalf("the order %s gave %v, %v", order, found, err)
		}
	}
	slices.Sort(times)
	return times
}

// measureTagCost takes turns, since a node's cost drifts as it fills.
func measureTagCost(r *rig) {
	tagged := func(ctx context.Context, client *worker.Client, id string) error {
		if err := client.StartTagged(ctx, tagsOf(id), id, "Sequence", id); err != nil {
			return err
		}
		return workload.AwaitSequence(ctx, client, id)
	}
	r.run(workload.W, *inFlight, *duration/5)
	var costs [2]float64
	for _, turn := range []int{0, 1, 1, 0, 0, 1, 1, 0} {
		_, cpu := r.run([]workload.Job{workload.W, tagged}[turn], *inFlight, *duration/4)
		costs[turn] += cpu / 4
	}
	report("server CPU of W with two tags", "%.3f ms against %.3f: %+.1f%% (target: 5%% or less)", costs[1], costs[0], 100*(costs[1]/costs[0]-1))
}

func measureJob(t harness.T, node *harness.Node, instances int) {
	const beside = 16
	r := newRig(t, node)
	storeTagged(t, harness.Dial(t, bystanderHub, node), 0, instances)
	r.run(workload.W, beside, *duration/5)
	calm, _ := r.run(workload.W, beside, *duration)

	load, began := workload.Start(t, workload.W, beside, r.clients...), time.Now()
	created, err := node.Admin().CreateJob(t.Context(), &adminv1.CreateJobRequest{
		Hub: bystanderHub, Action: adminv1.JobAction_JOB_ACTION_TERMINATE, Filter: &adminv1.InstanceFilter{}, Confirmed: true,
	})
	harness.Check(t, err)
	job := created.Job
	for job.Ended == nil {
		time.Sleep(100 * time.Millisecond)
		found, err := node.Admin().GetJob(t.Context(), &adminv1.GetJobRequest{Hub: bystanderHub, Id: job.Id})
		harness.Check(t, err)
		job = found.Job
	}
	took, result := time.Since(began), load.Finish()
	if int(job.Done) != instances {
		t.Errorf("the job ended as {%v}", job)
	}
	report(fmt.Sprint("terminating ", instances), "takes %.0f s; W's p99 is %s against %s: %.2fx (target: 2x or less)",
		took.Seconds(), ms(result.Percentile(99)), ms(calm.Percentile(99)), result.Percentile(99).Seconds()/calm.Percentile(99).Seconds())
}
