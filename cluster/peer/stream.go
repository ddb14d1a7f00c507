package peer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/cluster/beat"
)

const (
	maxFrameBytes = 192 << 20
	// A peer that lets this much pile up is cut off.
	maxUnsentBytes = 256 << 20
	// Write buffers up to this size are reused.
	keptBufferBytes = 1 << 20

	pingInterval = time.Second
	silenceLimit = 4 * time.Second
	// pingFrame stands in place of a frame's length.
	pingFrame = math.MaxUint32
)

var errStreamClosed = errors.New("the peer connection is closed")

// Stream carries messages in order, and fails as a whole: after a lost message, none arrives.
// Messages sent while a write is under way share the next one. Silence ends the stream.
type Stream struct {
	conn    net.Conn
	reader  *bufio.Reader
	wake    chan struct{}
	written chan struct{}

	mu     sync.Mutex
	unsent []byte
	closed bool
}

// NewStream takes over a connection. The caller must call Close.
func NewStream(conn net.Conn) *Stream {
	s := &Stream{
		conn:    conn,
		reader:  bufio.NewReaderSize(deadlineReader{conn}, 32<<10),
		wake:    make(chan struct{}, 1),
		written: make(chan struct{}),
	}
	go s.write()
	return s
}

// Send queues a message and never blocks. An error means that it will not arrive.
func (s *Stream) Send(message proto.Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unsent) > maxUnsentBytes {
		s.closed = true
		CloseNow(s.conn)
	}
	if s.closed {
		return errStreamClosed
	}
	unsent, err := appendFrame(s.unsent, message)
	if err != nil {
		return err
	}
	s.unsent = unsent
	s.wakeWriter()
	return nil
}

// Receive waits for the next message. Only one goroutine may call it.
func (s *Stream) Receive(message proto.Message) error {
	return readFrame(s.reader, maxFrameBytes, message)
}

// Close drops what is unsent and ends Receive. It may be called more than once.
func (s *Stream) Close() {
	s.mu.Lock()
	s.closed = true
	s.wakeWriter()
	s.mu.Unlock()
	CloseNow(s.conn)
	<-s.written
}

func (s *Stream) wakeWriter() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Stream) write() {
	defer close(s.written)
	ping := beat.NewTicker(pingInterval)
	defer ping.Stop()
	var batch []byte
	for {
		select {
		case <-s.wake:
		case <-ping.C:
			batch = binary.BigEndian.AppendUint32(batch, pingFrame)
		}
		s.mu.Lock()
		if len(s.unsent) > 0 {
			batch, s.unsent = s.unsent, batch[:0]
		}
		closed := s.closed
		s.mu.Unlock()
		if closed {
			return
		}
		if _, err := s.conn.Write(batch); err != nil {
			s.mu.Lock()
			s.closed = true
			s.mu.Unlock()
			CloseNow(s.conn)
			return
		}
		batch = batch[:0]
		if cap(batch) > keptBufferBytes {
			batch = nil
		}
	}
}

type deadlineReader struct{ conn net.Conn }

func (r deadlineReader) Read(p []byte) (int, error) {
	_ = r.conn.SetReadDeadline(time.Now().Add(silenceLimit)) // The read reports a closed connection.
	return r.conn.Read(p)
}

func appendFrame(buffer []byte, message proto.Message) ([]byte, error) {
	start := len(buffer)
	buffer, err := proto.MarshalOptions{}.MarshalAppend(append(buffer, 0, 0, 0, 0), message)
	if err != nil {
		return nil, err
	}
	size := len(buffer) - start - 4
	if size > maxFrameBytes {
		return nil, fmt.Errorf("a peer message of %d bytes exceeds the limit of %d", size, maxFrameBytes)
	}
	binary.BigEndian.PutUint32(buffer[start:], uint32(size))
	return buffer, nil
}

func writeFrame(w io.Writer, message proto.Message) error {
	frame, err := appendFrame(nil, message)
	if err == nil {
		_, err = w.Write(frame)
	}
	return err
}

func readFrame(r io.Reader, limit uint32, message proto.Message) error {
	var header [4]byte
	size := uint32(pingFrame)
	for size == pingFrame {
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return err
		}
		size = binary.BigEndian.Uint32(header[:])
	}
	if size > limit {
		return fmt.Errorf("a peer message of %d bytes exceeds the limit of %d", size, limit)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return proto.Unmarshal(body, message)
}
