package pubsub

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"

	"github.com/perdure-dev/perdure/cluster/broker"
	"github.com/perdure-dev/perdure/cluster/metering"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/frame"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

const (
	defaultKeepAlive = 20 * time.Second
	// A socket is given up when this many pings in a row have had no answer.
	unansweredPings = 2

	tooSlow = "The client is too slow: over 16 MiB of messages are waiting for it."
)

// A connection is a client from its handshake to its end. A reliable one may outlive several sockets.
//
// The broker calls its Sink methods under its own lock, so nothing may call the broker under mu.
type connection struct {
	broker.Subscriber
	server  *Server
	replica uint64
	account *metering.Account
	wire    *frame.Protocol
	// hubName is spelled as the client spelled it. nodeAddress is this node's end of its first socket.
	hubName, nodeAddress, address string
	// token proves that a client that comes back is the same. It is empty unless the protocol is reliable.
	token string
	// target is the group to which a simple client's frames go, if they are not events.
	target    string
	noEcho    bool
	keepAlive time.Duration
	// ctx ends with the connection.
	ctx    context.Context
	cancel context.CancelFunc
	// startAnnounced closes when the connected event is over, so that the disconnected event can follow it.
	startAnnounced chan struct{}
	events         atomic.Uint64
	// waiting is set while the server is busy with a request and reads no frames, so missed pongs are not the client's
	// fault.
	waiting atomic.Bool
	// enrolment is nil unless the connection is in the roster.
	enrolment *metering.Enrolment
	// dismissed is a socket that is to be closed as soon as no request is running.
	dismissed atomic.Pointer[socket.Socket]

	// requestMu is held while a request runs, since an old socket's last request may outlast a recovery.
	// It guards the next three, and is let go with unlockRequests.
	requestMu sync.Mutex
	done      ackHistory
	streams   map[string]*stream
	// sealed is set once a handover lets no more requests run.
	sealed bool

	mu     sync.Mutex
	socket *socket.Socket // Nil while a reliable connection waits for its client.
	// timer is the socket's next ping or, without a socket, the end of the wait.
	timer      *time.Timer
	unanswered int
	// held keeps the messages that the client has not acknowledged, for a replay. The first has the number
	// acknowledged+1.
	held         []*socket.Frame
	heldBytes    int
	acknowledged uint64
	state        string
	invocations  map[string]context.CancelFunc
	// following holds what has been sent of each orchestration whose group the connection is in.
	following map[string]followed
	custody   custody
	// revoked is set once the roster has given the connection up.
	revoked bool
	ended   bool
}

// custody is whose a connection is, as a handover goes on.
type custody uint8

const (
	// ownedHere is the only state in which the client can recover.
	ownedHere custody = iota
	// inTransit: it is being made ready to leave, or has come and has not been committed.
	inTransit
	// exported: another node has a copy. It cannot end until it is known which of the two counts.
	exported
	// ownedElsewhere: its end here is not the connection's end.
	ownedElsewhere
)

func (c *connection) billOutbound(bytes uint64) {
	c.account.Add(storev1.Measure_MEASURE_OUTBOUND_BYTES, bytes)
}

func (c *connection) billInbound(data []byte) {
	c.account.Add(storev1.Measure_MEASURE_INBOUND_BYTES, uint64(len(data)))
}

// Deliver implements broker.Sink.
func (c *connection) Deliver(m *broker.Message) {
	switch {
	case m.Progress != nil:
		c.showProgress(m, time.Time{})
	case m.Stream.GetLast() && c.wire == frame.Simple: // It would be an empty frame.
	default:
		c.enqueue(c.wire.Message(m))
	}
	c.server.shed()
}

// enqueue sends a message, and on a reliable connection numbers it and keeps it for a replay.
func (c *connection) enqueue(f *socket.Frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enqueueLocked(f)
}

func (c *connection) enqueueLocked(f *socket.Frame) {
	var sequence uint64
	if c.wire.Reliable && !c.ended {
		c.server.budget.Hold(f)
		c.held = append(c.held, f)
		c.heldBytes += f.Cost()
		sequence = c.acknowledged + uint64(len(c.held))
		if c.heldBytes > socket.MaxQueuedBytes {
			c.cutOffLocked(tooSlow)
		}
	}
	c.sendLocked(f, sequence)
}

// Dismiss implements broker.Sink.
func (c *connection) Dismiss(reason string) {
	c.end(ws.StatusNormalClosure, "Application server closed the connection. Reason: "+reason)
}

// Missed implements broker.Sink. Only a reliable connection was promised every message.
func (c *connection) Missed() {
	if c.wire.Reliable {
		c.end(ws.StatusPolicyViolation, "Messages were lost between two nodes.")
	}
}

// MissedWithdrawal implements broker.Sink. A client that connects afresh gets only the access that it has now.
func (c *connection) MissedWithdrawal() {
	c.cutOff("Messages, or a change of this client's access, may have been lost between two nodes.")
}

func (c *connection) send(f *socket.Frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sendLocked(f, 0)
}

func (c *connection) sendLocked(f *socket.Frame, sequence uint64) {
	if c.socket != nil && !c.socket.Send(f, sequence) {
		c.cutOffLocked(tooSlow)
	}
}

// cutOff ends the connection with 1008, and drops what is waiting for it.
func (c *connection) cutOff(reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cutOffLocked(reason)
}

func (c *connection) cutOffLocked(reason string) {
	if c.socket != nil {
		c.socket.Discard()
	}
	c.endLocked(ws.StatusPolicyViolation, reason)
}

func (c *connection) acknowledge(sequence uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if sequence <= c.acknowledged {
		return
	}
	count := min(sequence-c.acknowledged, uint64(len(c.held)))
	c.acknowledged += count
	c.forgetHeld(int(count))
}

// forgetHeld lets the oldest of the held messages go.
func (c *connection) forgetHeld(count int) {
	oldest := c.held[:count]
	for _, f := range oldest {
		c.heldBytes -= f.Cost()
	}
	c.server.budget.Release(oldest...)
	clear(oldest)
	c.held = c.held[count:]
	if len(c.held) == 0 {
		c.held = nil
	}
}

// attach gives the connection a new socket, on which a greeting and all unacknowledged messages wait.
// It returns nil if the connection has ended or is moving. Otherwise the caller must serve the socket, or abort it and report it lost.
func (c *connection) attach() *socket.Socket {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended || c.custody != ownedHere {
		return nil
	}
	return c.attachLocked()
}

func (c *connection) attachLocked() *socket.Socket {
	if c.socket != nil {
		c.socket.Abort()
	}
	s := socket.New(c.server.writers, c.server.budget, c.billOutbound)
	c.socket = s
	c.dismissed.Store(nil)
	c.unanswered = 0
	c.setTimer(c.keepAlive, func() { c.ping(s) })
	c.sendLocked(c.wire.Connected(c.ConnectionID, c.UserID, c.token), 0)
	for i, f := range c.held {
		c.sendLocked(f, c.acknowledged+uint64(i)+1)
	}
	return s
}

// setTimer replaces the timer. fire runs under mu, unless the timer has been replaced by then.
func (c *connection) setTimer(after time.Duration, fire func()) {
	if c.timer != nil {
		c.timer.Stop()
	}
	var timer *time.Timer
	timer = time.AfterFunc(after, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.timer == timer && !c.ended {
			fire()
		}
	})
	c.timer = timer
}

func (c *connection) ping(s *socket.Socket) {
	c.unanswered++
	if s.Ping() || c.waiting.Load() {
		c.unanswered = 0
	}
	if c.unanswered < unansweredPings {
		c.timer.Reset(c.keepAlive)
		return
	}
	c.loseLocked(s, ws.StatusGoingAway, "The client did not answer pings.")
}

// lose gives up a socket. A reliable connection then waits for its client to come back; any other ends.
func (c *connection) lose(s *socket.Socket, code ws.StatusCode, reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loseLocked(s, code, reason)
}

func (c *connection) loseLocked(s *socket.Socket, code ws.StatusCode, reason string) {
	switch {
	case c.socket != s:
	case c.wire.Reliable:
		s.Discard()
		s.Close(nil, code, reason)
		c.socket = nil
		c.awaitClient(code, reason)
	default:
		c.endLocked(code, reason)
	}
}

// awaitClient starts the recovery window.
func (c *connection) awaitClient(code ws.StatusCode, reason string) {
	c.setTimer(c.server.RecoveryWindow, func() { c.endLocked(code, reason) })
}

// dismiss asks a reliable client to leave a socket and recover. Every request that has run is answered first, since an SDK
// repeats an unanswered one under a new id. No lock of the connection may be held.
func (c *connection) dismiss(s *socket.Socket) {
	c.dismissed.Store(s)
	c.closeDismissed()
}

func (c *connection) closeDismissed() {
	if s := c.dismissed.Load(); s != nil && c.requestMu.TryLock() {
		s.Close(nil, ws.StatusGoingAway, shuttingDown)
		c.requestMu.Unlock()
	}
}

func (c *connection) unlockRequests() {
	c.requestMu.Unlock()
	c.closeDismissed()
}

// end closes the connection for good. Only its first call has any effect.
func (c *connection) end(code ws.StatusCode, reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endLocked(code, reason)
}

func (c *connection) endLocked(code ws.StatusCode, reason string) {
	if c.ended || c.custody == exported {
		return
	}
	if c.Hub != traceHub {
		c.server.Meter.Release(c.replica)
	}
	if c.socket != nil {
		c.socket.Close(c.wire.Disconnected(reason), code, reason)
	}
	c.ended = true
	c.socket = nil
	c.forgetHeld(len(c.held))
	c.timer.Stop()
	c.cancel()
	c.server.tasks.Go(func() {
		defer c.server.forget(c)
		<-c.startAnnounced
		c.server.Broker.Remove(&c.Subscriber)
		if c.isOwnedElsewhere() {
			c.abandonStreams()
			c.leaveRosterAlone()
			return
		}
		c.cancelStreams()
		c.announceEnd(reason)
	})
}

func (c *connection) isOwnedElsewhere() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.custody == ownedElsewhere
}
