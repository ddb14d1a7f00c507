package cron

import (
	"strconv"
	"strings"
	"time"

	robfig "github.com/robfig/cron/v3"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/limit"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	longestInterval = 366 * 24 * time.Hour
	everyHour       = 1<<24 - 1
	specAdvice      = `give five fields such as "30 2 * * MON-FRI" (minute, hour, day, month, weekday), or an interval such as "@every 10s"`
)

// Zones finds a time zone by its IANA name.
type Zones func(name string) (*time.Location, error)

// Times are the due times of one schedule.
type Times struct {
	// An interval is counted from an anchor. Both are in microseconds.
	interval, anchor int64
	// fields is nil for an interval. It reads a zone's wall clock as if that were UTC.
	fields *robfig.SpecSchedule
	zone   *time.Location
}

// TimesOf parses a schedule.
func TimesOf(c *storev1.Cron, zones Zones) (Times, error) {
	if err := limit.First(limit.Text("the schedule", c.Spec), limit.Text("the time zone", c.TimeZone)); err != nil {
		return Times{}, err
	}
	zone, err := zones(c.TimeZone)
	if err != nil {
		return Times{}, fault.Invalid.Errorf("there is no time zone %.80q; give an IANA name in its own letter case, such as Europe/Berlin or UTC", c.TimeZone)
	}
	spec := strings.ToLower(c.Spec)
	if span, isInterval := strings.CutPrefix(spec, "@every "); isInterval {
		interval, err := parseInterval(span)
		return Times{interval: interval.Microseconds(), anchor: c.Anchor}, err
	}
	// The library would read a zone from the spec, and panics on some.
	if strings.Contains(spec, "=") {
		return Times{}, fault.Invalid.Errorf("the schedule %.80q names a time zone, which is a setting of its own", c.Spec)
	}
	if hasLongStep(spec) {
		return Times{}, fault.Invalid.Errorf("the schedule %.80q has a step that is longer than its field; for an interval, write one such as \"@every 90m\"", c.Spec)
	}
	parsed, err := robfig.ParseStandard(withSundayAsZero(spec))
	fields, hasFields := parsed.(*robfig.SpecSchedule)
	if !hasFields {
		return Times{}, fault.Invalid.Errorf("the schedule %.80q cannot be read (%.200v); %s", c.Spec, err, specAdvice)
	}
	fields.Location = time.UTC
	return Times{fields: fields, zone: zone}, nil
}

// hasLongStep reports whether the minutes or the hours have a step that the library would take for once an hour, or a day.
func hasLongStep(spec string) bool {
	fields := strings.Fields(spec)
	for i, most := range []int{60, 24}[:min(len(fields), 2)] {
		_, text, _ := strings.Cut(fields[i], "/")
		if step, err := strconv.Atoi(text); err == nil && step > most {
			return true
		}
	}
	return false
}

// withSundayAsZero rewrites the weekdays that crontabs allow and the library does not: 7, and a range that ends on Sunday.
func withSundayAsZero(spec string) string {
	cut := strings.LastIndex(spec, " ") + 1
	days := strings.Split(spec[cut:], ",")
	for i, day := range days {
		first, last, _ := strings.Cut(day, "-")
		if day == "7" {
			days[i] = "0"
		} else if last == "7" || last == "sun" && first != "sun" {
			days[i] = first + "-6,0"
		}
	}
	return spec[:cut] + strings.Join(days, ",")
}

// parseInterval refuses what the library would round in silence.
func parseInterval(text string) (time.Duration, error) {
	interval, err := time.ParseDuration(text)
	if err != nil || interval < time.Second || interval > longestInterval || interval%time.Second != 0 {
		return 0, fault.Invalid.Errorf("the interval %.80q must be whole seconds from 1s to 8784h, such as 10s, 90m or 24h", text)
	}
	return interval, nil
}

// Next returns the first due time after a moment, or zero if there is none.
//
// A schedule that names its hours keeps to the wall clock. When daylight saving skips its time it is due at the moment of the
// change, and when its time comes twice it is due at the first. One for every hour keeps to elapsed time.
func (t Times) Next(after int64) int64 {
	if t.fields == nil {
		return t.anchor + (max(after-t.anchor, 0)/t.interval+1)*t.interval
	}
	from := time.UnixMicro(after).In(t.zone)
	for p := periodAt(from); ; p = periodAt(p.end) {
		wall := t.fields.Next(t.lastWallTime(p, from))
		if wall.IsZero() {
			return 0
		}
		due := later(wall.Add(-p.offset), p.start)
		if p.end.IsZero() || due.Before(p.end) {
			return due.UnixMicro()
		}
	}
}

// lastWallTime returns the reading of the wall clock after which a due time of a period is looked for.
func (t Times) lastWallTime(p period, from time.Time) time.Time {
	beforeStart := p.start.Add(-time.Second)
	own := later(from, beforeStart).UTC().Add(p.offset)
	if p.start.IsZero() || t.fields.Hour&everyHour == everyHour {
		return own
	}
	leftOff := beforeStart.UTC().Add(periodAt(beforeStart).offset)
	if from.Before(p.start) {
		return leftOff
	}
	return later(own, leftOff)
}

// Last returns the latest due time up to a moment. It takes one that is known not to be after that.
func (t Times) Last(known, until int64) int64 {
	// Halving keeps this short after any downtime.
	for low, high := known, until; low < high; {
		middle := low + (high-low)/2
		if next := t.Next(middle); next != 0 && next <= until {
			known = next
			low = next
		} else {
			high = middle
		}
	}
	return known
}

// A period is a time in which a zone has one offset. A start or an end that is zero is open.
type period struct {
	start, end time.Time
	offset     time.Duration
}

func periodAt(moment time.Time) period {
	_, seconds := moment.Zone()
	p := period{offset: time.Duration(seconds) * time.Second}
	p.start, p.end = moment.ZoneBounds()
	// On the last day of a leap year, ZoneBounds may give an end that has passed.
	if !p.end.IsZero() && !p.end.After(moment) {
		p.start = p.end
		p.end = p.end.Add(24 * time.Hour)
	}
	return p
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
