package replica

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

func follows(last, committed uint64) *peerv1.PositionResponse {
	return &peerv1.PositionResponse{Last: position{2, last}.message(), Committed: position{2, committed}.message(), CanStand: true}
}

func TestAProbationAllowsOnlyLogsThatNoVoterIsKnownToBeat(t *testing.T) {
	start := time.Now()
	later := start.Add(time.Millisecond)
	leads := follows(21, 20)
	leads.Leading = true
	for name, c := range map[string]struct {
		inDoubt bool
		// hear tells what came of asking a, after the candidate c, whose log ends at 20, has answered.
		hear    func(p *probation)
		elapsed time.Duration
		want    bool
	}{
		"a has yet to answer":          {hear: func(*probation) {}},
		"a failed before c was found":  {hear: func(p *probation) { p.noteFailure("a", start.Add(-time.Millisecond)) }},
		"a is down":                    {hear: func(p *probation) { p.noteFailure("a", later) }, want: true},
		"a is frozen":                  {hear: func(*probation) {}, elapsed: time.Second, want: true},
		"a is level":                   {hear: func(p *probation) { p.noteAnswer("a", follows(20, 20), start) }, want: true},
		"a is ahead":                   {hear: func(p *probation) { p.noteAnswer("a", follows(21, 20), start) }},
		"a was ahead, and froze":       {hear: func(p *probation) { p.noteAnswer("a", follows(21, 20), start) }, elapsed: time.Minute, want: true},
		"a had committed more":         {hear: func(p *probation) { p.noteAnswer("a", follows(21, 21), start) }, elapsed: time.Minute},
		"in doubt, and a is down":      {inDoubt: true, hear: func(p *probation) { p.noteFailure("a", later) }, elapsed: time.Hour},
		"in doubt, and a is level":     {inDoubt: true, hear: func(p *probation) { p.noteAnswer("a", follows(20, 20), start) }, want: true},
		"in doubt, and a was ahead":    {inDoubt: true, hear: func(p *probation) { p.noteAnswer("a", follows(21, 20), start) }, elapsed: time.Hour},
		"in doubt, and a leader spoke": {inDoubt: true, hear: func(p *probation) { p.noteAnswer("a", leads, start) }, want: true},
	} {
		p := newProbation(time.Second, false)
		p.setVoters([]string{"a", "c"})
		if c.inDoubt {
			p.suspect("a copy")
		}
		p.noteAnswer("c", follows(20, 10), start)
		c.hear(p)
		if got := p.allows(position{2, 20}, start.Add(c.elapsed)); got != c.want {
			t.Errorf("%s: a vote is allowed: %v", name, got)
		}
	}
}

func TestASoleVoterElectsItselfOnlyIfNoNodeIsFurtherAlong(t *testing.T) {
	now := time.Now()
	answers := func(last uint64) func(*probation) {
		return func(p *probation) { p.noteAnswer("a", follows(last, last), now) }
	}
	silent := func(*probation) {}
	a := []string{"a"}
	for name, c := range map[string]struct {
		inDoubt, unsettled, trusted bool
		up                          []string
		hear                        func(*probation)
		want                        bool
	}{
		"a has yet to answer":           {up: a, hear: silent},
		"a is down":                     {hear: silent, unsettled: true, want: true},
		"a is level":                    {up: a, hear: answers(20), want: true},
		"a was ahead":                   {hear: answers(21)},
		"in doubt, and a is down":       {inDoubt: true, hear: silent},
		"in doubt, and a is level":      {inDoubt: true, up: a, hear: answers(20), want: true},
		"in doubt, and others may call": {inDoubt: true, unsettled: true, up: a, hear: answers(20)},
		"trusted, and a is down":        {inDoubt: true, trusted: true, hear: silent, want: true},
		"trusted, and yet a is ahead":   {inDoubt: true, trusted: true, up: a, hear: answers(21)},
	} {
		p := newProbation(time.Second, c.trusted)
		if c.inDoubt {
			p.suspect("a copy")
		}
		c.hear(p)
		if got := p.allowsAlone(position{2, 20}, c.up, a, !c.unsettled); got != c.want {
			t.Errorf("%s: it may lead: %v", name, got)
		}
	}
}

func TestAReplicaThatIsNotRunningDoesNotPassForAnEmptyOne(t *testing.T) {
	c := startCluster(t, 1, 0)
	n, _ := c.write(1)
	ask := func() error {
		_, err := n.servePosition(t.Context(), "other", &peerv1.PositionRequest{Group: testGroup, WantsPositions: true})
		return err
	}
	n.stop()
	if ask() == nil {
		t.Error("a stopped replica said that it has no entries")
	}
	// The others must not wait for one that can only be rebuilt from them.
	check(t, os.Remove(filepath.Join(n.dir(testGroup), logFile)))
	if err := n.Resume(testGroup); !errors.Is(err, ErrIncomplete) {
		t.Fatalf("it resumed with no log: %v", err)
	}
	check(t, ask())
}

func TestAFileMarkOutlastsARenameAndNoCopy(t *testing.T) {
	hostIn := func(dir string) *Host {
		return &Host{cfg: Config{Dir: filepath.Join(dir, "groups"), WatermarkDir: filepath.Join(dir, "watermarks")}}
	}
	root := t.TempDir()
	first, moved, copied := filepath.Join(root, "first"), filepath.Join(root, "moved"), filepath.Join(root, "copied")
	check(t, os.MkdirAll(hostIn(first).dir(testGroup), 0o700))
	log := filepath.Join(hostIn(first).dir(testGroup), logFile)
	check(t, os.WriteFile(log, nil, 0o600))
	check(t, hostIn(first).writeFileMark(testGroup))
	check(t, os.Chmod(log, 0o400))
	check(t, os.Rename(first, moved))
	h := hostIn(moved)
	if h.isCopy(testGroup) {
		t.Error("a directory that was renamed counts as a copy")
	}

	check(t, os.CopyFS(copied, os.DirFS(moved)))
	if !hostIn(copied).isCopy(testGroup) {
		t.Error("a copy was not noticed")
	}

	older, err := os.ReadFile(h.watermarkPath(testGroup + fileMarkSuffix))
	check(t, err)
	check(t, h.writeFileMark(testGroup))
	check(t, os.WriteFile(h.watermarkPath(testGroup+fileMarkSuffix), older, 0o600))
	if !h.isCopy(testGroup) {
		t.Error("a copy that was written over the same files was not noticed")
	}
}
