// Command load measures real nodes, and checks every result as it goes.
//
// A scenario is a file in this folder that calls register. With no arguments the quick scenarios run.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
)

type scenario struct {
	about string
	// slow keeps it out of a run with no arguments.
	slow bool
	run  func(t harness.T)
}

var (
	scenarios = map[string]scenario{}

	duration = flag.Duration("duration", 10*time.Second, "how long to measure a rate")
	inFlight = flag.Int("in-flight", 256, "orchestrations in flight while a rate is measured")
)

func register(name string, s scenario) { scenarios[name] = s }

func main() {
	// The driver shares its cores with the server, so it spends memory to save time.
	debug.SetGCPercent(800)
	if os.Getenv(ceilingVariable) != "" {
		log.Fatal(serveCeiling())
	}
	flag.Usage = usage
	flag.Parse()
	names, err := choose(flag.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		usage()
		os.Exit(2)
	}
	var failed []string
	for _, name := range names {
		fmt.Printf("%s: %s\n", name, scenarios[name].about)
		if !harness.Run(scenarios[name].run) {
			failed = append(failed, name)
		}
	}
	if len(failed) > 0 {
		fmt.Fprintln(os.Stderr, "failed:", failed)
		os.Exit(1)
	}
}

func choose(args []string) ([]string, error) {
	if *duration <= 0 || min(*inFlight, *rounds, *stored) <= 0 {
		return nil, errors.New("-duration, -in-flight, -rounds and -stored must be above zero")
	}
	all := slices.Sorted(maps.Keys(scenarios))
	if len(args) == 0 {
		return slices.DeleteFunc(all, func(name string) bool { return scenarios[name].slow }), nil
	}
	for _, name := range args {
		if strings.HasPrefix(name, "-") {
			return nil, fmt.Errorf("%s must come before the scenarios", name)
		}
		if name != "all" && !slices.Contains(all, name) {
			return nil, fmt.Errorf("there is no scenario %q", name)
		}
	}
	if slices.Contains(args, "all") {
		return all, nil
	}
	return args, nil
}

func usage() {
	fmt.Fprint(os.Stderr, "Usage: load [flags] [all | scenario...]\n\nScenarios (* runs only when asked for):\n")
	for _, name := range slices.Sorted(maps.Keys(scenarios)) {
		label := name
		if scenarios[name].slow {
			label += "*"
		}
		fmt.Fprintf(os.Stderr, "  %-20s %s\n", label, scenarios[name].about)
	}
	fmt.Fprint(os.Stderr, "\nFlags:\n")
	flag.PrintDefaults()
}

// report prints one figure of the running scenario.
func report(label, format string, args ...any) {
	fmt.Printf("  %-34s %s\n", label, fmt.Sprintf(format, args...))
}

func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
