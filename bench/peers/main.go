// Command peers measures other servers as bench/load measures Perdure, and prints the figures as JSON.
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
	"time"
)

var (
	duration = flag.Duration("duration", 10*time.Second, "how long to measure a rate")
	inFlight = flag.Int("in-flight", 256, "orchestrations in flight")
	binary   = flag.String("server", "", "the path of the server's program")
	group    = flag.Int("group", 10, "clients in each channel")
)

// figures is the same as in bench/load.
type figures struct {
	Rate, CPUMillis, AloneMillis float64
}

func main() {
	flag.Parse()
	if flag.Arg(0) != "serve-centrifuge" {
		debug.SetGCPercent(800) // As bench/load does.
	}
	measure := map[string]func(ctx context.Context, dir string) (figures, error){
		"restate": measureRestate, "temporal": measureTemporal, "centrifuge": measureCentrifuge, "serve-centrifuge": serveCentrifuge,
	}[flag.Arg(0)]
	if measure == nil {
		fmt.Fprintln(os.Stderr, "Usage: peers [flags] restate | temporal | centrifuge")
		os.Exit(2)
	}
	if err := run(measure); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", flag.Arg(0), err)
		os.Exit(1)
	}
}

func run(measure func(context.Context, string) (figures, error)) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "peer-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // It is scratch.
	result, err := measure(ctx, dir)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}
