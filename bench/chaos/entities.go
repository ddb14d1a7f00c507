package main

import (
	"context"
	"math/rand/v2"
	"strings"

	"github.com/anishathalye/porcupine"

	"github.com/perdure-dev/perdure/bench/worker"
)

// entities are ledgers. A signal takes its place in a queue at once, and a worker runs it some time later. So a read
// must show the start of that queue, no less of it than earlier reads did, and count the rest as its backlog.
var entities = object{
	name: "entity",
	model: porcupine.Model{
		Init: func() any { return queue{} },
		Step: func(state, input, output any) (bool, any) {
			q, op := state.(queue), input.(operation)
			if op.verb != read {
				return true, queue{q.signals + op.value + " ", q.run}
			}
			seen := output.(ledgerView)
			waiting, isPrefix := strings.CutPrefix(q.signals, seen.state)
			// An entity that has no state yet does not exist, and shows no backlog.
			counted := seen.state == "" || strings.Count(waiting, " ") == seen.backlog
			return isPrefix && counted && len(seen.state) >= q.run, queue{q.signals, len(seen.state)}
		},
	},
	choose: func(random *rand.Rand, value string) operation {
		return operation{[]string{read, read, "signal"}[random.IntN(3)], value}
	},
	perform: func(ctx context.Context, client *worker.Client, key string, op operation) (any, error) {
		if op.verb != read {
			return nil, client.Signal(ctx, "@ledger@"+key, "append", op.value)
		}
		entity, err := client.Entity(ctx, "@ledger@"+key)
		return ledgerView{entity.GetSerializedState().GetValue(), int(entity.GetBacklogQueueSize())}, err
	},
}

// queue is every signal so far, each followed by a space, and how many bytes of that are known to have run.
type queue struct {
	signals string
	run     int
}

type ledgerView struct {
	state   string
	backlog int
}

func ledger(_ context.Context, op *worker.Operation) (string, error) {
	op.State += op.Input + " "
	return "", nil
}
