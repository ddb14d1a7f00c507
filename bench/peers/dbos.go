package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"syscall"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"

	"github.com/perdure-dev/perdure/bench/workload/drive"
)

// DBOS's production checklist names the pool's size as the one setting to tune. The library's default is 20.
var poolSize = flag.Int("pool", 20, "connections from DBOS to PostgreSQL")

// measureDBOS starts each workflow directly, which that checklist counts as one write fewer than through a queue.
// DBOS is a library, so this process is its server, its worker and its client, and no step crosses a network.
func measureDBOS(ctx context.Context, dir string) (drive.Figures, error) {
	postgres, err := startPostgres(ctx, dir)
	if err != nil {
		return drive.Figures{}, err
	}
	defer postgres.stop()
	app, err := dbos.NewContext(ctx, dbos.Config{
		AppName:     "peers",
		DatabaseURL: fmt.Sprintf("%s&pool_max_conns=%d", postgres.url(), *poolSize),
		Logger:      slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	})
	if err != nil {
		return drive.Figures{}, err
	}
	pace := new(drive.Pace)
	sequence := dbosSequence(pace)
	dbos.RegisterWorkflow(app, sequence)
	if err := dbos.Launch(app); err != nil {
		return drive.Figures{}, err
	}
	defer dbos.Shutdown(app, 5*time.Second) //nolint:errcheck // Its database is scratch.

	run := func(ctx context.Context, _ int, id string) error {
		handle, err := dbos.RunWorkflow(app, sequence, id, dbos.WithWorkflowID(id))
		if err != nil {
			return err
		}
		deadline, _ := ctx.Deadline()
		output, err := handle.GetResult(dbos.WithHandleTimeout(time.Until(deadline)))
		if err != nil {
			return err
		}
		return checkOutput(id, output)
	}
	cpu := func() time.Duration { return ownCPU() + postgres.cpu() }
	return drive.Measure(ctx, drive.Server{Run: run, CPU: cpu, DatabaseCPU: postgres.cpu, Pace: pace}, *plan)
}

func dbosSequence(pace *drive.Pace) dbos.Workflow[string, string] {
	return func(ctx dbos.Context, value string) (_ string, err error) {
		for range 3 {
			value, err = dbos.RunAsStep(ctx, func(context.Context) (string, error) {
				pace.Step()
				return value + "+", nil
			}, dbos.WithStepName("Step"))
			if err != nil {
				return "", err
			}
		}
		pace.Turn()
		return value, nil
	}
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on bad arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
