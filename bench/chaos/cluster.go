package main

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/proxy"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

// cluster is the nodes of one seed, behind their proxies.
type cluster struct {
	*harness.Cluster
	t harness.T
	// pool is the founders and a spare node. Any of them may be a member at times.
	pool    []*harness.Node
	network *proxy.Network
	hosts   map[*harness.Node]*proxy.Host
	workers *workers
	clocks  string
	losses  []loss
}

// A loss is a time after which a node could not save or send what it had counted, until it started again.
type loss struct {
	node     *harness.Node
	at, over time.Time
}

func startCluster(t harness.T, s schedule, broken, evidence string) *cluster {
	c := &cluster{t: t, network: proxy.New(), hosts: map[*harness.Node]*proxy.Host{}}
	t.Cleanup(c.network.Close)
	var err error
	c.clocks, err = os.MkdirTemp("", "perdure-clocks-")
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, os.RemoveAll(c.clocks)) })

	// The timeouts are short, so that a short run sees them pass.
	c.Cluster = harness.NewCluster(t, s.nodes, "--shards", strconv.Itoa(s.shards), "--snapshot-entries", strconv.Itoa(s.snapshotEntries),
		"--request-timeout", "3s", "--worker-grace", "500ms", "--turn-timeout", "5s", "--dead-after", "12s")
	spare := c.Add()
	c.pool = slices.Clone(c.Nodes)
	for _, node := range c.Nodes {
		host, err := c.network.Add(node.PeerAddr(), node.GossipAddr())
		harness.Check(t, err)
		c.hosts[node], node.PeerProxy, node.GossipProxy, node.Evidence = host, host.PeerAddr, host.GossipAddr, evidence
		node.Env = []string{"PERDURE_CHAOS_BREAK=" + broken, "PERDURE_CHAOS_CLOCK=" + filepath.Join(c.clocks, node.Name)}
	}
	c.Forget(spare)
	c.launch(c.Nodes...)
	c.settle()
	if !strings.Contains(c.Nodes[0].Log(), "built for chaos runs") {
		t.Fatalf("the server must be built with -tags chaos; unset PERDURE_BIN")
	}
	return c
}

func (c *cluster) launch(nodes ...*harness.Node) {
	for _, node := range nodes {
		for i, l := range c.losses {
			if l.node == node && l.over.IsZero() {
				c.losses[i].over = time.Now()
			}
		}
		node.Launch()
		c.hosts[node].SetProcess(node.Pid())
	}
}

func (c *cluster) noteLoss(nodes ...*harness.Node) {
	for _, node := range nodes {
		c.losses = append(c.losses, loss{node: node, at: time.Now()})
	}
}

// mayHaveForgotten reports whether a node may rightly have lost its count of what it sent at that time.
func (c *cluster) mayHaveForgotten(node *harness.Node, at time.Time) bool {
	return slices.ContainsFunc(c.losses, func(l loss) bool {
		return l.node == node && at.After(l.at.Add(-unsaved)) && (l.over.IsZero() || at.Before(l.over))
	})
}

func (c *cluster) settle() {
	for _, node := range c.Nodes {
		node.AwaitReady()
	}
	c.AwaitSettled()
}

// enlistSpare starts the node that is not a member, and reports whether there was one.
func (c *cluster) enlistSpare() bool {
	i := slices.IndexFunc(c.pool, func(n *harness.Node) bool { return !slices.Contains(c.Nodes, n) })
	if i >= 0 {
		c.t.Logf("  add %s", c.pool[i].Name)
		c.Adopt(c.pool[i])
		c.launch(c.pool[i])
	}
	return i >= 0
}

// aim picks a blow's victim: more often than not, the leader of some group.
func (c *cluster) aim(b blow) (a aim, why string) {
	a.Rand = rand.New(rand.NewPCG(b.dice, 0))
	a.victim = c.Nodes[a.IntN(len(c.Nodes))]
	group := []string{"", "", "catalog", "catalog", "meter", "shard-0", "shard-1"}[a.IntN(7)]
	if group == "" {
		return a, ""
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), 300*time.Millisecond)
	defer cancel()
	status, _ := a.victim.Admin().GetStatus(ctx, &adminv1.GetStatusRequest{}) // Any victim will do if there is no quick answer.
	for _, g := range status.GetGroups() {
		if i := slices.IndexFunc(c.Nodes, func(n *harness.Node) bool { return n.Name == g.GetLeader() }); i >= 0 && g.GetName() == group {
			a.victim, why = c.Nodes[i], ", the leader of "+group
		}
	}
	return a, why
}

func (c *cluster) partition(side, other []*harness.Node, traffic proxy.Traffic) (heal func()) {
	cut := proxy.Rule{Traffic: traffic}
	return c.network.Impose(append(c.rules(side, other, cut), c.rules(other, side, cut)...)...)
}

// rules returns a rule like the given one for each pair of nodes.
func (c *cluster) rules(from, to []*harness.Node, like proxy.Rule) (rules []proxy.Rule) {
	c.t.Logf("  from %s to %s: %v", names(from), names(to), like)
	for _, sender := range from {
		for _, receiver := range to {
			like.From, like.To = c.hosts[sender], c.hosts[receiver]
			rules = append(rules, like)
		}
	}
	return rules
}

func (c *cluster) setClock(node *harness.Node, offset time.Duration) {
	c.t.Logf("  the clock of %s is off by %v", node.Name, offset)
	harness.Check(c.t, os.WriteFile(filepath.Join(c.clocks, node.Name), []byte(offset.String()+"\n"), 0o600))
}

func names(nodes []*harness.Node) string {
	var all []string
	for _, node := range nodes {
		all = append(all, node.Name)
	}
	return strings.Join(all, ",")
}

// repeat calls do at intervals until stop is called.
func repeat(interval time.Duration, do func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-time.After(interval):
				do()
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
