package replica

import (
	"time"

	"github.com/perdure-dev/perdure/cluster/beat"
)

// A follower gets at least this many heartbeats in each election timeout. Left to itself, Raft sends ten to twenty.
const heartbeatsPerTimeout = 4

// heartbeatDelay returns how long to hold back a heartbeat, so that those of all groups leave together.
// It never lets the time since the last one grow much past the period.
func heartbeatDelay(period, sinceLast time.Duration) time.Duration {
	if wait := beat.Until(period); sinceLast+wait <= period+period/16 {
		return wait
	}
	return 0
}
