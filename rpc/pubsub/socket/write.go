package socket

import (
	"encoding/binary"
	"math"
	"net"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// A batch takes no more frames once it is this large.
	batchBytes = 64 << 10
	// A body this large is written from where it lies, so that stalled sockets do not each hold a copy.
	sharedBodyBytes = 32 << 10
	// An empty queue keeps its array only if it is this small.
	keptQueueLength = 32
	// A writer that has found this many sockets waiting rests once it has served them, so that its next writes are fuller.
	busySockets = 64
	gatherTime  = time.Millisecond
)

var buffers = sync.Pool{New: func() any { return new(make([]byte, 0, batchBytes+sharedBodyBytes+frameOverhead)) }}

// Writers write for all sockets, in the order in which those came to have something waiting.
type Writers struct {
	tasks sync.WaitGroup

	mu     sync.Mutex
	work   sync.Cond
	ready  []*Socket // Each socket is in it about once.
	closed bool
}

// NewWriters starts the writers. Close them once every socket has finished.
func NewWriters() *Writers {
	w := new(Writers)
	w.work.L = &w.mu
	// Senders write too when these fall behind, so they need not fill every core.
	for range max(runtime.GOMAXPROCS(0)/2, 1) {
		w.tasks.Go(w.run)
	}
	return w
}

// Close waits for all writing to end.
func (w *Writers) Close() {
	w.mu.Lock()
	w.closed = true
	w.work.Broadcast()
	w.mu.Unlock()
	w.tasks.Wait()
}

func (w *Writers) schedule(s *Socket) {
	w.mu.Lock()
	w.ready = append(w.ready, s)
	w.mu.Unlock()
	w.work.Signal()
}

func (w *Writers) run() {
	for waiting := w.await(); waiting > 0; waiting = w.await() {
		w.flush(waiting)
		if waiting >= busySockets {
			time.Sleep(gatherTime)
		}
	}
}

// await returns how many sockets are ready, which is zero only once the writers are closed.
func (w *Writers) await() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.ready) == 0 && !w.closed {
		w.work.Wait()
	}
	return len(w.ready)
}

// flush writes for up to so many sockets. It takes a few at a time, so that other writers can share them.
func (w *Writers) flush(most int) {
	var share [32]*Socket
	for most > 0 {
		w.mu.Lock()
		n := copy(share[:min(most, len(share))], w.ready)
		clear(w.ready[:n])
		w.ready = w.ready[n:]
		w.mu.Unlock()
		if n == 0 {
			return
		}
		for _, s := range share[:n] {
			s.flush()
		}
		most -= n
	}
}

// A batch is the bytes of whole frames: head, and then the body of tail, if there is one.
type batch struct {
	head   []byte
	tail   *Frame
	billed int
	// buffer is where head lies, if that is from the pool.
	buffer *[]byte
}

// recycle gives the buffer back, after which head must not be read.
func (b *batch) recycle() {
	if b.buffer != nil {
		buffers.Put(b.buffer)
		b.buffer = nil
	}
}

// shrink trades the buffer for a copy of head, which is often far smaller, before a write that is likely to block.
func (b *batch) shrink() {
	b.head = slices.Clone(b.head)
	b.recycle()
}

// flush writes a batch if that can be done without waiting, and otherwise leaves it to a goroutine.
func (s *Socket) flush() {
	s.mu.Lock()
	if s.state != scheduled {
		s.mu.Unlock()
		return
	}
	s.state = writing
	if s.raw == nil {
		s.mu.Unlock()
		s.writers.tasks.Go(func() { s.drain(batch{}) })
		return
	}
	b := s.take()
	s.mu.Unlock()

	b.head = b.head[writeNow(s.raw, b.head):]
	if len(b.head) > 0 || b.tail != nil {
		s.drainLater(b)
		return
	}
	b.recycle()
	s.bill(uint64(b.billed))
	s.finishWriting()
}

func (s *Socket) drainLater(b batch) {
	b.shrink()
	s.mu.Lock()
	s.countBuffer(b)
	s.mu.Unlock()
	s.writers.tasks.Go(func() { s.drain(b) })
}

// drain writes a batch and all that follows it, however long that takes.
func (s *Socket) drain(b batch) {
	for more := true; more; {
		err := b.writeTo(s.conn)
		b.recycle()
		if err != nil {
			s.Abort()
			return
		}
		s.bill(uint64(b.billed))

		s.mu.Lock()
		s.endWrite()
		more = len(s.queue) > 0
		if more {
			b = s.take()
			if b.tail != nil {
				b.shrink()
			}
			s.countBuffer(b)
		}
		s.mu.Unlock()
	}
	s.finishWriting()
}

func (b *batch) writeTo(conn net.Conn) (err error) {
	if len(b.head) > 0 {
		_, err = conn.Write(b.head)
	}
	if err == nil && b.tail != nil {
		_, err = conn.Write(b.tail.Body)
	}
	return err
}

// countBuffer charges the budget for the buffer of a write that may block, until endWrite.
func (s *Socket) countBuffer(b batch) {
	s.writingBytes = int64(cap(b.head))
	s.budget.add(s.writingBytes)
}

func (s *Socket) endWrite() {
	freed := s.writingBytes
	if s.writingFrame != nil {
		freed += s.writingFrame.release()
	}
	s.budget.add(-freed)
	s.writingBytes = 0
	s.writingFrame = nil
}

// finishWriting marks the socket as idle, or schedules it again if more has been queued. After a close frame, it hangs up
// this side of the connection.
func (s *Socket) finishWriting() {
	s.mu.Lock()
	if s.state == writing {
		s.state = idle
		s.schedule()
	}
	done := s.state == idle && s.closing
	s.mu.Unlock()
	if done {
		HangUp(s.conn)
	}
}

// HangUp tells the other end of a connection that no more will be written.
func HangUp(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // The reader notices a broken connection.
	}
}

// take moves frames from the queue into a batch. Its tail stays held until endWrite.
func (s *Socket) take() batch {
	buffer, _ := buffers.Get().(*[]byte)
	b := batch{head: *buffer, buffer: buffer}
	taken := 0
	var freed int64
	for ; taken < len(s.queue) && len(b.head) < batchBytes && b.tail == nil; taken++ {
		f := s.queue[taken]
		s.queuedBytes -= f.Cost()
		if !f.Expires.IsZero() && time.Now().After(f.Expires) {
			freed += f.release()
			continue
		}
		b.billed += f.Billed
		b.head = f.appendHeader(b.head)
		if len(f.Body) < sharedBodyBytes {
			b.head = append(b.head, f.Body...)
			freed += f.release()
		} else {
			b.tail = f.Frame
			s.writingFrame = f.Frame
		}
	}
	s.budget.add(-freed)
	clear(s.queue[:taken])
	switch {
	case taken < len(s.queue):
		s.queue = s.queue[taken:]
	case cap(s.queue) <= keptQueueLength:
		s.queue = s.queue[:0]
	default:
		s.queue = nil
	}
	return b
}

// appendHeader appends all that goes before the frame's Body.
func (f queued) appendHeader(dst []byte) []byte {
	start := len(dst)
	if f.Lead != nil {
		dst = f.Lead(dst, f.sequence)
	}
	const final, length16, length64 = 0x80, 126, 127
	header := append(make([]byte, 0, 10), final|byte(f.Op))
	switch length := len(dst) - start + len(f.Body); {
	case length < length16:
		header = append(header, byte(length))
	case length <= math.MaxUint16:
		header = binary.BigEndian.AppendUint16(append(header, length16), uint16(length))
	default:
		header = binary.BigEndian.AppendUint64(append(header, length64), uint64(length))
	}
	return slices.Insert(dst, start, header...)
}
