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

// deadAfter must outlast every fault that heals, or its victim is rightly removed. The longest is the restart of a node
// that is cut off: its drain can wait 15 s for the others, and the round and the start follow.
const deadAfter = 25 * time.Second

// cluster is the nodes of one seed, behind their proxies.
type cluster struct {
	*harness.Cluster
	t harness.T
	// pool is the founders and a spare node. Any of them may be a member at times.
	pool    []*harness.Node
	network *proxy.Network
	hosts   map[*harness.Node]*proxy.Host
	workers *workers
	// controls has a folder for each node, through which its clock and its disk are steered.
	controls string
	// front is what the clients' calls pass.
	front  front
	runs   *activityRuns
	floods floods
	losses []loss
	// restored is when the cluster was last replaced by its backup.
	restored time.Time
	// whenUpgraded holds what waits for the last node of the released commit to go.
	whenUpgraded []func()
	disturbances disturbances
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
	c.controls, err = os.MkdirTemp("", "perdure-controls-")
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, os.RemoveAll(c.controls)) })

	// The timeouts are short, so that a short run sees them pass.
	s.origin.prepare(c, s.nodes, []string{
		"--shards", strconv.Itoa(s.shards), "--snapshot-entries", strconv.Itoa(s.snapshotEntries),
		"--request-timeout", "3s", "--worker-grace", "500ms", "--turn-timeout", "5s", "--dead-after", deadAfter.String(),
	})
	for _, node := range c.pool {
		host, err := c.network.Add(node.PeerAddr(), node.GossipAddr())
		harness.Check(t, err)
		c.hosts[node], node.PeerProxy, node.GossipProxy, node.Evidence = host, host.PeerAddr, host.GossipAddr, evidence
		controls := filepath.Join(c.controls, node.Name)
		harness.Check(t, os.Mkdir(controls, 0o700))
		node.Env = []string{"PERDURE_CHAOS_BREAK=" + broken, "PERDURE_CHAOS_CONTROLS=" + controls}
		if s.origin.name == loneOrigin {
			node.Env = append(node.Env, "PERDURE_AUTO_SPLIT=true")
		}
	}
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
	c.disturbances.begin(nodes...)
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

// splitShard asks for a split of one of the first two shards. A cluster that is being upgraded, or is splitting, refuses.
func (c *cluster) splitShard(a aim) {
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
	defer cancel()
	begun, err := a.victim.Admin().SplitShard(ctx, &adminv1.SplitShardRequest{Shard: "shard-" + strconv.Itoa(a.IntN(2))})
	c.t.Logf("split a shard: {%v}, %v", begun.GetSplit(), err)
}

func (c *cluster) partition(side, other []*harness.Node, traffic proxy.Traffic) (heal func()) {
	cut := proxy.Rule{Traffic: traffic}
	return c.network.Impose(append(c.rules(side, other, cut), c.rules(other, side, cut)...)...)
}

// rules returns a rule like the given one for each pair of nodes.
func (c *cluster) rules(from, to []*harness.Node, like proxy.Rule) (rules []proxy.Rule) {
	c.t.Logf("  from %s to %s: %v", names(from), names(to), like)
	c.disturbances.begin(slices.Concat(from, to)...)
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
	c.control(node, "clock", offset.String())
}

// control tells a node something that package sabotage describes. A node of the released commit does not listen.
func (c *cluster) control(node *harness.Node, name, value string) {
	path := filepath.Join(c.controls, node.Name, name)
	harness.Check(c.t, os.WriteFile(path+".new", []byte(value), 0o600))
	harness.Check(c.t, os.Rename(path+".new", path))
}

// empty deletes a stopped node's data. It comes back with this release, since the cluster's level may rise without it.
func empty(node *harness.Node) {
	node.Wipe()
	node.Binary = ""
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
