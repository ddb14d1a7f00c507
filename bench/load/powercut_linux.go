package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/workload"
)

const (
	powerCuts = 20
	// The ioctl with which file system tests cut the power: ext4 stops, and writes out neither data nor its journal.
	ext4Shutdown, noLogFlush = 0x8004587d, 2
)

func init() {
	register("power-cut", scenario{about: "unsynced writes are dropped under load, on a file system of its own (needs root)", slow: true, run: cutPower})
}

func cutPower(t harness.T) {
	dir, err := os.MkdirTemp("", "perdure-power-")
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, os.RemoveAll(dir)) })
	image, mount := filepath.Join(dir, "disk"), filepath.Join(dir, "mount")
	run := func(program string, args ...string) {
		if output, err := exec.CommandContext(context.Background(), program, args...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", program, err, output)
		}
	}
	run("mkfs.ext4", "-q", image, "2G")
	run("mount", "--mkdir", "-o", "loop", image, mount)
	t.Cleanup(func() { run("umount", mount) })
	// The log is cut often, so that cuts also fall on flushes of the store.
	node := harness.NewNode(t, "n1", "--shards", "3", "--snapshot-entries", "200")
	node.DataDir = filepath.Join(mount, "data")
	node.Start()
	client := harness.Dial(t, "default", node)
	harness.Work(t, client, workload.NewWorker())

	var mu sync.Mutex
	var acknowledged []string
	random, canary := rand.New(rand.NewPCG(1, 2)), filepath.Join(mount, "unsynced")
	for cut := range powerCuts {
		ctx, stop := context.WithCancel(t.Context())
		var starters sync.WaitGroup
		for lane := range 8 {
			starters.Go(func() {
				for n := 0; ctx.Err() == nil; n++ {
					if id := fmt.Sprintf("%d-%d-%d", cut, lane, n); client.Start(ctx, id, "Sequence", id) == nil {
						mu.Lock()
						acknowledged = append(acknowledged, id)
						mu.Unlock()
					}
				}
			})
		}
		time.Sleep(time.Duration(200+random.IntN(2000)) * time.Millisecond)
		node.Signal(syscall.SIGSTOP)
		harness.Check(t, os.WriteFile(canary, fmt.Append(nil, cut), 0o600))
		root, err := os.Open(mount)
		harness.Check(t, err)
		harness.Check(t, unix.IoctlSetPointerInt(int(root.Fd()), ext4Shutdown, noLogFlush))
		harness.Check(t, root.Close())
		node.Kill()
		stop()
		starters.Wait()
		run("umount", mount)
		run("mount", "-o", "loop", image, mount)
		if kept, _ := os.ReadFile(canary); string(kept) == fmt.Sprint(cut) {
			t.Fatalf("an unsynced file survived, so this shows nothing")
		}
		_ = os.Remove(canary) // It is most likely gone.
		node.Start()
	}
	harness.Each(t, len(acknowledged), func(i int) error { return workload.AwaitSequence(harness.Deadline(t), client, acknowledged[i]) })
	report("acknowledged starts", "%d, all of which ended right after %d cuts", len(acknowledged), powerCuts)
}
