package replica

import (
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
