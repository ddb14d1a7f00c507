package automation

import (
	"slices"

	"github.com/perdure-dev/perdure/actors/engine"
	"github.com/perdure-dev/perdure/actors/engine/page"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// A Step is something to ask of a hub's shards, as a client would. One of its pointers is set.
// Whoever carries it out fills in its outcome.
type Step struct {
	Hub uint64

	List      *List
	Act       *Act
	Check     *Check
	Terminate *Terminate
	Start     *Start

	// Err is the outcome of all but an Act.
	Err error

	done func(now engine.Time)
}

// Fail gives the whole step one error.
func (s *Step) Fail(err error) {
	s.Err = err
	if s.Act != nil {
		s.Act.Errs = slices.Repeat([]error{err}, len(s.Act.Targets))
	}
}

// List reads a page of instances.
type List struct {
	Scan  *peerv1.Scan
	Found page.Merged
}

// Act carries a job out on some of its targets, and has an error or nil for each.
type Act struct {
	Job     *storev1.Job
	Targets []*storev1.JobTarget
	Errs    []error
}

// Check finds out whether an instance exists and has not finished.
type Check struct {
	ID         string
	Unfinished bool
}

// Terminate ends an instance and its descendants.
type Terminate struct {
	ID string
	By *storev1.Attribution
}

// Start creates an instance. It may have been sent before, so it succeeds if the id is taken.
type Start struct {
	ID    string
	Event *pb.ExecutionStartedEvent
	// Late says that the receipt of an earlier attempt may have expired.
	Late bool
}
