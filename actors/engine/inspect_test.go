package engine

import (
	"testing"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

func TestAnInspectionAccountsForEveryActivityOfAWideInstance(t *testing.T) {
	const width = 5000
	s := newShard(t)
	s.run(1, "wide", many(width, task)...)
	s.settle()
	found := s.do(&peerv1.ShardRequest{Hub: 1, Id: "wide", Op: &peerv1.ShardRequest_Inspect{Inspect: &peerv1.Inspect{}}}).Inspection
	if len(found.Work) != 1 || found.Unlisted == 0 || found.Work[0].Count+found.Unlisted != width || found.UnlistedLeased != 0 {
		t.Errorf("it lists %v, and leaves out %d", found.Work, found.Unlisted)
	}
}
