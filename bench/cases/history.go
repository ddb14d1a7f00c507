package cases

import (
	"context"
	"strconv"
	"strings"

	"google.golang.org/grpc"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	"github.com/perdure-dev/perdure/bench/workload"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

const megabyte = 1_000_000

// LargeHistory builds a history of more than 4 MiB from legal payloads. On a worker that cannot receive it, only
// that instance may suffer, and the cause must be shown. It must complete on a worker that streams history, and on
// one that accepts large messages.
func LargeHistory(t harness.T, node *harness.Node, hub string, megabytes int) {
	client := harness.Dial(t, hub, node)
	roomy := harness.DialAddrs(t, hub, harness.Addrs(node), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(2*megabytes*megabyte)))

	harness.Work(t, client, hoarder(t))
	for _, rescuer := range []struct {
		id     string
		client *worker.Client
		worker *worker.Worker
	}{
		{"streamed", client, hoarder(t, dt.WorkerCapability_WORKER_CAPABILITY_HISTORY_STREAMING)},
		{"sent-whole", roomy.With("x-user-agent", "durabletask-js/0.4.0 (DurableTaskWorker)"), hoarder(t)},
	} {
		harness.Check(t, client.Start(t.Context(), rescuer.id, "Hoard", strconv.Itoa(megabytes)))
		wait := AwaitWait(t, node, hub, rescuer.id, func(w *adminv1.Wait) bool {
			return w.GetReason() == adminv1.WaitReason_WAIT_REASON_HISTORY_TOO_LARGE
		})
		if wait.GetDetail() == "" {
			t.Errorf("the cause is not put in words: %v", wait)
		}
		harness.Check(t, workload.W(harness.Deadline(t), client, "beside-"+rescuer.id))

		kill := harness.Work(t, rescuer.client, rescuer.worker)
		if got, want := harness.Output(t, client, rescuer.id), strconv.Itoa(megabytes*megabyte); got != want {
			t.Errorf("%s gathered %s bytes, want %s", rescuer.id, got, want)
		}
		kill()
	}
}

func hoarder(t harness.T, capabilities ...dt.WorkerCapability) *worker.Worker {
	w := workload.NewWorker()
	w.Request.Capabilities = capabilities
	w.OnStreamEnd = func(err error) { t.Errorf("a worker lost its stream: %v", err) }
	w.Activities["Fetch"] = func(context.Context, string) (string, error) { return strings.Repeat("x", megabyte), nil }
	w.Orchestrators["Hoard"] = func(o *worker.Orchestration) (string, error) {
		count, err := strconv.Atoi(o.Input())
		total := 0
		for ; err == nil && count > 0; count-- {
			var payload string
			payload, err = o.Activity("Fetch", "").Await()
			total += len(payload)
		}
		return strconv.Itoa(total), err
	}
	return w
}
