package pubsub

import (
	"context"
	"crypto/subtle"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"
	"google.golang.org/protobuf/encoding/protodelim"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/frame"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

const (
	recoveryService = "pubsub.recovery"
	tunnelTimeout   = 5 * time.Second
)

// serveRecovery gives a dropped connection a new socket. The URL's old access token is ignored.
func (s *Server) serveRecovery(w http.ResponseWriter, call *call, hub string) {
	request := &peerv1.Recovery{
		Instance: call.instance.Id, Hub: hub, Connection: call.last("awps_connection_id"), Token: call.last("awps_reconnection_token"),
	}
	// A connection cannot be found while it moves, so a failure counts only if no handover has begun meanwhile.
	handovers := s.Broker.AwaitHandovers(call.Context())
	for {
		if s.recoverHere(w, call, request) || s.recoverThroughTunnel(w, call, request) {
			return
		}
		if s.leaving.Load() {
			WriteError(w, errStopping)
			return
		}
		before := handovers
		handovers = s.Broker.AwaitHandovers(call.Context())
		if handovers == before {
			break
		}
	}

	// An HTTP error would only make the client try again. This code tells it to start afresh.
	offered := append(call.subprotocols(), "")
	subprotocol := offered[max(0, slices.IndexFunc(offered, func(name string) bool { return frame.BuiltIn[name] != nil }))]
	if conn, err := upgrade(w, call, subprotocol); err == nil {
		refused := socket.New(s.writers, s.budget, func(uint64) {})
		refused.Close(nil, ws.StatusPolicyViolation, "The connection cannot be recovered.")
		refused.Start(conn)
		defer context.AfterFunc(s.ctx, refused.Abort)()
		refused.Finish()
	}
}

func (s *Server) recoverHere(w http.ResponseWriter, call *call, request *peerv1.Recovery) (found bool) {
	c, resumed := s.resume(request)
	if resumed == nil {
		return false
	}
	if conn, err := upgrade(w, call, c.Protocol); err != nil {
		resumed.Abort()
		c.lose(resumed, ws.StatusGoingAway, "The connection was lost.")
	} else {
		s.tasks.Go(func() { c.serve(resumed, conn) })
	}
	return true
}

func (s *Server) recoverThroughTunnel(w http.ResponseWriter, call *call, request *peerv1.Recovery) (found bool) {
	s.tunnels.outgoing.Add(1)
	tunnel, subprotocol := s.dialHome(call.Context(), request)
	if tunnel == nil {
		s.tunnels.outgoing.Add(-1)
		return false
	}
	conn, err := upgrade(w, call, subprotocol)
	// A new goroutine lets the request's buffers go.
	s.tasks.Go(func() {
		defer s.tunnels.outgoing.Add(-1)
		defer socket.CloseNow(tunnel)
		if err == nil {
			s.splice(conn, tunnel)
		}
	})
	return true
}

// tunnels knows the sockets that pass through another node.
type tunnels struct {
	// outgoing counts those of this node's clients.
	outgoing atomic.Int64

	mu       sync.Mutex
	incoming map[*socket.Socket]incomingTunnel
}

type incomingTunnel struct {
	from       string
	connection *connection
}

func (t *tunnels) add(s *socket.Socket, tunnel incomingTunnel) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.incoming == nil {
		t.incoming = map[*socket.Socket]incomingTunnel{}
	}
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

// resume attaches a new socket to the connection that a request names, if that is here and the token is its own.
func (s *Server) resume(request *peerv1.Recovery) (*connection, *socket.Socket) {
	subscriber := s.Broker.Find(request.Connection)
	if subscriber == nil || subscriber.Instance != request.Instance || subscriber.Hub != request.Hub {
		return nil, nil
	}
	c, ok := subscriber.Sink.(*connection)
	if !ok || c.token == "" || subtle.ConstantTimeCompare([]byte(c.token), []byte(request.Token)) != 1 {
		return nil, nil
	}
	resumed := c.attach()
	if resumed != nil {
		c.trace(connectivity, "ConnectionRecovered", "")
	}
	return c, resumed
}

// dialHome opens a tunnel to the node that holds a connection. It returns nil unless that node resumes it.
func (s *Server) dialHome(ctx context.Context, request *peerv1.Recovery) (_ net.Conn, subprotocol string) {
	home := s.Broker.Locate(ctx, &peerv1.Audience{Instance: request.Instance, Hub: request.Hub, Connection: request.Connection})
	if home == "" {
		return nil, ""
	}
	tunnel, err := s.Network.DialLasting(ctx, home, recoveryService)
	if err != nil {
		return nil, ""
	}
	var answer peerv1.RecoveryAnswer
	_ = tunnel.SetDeadline(time.Now().Add(tunnelTimeout)) // The write reports a broken connection.
	_, err = protodelim.MarshalTo(tunnel, request)
	if err == nil {
		err = protodelim.UnmarshalFrom(unbuffered{tunnel}, &answer)
	}
	if err != nil || answer.Subprotocol == "" || tunnel.SetDeadline(time.Time{}) != nil {
		socket.CloseNow(tunnel)
		return nil, ""
	}
	return tunnel, answer.Subprotocol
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
	var copies sync.WaitGroup
	for _, ends := range [][2]net.Conn{{client, tunnel}, {tunnel, client}} {
		copies.Go(func() {
			to, from := ends[0], ends[1]
			_, _ = io.Copy(to, from) // Any error ends the tunnel, as its end does.
			socket.HangUp(to)
			deadline := time.Now().Add(tunnelTimeout)
			_ = to.SetDeadline(deadline)
			_ = from.SetDeadline(deadline)
		})
	}
	copies.Wait()
}

// unbuffered reads no further than it is asked to, since the bytes of a WebSocket follow.
type unbuffered struct{ io.Reader }

func (u unbuffered) ReadByte() (byte, error) {
	var one [1]byte
	_, err := io.ReadFull(u, one[:])
	return one[0], err
}
