package node

import (
	"log/slog"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const largestCache = 128 << 20

// fitMemory has the collector keep within a container's limit, unless GOMEMLIMIT names another,
// and returns how much the stores may cache.
func fitMemory(logger *slog.Logger) (cacheBytes int64) {
	if _, err := memlimit.Set(memlimit.WithRatio(0.8)); err != nil {
		logger.Debug("found no memory limit", "cause", err)
	}
	return min(largestCache, debug.SetMemoryLimit(-1)/4)
}
