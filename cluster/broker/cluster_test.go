package broker

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/peer"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const patience = time.Minute

// A testCluster is brokers on real peer ports. It is also their catalog.
type testCluster struct {
	t         *testing.T
	key       peer.Key
	dir       string
	addresses sync.Map

	mu      sync.Mutex
	view    *catalog.View
	changed chan struct{}
}

type testNode struct {
	*Broker
	c    *testCluster
	name string
	// hidden names a node whose address this one does not know.
	hidden atomic.Value
	// stop ends the node with a farewell, and crash without.
	stop, crash func()
}

func startCluster(t *testing.T) (_ *testCluster, a, b, c *testNode) {
	t.Parallel()
	cluster := &testCluster{t: t, key: peer.NewKey(), dir: t.TempDir(), changed: make(chan struct{})}
	cluster.setMembers("a", "b", "c")
	a, b, c = cluster.start("a"), cluster.start("b"), cluster.start("c")
	awaitLinked(a, b, c)
	return cluster, a, b, c
}

func (c *testCluster) setMembers(names ...string) {
	record := &storev1.Catalog{Level: handoverLevel}
	for _, name := range names {
		record.Members = append(record.Members, &storev1.Member{Id: name, Name: name})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.view = catalog.ViewOf(record)
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *testCluster) View() *catalog.View {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view
}

func (c *testCluster) Changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed
}

func (c *testCluster) Sync(context.Context) (*catalog.View, error) { return c.View(), nil }

func (c *testCluster) start(name string) *testNode { return c.startWith(name, c) }

func (c *testCluster) startWith(name string, known Catalog) *testNode {
	n := &testNode{c: c, name: name}
	logger := slog.New(slog.DiscardHandler)
	network := peer.New(peer.Config{Self: name, ClusterID: func() string { return "c" }, Logger: logger, Resolve: func(node string) (string, bool) {
		address, known := c.addresses.Load(node)
		return fmt.Sprint(address), known && n.hidden.Load() != node
	}})
	n.Broker = New(Config{Network: network, Catalog: known, GapFile: filepath.Join(c.dir, name), DeadAfter: time.Hour, Logger: logger})
	n.OnDeparture(func(string) Adopter { return &testAdopter{} })
	address, err := network.Listen("127.0.0.1:0", c.key)
	check(c.t, err)
	c.addresses.Store(name, address.String())

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	n.stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		network.Close()
		c.addresses.Delete(name)
	})
	n.crash = func() {
		for _, l := range n.allLinks() {
			l.stop()
			eventually(c.t, "a link to end", func() bool { return !l.open() })
		}
		n.stop()
	}
	c.t.Cleanup(n.stop)
	return n
}

// cut breaks this node's link to another, until heal is called.
func (n *testNode) cut(other *testNode) (heal func()) {
	n.hidden.Store(other.name)
	l := n.linkTo(other.name)
	l.mu.Lock()
	stream := l.stream
	l.mu.Unlock()
	stream.Close()
	eventually(n.c.t, "the link to break", func() bool { return !l.open() })
	return func() { n.hidden.Store("") }
}

func awaitLinked(nodes ...*testNode) {
	for _, from := range nodes {
		for _, to := range nodes {
			eventually(from.c.t, "a link", func() bool {
				l := from.linkTo(to.name)
				return from == to || l != nil && l.waitUntil(expired, func() bool { return l.answered })
			})
		}
	}
}

var expired = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// An inbox is a connection that lists what it is told.
type inbox struct {
	Subscriber
	mu   sync.Mutex
	told []string
}

func newInbox(id, user string, groups ...string) *inbox {
	in := &inbox{Subscriber: Subscriber{Instance: 1, Hub: "hub", Rights: NewRights(nil)}}
	in.Sink = in
	in.ConnectionID = id
	in.UserID = user
	in.Groups = map[string]struct{}{}
	for _, group := range groups {
		in.Groups[group] = struct{}{}
	}
	return in
}

func (n *testNode) connect(user string, groups ...string) *inbox {
	in := newInbox(n.NewConnectionID(), user, groups...)
	n.Add(&in.Subscriber)
	return in
}

func (in *inbox) note(text string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.told = append(in.told, text)
}

func (in *inbox) Deliver(m *Message)     { in.note(string(m.Data)) }
func (in *inbox) Dismiss(reason string)  { in.note("closed: " + reason) }
func (in *inbox) Missed()                { in.note("missed") }
func (in *inbox) MissedWithdrawal()      { in.note("missed a withdrawal") }
func (in *inbox) Regrouped(string, bool) {}

func (in *inbox) all() []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.told)
}

func (in *inbox) expect(t *testing.T, want ...string) {
	t.Helper()
	if got := in.all(); !slices.Equal(got, want) {
		t.Fatalf("%s was told %.500q, want %.500q", in.UserID, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func inHub(a *peerv1.Audience) *peerv1.Audience {
	a.Instance = 1
	a.Hub = "hub"
	return a
}

func (n *testNode) send(to *peerv1.Audience, text string) {
	if err := n.Publish(&peerv1.Publication{Audience: inHub(to), Data: []byte(text)}); err != nil {
		n.c.t.Error(err)
	}
}

func toGroup(name string) *peerv1.Audience { return &peerv1.Audience{Group: name} }
