package replica

// A batch holds writes that are not applied yet, and everything that waits for them.
type batch struct {
	writeSet
	freed   uint64
	waiters []func(error)
	// leader is set in a leadership's first batch, so that two leaders who were given one term make different histories.
	leader string
}

func newBatch() *batch { return &batch{writeSet: newWriteSet(0)} }

func (b *batch) empty() bool { return b.bytes+len(b.waiters) == 0 }

func (b *batch) settle(err error) {
	for _, waiter := range b.waiters {
		waiter(err)
	}
}
