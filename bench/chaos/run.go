package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
)

// A check is a workload that runs through the faults, and the judge of what it saw.
type check interface {
	// progress waits until the workload has had some success since the call.
	progress()
	// finish stops the workload, fails the run if anything was wrong, and says how much was checked.
	finish() string
}

// runSeed returns a line or more for the terminal, and the first line of each failure. A failed seed leaves its
// evidence on disk.
func runSeed(s settings, seed uint64) (report string, failures []string) {
	began, plan := time.Now(), newSchedule(seed, s.duration, s.faults, s.origins)
	evidence := filepath.Join(s.evidence, fmt.Sprintf("seed-%d-%s", seed, began.Format("20060102-150405")))
	t := &timeline{seed: seed, verbose: s.verbose}
	var checked []string
	harness.Run(func(scope harness.T) {
		t.T = scope
		t.Logf("%d nodes (%s), %d shards, a snapshot every %d entries", plan.nodes, plan.origin.name, plan.shards, plan.snapshotEntries)
		checked = torment(startCluster(t, plan, s.broken, evidence), plan, seed, evidence)
	})
	if !t.Failed() {
		return fmt.Sprintf("seed %d passed in %.0f s on %d nodes (%s): %s",
			seed, time.Since(began).Seconds(), plan.nodes, plan.origin.name, strings.Join(checked, ", ")), nil
	}

	// A starved machine fails the waits for progress.
	if load, err := os.ReadFile("/proc/loadavg"); err == nil {
		t.Logf("the machine has %d cores, and its load averages are %s", runtime.NumCPU(), strings.Join(strings.Fields(string(load))[:3], " "))
	}
	again := fmt.Sprintf("make chaos ARGS='%s -seeds %d'", strings.Join(os.Args[1:], " "), seed)
	text := []byte(again + "\n\n" + strings.Join(t.lines, "\n") + "\n")
	err := os.MkdirAll(evidence, 0o700)
	if err == nil {
		err = os.WriteFile(filepath.Join(evidence, "timeline.txt"), text, 0o600)
	}
	if err != nil {
		evidence = fmt.Sprintf("no file (%v):\n%s", err, text)
	}
	return fmt.Sprintf("seed %d FAILED; the evidence is in %s\n  %s", seed, evidence, strings.Join(t.failures[:min(len(t.failures), 4)], "\n  ")), t.failures
}

func torment(c *cluster, plan schedule, seed uint64, evidence string) (checked []string) {
	checks := startChecks(c, seed, evidence)
	progress := func() { together(c.t, len(checks), func(i int) { checks[i].progress() }) }
	progress()
	c.grow()
	for i, r := range plan.rounds {
		if c.t.Failed() {
			return nil
		}
		c.suffer(r)
		if i == len(plan.rounds)/2 {
			c.upgrade()
		}
	}
	if plan.lasting == nil {
		progress()
	} else {
		c.lose(*plan.lasting, progress)
	}
	c.t.Logf("recovered")
	judgeRuns := sync.OnceValue(c.runs.judge)
	defer judgeRuns() // An activity that ran again may be why another check fails.
	finished := make([]string, len(checks))
	together(c.t, len(checks), func(i int) { finished[i] = checks[i].finish() })
	checked = slices.Concat(finished, []string{judgeRuns()})
	c.t.Logf("checked %s", strings.Join(checked, ", "))
	c.settle()
	c.AwaitAgreement()
	splits := len(harness.Shards(c.AwaitSettled())) - plan.shards
	return append(checked, fmt.Sprint(splits, " splits"), c.compareStoredData())
}

// together calls do for 0 to n-1 at once, and ends the run if it has failed.
func together(t harness.T, n int, do func(i int)) {
	var waiting sync.WaitGroup
	for i := range n {
		waiting.Go(func() { do(i) })
	}
	waiting.Wait()
	if t.Failed() {
		runtime.Goexit() // Fatalf has ended only the goroutine that called it.
	}
}

func (c *cluster) suffer(r round) {
	var heals []func()
	defer func() {
		for _, heal := range slices.Backward(heals) {
			heal()
		}
		c.disturbances.end()
		c.t.Logf("healed")
		time.Sleep(r.calm)
	}()
	aims := make([]aim, len(r.blows))
	reasons := make([]string, len(r.blows))
	for i, b := range r.blows {
		aims[i], reasons[i] = c.aim(b)
	}
	if r.splitLead > 0 {
		c.splitShard(aims[0])
		time.Sleep(r.splitLead)
	}
	for i, b := range r.blows {
		c.t.Logf("%s %s%s", b.fault.name, aims[i].victim.Name, reasons[i])
		heals = append(heals, b.fault.strike(c, aims[i]))
	}
	time.Sleep(r.length)
}

// lose strikes a blow that never heals. Clients go on calling the victim, and the cluster must replace it.
func (c *cluster) lose(b blow, progress func()) {
	c.settle()
	a, why := c.aim(b)
	c.t.Logf("%s %s%s, for good", b.fault.name, a.victim.Name, why)
	c.noteLoss(a.victim)
	b.fault.strike(c, a)
	c.enlistSpare()
	c.Forget(a.victim)
	c.settle()
	progress()
	if a.victim.Running() { // It would slow down the last reads.
		a.victim.Kill()
	}
}
