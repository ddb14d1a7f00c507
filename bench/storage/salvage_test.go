package storage

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	"github.com/perdure-dev/perdure/bench/workload"
)

// runFamilies has each of two shards send the other some messages.
func runFamilies(t *testing.T, node *harness.Node, prefix string) {
	t.Helper()
	app := workload.NewWorker()
	app.Orchestrators["Parent"] = func(o *worker.Orchestration) (string, error) {
		return o.Child(o.Input()+"-child", "Sequence", "").Await()
	}
	client := harness.Dial(t, "default", node)
	defer harness.Work(t, client, app)()
	for i := range 16 {
		id := fmt.Sprint(prefix, i)
		harness.Check(t, client.Start(t.Context(), id, "Parent", id))
		harness.Output(t, client, id)
	}
}

func TestASalvagedShardThatIsOlderThanTheRestIsNamedAndIsStillHeard(t *testing.T) {
	t.Parallel()
	node := harness.StartNode(t, "--shards", "2")
	runFamilies(t, node, "first")
	node.Stop()
	older := copyOf(t, node)
	node.Start()
	runFamilies(t, node, "second")
	node.Stop()
	lose(t, node, "groups/shard-0")
	harness.Check(t, os.Remove(filepath.Join(older, "groups/shard-0/log")))

	archive := filepath.Join(t.TempDir(), "rescued")
	said, err := exec.CommandContext(t.Context(), harness.Binary(t), "salvage", archive, "--data-dir", node.DataDir, "--data-dir", older).CombinedOutput()
	harness.Check(t, err)
	for _, finding := range []string{
		"not a consistent backup", "shard-0 from " + older, "shard-1 from " + node.DataDir, "log of shard-0 is lost", "messages that shard-0 sent later",
	} {
		if !strings.Contains(string(said), finding) {
			t.Errorf("salvage does not say %q:\n%s", finding, said)
		}
	}
	restored := restore(t, archive)
	restored.Start()
	runFamilies(t, restored, "third")
}
