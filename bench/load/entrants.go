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

// A program is something that an entrant needs to have installed.
type program struct {
	path     *string
	howToGet string
}

var (
	peersProgram = program{flag.String("peers", "bin/peers", "the program built from bench/peers"), "run `make bin/peers`"}

	restateProgram = program{
		flag.String("restate", "bench/peers/node_modules/@restatedev/restate-server-linux-x64/bin/restate-server", "Restate's server"),
		"run `npm install --no-package-lock` in bench/peers, on Linux for x64, or name a restate-server with -restate",
	}
	postgresProgram = program{
		flag.String("postgres", "postgres", "PostgreSQL's server, with initdb beside it, for DBOS"),
		"install the package postgresql, and name its server with -postgres, such as /usr/lib/postgresql/17/bin/postgres",
	}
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
	threeNodes   = ours("Perdure, three nodes", workload.W, func(t harness.T) *rig { return newRig(t, harness.StartCluster(t, 3).Nodes...) })
	limitedNode  = ours("Perdure, under limits not reached", queuedW, limitedRig)
	releasedNode = ours("the released commit", workload.W, releasedRig)
	rpcCeiling   = ours("ceiling: RPC alone", workload.W, ceilingRig)

	restate      = peer("Restate", restateProgram, "restate")
	restateThree = peer("Restate, three nodes", restateProgram, "-nodes", "3", "restate")
	dbos         = peer("DBOS", postgresProgram, "dbos")
)

func ours(name string, job workload.Job, start func(t harness.T) *rig) entrant {
	return entrant{name: name, measure: func(t harness.T, plan drive.Plan) figures { return start(t).measure(job, plan) }}
}

// peer leaves the measuring to the program in bench/peers, which takes the args.
func peer(name string, server program, args ...string) entrant {
	measure := func(t harness.T, plan drive.Plan) (f figures) {
		peersPath, err := peersProgram.find()
		harness.Check(t, err)
		serverPath, err := server.find()
		harness.Check(t, err)
		cmd := exec.CommandContext(t.Context(), peersPath, slices.Concat([]string{"-server", serverPath}, plan.Flags(), args)...)
		cmd.Stderr = os.Stderr
		output, err := cmd.Output()
		harness.Check(t, err)
		harness.Check(t, json.Unmarshal(output, &f))
		return f
	}
	return entrant{name: name, needs: []program{peersProgram, server}, measure: measure}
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
