// Command compose tests `make cluster`: it keeps orchestrations running while each container in turn is killed, and
// then replaces all the containers. It runs from the top of the checkout, under a project name and on ports of its
// own, so a cluster that is already up is left alone.
package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	"github.com/perdure-dev/perdure/bench/workload"
)

var services = []string{"n1", "n2", "n3"}

func main() {
	if !harness.Run(survive) {
		os.Exit(1)
	}
	fmt.Println("PASS")
}

func survive(t harness.T) {
	project := startProject(t)
	const id = "waiting"
	harness.Check(t, project.dial("n1").Start(harness.Deadline(t), id, "Gate", ""))

	for _, victim := range services {
		killUnderLoad(t, project, victim)
	}

	project.make("cluster-down")
	project.make("cluster")
	client := project.dial("n3")
	harness.Work(t, client, newWorker())
	harness.Check(t, client.Raise(harness.Deadline(t), id, "open", "kept"))
	if output := harness.Output(t, client, id); output != "kept" {
		t.Fatalf("after new containers the output is %q", output)
	}
	fmt.Println("An orchestration from before the kills finished in new containers.")
}

// killUnderLoad fails on any error that a client of the other two nodes sees.
func killUnderLoad(t harness.T, project *project, victim string) {
	var clients []*worker.Client
	for _, service := range slices.DeleteFunc(slices.Clone(services), func(s string) bool { return s == victim }) {
		client := project.dial(service)
		clients = append(clients, client)
		defer harness.Work(t, client, newWorker())()
	}
	load := workload.Start(t, workload.W, 16, clients...)
	load.AwaitMore(100)
	project.compose("kill", "--signal", "SIGKILL", victim)
	load.AwaitMore(200)
	project.compose("up", "--detach", "--wait", "--no-recreate")
	project.awaitSettled(victim)
	result := load.Finish()
	fmt.Printf("Killed %s: %d orchestrations ended well, the slowest in %v.\n", victim, len(result.Latencies), result.Percentile(100))
}

func newWorker() *worker.Worker {
	w := workload.NewWorker()
	w.Orchestrators["Gate"] = func(o *worker.Orchestration) (string, error) { return o.Event("open").Await() }
	return w
}
