package main

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Each text is tried as every kind of value that has a syntax of our own. What is accepted must be in range.
func FuzzValue(f *testing.F) {
	for _, seed := range []string{"7d", "90m", "2026-01-31", "0000-01-01", "2026-01-31T09:00:00+02:00", "30,Failed=7d", "forever", "fri-mon,we", "None", "12"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var moment *timestamppb.Timestamp
		if (timeFlag{value: &moment}).Set(text) == nil && !moment.IsValid() {
			t.Errorf("the time is %v", moment)
		}
		if span, err := parseSpan(text); err == nil && span < 0 {
			t.Errorf("the span is %v", span)
		}
		var limit *uint32
		if (limitFlag{&limit}).Set(text) == nil && (*limit == 0) != strings.EqualFold(text, "none") {
			t.Errorf("the limit is %d", *limit)
		}
		list := strings.Split(text, ",")
		if days, err := parseWeekdays(list); err == nil && (len(days) < len(list) || slices.Max(days) > 6) {
			t.Errorf("the days are %v", days)
		}
		if policy, err := parseRetention(list); err == nil && !policy.NodeDefault {
			if again, err := parseRetention(strings.Split(showRetention(policy), ",")); err != nil || !proto.Equal(again, policy) {
				t.Errorf("the retention %v came back as %v: %v", policy, again, err)
			}
		}
	})
}
