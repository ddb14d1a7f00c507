package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
)

// clockLayout is how the servers' logs write the time of day.
const clockLayout = "15:04:05.000"

// timeline is the T of one seed. It keeps what is said, with the times, so that seeds can run side by side.
type timeline struct {
	harness.T
	seed    uint64
	verbose bool
	failed  atomic.Bool

	mu       sync.Mutex
	lines    []string
	failures []string
}

func (t *timeline) Failed() bool { return t.failed.Load() }

func (t *timeline) Logf(format string, args ...any) {
	line := time.Now().Format(clockLayout) + " " + fmt.Sprintf(format, args...)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lines = append(t.lines, line); t.verbose {
		fmt.Fprintf(os.Stderr, "seed %d: %s\n", t.seed, line)
	}
}

func (t *timeline) Errorf(format string, args ...any) {
	t.failed.Store(true)
	t.Logf("FAILED: "+format, args...)
	headline, _, _ := strings.Cut(fmt.Sprintf(format, args...), "\n")
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failures = append(t.failures, fmt.Sprintf("%.300s", headline))
}

func (t *timeline) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}
