package pubsub

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

const (
	recoveryService = "pubsub.recovery"
	tunnelTimeout   = 5 * time.Second
	// dialsAtOnce keeps the clients of a whole node, which recover together, from timing one another out.
	dialsAtOnce = 32
	// tunnelBufferBytes is small, since after a restart most connections have a tunnel, with a buffer for each direction.
	tunnelBufferBytes = 4 << 10
)

// tunnels knows the sockets that pass through another node.
type tunnels struct {
	// outgoing counts those of this node's clients.
	outgoing atomic.Int64
	// dialling has a place for each that is being opened.
	dialling chan struct{}

	mu       sync.Mutex
	incoming map[*socket.Socket]incomingTunnel
}

type incomingTunnel struct {
	from       string
	connection *connection
}

func newTunnels() *tunnels {
	return &tunnels{dialling: make(chan struct{}, dialsAtOnce), incoming: map[*socket.Socket]incomingTunnel{}}
}

func (t *tunnels) add(s *socket.Socket, tunnel incomingTunnel) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.incoming[s] = tunnel
}

func (t *tunnels) remove(s *socket.Socket) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.incoming, s)
}

// dismissFrom closes, in good order, the sockets that pass through a node which is about to stop.
func (t *tunnels) dismissFrom(node string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for s, tunnel := range t.incoming {
		if tunnel.from == node {
			tunnel.connection.dismiss(s)
		}
	}
}

// An outgoingTunnel leads to a connection that has been resumed on another node.
type outgoingTunnel struct {
	net.Conn
	subprotocol string
}

// dialHome opens a tunnel to the node that holds a connection. With no tunnel and no error, no node will resume it.
func (s *Server) dialHome(ctx context.Context, request *peerv1.Recovery) (*outgoingTunnel, error) {
	select {
	case s.tunnels.dialling <- struct{}{}:
		defer func() { <-s.tunnels.dialling }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	home := s.Broker.Locate(ctx, &peerv1.Audience{Instance: request.Instance, Hub: request.Hub, Connection: request.Connection})
	if home == "" {
		return nil, nil
	}
	conn, err := s.Network.DialLasting(ctx, home, recoveryService)
	if err != nil {
		return nil, err
	}
	var answer peerv1.RecoveryAnswer
	_ = conn.SetDeadline(time.Now().Add(tunnelTimeout)) // The write reports a broken connection.
	_, err = protodelim.MarshalTo(conn, request)
	if err == nil {
		err = protodelim.UnmarshalFrom(unbuffered{conn}, &answer)
	}
	if err == nil && answer.Subprotocol != "" && conn.SetDeadline(time.Time{}) == nil {
		return &outgoingTunnel{conn, answer.Subprotocol}, nil
	}
	socket.CloseNow(conn)
	if errors.Is(err, io.EOF) {
		return nil, nil // A node refuses by hanging up.
	}
	return nil, err
}

func (s *Server) recoverThrough(tunnel *outgoingTunnel, w http.ResponseWriter, call *call) {
	client, err := upgrade(w, call, tunnel.subprotocol)
	if err != nil {
		socket.CloseNow(tunnel.Conn)
		return
	}
	s.tunnels.outgoing.Add(1)
	// A new goroutine starts with a small stack, and lets the request's buffers go.
	s.tasks.Go(func() {
		defer s.tunnels.outgoing.Add(-1)
		s.splice(client, tunnel.Conn)
	})
}

func (s *Server) serveTunnel(_ context.Context, from string, tunnel net.Conn) {
	var request peerv1.Recovery
	_ = tunnel.SetDeadline(time.Now().Add(tunnelTimeout)) // The read reports a broken connection.
	if protodelim.UnmarshalFrom(unbuffered{tunnel}, &request) != nil || !s.enter() {
		return
	}
	defer s.tasks.Done()
	if c, resumed := s.resume(&request); resumed != nil {
		s.tunnels.add(resumed, incomingTunnel{from, c})
		defer s.tunnels.remove(resumed)
		// If either fails, so does the first read.
		_, _ = protodelim.MarshalTo(tunnel, &peerv1.RecoveryAnswer{Subprotocol: c.Protocol})
		_ = tunnel.SetDeadline(time.Time{})
		c.serve(resumed, tunnel)
	}
}

// splice copies both ways until either end is done. The node at the far end pings the client and counts its bytes.
func (s *Server) splice(client, tunnel net.Conn) {
	closeNow := func() {
		socket.CloseNow(client)
		socket.CloseNow(tunnel)
	}
	defer closeNow()
	defer context.AfterFunc(s.ctx, closeNow)()
	var upstream sync.WaitGroup
	upstream.Go(func() { forward(tunnel, client) })
	forward(client, tunnel)
	upstream.Wait()
}

// forward copies one direction to its end, and then gives the other a little longer.
func forward(to, from net.Conn) {
	// The wrappers hide the connections' own ways of copying, which bring larger buffers. Any error ends the tunnel.
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, tunnelBufferBytes))
	socket.HangUp(to)
	deadline := time.Now().Add(tunnelTimeout)
	_ = to.SetDeadline(deadline)
	_ = from.SetDeadline(deadline)
}

// unbuffered reads no further than it is asked to, since the bytes of a WebSocket follow.
type unbuffered struct{ io.Reader }

func (u unbuffered) ReadByte() (byte, error) {
	var one [1]byte
	_, err := io.ReadFull(u, one[:])
	return one[0], err
}
