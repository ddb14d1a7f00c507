package pubsub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/coder/websocket"

	"github.com/perdure-dev/perdure/bench/harness"
)

// ErrCannotRecover is how a reliable connection ends with close code 1008.
var ErrCannotRecover = errors.New("the server closed the connection with 1008")

// A Listener is a reliable client that recovers as the SDKs do, through each node in turn.
type Listener struct {
	Instance *Instance
	Nodes    []*harness.Node
	Claims   Claims
	// Patience is how long a handshake may take, and a socket may be silent, before the next node is tried.
	Patience time.Duration
	// OnSocket gets the greeting of each socket. It may be nil.
	OnSocket func(Frame)
	// OnMessage gets each message once. If it returns a time, the listener drops its socket and stays away for that long.
	OnMessage func(Frame) (away time.Duration)

	greeting Frame
	received uint64
}

const (
	retryPause = 100 * time.Millisecond
	// ackEvery leaves a few messages unacknowledged most of the time.
	ackEvery = 8
)

// errSocketLost is an end after which the client recovers.
var errSocketLost = errors.New("the socket was lost")

// Run connects through one of the nodes, and returns once the connection or ctx has ended.
func (l *Listener) Run(ctx context.Context, first int) error {
	for turn := first; ctx.Err() == nil; turn++ {
		away, err := l.listen(ctx, l.Nodes[turn%len(l.Nodes)])
		if !errors.Is(err, errSocketLost) {
			return err
		}
		select {
		case <-time.After(away):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (l *Listener) listen(ctx context.Context, node *harness.Node) (away time.Duration, err error) {
	address := l.Instance.RecoveryURL(node, l.greeting)
	if l.greeting.ConnectionID == "" {
		address = l.Instance.URL(node, l.Claims)
	}
	dialling, cancel := context.WithTimeout(ctx, l.Patience)
	defer cancel()
	conn, _, err := websocket.Dial(dialling, address, &websocket.DialOptions{Subprotocols: []string{ReliableJSON}}) //nolint:bodyclose // The library closes it.
	if err != nil {
		return retryPause, errSocketLost
	}
	defer func() { _ = conn.CloseNow() }()
	for away == 0 {
		f, err := l.read(ctx, conn)
		switch {
		case err != nil:
			return 0, err
		case f.Event == "connected":
			l.greeting = f
			if l.OnSocket != nil {
				l.OnSocket(f)
			}
		case f.Type != "message" || f.SequenceID <= l.received:
		case f.SequenceID != l.received+1:
			return 0, fmt.Errorf("the sequence id %d came after %d", f.SequenceID, l.received)
		default:
			l.received++
			if l.received%ackEvery == 0 {
				_ = conn.Write(ctx, websocket.MessageText, fmt.Appendf(nil, `{"type":"sequenceAck","sequenceId":%d}`, l.received)) // The next read fails too.
			}
			away = l.OnMessage(f)
		}
	}
	return away, errSocketLost
}

func (l *Listener) read(ctx context.Context, conn *websocket.Conn) (f Frame, err error) {
	ctx, cancel := context.WithTimeout(ctx, l.Patience)
	defer cancel()
	_, message, err := conn.Read(ctx)
	switch {
	case websocket.CloseStatus(err) == websocket.StatusPolicyViolation:
		return f, fmt.Errorf("%w: %w", ErrCannotRecover, err)
	case err != nil:
		return f, errSocketLost
	}
	return f, json.Unmarshal(message, &f)
}
