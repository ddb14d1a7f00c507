package replica

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
)

func openStore(t testing.TB) *store {
	s := &store{dir: t.TempDir(), logger: quiet, fatal: func(error) {}}
	check(t, s.open())
	t.Cleanup(func() { check(t, s.close()) })
	return s
}

// A leadership sees one state, whether a write is open, sealed, applied but not yet settled, buffered or stored.
func TestTheOverlayAgreesWithAMap(t *testing.T) {
	s := openStore(t)
	random := rand.New(rand.NewPCG(1, 2))
	model := map[string]string{}
	g := &Leadership{term: 1, stored: s.liveReader(), open: newBatch(), logsCreations: true}
	anyKey := func() string {
		return "k" + []string{"", "\x00", "a", "aa", "ab", "b", "c", "d", "e", "\xff"}[random.IntN(10)]
	}
	var unapplied []byte
	for step := range 30_000 {
		key := anyKey()
		other := anyKey()
		from, to := min(key, other), max(key, other)
		what := random.IntN(20)
		// Scans and ranges drain the buffer, so every other stretch has deletions in their place.
		if step/100%2 == 0 && 10 <= what && what < 14 {
			what = 9
		}
		switch {
		case what < 7:
			write := g.Put
			if _, exists := model[key]; !exists && what > 0 {
				write = g.Create
			}
			model[key] = fmt.Sprint(step)
			write(key, []byte(model[key]))
		case what < 8:
			model[key] = ""
			g.Put(key, nil)
		case what < 10:
			delete(model, key)
			g.Delete(key)
		case what < 11:
			maps.DeleteFunc(model, func(k, _ string) bool { return from <= k && k < to })
			g.DeleteRange(from, to)
		case what < 14:
			// The body of a scan deletes one key and rewrites another, either of which may lie ahead.
			cursor := from
			next := func() string {
				for _, k := range slices.Sorted(maps.Keys(model)) {
					if cursor <= k && k < to {
						return k
					}
				}
				return ""
			}
			for k, value := range g.Scan(from, to) {
				if k != next() || string(value) != model[k] {
					t.Fatalf("step %d: a scan gave %q=%q, want %q=%q", step, k, value, next(), model[next()])
				}
				cursor = k + "\x00"
				if what == 13 {
					doomed := anyKey()
					rewritten := anyKey()
					delete(model, doomed)
					g.Delete(doomed)
					if _, ok := model[rewritten]; ok {
						model[rewritten] = "rewritten"
						g.Put(rewritten, []byte("rewritten"))
					}
				}
			}
			if next() != "" {
				t.Fatalf("step %d: a scan missed %q", step, next())
			}
		case what < 17:
			if want, ok := model[key]; string(g.Get(key)) != want || (g.Get(key) != nil) != ok {
				t.Fatalf("step %d: %q is %q, want %q (present: %v)", step, key, g.Get(key), want, ok)
			}
		case g.sealed == nil:
			g.sealed = g.open
			g.open = newBatch()
			unapplied, g.stamp = encodeEntry(g.term, g.stamp, g.sealed)
		case unapplied != nil:
			if err := s.Apply(&raft.Log{Index: g.stamp.seq, Term: g.term, Data: unapplied}); err != nil {
				t.Fatalf("step %d: %v", step, err)
			}
			unapplied = nil
		default:
			check(t, g.settle(nil))
		}
	}
	check(t, g.stored.failure())
}
