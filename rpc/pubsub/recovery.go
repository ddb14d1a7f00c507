package pubsub

import (
	"context"
	"crypto/subtle"
	"net/http"
	"slices"
	"time"

	"github.com/gobwas/ws"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/clock"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/frame"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

const (
	// recoveryTimeout bounds one attempt of a client's, which may wait for a handover.
	recoveryTimeout = 25 * time.Second
	redialPause     = 200 * time.Millisecond
)

var errNoTunnel = fault.Unavailable.Errorf("the node that has this connection cannot be reached now; try again")

// serveRecovery gives a dropped connection a new socket. The URL's old access token is ignored.
// An error makes the client try again.
func (s *Server) serveRecovery(w http.ResponseWriter, call *call, hub string) error {
	request := &peerv1.Recovery{
		Instance: call.instance.Id, Hub: hub, Connection: call.last("awps_connection_id"), Token: call.last("awps_reconnection_token"),
	}
	ctx, cancel := context.WithTimeout(call.Context(), recoveryTimeout)
	defer cancel()
	handovers := s.Broker.AwaitHandovers(ctx)
	for !s.leaving.Load() {
		if s.recoverHere(w, call, request) {
			return nil
		}
		tunnel, err := s.dialHome(ctx, request)
		if tunnel != nil {
			s.recoverThrough(tunnel, w, call)
			return nil
		}
		// A connection cannot be found while it moves, so a refusal counts only if no handover has begun meanwhile.
		before := handovers
		handovers = s.Broker.AwaitHandovers(ctx)
		if err == nil && ctx.Err() == nil && handovers == before && !s.leaving.Load() {
			s.refuseRecovery(w, call)
			return nil
		}
		if !clock.Sleep(ctx, redialPause) {
			return errNoTunnel
		}
	}
	return errStopping
}

// refuseRecovery uses the close code that tells a client to start afresh.
func (s *Server) refuseRecovery(w http.ResponseWriter, call *call) {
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
