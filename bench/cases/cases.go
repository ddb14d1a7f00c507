// Package cases holds faults that users of similar systems have reported, as scenarios that take a size.
// The tests run them small, and bench/load runs them at full size. Each wants a hub to itself.
package cases

import (
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/perdure-dev/perdure/bench/harness"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

// AwaitWait waits until the server's explanation of an instance has a wait that matches, and returns that wait.
func AwaitWait(t harness.T, node *harness.Node, hub, id string, match func(*adminv1.Wait) bool) (wait *adminv1.Wait) {
	t.Helper()
	harness.Eventually(t, "the explanation of "+id, func() error {
		answer, err := node.Admin().ExplainInstance(t.Context(), &adminv1.ExplainInstanceRequest{Hub: hub, InstanceId: id})
		if err != nil {
			return err
		}
		i := slices.IndexFunc(answer.GetWaits(), match)
		if i < 0 {
			return fmt.Errorf("it is {%v}", answer)
		}
		wait = answer.GetWaits()[i]
		return nil
	})
	return wait
}

// Each calls do for 0 to n-1, many at a time, and fails t on the first error.
func Each(t harness.T, n int, do func(i int) error) {
	t.Helper()
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(128)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	harness.Check(t, group.Wait())
}
