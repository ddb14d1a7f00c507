package cron

import (
	"cmp"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/limit"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// Changed returns a copy of a schedule with a change. The old one is nil for a new schedule.
// New times, and a schedule that is resumed, count from now.
func Changed(old *storev1.Cron, change *peerv1.CronChange, now int64, zones Zones) (Schedule, error) {
	c := proto.CloneOf(old)
	if old == nil {
		c = &storev1.Cron{Name: change.Name, TimeZone: "UTC", Overlap: storev1.Overlap_OVERLAP_SKIP}
	}
	applySettings(c, change)
	hasNewTimes := old == nil || c.Spec != old.Spec || c.TimeZone != old.TimeZone
	if hasNewTimes {
		c.Anchor = now - now%second
	}
	times, err := TimesOf(c, zones)
	if err != nil {
		return Schedule{}, err
	}
	if hasNewTimes || old.Paused && !c.Paused {
		c.Next = times.Next(now)
	}
	if hasNewTimes && c.Next == 0 {
		return Schedule{}, fault.Invalid.Errorf("the schedule %q never comes due; check its day and its month", c.Spec)
	}
	return Schedule{c, times}, nil
}

func applySettings(c *storev1.Cron, change *peerv1.CronChange) {
	if change.Orchestration != nil {
		c.Orchestration = *change.Orchestration
	}
	if change.Spec != nil {
		c.Spec = strings.Join(strings.Fields(*change.Spec), " ")
	}
	if change.TimeZone != nil {
		c.TimeZone = strings.TrimSpace(*change.TimeZone)
	}
	if c.TimeZone == "" || strings.EqualFold(c.TimeZone, "UTC") {
		c.TimeZone = "UTC"
	}
	if change.CatchUp != nil {
		c.NoCatchUp = !*change.CatchUp
	}
	if change.Paused != nil {
		c.Paused = *change.Paused
	}
	c.Overlap = cmp.Or(change.Overlap, c.Overlap)
}

// ChangedStart returns a copy of what a schedule starts, with a change.
func ChangedStart(old *pb.ExecutionStartedEvent, change *peerv1.CronChange) (*pb.ExecutionStartedEvent, error) {
	start := proto.CloneOf(old)
	if change.Orchestration != nil {
		start.Name = *change.Orchestration
	}
	if change.Version != nil {
		start.Version = unlessEmpty(*change.Version)
	}
	if change.Input != nil {
		start.Input = unlessEmpty(change.Input.Value)
	}
	if change.Tags != nil {
		start.Tags = change.Tags.Tags
	}
	return start, limit.Start(start)
}

func unlessEmpty(text string) *wrapperspb.StringValue {
	if text == "" {
		return nil
	}
	return wrapperspb.String(text)
}
