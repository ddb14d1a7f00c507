package pubsub

import (
	"slices"
	"time"

	"github.com/perdure-dev/perdure/cluster/broker"
	"github.com/perdure-dev/perdure/cluster/metering"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/frame"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

// export takes a sealed connection out of the broker while sends are paused. It returns all that another node needs of it, with
// its unacknowledged messages apart. It returns nil if the connection has ended, or if those do not fit.
func (c *connection) export(fit func([]*socket.Frame) bool) (_ *peerv1.MovedConnection, held []*socket.Frame) {
	s := c.server
	moving := &peerv1.MovedConnection{
		Id: c.ConnectionID, Instance: c.Instance, Replica: c.replica, Hub: c.hubName, User: c.UserID, Subprotocol: c.Protocol,
		Token: c.token, Address: c.address, NodeAddress: c.nodeAddress, KeepAliveNanos: int64(c.keepAlive), Events: c.events.Load(),
	}
	if c.enrolment != nil {
		moving.Session = s.Meter.Roster().SessionOf(c.enrolment)
		if moving.Session == 0 {
			return nil, nil
		}
	}

	c.mu.Lock()
	if c.ended || !fit(c.held) {
		c.mu.Unlock()
		return nil, nil
	}
	c.custody = exported
	held = slices.Clone(c.held)
	moving.Acknowledged = c.acknowledged
	moving.State = []byte(c.state)
	for group, f := range c.following {
		for _, state := range f.shown {
			moving.Shown = append(moving.Shown, &peerv1.ShownProgress{Group: group, Progress: state.Progress})
		}
	}
	c.mu.Unlock()

	s.Broker.Remove(&c.Subscriber)
	moving.Groups = s.Broker.GroupsOf(&c.Subscriber)
	moving.Join, moving.Send = c.Rights.Export()

	c.requestMu.Lock()
	defer c.unlockRequests()
	moving.AckIds = c.done.list()
	for _, st := range c.streams {
		moving.Streams = append(moving.Streams, &peerv1.OpenStream{
			Id: st.id, Group: st.group, NoEcho: st.noEcho, Expected: st.expected, IdleTimeoutNanos: int64(st.idleTimeout),
		})
	}
	return moving, held
}

// importConnection undoes export, but for the messages and the streams. The connection is in transit, and nothing knows of it yet.
func (s *Server) importConnection(moved *peerv1.MovedConnection, wire *frame.Protocol) *connection {
	c := s.blankConnection(moved.Instance, moved.Replica, moved.Hub)
	c.custody = inTransit
	c.wire = wire
	c.ConnectionID = moved.Id
	c.UserID = moved.User
	c.Protocol = moved.Subprotocol
	c.Rights = broker.ImportRights(moved.Join, moved.Send)
	c.token = moved.Token
	c.address = moved.Address
	c.nodeAddress = moved.NodeAddress
	c.keepAlive = time.Duration(moved.KeepAliveNanos)
	c.state = string(moved.State)
	c.acknowledged = moved.Acknowledged
	c.events.Store(moved.Events)
	if moved.Session != 0 {
		c.enrolment = metering.NewEnrolment(c.ConnectionID, c.revoke)
	}
	for _, id := range moved.AckIds {
		c.done.add(id)
	}
	for _, group := range moved.Groups {
		c.Groups[group] = struct{}{}
	}
	c.followAll(moved.Groups)
	for _, last := range moved.Shown {
		if shown := c.following[last.Group].shown; shown != nil && last.Progress != nil {
			shown[last.Progress.TaskHub] = shownState{Progress: last.Progress}
		}
	}
	return c
}

// importStreams starts their idle timeouts afresh, since the client could not send meanwhile.
func (c *connection) importStreams(streams []*peerv1.OpenStream) {
	c.requestMu.Lock()
	defer c.unlockRequests()
	for _, open := range streams {
		c.addStream(&stream{id: open.Id, group: open.Group, noEcho: open.NoEcho, expected: open.Expected, idleTimeout: time.Duration(open.IdleTimeoutNanos)})
	}
}
