//go:build chaos

package sabotage

import (
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"
)

var broken = Mechanism(os.Getenv("PERDURE_CHAOS_BREAK"))

func init() {
	slog.Warn("this binary was built for chaos runs; keep real data away from it", "broken", broken)
}

// Broken reports whether the node must do without a mechanism.
func Broken(m Mechanism) bool { return m == broken }

var clock struct {
	sync.Mutex
	offset time.Duration
	read   time.Time
}

// WallTime returns the time of day, off by the duration in the file that $PERDURE_CHAOS_CLOCK names.
func WallTime() time.Time {
	clock.Lock()
	defer clock.Unlock()
	if time.Since(clock.read) > 50*time.Millisecond {
		clock.read = time.Now()
		// A file that is missing or half written changes nothing.
		text, _ := os.ReadFile(os.Getenv("PERDURE_CHAOS_CLOCK"))
		if offset, err := time.ParseDuration(strings.TrimSpace(string(text))); err == nil {
			clock.offset = offset
		}
	}
	return time.Now().Add(clock.offset).Round(0)
}
