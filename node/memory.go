package node

import (
	"context"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// The collector lets the heap grow by this much, or by half of what is live if that is more. Its default,
	// as much as is live, collects a small heap too often and lets a large one, which is mostly cache, double.
	headroomBytes = 96 << 20
)

// fitMemory has the collector keep within a container's limit, unless GOMEMLIMIT names another,
// and returns how much the stores may use: a quarter of that, or else of the machine's memory.
func fitMemory(logger *slog.Logger) (storeBytes int64) {
	if _, err := memlimit.Set(memlimit.WithRatio(0.8)); err != nil {
		logger.Debug("found no memory limit", "cause", err)
	}
	limit := debug.SetMemoryLimit(-1)
	if machine, err := memlimit.FromSystem(); err == nil {
		limit = min(limit, int64(machine))
	}
	return limit / 4
}

// paceCollector keeps the headroom, unless GOGC says otherwise.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live, percent := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
	for {
		collected := nextCollection()
		metrics.Read(live)
		if wanted := min(max(100*headroomBytes/max(live[0].Value.Uint64(), 1), 50), 400); wanted != percent {
			percent = wanted
			debug.SetGCPercent(int(percent))
		}
		select {
		case <-ctx.Done():
			return
		case <-collected:
		}
	}
}

// nextCollection returns a channel that closes after it. A timer would be too slow for a heap that grows in a burst.
func nextCollection() <-chan struct{} {
	collected := make(chan struct{})
	garbage := new(*byte) // An object with no pointer may share its block, and so outlive a collection.
	runtime.AddCleanup(garbage, func(c chan struct{}) { close(c) }, collected)
	return collected
}
