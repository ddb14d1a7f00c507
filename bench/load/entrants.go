package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	"github.com/perdure-dev/perdure/bench/workload"
	"github.com/perdure-dev/perdure/bench/workload/drive"
)

// An entrant is a server in a race. Each call of measure starts a fresh one.
type entrant struct {
	name    string
	needs   []program
	measure func(t harness.T, plan drive.Plan) figures
}

// A program is something that an entrant needs to have installed. Its flag is the same here and in bench/peers.
type program struct {
	flagName string
	path     *string
	howToGet string
}

func newProgram(flagName, usualPath, about, howToGet string) program {
	return program{flagName, flag.String(flagName, usualPath, about), howToGet}
}

var (
	peersProgram = newProgram("peers", "bin/peers", "the program built from bench/peers", "run `make bin/peers`")

	restateProgram = newProgram("restate", "bench/peers/node_modules/@restatedev/restate-server-linux-x64/bin/restate-server", "Restate's server",
		"run `npm install --no-package-lock` in bench/peers, on Linux for x64, or name a restate-server with -restate")
	postgresProgram = newProgram("postgres", "postgres", "PostgreSQL's server, with initdb beside it, for DBOS and Temporal",
		"install the package postgresql, and name its server with -postgres, such as /usr/lib/postgresql/17/bin/postgres")
	temporalProgram = newProgram("temporal", "temporal-server", "Temporal's server, with temporal-sql-tool beside it",
		"unpack a release from github.com/temporalio/temporal, and name its temporal-server with -temporal")
)

func (p program) find() (string, error) {
	path, err := exec.LookPath(*p.path)
	if err != nil {
		return "", fmt.Errorf("%s is not installed; %s", *p.path, p.howToGet)
	}
	return filepath.Abs(path)
}

var (
	oneNode      = ours("Perdure", workload.W, func(t harness.T) *rig { return newRig(t, harness.StartNode(t)) })
	oneThread    = ours("Perdure, as on one core", workload.W, oneThreadRig)
	threeNodes   = ours("Perdure, three nodes", workload.W, func(t harness.T) *rig { return newRig(t, harness.StartCluster(t, 3).Nodes...) })
	limitedNode  = ours("Perdure, under limits not reached", queuedW, limitedRig)
	releasedNode = ours("the released commit", workload.W, releasedRig)
	rpcCeiling   = ours("ceiling: RPC alone", workload.W, ceilingRig)

	restate      = peer("Restate", []program{restateProgram}, "restate")
	restateThree = peer("Restate, three nodes", []program{restateProgram}, "-nodes", "3", "restate")
	dbos         = peer("DBOS", []program{postgresProgram}, "dbos")
	temporal     = peer("Temporal", []program{temporalProgram, postgresProgram}, "temporal")
)

func oneThreadRig(t harness.T) *rig {
	node := harness.NewNode(t, "n1")
	node.Env = []string{"GOMAXPROCS=1"}
	node.Start()
	return newRig(t, node)
}

func ours(name string, job workload.Job, start func(t harness.T) *rig) entrant {
	return entrant{name: name, measure: func(t harness.T, plan drive.Plan) figures { return start(t).measure(job, plan) }}
}

// peer leaves the measuring to the program in bench/peers, which takes the args.
func peer(name string, servers []program, args ...string) entrant {
	measure := func(t harness.T, plan drive.Plan) (f figures) {
		peersPath, err := peersProgram.find()
		harness.Check(t, err)
		flags := plan.Flags()
		for _, server := range servers {
			path, err := server.find()
			harness.Check(t, err)
			flags = append(flags, "-"+server.flagName, path)
		}
		cmd := exec.CommandContext(t.Context(), peersPath, slices.Concat(flags, args)...)
		cmd.Stderr = os.Stderr
		output, err := cmd.Output()
		harness.Check(t, err)
		harness.Check(t, json.Unmarshal(output, &f))
		return f
	}
	return entrant{name: name, needs: append([]program{peersProgram}, servers...), measure: measure}
}

// checkInstalled returns an error that says how to get the first program that is missing.
func (e entrant) checkInstalled() error {
	for _, p := range e.needs {
		if _, err := p.find(); err != nil {
			return err
		}
	}
	return nil
}

func releasedRig(t harness.T) *rig {
	node := harness.NewNode(t, "n1")
	node.Binary = harness.Released(t)
	node.Start()
	return newRig(t, node)
}

func limitedRig(t harness.T) *rig {
	node := harness.StartNode(t)
	for _, command := range [][]string{{"scheduler", "update", "default", "--capacity", "1000"}, {"queue", "create", "wide", "--rate", "1000000"}} {
		_, err := node.CLI(command...)
		harness.Check(t, err)
	}
	return newRig(t, node)
}

func queuedW(ctx context.Context, client *worker.Client, id string) error {
	if err := client.StartOn(ctx, "wide", id, "Sequence", id); err != nil {
		return err
	}
	return workload.AwaitSequence(ctx, client, id)
}
