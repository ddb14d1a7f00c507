package pubsub

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gobwas/ws"

	"github.com/perdure-dev/perdure/cluster/broker"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/frame"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

// claimWait is how long the node that stops keeps its slots for this one's sake, so that newcomers cannot take them.
const claimWait = time.Second

var errBadBatch = errors.New("a connection was handed over with an unknown subprotocol or message")

// An adoption takes in the connections of a node that stops. It implements broker.Adopter.
type adoption struct {
	server *Server
	// running is set if the server counts the adoption among its tasks.
	running  bool
	messages []adoptedMessage
	adopted  []adoptedConnection
}

// An adoptedMessage gets its frame from the first connection that holds it, which knows the subprotocol.
type adoptedMessage struct {
	*peerv1.HeldMessage
	frame *socket.Frame
}

type adoptedConnection struct {
	*connection
	session uint64
	streams []*peerv1.OpenStream
}

func (s *Server) newAdoption(from string) broker.Adopter {
	s.tunnels.dismissFrom(from)
	return &adoption{server: s, running: !s.leaving.Load() && s.enter()}
}

// Room leaves a quarter of the buffers free, so that the newcomers do not crowd out this node's own clients.
func (a *adoption) Room() (adopts bool, bytes int64) {
	budget := a.server.budget
	return a.running, max(0, budget.Limit()/4*3-budget.Used())
}

func (a *adoption) Adopt(batch *peerv1.ConnectionBatch) error {
	if !a.running {
		return errStopping
	}
	for _, message := range batch.GetMessages() {
		a.messages = append(a.messages, adoptedMessage{HeldMessage: message})
	}
	var subscribers []*broker.Subscriber
	for _, moved := range batch.GetConnections() {
		c, err := a.take(moved)
		if err != nil {
			return err
		}
		subscribers = append(subscribers, &c.Subscriber)
	}
	a.server.Broker.Add(subscribers...)
	return nil
}

func (a *adoption) take(moved *peerv1.MovedConnection) (*connection, error) {
	wire := frame.BuiltIn[moved.Subprotocol]
	unknown := func(number uint32) bool { return int(number) >= len(a.messages) }
	if wire == nil || !wire.Reliable || slices.ContainsFunc(moved.Held, unknown) {
		return nil, errBadBatch
	}
	s := a.server
	c := s.importConnection(moved, wire)
	a.adopted = append(a.adopted, adoptedConnection{c, moved.Session, moved.Streams})
	s.Meter.Inherit(c.replica)
	c.mu.Lock()
	defer c.mu.Unlock()
	s.track(c)
	c.awaitClient(ws.StatusGoingAway, "The client did not come back after its node had stopped.")
	for _, number := range moved.Held {
		c.enqueueLocked(a.messages[number].frameFor(wire))
	}
	return c, nil
}

func (m *adoptedMessage) frameFor(wire *frame.Protocol) *socket.Frame {
	if m.frame == nil {
		m.frame = wire.MessageOf(m.Body)
		m.frame.Billed = int(m.Billed)
		if m.LifeNanos != nil {
			m.frame.Expires = time.Now().Add(time.Duration(*m.LifeNanos))
		}
	}
	return m.frame
}

// Finish decides whose the connections are. One that has ended meanwhile has waited for that, to announce its end or not.
func (a *adoption) Finish(ctx context.Context, keep bool) {
	if !a.running {
		return
	}
	defer a.server.tasks.Done()
	for _, c := range a.adopted {
		if keep {
			c.keep()
		} else {
			c.disown()
		}
		close(c.startAnnounced)
	}
	if keep && len(a.adopted) > 0 {
		ctx, cancel := context.WithTimeout(ctx, claimWait)
		defer cancel()
		a.server.Meter.AwaitClaim(ctx)
	}
}

func (c adoptedConnection) keep() {
	if c.enrolment != nil {
		c.server.Meter.Roster().Move(c.enrolment, c.session)
	}
	c.importStreams(c.streams)
	c.trace(connectivity, "ConnectionMoved", "")
	c.mu.Lock()
	defer c.mu.Unlock()
	c.custody = ownedHere
}

func (c adoptedConnection) disown() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.custody = ownedElsewhere
	c.endLocked(ws.StatusGoingAway, shuttingDown)
}
