package orchestration

import (
	"cmp"
	"slices"
	"strings"

	"github.com/perdure-dev/perdure/actors"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// An SDK wraps the error of a step in one of its own, and some keep only its message. So an instance remembers its latest
// failed steps. If it then fails with an error that quotes one of them, that step's type of error is its cause.

const (
	failedStepsKept = 4
	quotedBytes     = 100
)

func (a *Actor) noteFailedSteps(events []*pb.HistoryEvent) {
	s, room := a.State, failedStepsKept
	// Code that awaits several steps fails with the first error.
	for _, event := range events {
		failure := cmp.Or(event.GetTaskFailed().GetFailureDetails(), event.GetSubOrchestrationInstanceFailed().GetFailureDetails())
		if failure == nil || room == 0 || a.Host.Level() < actors.LevelRecords {
			continue
		}
		room--
		step := &storev1.FailedStep{ErrorType: beginning(failure.ErrorType), Message: beginning(failure.ErrorMessage)}
		s.FailedSteps = append(s.FailedSteps[max(0, len(s.FailedSteps)+1-failedStepsKept):], step)
	}
}

func beginning(text string) string {
	if len(text) <= quotedBytes {
		return text
	}
	return strings.ToValidUTF8(text[:quotedBytes], "")
}

// settleCause follows the end of an instance.
func (a *Actor) settleCause() {
	s := a.State
	s.CauseType = ""
	for _, step := range slices.Backward(s.FailedSteps) {
		if s.CauseType == "" && step.Message != "" && strings.Contains(s.Failure.GetErrorMessage(), step.Message) {
			s.CauseType = step.ErrorType
		}
	}
	s.FailedSteps = nil
}

// ErrorTypes lists the type of a failed instance's error, and then those of what caused it.
func ErrorTypes(s *storev1.Instance) (types []string) {
	for failure := s.Failure; failure != nil; failure = failure.InnerFailure {
		types = append(types, failure.ErrorType)
	}
	if len(types) == 1 && s.CauseType != "" {
		types = append(types, s.CauseType)
	}
	return types
}
