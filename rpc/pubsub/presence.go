package pubsub

import (
	"math"

	"github.com/perdure-dev/perdure/cluster/metering"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/webhook"
)

const (
	nodeLost = "The connection's node has stopped answering."
	// orphanEventID follows the ids of a connection's other events, which only its own node knew.
	orphanEventID = math.MaxInt32
)

// enrol records the connection in the roster, if its hub wants to hear of its end.
func (c *connection) enrol() error {
	roster := c.server.Meter.Roster()
	if !roster.Available() || !c.handled(webhook.Disconnected) {
		return nil
	}
	c.enrolment = metering.NewEnrolment(c.ConnectionID, c.revoke)
	return roster.Add(c.enrolment, &storev1.RosterEntry{
		Id: c.ConnectionID, Instance: c.Instance, Replica: c.replica, Hub: c.hubName, User: c.UserID,
		Subprotocol: c.Protocol, NodeAddress: c.nodeAddress, State: []byte(c.state),
	})
}

// revoke ends a connection that the application has been told is gone.
func (c *connection) revoke() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.revoked = true
	if c.timer != nil { // Otherwise it is still in its handshake.
		c.cutOffLocked(nodeLost)
	}
}

func (c *connection) announceStart() {
	defer close(c.startAnnounced)
	c.notify(webhook.Connected, map[string]any{})
}

// announceEnd leaves the event to the roster's shard if it cannot be sent from here.
func (c *connection) announceEnd(reason string) {
	c.trace(connectivity, "ConnectionEnded", reason)
	body := map[string]any{"reason": reason}
	if c.enrolment == nil {
		c.notify(webhook.Disconnected, body)
		return
	}
	s := c.server
	roster := s.Meter.Roster()
	if !roster.Owns(s.ctx, c.enrolment) {
		roster.Forget(c.enrolment)
		return
	}
	// An event that is dropped for overload is lost, as without a roster. One that the node's stop cuts short is not.
	if c.notify(webhook.Disconnected, body) || s.ctx.Err() == nil {
		roster.Remove(c.enrolment)
	}
}

func (c *connection) leaveRosterAlone() {
	if c.enrolment != nil {
		c.server.Meter.Roster().Forget(c.enrolment)
	}
}

// announceOrphan sends the disconnected event of a connection whose node has been lost.
func (s *Server) announceOrphan(entry *storev1.RosterEntry) (tried bool) {
	if !s.enter() {
		return false
	}
	defer s.tasks.Done()
	c := s.blankConnection(entry.Instance, entry.Replica, entry.Hub)
	defer c.cancel()
	c.ConnectionID = entry.Id
	c.UserID = entry.User
	c.Protocol = entry.Subprotocol
	c.nodeAddress = entry.NodeAddress
	c.state = string(entry.State)
	c.events.Store(orphanEventID - 1)
	c.trace(connectivity, "ConnectionEnded", nodeLost)
	return c.notify(webhook.Disconnected, map[string]any{"reason": nodeLost})
}
