package harness

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/perdure-dev/perdure/bench/worker"
)

// Dial returns a client of a hub that lasts until t ends. It uses the first of the nodes that answers.
func Dial(t T, hub string, nodes ...*Node) *worker.Client {
	t.Helper()
	access := nodes[0].Access
	var options []grpc.DialOption
	if access.TLS != nil {
		options = append(options, grpc.WithTransportCredentials(credentials.NewTLS(access.TLS)))
	}
	client := DialAddrs(t, hub, Addrs(nodes...), options...)
	if access.Token != "" {
		return client.With("authorization", "Bearer "+access.Token)
	}
	return client
}

// DialAddrs is Dial for any addresses, with no token.
func DialAddrs(t T, hub string, addrs []string, options ...grpc.DialOption) *worker.Client {
	t.Helper()
	client, err := worker.Dial(hub, addrs, options...)
	Check(t, err)
	t.Cleanup(func() { Check(t, client.Close()) })
	return client
}

// Work runs a worker until t ends or kill is called. A worker that the server refuses fails t.
func Work(t T, client *worker.Client, w *worker.Worker) (kill func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := w.Run(ctx, client); err != nil {
			t.Errorf("a worker stopped: %v", err)
		}
	})
	kill = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(kill)
	return kill
}

// Output waits for an instance through any outage, and fails t unless it completes.
func Output(t T, client *worker.Client, id string) (output string) {
	t.Helper()
	ctx := Deadline(t)
	err := worker.Retry(ctx, func() (err error) {
		output, err = client.Output(ctx, id)
		return err
	})
	if err != nil {
		t.Fatalf("the output of %s: %v", id, err)
	}
	return output
}

// Deadline returns a context that ends with t, or after Patience.
func Deadline(t T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}
