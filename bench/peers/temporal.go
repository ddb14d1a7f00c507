package main

import (
	"context"
	"log/slog"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	temporal "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/perdure-dev/perdure/bench/workload/drive"
)

// measureTemporal dispatches each step as an activity, as Perdure does. It asks for eager starts, and the server allows
// eager activities: Temporal's two documented ways to skip its task queues.
func measureTemporal(ctx context.Context, dir string) (drive.Figures, error) {
	postgres, err := startPostgres(ctx, dir)
	if err != nil {
		return drive.Figures{}, err
	}
	defer postgres.stop()
	s, address, err := startTemporal(ctx, dir, postgres)
	if err != nil {
		return drive.Figures{}, err
	}
	defer s.stop()
	c, err := dialTemporal(ctx, address)
	if err != nil {
		return drive.Figures{}, err
	}
	defer c.Close()

	app := temporalApp{new(drive.Pace)}
	// Temporal's guide to worker performance raises the pollers from their default of 2.
	w := worker.New(c, "w", worker.Options{MaxConcurrentWorkflowTaskPollers: 16, MaxConcurrentActivityTaskPollers: 16})
	w.RegisterWorkflow(app.Sequence)
	w.RegisterActivity(app.Step)
	if err := w.Start(); err != nil {
		return drive.Figures{}, err
	}
	defer w.Stop()

	run := func(ctx context.Context, _ int, id string) error {
		started, err := c.ExecuteWorkflow(ctx, temporal.StartWorkflowOptions{ID: id, TaskQueue: "w", EnableEagerStart: true}, "Sequence", id)
		if err != nil {
			return err
		}
		var output string
		if err := started.Get(ctx, &output); err != nil {
			return err
		}
		return checkOutput(id, output)
	}
	if err := eventually(ctx, func() error { return run(ctx, 0, "first") }); err != nil {
		return drive.Figures{}, err
	}
	cpu := func() time.Duration { return s.cpu() + postgres.cpu() }
	return drive.Measure(ctx, drive.Server{Run: run, CPU: cpu, DatabaseCPU: postgres.cpu, Pace: app.pace}, *plan)
}

// dialTemporal waits for the server, and makes the default namespace.
func dialTemporal(ctx context.Context, address string) (c temporal.Client, err error) {
	err = eventually(ctx, func() (err error) {
		c, err = temporal.DialContext(ctx, temporal.Options{HostPort: address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
		return err
	})
	if err != nil {
		return nil, err
	}
	_, err = c.WorkflowService().RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
		Namespace: temporal.DefaultNamespace, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
	})
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

type temporalApp struct{ pace *drive.Pace }

// Sequence stays in the worker's cache between turns, so each turn runs only its own part.
func (a temporalApp) Sequence(ctx workflow.Context, value string) (string, error) {
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	for range 3 {
		a.pace.Turn()
		if err := workflow.ExecuteActivity(ctx, a.Step, value).Get(ctx, &value); err != nil {
			return "", err
		}
	}
	a.pace.Turn()
	return value, nil
}

func (a temporalApp) Step(_ context.Context, value string) (string, error) {
	a.pace.Step()
	return value + "+", nil
}
