package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/perdure-dev/perdure/actors/orchestration"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
)

// limitFlag is a positive whole number, or "none", which is zero. It is nil until it is set.
type limitFlag struct{ value **uint32 }

func (limitFlag) Type() string   { return "N" }
func (limitFlag) String() string { return "" }

func (f limitFlag) Set(text string) error {
	n, err := strconv.ParseUint(text, 10, 31)
	if !strings.EqualFold(text, "none") && (err != nil || n == 0) {
		return fmt.Errorf(`give a whole number from 1 to %d, or "none" for no limit`, math.MaxInt32)
	}
	*f.value = new(uint32(n))
	return nil
}

func showLimit(limit uint32) any {
	if limit == 0 {
		return "no limit"
	}
	return limit
}

// optionalFlag is a text that is nil until it is set, and may be empty.
type optionalFlag struct{ value **string }

func (optionalFlag) Type() string   { return "TEXT" }
func (optionalFlag) String() string { return "" }

func (f optionalFlag) Set(text string) error {
	*f.value = &text
	return nil
}

// timeoutFlag is a time limit, or "none".
type timeoutFlag struct{ value **durationpb.Duration }

func (timeoutFlag) Type() string   { return "SPAN" }
func (timeoutFlag) String() string { return "" }

func (f timeoutFlag) Set(text string) error {
	span, err := parseSpan(strings.ToLower(text))
	if !strings.EqualFold(text, "none") && (err != nil || span <= 0) {
		return errors.New(`give a span such as 30s or 5m, or "none" for no limit`)
	}
	*f.value = durationpb.New(span)
	return nil
}

func showTimeout(timeout *durationpb.Duration) string {
	if timeout == nil {
		return "no limit"
	}
	return timeout.AsDuration().String()
}

// timeFlag is a moment, or a distance from now: into the past, unless the flag looks ahead.
type timeFlag struct {
	value **timestamppb.Timestamp
	ahead bool
}

func (timeFlag) Type() string   { return "TIME" }
func (timeFlag) String() string { return "" }

func (f timeFlag) Set(text string) error {
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if moment, err := time.Parse(layout, text); err == nil && timestamppb.New(moment).IsValid() {
			*f.value = timestamppb.New(moment)
			return nil
		}
	}
	distance, err := parseSpan(text)
	if err != nil {
		return errors.New("give a time such as 2026-01-31T09:00:00Z, a UTC day such as 2026-01-31, or a span such as 90m or 7d")
	}
	if !f.ahead {
		distance = -distance
	}
	*f.value = timestamppb.New(time.Now().Add(distance))
	return nil
}

// parseSpan reads a duration that is not negative, and also whole days, such as 7d.
func parseSpan(text string) (time.Duration, error) {
	if digits, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseUint(digits, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err
	}
	// A bare 0 may be meant as "never", and as a time it would select everything.
	if strings.Trim(text, "+-") == "0" {
		return 0, errors.New("it has no unit")
	}
	span, err := time.ParseDuration(text)
	if span < 0 {
		return 0, errors.New("it is negative")
	}
	return span, err
}

const statusPrefix = "ORCHESTRATION_STATUS_"

var statusNames = []string{"pending", "running", "suspended", "completed", "failed", "terminated", "canceled"}

func showStatus(status dt.OrchestrationStatus) string {
	return strings.ToLower(orchestration.StatusName(status))
}

func parseStatus(name string) (dt.OrchestrationStatus, error) {
	status, known := dt.OrchestrationStatus_value[statusPrefix+strings.ToUpper(strings.TrimSpace(name))]
	if !known {
		return 0, fmt.Errorf("there is no status %q; the statuses are %s", name, cell(statusNames))
	}
	return dt.OrchestrationStatus(status), nil
}

// statusFlag is a list of statuses, separated by commas.
type statusFlag struct{ value *[]dt.OrchestrationStatus }

func (statusFlag) Type() string   { return "STATUS,..." }
func (statusFlag) String() string { return "" }

func (f statusFlag) Set(text string) error {
	for name := range strings.SplitSeq(text, ",") {
		status, err := parseStatus(name)
		if err != nil {
			return err
		}
		*f.value = append(*f.value, status)
	}
	return nil
}

// tagFlag adds one KEY=VALUE each time that it is given.
type tagFlag struct{ value *map[string]string }

func (tagFlag) Type() string   { return "KEY=VALUE" }
func (tagFlag) String() string { return "" }

func (f tagFlag) Set(text string) error {
	key, value, paired := strings.Cut(text, "=")
	if !paired || key == "" {
		return errors.New("write a tag as KEY=VALUE")
	}
	if *f.value == nil {
		*f.value = map[string]string{}
	}
	(*f.value)[key] = value
	return nil
}

// addInputFlags adds --input and --raw, and returns the function that reads the payload, which is nil if none was given.
func addInputFlags(cmd *cobra.Command) func() (*string, error) {
	input := cmd.Flags().String("input", "", "the input as `JSON`, or @FILE to read it")
	raw := cmd.Flags().Bool("raw", false, "send the input even if it is not JSON")
	return func() (*string, error) {
		if !cmd.Flags().Changed("input") {
			return nil, nil
		}
		text, err := readValue(*input)
		if err != nil {
			return nil, fmt.Errorf("--input: %w", err)
		}
		if !*raw && !json.Valid([]byte(text)) {
			return nil, errors.New(`--input is not JSON, which SDKs expect; write a string as '"text"', or add --raw`)
		}
		return &text, nil
	}
}

// showBytes rounds a size for people.
func showBytes(n float64) string {
	units := []string{"B", "KB", "MB", "GB", "TB", "PB"}
	for ; n >= 1024 && len(units) > 1; n /= 1024 {
		units = units[1:]
	}
	return cell(rounded(n)) + " " + units[0]
}

func rounded(n float64) float64 { return math.Round(n*100) / 100 }

// clip shortens a payload for a table's cell.
func clip(text string) string {
	const most = 80
	if short := fmt.Sprintf("%.*s", most, text); len(short) < len(text) {
		return short + "..."
	}
	return text
}
