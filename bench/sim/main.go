// Command sim runs whole clusters in one goroutine each, from a seed, and checks what docs/guarantees.md promises.
//
// The engines, the nodes' pools of workers, the token allocator and the automation are the server's own. Their shells,
// the replicated log, the network and the clocks are models. One seed gives one run, exactly. See docs/simulation.md.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/perdure-dev/perdure/actors/defect"
)

// A search ends once it has found this many failures.
const maxFailures = 10

// defects lists those that the simulator must catch.
var defects = []defect.Defect{
	defect.OutputGate, defect.OutboxDeduplication, defect.RequestDeduplication, defect.AllocatorLease, defect.LeaseAdoption,
	defect.LockRelease, defect.HandoutGate, defect.OutboxGate, defect.TimerClock, defect.Redelivery, defect.PermitRecount, defect.StrayRecords,
	defect.ParcelGate, defect.SwitchMarker, defect.Loans, defect.JobGuards, defect.CronReceipts,
	defect.SignalDelivery, defect.CleanRefusal, defect.WholePayloads, defect.WholePages, defect.Rewind, defect.ReplicatedDeletes,
}

func main() {
	first := flag.Uint64("seed", 1, "the first seed")
	count := flag.Uint64("seeds", 1000, "how many seeds to run")
	trace := flag.Bool("trace", false, "run only the first seed, and print every event")
	planted := flag.String("break", "", fmt.Sprintf("plant a `defect`, and fail unless it is caught: one of %v", defects))
	flag.Parse()
	if flag.NArg() > 0 || *planted != "" && !slices.Contains(defects, defect.Defect(*planted)) {
		flag.Usage()
		os.Exit(2)
	}
	// A run's whole heap is small and short-lived.
	debug.SetGCPercent(800)
	var events io.Writer
	if *trace {
		events = os.Stdout
		*count = 1
	}

	began := time.Now()
	failures := search(*first, *count, defect.Defect(*planted), events)
	for _, f := range failures {
		fmt.Printf("seed %d: %v\n", f.seed, f.err)
	}
	switch {
	case *planted != "" && len(failures) > 0:
		fmt.Printf("The defect %s was caught.\n", *planted)
	case *planted != "":
		fmt.Printf("The defect %s was NOT caught in %d seeds.\n", *planted, *count)
		os.Exit(1)
	case len(failures) > 0:
		fmt.Printf("FAILED. Replay with: make sim ARGS='-seed %d -trace'\n", failures[0].seed)
		os.Exit(1)
	default:
		fmt.Printf("%d seeds passed in %v.\n", *count, time.Since(began).Round(time.Second))
	}
}

type failure struct {
	seed uint64
	err  error
}

// search runs seeds on every core. With a defect, one failure is enough.
func search(first, count uint64, planted defect.Defect, events io.Writer) (failures []failure) {
	var taken atomic.Uint64
	var mu sync.Mutex
	var runners sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		runners.Go(func() {
			for n := taken.Add(1); n <= count; n = taken.Add(1) {
				seed := first + n - 1
				_, err := simulate(seed, planted, events)
				if err == nil {
					continue
				}
				mu.Lock()
				failures = append(failures, failure{seed, err})
				if planted != defect.None || len(failures) >= maxFailures {
					taken.Store(count)
				}
				mu.Unlock()
			}
		})
	}
	runners.Wait()
	return failures
}
