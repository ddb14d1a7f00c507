package admission

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
)

func TestACrowdAtTheGossipPortTakesFewFilesAndKeepsOutNoMember(t *testing.T) {
	t.Parallel()
	const (
		size = 400
		// The bound is at most this, whatever the limit on open files.
		kept = 128
	)
	cluster := harness.NewCluster(t, 2)
	node := cluster.Nodes[0]
	node.Launch()
	node.AwaitLog("founders")

	// The library itself hangs up on a silent caller after two seconds, so only an earlier end shows the bound.
	harness.Eventually(t, "the oldest to be turned away at once", func() error {
		deadline := time.Now().Add(1900 * time.Millisecond)
		conns := make([]net.Conn, size)
		for i := range conns {
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", node.GossipAddr())
			harness.Check(t, err)
			t.Cleanup(func() { _ = conn.Close() })
			harness.Check(t, conn.SetReadDeadline(deadline))
			conns[i] = conn
		}
		for _, conn := range conns[:size-kept] {
			if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
				return err
			}
		}
		return nil
	})
	cluster.Start()
}
