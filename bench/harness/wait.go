package harness

import (
	"time"

	"golang.org/x/sync/errgroup"
)

// Patience bounds every wait. It is long because it matters only when something is broken.
const Patience = 90 * time.Second

// Eventually repeats check until it returns nil, and fails t with the last error if it never does.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 2 * time.Millisecond; ; pause = min(pause*3/2, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", Patience, what, err)
		}
		time.Sleep(pause)
	}
}

// Receive returns the next value from a channel, and fails t if none comes.
func Receive[V any](t T, what string, from <-chan V) (value V) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatalf("waited %v for %s", Patience, what)
	}
	return value
}

// Check fails t at once if err is not nil.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Each calls do for 0 to n-1, many at a time, and fails t on the first error.
func Each(t T, n int, do func(i int) error) {
	t.Helper()
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(128)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	Check(t, group.Wait())
}
