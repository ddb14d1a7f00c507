package storage

import (
	"testing"

	"github.com/perdure-dev/perdure/bench/cases"
	"github.com/perdure-dev/perdure/bench/harness"
)

func TestAFloodOfStartsIsShedAndTheNodeRecovers(t *testing.T) {
	cases.Flood(t, harness.StartNode(t), "default", 100, 1<<20, func() bool { return true })
}
