package main

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
)

func execute(t *testing.T, line string) (string, error) {
	var out bytes.Buffer
	root := newRoot()
	root.SetArgs(strings.Fields(line))
	root.SetOut(&out)
	root.SetErr(new(bytes.Buffer))
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func TestPlanTasksGivesTheArticlesFigures(t *testing.T) {
	for _, each := range []string{"--work-items 7", "--activities 3"} {
		out, err := execute(t, "plan tasks --json --orchestrations-per-month 100000000 "+each)
		var plan struct{ WorkItemsPerMonth, WorkItemsPerSecond, CapacityUnits float64 }
		if err != nil || json.Unmarshal([]byte(out), &plan) != nil ||
			plan.WorkItemsPerMonth != 700e6 || int(plan.WorkItemsPerSecond) != 266 || plan.CapacityUnits != 1 {
			t.Errorf("with %s: %s %v", each, out, err)
		}
	}
}

func TestJSONMayBeAskedForBeforeTheCommand(t *testing.T) {
	for _, command := range []string{"--json plan pubsub", "plan --json pubsub"} {
		if out, err := execute(t, command+" --units 5"); err != nil || !strings.Contains(out, `"unitDays": 5,`) {
			t.Errorf("perdure %s: %s %v", command, out, err)
		}
	}
}

func TestAFlagHasATwinAndWinsOverIt(t *testing.T) {
	t.Setenv("PERDURE_ORCHESTRATIONS_PER_MONTH", "1000\r")
	t.Setenv("PERDURE_WORK_ITEMS", "2")
	t.Setenv("PERDURE_JSON", "true")
	t.Setenv("PERDURE_PEAK_FACTOR", "")
	if out, err := execute(t, "plan tasks --work-items 3"); err != nil || !strings.Contains(out, `"workItemsPerMonth": 3000,`) {
		t.Errorf("%s %v", out, err)
	}
	t.Setenv("PERDURE_PEAK_FACTOR", "high")
	if _, err := execute(t, "plan tasks"); err == nil || !strings.Contains(err.Error(), "PERDURE_PEAK_FACTOR") {
		t.Errorf("the error does not name the variable: %v", err)
	}
}

func TestMisuseIsNamedBeforeAnyCall(t *testing.T) {
	for line, want := range map[string]string{
		"queue creat q --rate 1":             "did you mean `perdure queue create`",
		"queue create":                       "NAME is missing",
		"queue create a b":                   `"b" is one too many`,
		"queue create abc --rate 0":          "whole number from 1",
		"queue create abc --rate -1":         "whole number from 1",
		"queue create abc --rate 1.5":        "whole number from 1",
		"queue update abc":                   "at least one of the flags",
		"instance list --status done":        `no status "done"`,
		"instance list --since yesterday":    "give a time",
		"instance purge":                     "give one of an id, --before and --all",
		"instance start abc --input hello":   "not JSON",
		"scheduler update abc --keep-days x": "whole number of days",
		"status --endpoint ftp://localhost":  "--endpoint must be",
		"token create app --role worker":     "--auth-key-file",
		"token revoke app":                   "--subject",
		"plan tasks --work-items 7,5":        "write a plain number",
		"serve --listen 8080":                "--listen takes HOST:PORT",
		"status --token @" + os.DevNull:      "is empty",
		"plan tasks --work-items 7":          "--orchestrations-per-month",
	} {
		if _, err := execute(t, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("perdure %s: got %v, want %q", line, err, want)
		}
	}
}
