package main

import (
	"cmp"
	"flag"
	"slices"
	"strconv"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/workload/drive"
)

var rounds = flag.Int("rounds", 3, "how many times each server of a race runs")

func init() {
	register("race", scenario{about: "W on one node beside Restate and DBOS, in turn; medians", run: raceOneNode})
	register("race-cluster", scenario{about: "W on three nodes beside one, and Restate's three, in turn; medians", run: raceThreeNodes})
	register("race-temporal", scenario{about: "W and its p99 beside Temporal on PostgreSQL, in turn; medians", slow: true, run: raceTemporal})
	register("ceiling", scenario{about: "W beside RPC alone, under limits and as on one core, in turn; medians", run: raceCeiling})
	register("release", scenario{about: "W beside the released commit, in turn; medians", slow: true, run: raceRelease})
	register("peer-settings", scenario{about: "W on Restate and DBOS with other settings, in turn; medians", slow: true, run: raceSettings})
	register("fanout", scenario{about: "Web PubSub beside a centrifuge server, in turn; medians", run: raceFanOut})
	register("tail", scenario{about: "p99 of W below its peak rate, beside Restate and DBOS, in turn; medians", slow: true, run: func(t harness.T) {
		race(t, drive.Plan{Tail: true}, oneNode, restate, dbos).reportTail()
	}})
	register("tail-cluster", scenario{about: "p99 of W below its peak rate, on three nodes beside Restate's three", slow: true, run: func(t harness.T) {
		race(t, drive.Plan{Tail: true}, threeNodes, restateThree).reportTail()
	}})
}

// standings are the medians of the entrants that ran, in the order of their entry.
type standings []standing

type standing struct {
	name string
	figures
}

// race gives each entrant a fresh server in each round, so that a noisy minute falls on all alike.
func race(t harness.T, plan drive.Plan, entrants ...entrant) (medians standings) {
	plan.Duration = *duration
	plan.InFlight = *inFlight
	var installed []entrant
	for _, e := range entrants {
		if err := e.checkInstalled(); err != nil {
			report(e.name, "not run: %v", err)
		} else {
			installed = append(installed, e)
		}
	}
	runs := make([][]figures, len(installed))
	for range *rounds {
		for i, e := range installed {
			if !harness.Run(func(t harness.T) { runs[i] = append(runs[i], e.measure(t, plan)) }) {
				t.Fatalf("%s failed", e.name)
			}
		}
	}
	for i, e := range installed {
		medians = append(medians, standing{e.name, drive.Median(runs[i])})
	}
	return medians
}

func (all standings) of(e entrant) (f figures, ran bool) {
	for _, s := range all {
		if s.name == e.name {
			return s.figures, true
		}
	}
	return figures{}, false
}

// compare reports one entrant's figure as a multiple of another's, if both ran. The target may be empty.
func (all standings) compare(label string, figure func(figures) float64, one, other entrant, target string) {
	first, firstRan := all.of(one)
	second, secondRan := all.of(other)
	if !firstRan || !secondRan {
		return
	}
	if target != "" {
		target = " (target: " + target + ")"
	}
	report(label, "%.2fx%s", figure(first)/figure(second), target)
}

func peakRate(f figures) float64       { return f.Rate }
func cpuEach(f figures) float64        { return f.CPUMillis }
func unloadedMedian(f figures) float64 { return f.AloneMillis }

func (all standings) reportW() {
	for _, s := range all {
		report(s.name, "%5.0f a second, %6.3f ms of server CPU each, %5.2f ms with one in flight", s.Rate, s.CPUMillis, s.AloneMillis)
		if s.DatabaseMillis > 0 {
			report("", "%.3f ms of that CPU is its database's", s.DatabaseMillis)
		}
	}
}

func raceOneNode(t harness.T) {
	medians := race(t, drive.Plan{SlowWorker: true}, oneNode, restate, dbos)
	medians.reportW()
	medians.compare("rate against Restate", peakRate, oneNode, restate, "2.2x or more")
	medians.compare("latency against Restate", unloadedMedian, oneNode, restate, "0.5x or less")
	medians.compare("rate against DBOS", peakRate, oneNode, dbos, "")
	medians.compare("latency against DBOS", unloadedMedian, oneNode, dbos, "")
	medians.reportSlowed("slow steps", func(f figures) drive.Slowed { return f.SlowSteps })
	medians.reportSlowed("slow answers", func(f figures) drive.Slowed { return f.SlowAnswers })
}

func (all standings) reportSlowed(label string, slowed func(figures) drive.Slowed) {
	for _, s := range all {
		report(label+": "+s.name, "%5.2f ms with one in flight, of which the worker took %.2f ms", slowed(s.figures).MedianMillis, slowed(s.figures).WorkerMillis)
	}
	all.compare(label+" against Restate", func(f figures) float64 { return slowed(f).MedianMillis }, oneNode, restate, "0.5x or less")
	all.compare("  without the worker's own time", func(f figures) float64 { return slowed(f).ServerMillis() }, oneNode, restate, "")
}

func raceThreeNodes(t harness.T) {
	medians := race(t, drive.Plan{}, oneNode, threeNodes, restateThree)
	medians.reportW()
	medians.compare("three nodes against one", peakRate, threeNodes, oneNode, "0.6x or more")
	medians.compare("rate against Restate's three", peakRate, threeNodes, restateThree, "")
	medians.compare("latency against Restate's three", unloadedMedian, threeNodes, restateThree, "")
}

func raceCeiling(t harness.T) {
	medians := race(t, drive.Plan{}, oneNode, limitedNode, oneThread, rpcCeiling)
	medians.reportW()
	medians.compare("rate against the ceiling", peakRate, oneNode, rpcCeiling, "0.7x or more")
	medians.compare("under limits against none", peakRate, limitedNode, oneNode, "0.9x or more")
}

func raceRelease(t harness.T) {
	medians := race(t, drive.Plan{}, oneNode, releasedNode)
	medians.reportW()
	medians.compare("CPU against the release", cpuEach, oneNode, releasedNode, "0.7x or less")
}

func raceTemporal(t harness.T) {
	medians := race(t, drive.Plan{Tail: true}, oneNode, temporal)
	medians.reportW()
	medians.compare("rate against Temporal", peakRate, oneNode, temporal, "")
	medians.compare("latency against Temporal", unloadedMedian, oneNode, temporal, "")
	medians.reportTail()
}

func (all standings) reportTail() {
	for _, s := range all {
		report(s.name, "a peak of %5.0f a second; p99 %6.1f ms at half of it, and %6.1f ms at 90%%", s.Rate, s.HalfP99Millis, s.NearPeakP99Millis)
	}
}

// raceSettings shows whether the settings that the other races use are still each peer's best on this machine.
func raceSettings(t harness.T) {
	entrants := []entrant{restate}
	for _, partitions := range []string{"2", "24"} {
		entrants = append(entrants, peer("  with "+partitions+" partitions", []program{restateProgram}, "-partitions", partitions, "restate"))
	}
	entrants = append(entrants, restateThree, peer("  with 3 partitions", []program{restateProgram}, "-nodes", "3", "-partitions", "3", "restate"), dbos)
	for _, pool := range []string{"10", "50", "90"} {
		entrants = append(entrants, peer("  with a pool of "+pool, []program{postgresProgram}, "-pool", pool, "dbos"))
	}
	race(t, drive.Plan{}, entrants...).reportW()
}

// raceFanOut tries several of centrifuge's write delays, since the best depends on the size of a group.
func raceFanOut(t harness.T) {
	perCore := func(f figures) float64 { return 1000 / f.CPUMillis }
	for _, size := range []int{10, 1000} {
		perdure := entrant{name: "Perdure", measure: func(t harness.T, _ drive.Plan) figures { return measureFanOut(t, harness.StartNode(t), size) }}
		entrants := []entrant{perdure}
		for _, delay := range []string{"0s", "1ms", "10ms"} {
			entrants = append(entrants, peer("centrifuge, write delay "+delay, nil, "-group", strconv.Itoa(size), "-write-delay", delay, "centrifuge"))
		}
		medians := race(t, drive.Plan{}, entrants...)
		for _, s := range medians {
			report(s.name, "groups of %d: %.0f deliveries a second, %.0f per server core", size, s.Rate, perCore(s.figures))
		}
		if others := medians[1:]; len(others) > 0 {
			best := slices.MinFunc(others, func(a, b standing) int { return cmp.Compare(a.CPUMillis, b.CPUMillis) })
			report("per core against centrifuge's best", "%.2fx (target: 1.3x or more)", perCore(medians[0].figures)/perCore(best.figures))
		}
	}
}
