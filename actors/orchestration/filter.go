package orchestration

import (
	"slices"
	"strings"

	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// Matches reports whether an instance passes a filter. Every instance passes a nil one.
func Matches(s *storev1.Instance, f *storev1.InstanceFilter) bool {
	if f == nil {
		return true
	}
	switch {
	case len(f.Statuses) > 0 && !slices.Contains(f.Statuses, s.Status),
		f.Name != "" && !strings.EqualFold(f.Name, s.Name),
		f.Version != nil && !strings.EqualFold(*f.Version, s.Version.GetValue()),
		f.ErrorType != "" && !hasErrorType(s, f.ErrorType),
		f.Job != 0 && !wasLastSteeredBy(s, f.Job),
		f.TopLevel && s.Parent != nil,
		BoundsFinish(f) && !Finished(s.Status):
		return false
	}
	inTime := within(s.Created, f.CreatedFrom, f.CreatedTo) && within(s.Completed, f.FinishedFrom, f.FinishedTo)
	return inTime && strings.HasPrefix(s.Id, f.IdPrefix) && HasTags(s, f.Tags)
}

// BoundsFinish reports whether a filter has a condition on the time of finishing.
func BoundsFinish(f *storev1.InstanceFilter) bool {
	return f.FinishedFrom != nil || f.FinishedTo != nil
}

// HasTags reports whether an instance has all of some tags, in which an empty value matches any.
func HasTags(s *storev1.Instance, tags map[string]string) bool {
	for key, want := range tags {
		value, has := s.Tags[key]
		if !has || want != "" && value != want {
			return false
		}
	}
	return true
}

func hasErrorType(s *storev1.Instance, errorType string) bool {
	return slices.ContainsFunc(ErrorTypes(s), func(own string) bool { return strings.EqualFold(own, errorType) })
}

func wasLastSteeredBy(s *storev1.Instance, job uint64) bool {
	return len(s.Steered) > 0 && s.Steered[len(s.Steered)-1].By.Job == job
}

func within(t int64, from, to *int64) bool {
	return (from == nil || t >= *from) && (to == nil || t <= *to)
}
