//go:build !chaos

package sabotage

import "time"

// Broken reports whether the node must do without a mechanism.
func Broken(Mechanism) bool { return false }

// WallTime returns the time of day. It is not for measuring spans.
func WallTime() time.Time { return time.Now() }
