package activity

import (
	"math"
	"testing"
	"time"
)

func TestBackOffDoublesUpToItsCap(t *testing.T) {
	for attempts, full := range map[uint32]time.Duration{
		1: 250 * time.Millisecond, 2: 500 * time.Millisecond, 11: 256 * time.Second, 12: 5 * time.Minute, 64: 5 * time.Minute, math.MaxUint32: 5 * time.Minute,
	} {
		if least, most := BackOff(attempts, 0), BackOff(attempts, 1); least != full/2 || most != full {
			t.Errorf("after %d attempts it waits %v to %v, want %v to %v", attempts, least, most, full/2, full)
		}
	}
}
