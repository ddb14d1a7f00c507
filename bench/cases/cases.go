// Package cases holds faults that users of similar systems have reported, as scenarios that take a size.
// The tests run them small, and bench/load runs them at full size. Each wants a hub to itself.
package cases

import (
	"fmt"
	"slices"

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
