package socket

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// frameBytes is what a frame takes beside its body.
	frameBytes = 128
	// placeBytes is what one place in a queue takes, with the room that the queue keeps to grow.
	placeBytes = 24
)

// A Budget counts the memory of all that waits for a node's clients. A frame counts once, however many hold it.
// It refuses nothing: its owner closes connections when it is exceeded.
type Budget struct {
	limit    int64
	used     atomic.Int64
	exceeded chan struct{}

	mu sync.Mutex
	// lingering holds the sockets that have been closed and still wait for their clients.
	lingering map[*Socket]struct{}
}

// NewBudget returns a budget of so many bytes.
func NewBudget(limit int64) *Budget {
	return &Budget{limit: limit, exceeded: make(chan struct{}, 1), lingering: map[*Socket]struct{}{}}
}

// Limit is the size of the budget.
func (b *Budget) Limit() int64 { return b.limit }

// Used is how many bytes are waiting.
func (b *Budget) Used() int64 { return b.used.Load() }

// Exceeded receives after Used has passed Limit.
func (b *Budget) Exceeded() <-chan struct{} { return b.exceeded }

// Hold counts a frame that is being kept, until Release.
func (b *Budget) Hold(f *Frame) { b.add(f.hold()) }

// Release undoes one Hold of each frame.
func (b *Budget) Release(frames ...*Frame) {
	var freed int64
	for _, f := range frames {
		freed += f.release()
	}
	b.add(-freed)
}

func (b *Budget) add(bytes int64) {
	if b.used.Add(bytes) > b.limit && bytes > 0 {
		select {
		case b.exceeded <- struct{}{}:
		default:
		}
	}
}

// Lingering returns the sockets that have been closed, and may hold frames for a few seconds more.
func (b *Budget) Lingering() []*Socket {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.lingering))
}

func (b *Budget) addLingering(s *Socket) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lingering[s] = struct{}{}
}

func (b *Budget) removeLingering(s *Socket) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.lingering, s)
}

func (f *Frame) size() int64 { return int64(cap(f.Body)) + frameBytes }

// Footprint is what one more holder adds to a budget, in which the frame may be counted already.
func (f *Frame) Footprint(counted bool) int64 {
	if counted {
		return placeBytes
	}
	return placeBytes + f.size()
}

// hold adds a holder, and returns how much more memory is in use for it.
func (f *Frame) hold() int64 {
	if f.holders.Add(1) == 1 {
		return placeBytes + f.size()
	}
	return placeBytes
}

// release removes a holder, and returns how much less memory is in use.
func (f *Frame) release() int64 {
	if f.holders.Add(-1) == 0 {
		return placeBytes + f.size()
	}
	return placeBytes
}

// Share is one holder's part of the frame's memory. The shares of all holders add up to what the budget counts.
func (f *Frame) Share() int64 { return placeBytes + f.size()/int64(max(f.holders.Load(), 1)) }

// Share is the socket's part of the budget.
func (s *Socket) Share() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	share := s.writingBytes
	if s.writingFrame != nil {
		share += s.writingFrame.Share()
	}
	for _, f := range s.queue {
		share += f.Share()
	}
	return share
}
