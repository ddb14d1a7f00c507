package pool

import "testing"

func TestAnyPauseOfAWorkerGivesItsSlotsBack(t *testing.T) {
	f := newFixture(t)
	w := f.connect(2)
	// The stream that made the first pause has ended, and so never resumes.
	f.Pause("", nil)
	second := f.Pause("", nil)
	f.offer(charges, 3)
	f.expectItems(w, 0)

	f.Resume(second)
	f.talk()
	f.expectItems(w, 2)
}
