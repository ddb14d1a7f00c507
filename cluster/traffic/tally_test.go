package traffic

import "testing"

func TestATallyShowsOnlyTheWholeSecondsOfItsWindow(t *testing.T) {
	const start = 1_000_000
	var counted tally
	counted.add(start, 2)
	counted.add(start, 3)
	counted.add(start+window, 7)
	for now, want := range map[int64]Seconds{
		start:                {},
		start + 1:            {window - 1: 5},
		start + window:       {0: 5},
		start + window + 1:   {window - 1: 7},
		start + 2*window + 2: {},
		start - window:       {},
	} {
		if got := counted.before(now); got != want {
			t.Errorf("%d s after the first count: got %v, want %v", now-start, got, want)
		}
	}
	counted.add(start+window+1, 1) // It takes the first count's slot.
	if got := counted.before(start + window + 2); got != (Seconds{window - 2: 7, window - 1: 1}) || counted.total != 13 {
		t.Errorf("got %v and a total of %d", got, counted.total)
	}
}
