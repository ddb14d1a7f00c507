// Package socket is the server's end of a WebSocket, built for fan-out.
//
// Sending never blocks: a frame is shared by all its receivers and waits in each one's bounded queue. A few
// writers serve all sockets, and put everything that a socket has waiting into one system call. Only a socket whose
// client is not keeping up, or that uses TLS, has a writing goroutine of its own, and only while it has a backlog.
// Whatever a socket holds counts against the node's Budget, so every socket must end with Finish or Abort.
package socket

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gobwas/ws"
)

const (
	// MaxMessageBytes is the largest message that a client may send.
	MaxMessageBytes = 1 << 20
	// MaxQueuedBytes is how far a client may fall behind, by Frame.Cost.
	MaxQueuedBytes = 16 << 20

	frameOverhead = 64
	// linger is how long a closing socket waits for its client to read the rest and hang up.
	linger          = 5 * time.Second
	readBufferBytes = 512
)

// Frame is one message. It must not change once it has been sent.
type Frame struct {
	Op   ws.OpCode
	Body []byte
	// Lead, if set, appends what must go before Body on a connection that gives the frame this sequence number.
	Lead func(dst []byte, sequence uint64) []byte
	// Billed is how many bytes writing it adds to the bill.
	Billed int
	// Expires, unless zero, is when the frame is no longer worth writing.
	Expires time.Time

	holders atomic.Int32
}

// Cost is how far behind a waiting frame puts each of its clients.
func (f *Frame) Cost() int { return len(f.Body) + frameOverhead }

type queued struct {
	*Frame
	sequence uint64
}

type writeState uint8

const (
	unstarted writeState = iota
	idle
	scheduled
	writing
	finished
)

// Socket is one WebSocket. Frames may be queued before it has a connection.
type Socket struct {
	writers *Writers
	budget  *Budget
	bill    func(bytes uint64)
	reader  *bufio.Reader
	heard   atomic.Bool

	mu sync.Mutex
	// conn and raw are set by Start. raw is nil if the connection cannot be written without blocking.
	conn        net.Conn
	raw         syscall.RawConn
	queue       []queued
	queuedBytes int
	state       writeState
	closing     bool
	// A write that may block holds a buffer of writingBytes, and writingFrame if it ends with a large body.
	writingBytes int64
	writingFrame *Frame
}

// New returns a socket that tells bill of the billed bytes that it has written.
func New(writers *Writers, budget *Budget, bill func(bytes uint64)) *Socket {
	return &Socket{writers: writers, budget: budget, bill: bill}
}

// Start takes over a connection that has been upgraded. The caller must then call Read until it fails, and Finish.
func (s *Socket) Start(conn net.Conn) {
	s.reader = bufio.NewReaderSize(activityReader{conn, &s.heard}, readBufferBytes)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn = conn
	s.raw = nonblocking(conn)
	s.state = idle
	if s.closing {
		_ = conn.SetDeadline(time.Now().Add(linger)) // A broken connection fails its next read anyway.
	}
	s.schedule()
}

// Send queues a frame, unless it is nil. It reports false if the client has fallen too far behind.
func (s *Socket) Send(f *Frame, sequence uint64) bool {
	s.mu.Lock()
	if s.queuedBytes > MaxQueuedBytes {
		s.mu.Unlock()
		return false
	}
	s.push(f, sequence)
	full := s.state == scheduled && s.queuedBytes >= batchBytes
	s.mu.Unlock()
	if full {
		s.flush() // The writers are behind, so the sender helps, which slows it to their pace.
	}
	return true
}

func (s *Socket) push(f *Frame, sequence uint64) {
	if f != nil && !s.closing {
		s.budget.Hold(f)
		s.queue = append(s.queue, queued{f, sequence})
		s.queuedBytes += f.Cost()
		s.schedule()
	}
}

func (s *Socket) schedule() {
	if s.state == idle && len(s.queue) > 0 {
		s.state = scheduled
		s.writers.schedule(s)
	}
}

// Ping asks the client for a sign of life, and reports whether there has been one since the last call.
func (s *Socket) Ping() (heard bool) {
	s.Send(&Frame{Op: ws.OpPing}, 0)
	return s.heard.Swap(false)
}

// Discard drops the frames that are waiting.
func (s *Socket) Discard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closing {
		s.dropQueue()
	}
}

func (s *Socket) dropQueue() {
	var freed int64
	for _, f := range s.queue {
		freed += f.release()
	}
	s.budget.add(-freed)
	s.queue = nil
	s.queuedBytes = 0
}

// Close queues a last frame, which may be nil, and a close frame. Only its first call has any effect.
func (s *Socket) Close(last *Frame, code ws.StatusCode, reason string) {
	const maxReasonBytes = ws.MaxControlFramePayloadSize - 2
	var body []byte
	if code != ws.StatusNoStatusRcvd {
		body = append(binary.BigEndian.AppendUint16(nil, uint16(code)), strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], "")...)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return
	}
	if s.conn != nil {
		_ = s.conn.SetDeadline(time.Now().Add(linger)) // A broken connection fails its next read anyway.
	}
	s.budget.addLingering(s)
	s.push(last, 0)
	s.push(&Frame{Op: ws.OpClose, Body: body}, 0)
	s.closing = true
}

// Closing reports whether it is too late to send.
func (s *Socket) Closing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closing
}

// Finish ends the connection. If a close frame is on its way, it first waits for the client to hang up,
// since closing with unread input could destroy what the client has not read yet.
func (s *Socket) Finish() {
	s.mu.Lock()
	closing := s.closing
	s.mu.Unlock()
	if closing {
		_, _ = io.Copy(io.Discard, s.reader) // Every error means that the wait is over.
	}
	s.Abort()
}

// Abort ends the connection at once, with no close frame.
func (s *Socket) Abort() {
	s.mu.Lock()
	conn := s.conn
	s.dropQueue()
	s.endWrite()
	s.budget.removeLingering(s)
	s.closing = true
	s.state = finished
	s.mu.Unlock()
	if conn != nil {
		CloseNow(conn)
	}
}

// CloseNow closes a connection without TLS's closing alert, which a client that does not read would hold up.
func CloseNow(conn net.Conn) {
	if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close()
}

// activityReader notes that bytes have arrived.
type activityReader struct {
	io.Reader
	heard *atomic.Bool
}

func (l activityReader) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	l.heard.Store(true)
	return n, err
}
