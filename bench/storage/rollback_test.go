package storage

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/perdure-dev/perdure/bench/harness"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

const withholdsVote = "gives no vote"

func copyOf(t *testing.T, node *harness.Node) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "copy")
	harness.Check(t, os.CopyFS(dir, os.DirFS(node.DataDir)))
	return dir
}

// snapshotOf stands for a copy of the disk's blocks, in which no file shows that it is a copy.
func snapshotOf(t *testing.T, node *harness.Node) string {
	t.Helper()
	dir := copyOf(t, node)
	marks, err := filepath.Glob(filepath.Join(dir, "watermarks", "*.files"))
	for _, mark := range marks {
		err = errors.Join(err, os.Remove(mark))
	}
	harness.Check(t, err)
	return dir
}

func putBack(t *testing.T, node *harness.Node, dir string) {
	t.Helper()
	node.Wipe()
	harness.Check(t, os.CopyFS(node.DataDir, os.DirFS(dir)))
}

func awaitNoElection(t *testing.T, node *harness.Node) {
	t.Helper()
	var leader string
	harness.Eventually(t, node.Name+" to withhold its vote", func() error {
		status, err := node.Admin().GetStatus(t.Context(), &adminv1.GetStatusRequest{})
		for _, shard := range harness.Shards(status) {
			leader = shard.GetLeader()
		}
		problems := strings.Join(status.GetProblems(), "\n")
		named := strings.Contains(problems, node.Name+" "+withholdsVote+" in shard-0")
		if leader == "" && (!named || !strings.Contains(node.Log(), "--trust-data-dir")) {
			return errors.Join(fmt.Errorf("the problems are %q", problems), err)
		}
		return nil
	})
	if leader != "" {
		t.Fatalf("%s leads without the node that has the writes", leader)
	}
}

func expectWritesWithout(t *testing.T, cluster *harness.Cluster, gone *harness.Node, stored inputs) {
	t.Helper()
	cluster.Start()
	awaitRebuilt(cluster)
	gone.Kill()
	client := harness.Dial(t, "default", cluster.Running()...)
	harness.Eventually(t, "every instance to be read", func() error { return stored.check(t, client) })
}

func TestAnOlderCopyOfADataDirectoryCannotElectANodeThatLacksWrites(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, "--shards", "1")
	a, b, c := cluster.Nodes[0], cluster.Nodes[1], cluster.Nodes[2]
	c.Stop()
	b.Stop()
	older := copyOf(t, b)
	b.Start()
	b.Restart()
	stored := storeInputs(t, harness.Dial(t, "default", a, b), 10)
	cluster.KillAll()
	putBack(t, b, older)

	b.Launch()
	c.Launch()
	awaitNoElection(t, b)
	// A restart does not make it forget.
	b.Stop()
	b.Readdress()
	b.Launch()
	awaitNoElection(t, b)
	expectWritesWithout(t, cluster, a, stored)
}

// awaitRemembered waits until a node has saved that another has passed the point at which it is now.
func awaitRemembered(t *testing.T, witness, node *harness.Node) {
	t.Helper()
	var identity struct{ Node string }
	raw, err := os.ReadFile(filepath.Join(node.DataDir, "identity.json"))
	harness.Check(t, errors.Join(err, json.Unmarshal(raw, &identity)))
	client := harness.Dial(t, "default", node)
	seen := map[uint64]bool{}
	harness.Eventually(t, witness.Name+" to note how far "+node.Name+" has come", func() error {
		// A read takes an entry of the log too.
		_, err := client.Get(t.Context(), "none")
		var reached map[string]uint64
		raw, _ := os.ReadFile(filepath.Join(witness.DataDir, "watermarks", "shard-0.peers")) // It may not be there yet.
		if json.NewDecoder(strings.NewReader(string(raw))).Decode(&reached) == nil {
			seen[reached[identity.Node]] = true
		}
		if len(seen) < 3 {
			return errors.Join(fmt.Errorf("it has noted %v", seen), err)
		}
		return nil
	})
}

func TestADiskSnapshotIsNoticedByANodeThatSawItsOwnerGoFurther(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, "--shards", "1")
	a, b, c := cluster.Nodes[0], cluster.Nodes[1], cluster.Nodes[2]
	b.Stop()
	older := snapshotOf(t, b)
	b.Start()
	awaitRemembered(t, c, b)
	c.Stop()
	stored := storeInputs(t, harness.Dial(t, "default", a, b), 10)
	cluster.KillAll()
	putBack(t, b, older)

	b.Launch()
	c.Launch()
	awaitNoElection(t, b)
	expectWritesWithout(t, cluster, a, stored)
}

func TestAClusterThatWasCopiedAtDifferentMomentsStartsWithEveryWrite(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, "--shards", "1")
	a, b, c := cluster.Nodes[0], cluster.Nodes[1], cluster.Nodes[2]
	c.Stop()
	b.Stop()
	older := copyOf(t, b)
	b.Start()
	stored := storeInputs(t, harness.Dial(t, "default", a, b), 10)
	cluster.KillAll()
	putBack(t, a, copyOf(t, a))
	putBack(t, b, older)
	putBack(t, c, copyOf(t, c))
	expectWritesWithout(t, cluster, a, stored)

	// Once they have been vouched for, two of them start without the third.
	cluster.Start()
	awaitRebuilt(cluster)
	cluster.KillAll()
	b.Launch()
	c.Start()
}

func TestAMovedMajorityStartsWhenItIsTrusted(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, "--shards", "1")
	b, c := cluster.Nodes[1], cluster.Nodes[2]
	stored := storeInputs(t, harness.Dial(t, "default", b), 10)
	cluster.KillAll()
	putBack(t, b, copyOf(t, b))
	b.Flags = append(b.Flags, "--trust-data-dir")
	b.Launch()
	c.Start()
	harness.Check(t, stored.check(t, harness.Dial(t, "default", c)))
}

func TestALoneNodeStartsFromACopy(t *testing.T) {
	t.Parallel()
	node := harness.StartNode(t)
	stored := storeInputs(t, harness.Dial(t, "default", node), 3)
	node.Stop()
	putBack(t, node, copyOf(t, node))
	node.Start()
	harness.Check(t, stored.check(t, harness.Dial(t, "default", node)))
}

func TestANodeKeepsTheWritesThatAnUnnoticedRollbackTookFromTheOthers(t *testing.T) {
	t.Parallel()
	for name, snapshotEntries := range map[string]string{"against a log": "16384", "against a snapshot": "8"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := harness.StartCluster(t, 3, "--shards", "1", "--snapshot-entries", snapshotEntries)
			a, b, c := cluster.Nodes[0], cluster.Nodes[1], cluster.Nodes[2]
			cluster.KillAll()
			older := snapshotOf(t, b)
			a.Launch()
			b.Start()
			stored := storeInputs(t, harness.Dial(t, "default", a, b), 10)
			a.AwaitReady()
			a.Stop()
			b.Kill()
			putBack(t, b, older)

			// Both sides have now had an election, most likely for the same term.
			b.Launch()
			c.Start()
			client := harness.Dial(t, "default", b, c)
			for i := range 100 {
				harness.Check(t, client.StartOnce(harness.Deadline(t), fmt.Sprint("later", i), "Idle", ""))
			}
			if snapshotEntries == "8" {
				awaitLogsCut(t, b, c)
			}

			for range 2 {
				a.Launch()
				awaitHalt(t, a, nil, "perdure salvage")
			}
			archive := filepath.Join(t.TempDir(), "rescued")
			_, err := harness.CLI(t, "salvage", archive, "--data-dir", a.DataDir)
			harness.Check(t, err)
			rescued := restore(t, archive)
			rescued.Start()
			harness.Check(t, stored.check(t, harness.Dial(t, "default", rescued)))
		})
	}
}

// awaitLogsCut waits until each node has flushed its shard twice more, as it does when it cuts the log.
func awaitLogsCut(t *testing.T, nodes ...*harness.Node) {
	t.Helper()
	for _, node := range nodes {
		client := harness.Dial(t, "default", node)
		seen := map[string]bool{}
		harness.Eventually(t, node.Name+" to cut its log", func() error {
			_, err := client.Get(t.Context(), "none")
			tables, _ := filepath.Glob(filepath.Join(node.DataDir, "groups", "shard-0", "state", "*.sst")) // The pattern is valid.
			seen[strings.Join(tables, ",")] = true
			if len(seen) < 3 {
				return errors.Join(errors.New("it has not"), err)
			}
			return nil
		})
	}
}
