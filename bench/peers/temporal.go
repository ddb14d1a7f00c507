package main

import (
	"context"
	"log/slog"
	"net"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

// measureTemporal measures the development server on a SQLite file, which is not how Temporal is run in production.
func measureTemporal(ctx context.Context, dir string) (figures, error) {
	address, err := freeAddress(ctx)
	if err != nil {
		return figures{}, err
	}
	host, port, _ := net.SplitHostPort(address)
	s, err := start(ctx, dir, []string{"TEMPORAL_VERSION_CHECK_DISABLED=1", "HOME=" + dir}, *binary,
		"server", "start-dev", "--headless", "--ip", host, "--port", port, "--db-filename", "temporal.db", "--log-level", "never")
	if err != nil {
		return figures{}, err
	}
	defer s.stop()
	var c client.Client
	err = eventually(ctx, func() (err error) {
		c, err = client.DialContext(ctx, client.Options{HostPort: address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
		return err
	})
	if err != nil {
		return figures{}, err
	}
	defer c.Close()
	w := worker.New(c, "w", worker.Options{MaxConcurrentWorkflowTaskPollers: 8, MaxConcurrentActivityTaskPollers: 8})
	w.RegisterWorkflow(sequence)
	w.RegisterActivity(step)
	if err := eventually(ctx, w.Start); err != nil {
		return figures{}, err
	}
	defer w.Stop()
	return measureW(ctx, s, func(ctx context.Context, id string) (output string, err error) {
		run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: id, TaskQueue: "w"}, sequence, id)
		if err == nil {
			err = run.Get(ctx, &output)
		}
		return output, err
	})
}

func sequence(ctx workflow.Context, value string) (string, error) {
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	for range 3 {
		if err := workflow.ExecuteActivity(ctx, step, value).Get(ctx, &value); err != nil {
			return "", err
		}
	}
	return value, nil
}

func step(_ context.Context, value string) (string, error) { return value + "+", nil }
