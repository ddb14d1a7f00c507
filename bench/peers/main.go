// Command peers measures other servers with the driver that measures Perdure, and prints the figures as JSON.
// It is a module of its own, so that their dependencies stay out of the server's.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/perdure-dev/perdure/bench/workload/drive"
)

var (
	plan  = drive.PlanFromFlags(flag.CommandLine)
	group = flag.Int("group", 10, "clients in each of centrifuge's channels")

	restatePath  = flag.String("restate", "", "the absolute path of restate-server")
	postgresPath = flag.String("postgres", "", "the absolute path of postgres, with initdb beside it")
	temporalPath = flag.String("temporal", "", "the absolute path of temporal-server, with temporal-sql-tool beside it")
)

type measureFunc func(ctx context.Context, dir string) (drive.Figures, error)

func main() {
	flag.Parse()
	if flag.Arg(0) != "serve-centrifuge" {
		debug.SetGCPercent(800) // As bench/load does.
	}
	measure := map[string]measureFunc{
		"restate": measureRestate, "dbos": measureDBOS, "temporal": measureTemporal,
		"centrifuge": measureCentrifuge, "serve-centrifuge": serveCentrifuge,
	}[flag.Arg(0)]
	if measure == nil {
		fmt.Fprintln(os.Stderr, "Usage: peers [flags] restate | dbos | temporal | centrifuge")
		os.Exit(2)
	}
	if err := run(measure); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", flag.Arg(0), err)
		os.Exit(1)
	}
}

func run(measure measureFunc) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "peer-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // It is scratch.
	result, err := measure(ctx, dir)
	if err != nil {
		return fmt.Errorf("%w%s", err, endOfLog(dir))
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

// checkOutput knows that each of W's three steps adds a plus sign to the id.
func checkOutput(id, output string) error {
	if want := id + "+++"; output != want {
		return fmt.Errorf("the output is %q, want %q", output, want)
	}
	return nil
}
