package traffic

// A tally's slots each name their second, so neither idleness nor a stepped clock can show an old count as new.
type tally struct {
	total uint64
	// One more than the window, for the second that is under way.
	slots [window + 1]slot
}

type slot struct {
	second int64
	count  uint32
}

func (t *tally) slot(second int64) *slot { return &t.slots[uint64(second)%uint64(len(t.slots))] }

func (t *tally) add(second int64, n int) {
	s := t.slot(second)
	if s.second != second {
		*s = slot{second: second}
	}
	s.count += uint32(n)
	t.total += uint64(n)
}

// before returns the seconds that ended when this one began.
func (t *tally) before(now int64) (counts Seconds) {
	for i := range counts {
		second := now - window + int64(i)
		if s := t.slot(second); s.second == second {
			counts[i] = s.count
		}
	}
	return counts
}
