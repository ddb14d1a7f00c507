package replica

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/fault"
)

func TestACutOffLeaderAcknowledgesNeitherWritesNorReads(t *testing.T) {
	c := startCluster(t, 3, 0)
	old, g := c.write(1)
	old.cut()
	eventually(t, "the cut took hold", func() bool { return old.refused.Load() > 2 })
	read := make(chan error)
	go func() { read <- g.View(t.Context(), func(kv.Snapshot) error { return nil }) }()
	for _, err := range []error{put(g, "lost", "never"), <-read} {
		if !fault.Unavailable.Is(fault.Harmless(err)) {
			t.Errorf("a leader with no followers answered %v", err)
		}
	}
	c.write(1, c.others(old)...)
	old.heal()
	c.converge()
}

// The node leads again by the time that it proposes the batch, and no other batch has come between. Raft commits it.
func TestABatchFromALostLeadershipNeverApplies(t *testing.T) {
	c := startCluster(t, 3, 0)
	var old *node
	paused := make(chan struct{})
	resume := make(chan struct{})
	answer := make(chan error, 1)
	eventually(t, "a job was under way", func() bool {
		var g *Leadership
		old, g = c.write(1)
		go func() {
			answer <- g.Do(t.Context(), func() error {
				close(paused)
				<-resume
				g.Put("stale", []byte("never"))
				return nil
			})
		}()
		select {
		case <-paused:
			return true
		case <-answer:
			return false
		}
	})
	c.elect(c.others(old)[0])
	c.elect(old)
	close(resume)
	if err := <-answer; err == nil {
		t.Error("the stale batch was acknowledged")
	}
	c.write(1)
	c.converge()
}

// forge returns an entry that follows on from a node's state.
func forge(n *node, key string) []byte {
	b := newBatch()
	b.put(key, []byte("forged"))
	data, _ := encodeEntry(n.raftNode().CurrentTerm(), n.own().store.progress.Load().stamp, b)
	return data
}

func TestASkippedBatchIsNeverAcknowledged(t *testing.T) {
	c := startCluster(t, 1, 0)
	n, g := c.write(1)
	check(t, n.raftNode().Apply(forge(n, "first"), 0).Error())
	c.want["first"] = "forged"

	behind := make(chan error, 1)
	go func() { behind <- put(g, "behind", "never") }()
	for _, err := range []error{put(g, "skipped", "never"), <-behind} {
		if !fault.Unavailable.Is(err) {
			t.Errorf("a write on a replaced state was answered with %v", err)
		}
	}
	if _, next := c.write(1); next == g {
		t.Error("the leadership outlived its skipped batch")
	}
	c.converge()
}

func TestAnEntryThatCannotBeTrustedHaltsTheReplica(t *testing.T) {
	for want, spoil := range map[string]func([]byte) []byte{
		"fails its checksum": func(data []byte) []byte { return append(data[:len(data)-1], 'X') },
		"has format 2":       func(data []byte) []byte { return append([]byte{2}, data[1:]...) },
		"unknown operation":  func(data []byte) []byte { return resum(append(data, 99, 0, 0)) },
		"cut short":          func(data []byte) []byte { return resum(data[:len(data)-1]) },
		// Replicas that had committed different entries would meet this at the next one (raft issue 695).
		"differs from its leader's": func(data []byte) []byte {
			data[headerBytes-1]++
			return resum(data)
		},
	} {
		t.Run(want, func(t *testing.T) {
			c := startCluster(t, 1, 0)
			n, g := c.write(1)
			before := *n.own().store.progress.Load()
			check(t, n.raftNode().Apply(spoil(forge(n, "bad")), 0).Error())
			if err := <-n.halts; !strings.Contains(err.Error(), want) {
				t.Errorf("it halted with %q", err)
			}
			if put(g, "later", "never") == nil || n.state() != nil || n.own().snapshot(n.raftNode(), 1, 1) == nil {
				t.Error("a halted replica took a write, a read or a snapshot")
			}
			if after := *n.own().store.progress.Load(); after != before {
				t.Errorf("its state moved from %v to %v", before, after)
			}
			// The entry is still in the log.
			n.stop()
			n.start()
			if err := <-n.halts; !strings.Contains(err.Error(), want) {
				t.Errorf("after a restart it halted with %q", err)
			}
		})
	}
}

func TestAFailedReadCommitsNothing(t *testing.T) {
	c := startCluster(t, 1, 0)
	n, g := c.write(1)
	damage := errors.New("a damaged record")
	err := g.Do(t.Context(), func() error {
		g.Fail(damage)
		g.Put("guess", []byte("never"))
		return nil
	})
	if halt := <-n.halts; !fault.Unavailable.Is(err) || !errors.Is(halt, damage) {
		t.Errorf("it answered %v and halted with %v", err, halt)
	}
	n.stop()
	n.start()
	c.write(1)
	c.converge()
}

func TestAStalledLeaderIsReplaced(t *testing.T) {
	for name, during := range map[string]func(*cluster, *node){
		"in a commit": func(_ *cluster, n *node) { n.disk.Lock() },
		"before its leadership": func(c *cluster, n *node) {
			c.elect(c.others(n)[0])
			n.disk.Lock()
			c.write(1, c.others(n)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 3, 0)
			n, _ := c.write(1)
			during(c, n)
			thaw := sync.OnceFunc(n.disk.Unlock)
			defer thaw()
			// The test does not sit out the limit, but makes the wait that much older.
			dog := &n.raftNode().transport.watchdog
			eventually(t, "the leader was seen to be waiting", func() bool {
				c.elect(n)
				if g := n.leadership.Load(); g != nil {
					_ = g.Post(t.Context(), func() { g.Put("key0", []byte("value of key0")) }) // It is tried again.
				}
				dog.mu.Lock()
				dog.progress = time.Now().Add(-stallLimit - time.Second)
				dog.mu.Unlock()
				return dog.stalled()
			})
			c.write(1, c.others(n)...)
			thaw()
			c.converge()
			eventually(t, "it could lead again", func() bool {
				c.elect(n)
				leader, _ := c.write(1)
				return leader == n
			})
		})
	}
}
