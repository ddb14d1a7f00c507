package main

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/proxy"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

// These are the faults of a node's storage.

// lowDisk leaves the victim less free space than its reserve. Writes still succeed.
func lowDisk(c *cluster, a aim) func() {
	endRefusals := c.front.allowRefusals()
	c.control(a.victim, "disk", "full")
	return func() {
		c.control(a.victim, "disk", "")
		endRefusals()
	}
}

// fullDisk has the kernel fail the victim's writes, some of them half way. It stops by itself at the first.
func fullDisk(c *cluster, a aim) func() {
	// This leaves room for what it prints, and none for a shard's log.
	const fileBytes = 128 << 10
	a.victim = c.ofThisRelease(a.victim) // The released commit may panic.
	c.noteLoss(a.victim)
	harness.Check(c.t, limitFileSize(a.victim.Pid(), fileBytes))
	return func() {
		// It may have had nothing to write yet, or still be stopping.
		a.victim.Signal(syscall.SIGKILL)
		c.t.Logf("  %s has ended: %v", a.victim.Name, a.victim.AwaitExit())
		c.launch(a.victim)
	}
}

// loseFiles deletes a part of a replica at the worst time: its latest writes are on a bare majority, and it comes back
// beside a replica that lacks them, while the one that has them is down. If it voted, they would be lost.
func loseFiles(c *cluster, a aim) func() {
	c.upgrade() // The released commit does vote.
	c.settle()
	group, holders := c.pickGroup(a)
	loser, laggard, keeper := holders[0], holders[1], holders[2]
	lost := []string{group, group, group + "/log", group + "/state", "."}[a.IntN(5)]
	c.t.Logf("  %s loses %s, while %s lags and %s is down", loser.Name, filepath.Join("groups", lost), laggard.Name, keeper.Name)

	reconnect := c.partition([]*harness.Node{laggard}, c.Except(laggard), proxy.All)
	time.Sleep(2 * time.Second) // For an election, and some writes after it.
	c.noteLoss(loser, keeper)
	loser.Kill()
	keeper.Kill()
	c.network.Reset(c.hosts[laggard])
	reconnect()
	harness.Check(c.t, os.RemoveAll(filepath.Join(loser.DataDir, "groups", lost)))
	c.launch(loser)
	time.Sleep(time.Second) // For the election that must not succeed.
	return func() {
		c.launch(keeper)
		c.settle()
	}
}

// pickGroup returns a group of a settled cluster, more often than not a shard, and its nodes in a random order.
func (c *cluster) pickGroup(a aim) (name string, holders []*harness.Node) {
	name = []string{"catalog", "meter", "shard-0", "shard-0", "shard-1", "shard-1"}[a.IntN(6)]
	groups := c.AwaitSettled().GetGroups()
	holders = c.holdersOf(groups[slices.IndexFunc(groups, func(g *adminv1.GroupStatus) bool { return g.GetName() == name })], true)
	a.Shuffle(len(holders), func(i, j int) { holders[i], holders[j] = holders[j], holders[i] })
	return name, holders
}

// holdersOf returns the members that have a replica of a group.
func (c *cluster) holdersOf(group *adminv1.GroupStatus, votersOnly bool) []*harness.Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(node *harness.Node) bool {
		return !slices.ContainsFunc(group.GetReplicas(), func(r *adminv1.ReplicaStatus) bool {
			return r.GetNode() == node.Name && (r.GetVoter() || !votersOnly)
		})
	})
}

// restore takes a backup while work is under way, destroys every node's data, and restores the backup on the victim.
// The workloads go on against that lone node, and the others then join it.
func restore(c *cluster, a aim) func() {
	c.settle()
	archive := filepath.Join(c.controls, "backup")
	defer c.front.close()()
	c.noteLoss(c.Nodes...)
	harness.Eventually(c.t, "a backup", func() error {
		_, err := a.victim.CLI("backup", archive)
		if err != nil {
			c.t.Logf("  the backup failed: %v", err)
		}
		return err
	})
	c.KillAll()
	for _, node := range c.Nodes {
		empty(node)
	}
	a.victim.Restore(archive)
	c.restored = time.Now()
	harness.Check(c.t, os.Remove(archive))
	c.launch(a.victim)
	a.victim.AwaitReady()
	return func() {
		c.launch(c.Except(a.victim)...)
		c.settle()
	}
}
