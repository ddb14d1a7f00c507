package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/perdure-dev/perdure/bench/harness"
)

// noise returns text that a store cannot compress by much.
func noise(size int) string {
	raw := make([]byte, size*3/4)
	_, _ = rand.Read(raw) // It never fails.
	return base64.StdEncoding.EncodeToString(raw)
}

func TestRetentionPurgesFinishedInstancesAndGivesTheDiskSpaceBack(t *testing.T) {
	t.Parallel()
	node := startNode(t, "--shards", "1", "--snapshot-entries", "16")
	h := openHub(t, "default", node)
	const count, size = 12, 1_000_000
	h.start("live", "Flow")
	for i := range count {
		harness.Check(t, h.Start(t.Context(), fmt.Sprint("old-", i), "Flow", noise(size)))
		h.do("TerminateInstance", "instanceId:'old-%d'", i)
	}
	node.Stop()
	full := node.DiskUse()
	if full < count*size/2 {
		t.Fatalf("%d MB of payloads take only %d bytes", count, full)
	}

	node.Flags = append(node.Flags, "--retention", "1s")
	node.Start()
	h = openHub(t, "default", node)
	for i := range count {
		h.awaitGone(fmt.Sprint("old-", i))
	}
	h.is("live", pending)
	harness.Eventually(t, "the space to come back", func() error {
		if used := node.DiskUse(); used > full-count*size/2 {
			return fmt.Errorf("%d bytes are in use, and %d were before", used, full)
		}
		return nil
	})
}
