package workload

import (
	"context"
	"strconv"
	"strings"

	"github.com/perdure-dev/perdure/bench/worker"
)

const children = 3

// Family is a Job whose parent and children, on whichever shards their ids fall, exchange starts, events and
// results, through any outage. Each must arrive once and in its sender's order.
func Family(ctx context.Context, client *worker.Client, id string) error {
	return runPatiently(ctx, client, id, "Parent", "", strings.Repeat("a b;", children))
}

func parent(o *worker.Orchestration) (string, error) {
	tasks := make([]worker.Task, children)
	childID := func(i int) string { return o.ID() + ":" + strconv.Itoa(i) }
	for i := range tasks {
		tasks[i] = o.Child(childID(i), "Child", o.ID())
	}
	var heard string
	for i, task := range tasks {
		if _, err := o.Event(childID(i)).Await(); err != nil {
			return "", err
		}
		for _, note := range []string{"a", "b", "end"} {
			o.Send(childID(i), "note", note)
		}
		notes, err := task.Await()
		if err != nil {
			return "", err
		}
		heard += notes + ";"
	}
	return heard, nil
}

// child says that it has started, since an event for an instance that does not exist yet is dropped.
func child(o *worker.Orchestration) (string, error) {
	o.Send(o.Input(), o.ID(), "")
	return collect(o)
}
