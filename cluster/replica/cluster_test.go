package replica

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/cluster/peer"
)

const (
	testGroup = "test"
	patience  = 40 * time.Second
)

var quiet = slog.New(slog.DiscardHandler)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came about that " + what)
		}
	}
}

// cluster is one group on nodes in this process, which talk through relays on loopback.
// A busy machine may cause an election at any time, so no test assumes that a leader stays.
type cluster struct {
	t     *testing.T
	nodes []*node
	// want is what has been acknowledged.
	want map[string]string
}

type node struct {
	*Host
	t          *testing.T
	id         string
	network    *peer.Network
	leadership atomic.Pointer[Leadership]
	// disk is locked to stall the state machine, and logDisk to stall the log.
	disk     sync.Mutex
	logDisk  sync.Mutex
	installs atomic.Int32
	halts    chan error

	// online ends when the node is cut off, and refused counts its attempts to connect since.
	online  atomic.Pointer[context.Context]
	cut     context.CancelFunc
	refused atomic.Int32
}

// startCluster founds a group on the first nodes. The others run nothing yet.
func startCluster(t *testing.T, founders, others int) *cluster {
	t.Parallel()
	c := &cluster{t: t, want: map[string]string{}}
	key := peer.NewKey()
	routes := map[[2]string]string{}
	addresses := map[*node]string{}
	var voters []string
	for i := range founders + others {
		n := &node{t: t, id: fmt.Sprint("n", i), halts: make(chan error, 8)}
		n.heal()
		n.network = peer.New(peer.Config{Self: n.id, ClusterID: func() string { return "c" }, Logger: quiet, Resolve: func(to string) (string, bool) {
			return routes[[2]string{n.id, to}], true
		}})
		address, err := n.network.Listen("127.0.0.1:0", key)
		check(t, err)
		t.Cleanup(n.network.Close)
		addresses[n] = address.String()
		c.nodes = append(c.nodes, n)
		voters = append(voters, n.id)
	}
	for _, from := range c.nodes {
		for _, to := range c.others(from) {
			routes[[2]string{from.id, to.id}] = relay(t, from, to, addresses[to])
		}
	}
	for i, n := range c.nodes {
		n.assemble()
		if i < founders {
			check(t, n.Found(testGroup, voters[:founders]))
			n.start()
		}
	}
	return c
}

func (n *node) assemble() {
	var err error
	n.Host, err = NewHost(Config{
		Dir: n.t.TempDir(), Network: n.network, SnapshotEntries: 1 << 20, HasFormat2: n.awaitLogDisk, Logger: slog.New(slog.NewTextHandler(n, nil)),
		Fatal: func(err error) {
			select {
			case n.halts <- err:
			default:
			}
		},
	})
	check(n.t, err)
	n.Assign(testGroup, Role{
		Lead: func(ctx context.Context, g *Leadership) error {
			n.leadership.Store(g)
			defer n.leadership.Store(nil)
			return g.Run(ctx, Hooks{})
		},
		Applied: func(kv.Reader) {
			n.disk.Lock()
			defer n.disk.Unlock()
		},
	})
	n.t.Cleanup(func() {
		if err := n.Close(); err != nil {
			n.t.Error(err)
		}
		if len(n.halts) > 0 {
			n.t.Error(<-n.halts)
		}
	})
}

// Write takes the node's log.
func (n *node) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "installed snapshot") {
		n.installs.Add(1)
	}
	n.t.Log(n.id, strings.TrimSpace(string(line)))
	return len(line), nil
}

func relay(t *testing.T, from, to *node, address string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	carry := func(in net.Conn) {
		defer in.Close()
		near, far := *from.online.Load(), *to.online.Load()
		if near.Err() != nil || far.Err() != nil {
			from.refused.Add(1)
			return
		}
		out, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		sever := func() { _ = out.Close() }
		defer sever()
		defer context.AfterFunc(near, sever)()
		defer context.AfterFunc(far, sever)()
		go func() {
			defer sever()
			_, _ = io.Copy(out, in)
		}()
		_, _ = io.Copy(in, out)
	}
	go func() {
		for in, err := listener.Accept(); err == nil; in, err = listener.Accept() {
			go carry(in)
		}
	}()
	return listener.Addr().String()
}

func (n *node) newTransport() *transport {
	passed := newProbation(DefaultElectionTimeout, false)
	passed.vouch()
	return newTransport(n.network, testGroup, &backoff{least: DefaultElectionTimeout}, passed, quiet)
}

// awaitLogDisk is asked about the format before each write to the log.
func (n *node) awaitLogDisk() bool {
	n.logDisk.Lock()
	defer n.logDisk.Unlock()
	return true
}

func (n *node) heal() {
	ctx, cut := context.WithCancel(n.t.Context())
	n.online.Store(&ctx)
	n.cut = cut
}

func (n *node) start()              { check(n.t, n.Open(testGroup)) }
func (n *node) stop()               { check(n.t, n.Stop(testGroup)) }
func (n *node) own() *Replica       { return n.replica(testGroup) }
func (n *node) raftNode() *raftNode { return n.own().raftNode.Load() }

// state returns nil while the store cannot be read.
func (n *node) state() (all map[string]string) {
	_ = n.own().store.view(func(s kv.Snapshot) error {
		all = map[string]string{}
		for key, value := range s.Scan("\x01", "\xff") {
			all[key] = string(value)
		}
		return nil
	})
	return all
}

func (n *node) transfer(to *node) error {
	return n.raftNode().LeadershipTransferToServer(raft.ServerID(to.id), raft.ServerAddress(to.id)).Error()
}

func (c *cluster) others(n *node) (rest []*node) {
	for _, other := range c.nodes {
		if other != n {
			rest = append(rest, other)
		}
	}
	return rest
}

func put(g *Leadership, key, value string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return g.Do(ctx, func() error {
		g.Put(key, []byte(value))
		return nil
	})
}

// write has new keys acknowledged, each in a batch of its own, and returns the node and the leadership that took the last.
func (c *cluster) write(count int, among ...*node) (leader *node, g *Leadership) {
	c.t.Helper()
	if among == nil {
		among = c.nodes
	}
	for range count {
		key := fmt.Sprint("key", len(c.want))
		eventually(c.t, "a write was acknowledged", func() bool {
			for _, leader = range among {
				g = leader.leadership.Load()
				if g != nil && put(g, key, "value of "+key) == nil {
					return true
				}
			}
			return false
		})
		c.want[key] = "value of " + key
	}
	return leader, g
}

// elect moves the leadership until Raft says that a node has it.
func (c *cluster) elect(n *node) {
	c.t.Helper()
	eventually(c.t, n.id+" was elected", func() bool {
		for _, other := range c.others(n) {
			if other.own() != nil && other.raftNode().State() == raft.Leader {
				_ = other.transfer(n) // It is tried again.
			}
		}
		return n.raftNode().State() == raft.Leader
	})
}

// converge waits until every running node holds exactly what was acknowledged, by the same history.
func (c *cluster) converge() {
	c.t.Helper()
	eventually(c.t, "every node held what was acknowledged", func() bool {
		stamps := map[stamp]bool{}
		for _, n := range c.nodes {
			if n.own() != nil {
				stamps[n.own().store.progress.Load().stamp] = true
				if !maps.Equal(n.state(), c.want) {
					return false
				}
			}
		}
		return len(stamps) == 1
	})
}

// cutLog has a node forget its log up to an index.
func (n *node) cutLog(through uint64) {
	n.t.Helper()
	eventually(n.t, "the log of "+n.id+" was cut", func() bool {
		// Entries this large leave room to keep only the last. A failure is tried again.
		_ = n.own().snapshot(n.raftNode(), 1, snapshotBytes)
		first, err := n.own().log.FirstIndex()
		return err == nil && first > through
	})
}

// crash stops a node and loses all that its store had not flushed.
func (n *node) crash() {
	s := n.own().store
	check(n.t, s.db.Checkpoint(s.path("flushed")))
	n.stop()
	check(n.t, os.RemoveAll(s.path(stateDir)))
	check(n.t, os.Rename(s.path("flushed"), s.path(stateDir)))
}
