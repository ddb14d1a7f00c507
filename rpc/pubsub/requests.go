package pubsub

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/gobwas/ws"

	"github.com/perdure-dev/perdure/cluster/broker"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/frame"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

const (
	rememberedAcks = 1000
	internalError  = "InternalServerError"
)

// ackHistory holds the ids of the latest requests that succeeded.
type ackHistory struct {
	ids     []uint64
	oldest  int
	highest uint64
}

// has is quick for clients that count upwards, as SDKs do.
func (h *ackHistory) has(id uint64) bool { return id <= h.highest && slices.Contains(h.ids, id) }

func (h *ackHistory) add(id uint64) {
	h.highest = max(h.highest, id)
	if len(h.ids) < rememberedAcks {
		h.ids = append(h.ids, id)
		return
	}
	h.ids[h.oldest] = id
	h.oldest = (h.oldest + 1) % rememberedAcks
}

// list returns the ids, the oldest first.
func (h *ackHistory) list() []uint64 { return slices.Concat(h.ids[h.oldest:], h.ids[:h.oldest]) }

// serve reads a socket's requests until it ends.
func (c *connection) serve(s *socket.Socket, conn net.Conn) {
	s.Start(conn)
	defer context.AfterFunc(c.server.ctx, s.Abort)()
	defer s.Finish()
	for {
		op, message, err := s.Read()
		if err == nil {
			err = c.receive(s, op, message)
		}
		if err != nil {
			c.hangUp(s, err)
			return
		}
	}
}

func (c *connection) hangUp(s *socket.Socket, cause error) {
	if violation, ok := errors.AsType[*socket.Violation](cause); ok {
		c.end(violation.Code, violation.Reason)
		return
	}
	closed, orderly := errors.AsType[*socket.CloseError](cause)
	if !orderly {
		s.Abort()
		c.lose(s, ws.StatusGoingAway, "The connection was lost.")
		return
	}
	answersOurs := s.Closing()
	s.Discard()
	s.Close(nil, closed.Code, "")
	switch {
	case answersOurs: // Libraries answer with various codes.
		c.lose(s, ws.StatusGoingAway, shuttingDown)
	case closed.Code == ws.StatusNormalClosure || closed.Code == ws.StatusNoStatusRcvd: // The JavaScript client's stop() gives no code.
		c.end(ws.StatusNormalClosure, "The client closed the connection.")
	default:
		c.lose(s, closed.Code, fmt.Sprintf("The client closed the connection with code %d.", closed.Code))
	}
}

func (c *connection) receive(s *socket.Socket, op ws.OpCode, message []byte) error {
	if c.ctx.Err() != nil || c.Hub == traceHub {
		return nil
	}
	r, err := c.wire.Decode(op, message)
	if err != nil {
		return err
	}
	c.billInbound(r.Data)
	switch r.Kind {
	case frame.SequenceAck:
		c.acknowledge(r.Sequence)
	case frame.Ping:
		c.send(c.wire.Pong())
	case frame.Invoke:
		if !s.Closing() {
			c.invoke(r)
		}
	case frame.CancelInvocation:
		c.cancelInvocation(r.ID)
	default:
		return c.runInOrder(s, r)
	}
	return nil
}

func (c *connection) runInOrder(s *socket.Socket, r *frame.Request) error {
	c.waiting.Store(true)
	defer c.waiting.Store(false)
	c.requestMu.Lock()
	defer c.unlockRequests()
	// A client sends again what has had no answer.
	awaitsAnswer := r.AckID != nil || r.IsStream()
	if c.sealed || awaitsAnswer && s.Closing() {
		return nil
	}
	if r.AckID != nil && c.done.has(*r.AckID) {
		c.send(c.wire.Ack(*r.AckID, &frame.Failure{Name: "Duplicate", Message: fmt.Sprintf("Message with ack-id: %d has been processed", *r.AckID)}))
		return nil
	}
	if c.target != "" {
		r.Kind = frame.SendToGroup
		r.Group = c.target
		r.NoEcho = c.noEcho
	}
	failure := c.run(r)
	if r.AckID != nil {
		if failure == nil {
			c.done.add(*r.AckID)
		}
		c.send(c.wire.Ack(*r.AckID, failure))
	}
	switch {
	case failure == nil || c.wire != frame.Simple:
		return nil
	case r.Kind == frame.Event || failure.Name == internalError: // A simple client can be told of a failure in no other way.
		return &socket.Violation{Code: ws.StatusInternalServerError, Reason: failure.Message}
	}
	return &socket.Violation{Code: ws.StatusPolicyViolation, Reason: failure.Message}
}

func (c *connection) run(r *frame.Request) *frame.Failure {
	if r.Kind == frame.Event {
		reply, failure := c.raise(c.ctx, r)
		if len(reply.Data) > 0 {
			c.Deliver(broker.NewMessage(&peerv1.Publication{DataType: reply.Type, Data: reply.Data, Metadata: reply.Metadata}))
		}
		return failure
	}
	if r.IsStream() {
		return c.runStream(r)
	}
	if r.Kind == frame.GroupState {
		return c.refuse("Group state is not supported.")
	}
	permission := broker.JoinLeaveGroup
	if r.Kind == frame.SendToGroup {
		permission = broker.SendToGroup
	}
	if failure := c.checkRight(permission, r.Group); failure != nil {
		return failure
	}
	switch r.Kind {
	case frame.JoinGroup:
		if err := c.server.Broker.Join(&c.Subscriber, r.Group); err != nil {
			return c.refuse(err.Error())
		}
		c.trace(messaging, "JoinedGroup", r.Group)
		c.awaitFirstStates(r.Group)
	case frame.LeaveGroup:
		c.server.Broker.Leave(&c.Subscriber, r.Group)
		c.trace(messaging, "LeftGroup", r.Group)
	default:
		if err := c.publish(r); err != nil {
			return c.fail(err)
		}
		c.trace(messaging, "SentToGroup", r.Group)
	}
	return nil
}

func (c *connection) checkRight(permission broker.Permission, group string) *frame.Failure {
	if c.Rights.Allow(permission, group) {
		return nil
	}
	failure := &frame.Failure{Name: "Forbidden", Message: fmt.Sprintf("The client needs the role webpubsub.%s for the group '%s'.", permission, group)}
	c.trace(messaging, "RequestForbidden", failure.Message)
	return failure
}

func (c *connection) refuse(message string) *frame.Failure {
	c.trace(messaging, "RequestFailed", message)
	return &frame.Failure{Name: "BadRequest", Message: message}
}

// fail is for a request that is in order, and that this node cannot carry out.
func (c *connection) fail(cause error) *frame.Failure {
	c.trace(messaging, "RequestFailed", cause.Error())
	return &frame.Failure{Name: internalError, Message: cause.Error()}
}

// publication returns a message from this client to a group.
func (c *connection) publication(group string, noEcho bool, payload frame.Payload) *peerv1.Publication {
	p := &peerv1.Publication{
		Audience: &peerv1.Audience{Instance: c.Instance, Hub: c.Hub, Group: group},
		DataType: payload.Type, Data: payload.Data, Metadata: payload.Metadata, FromUser: c.UserID,
	}
	if noEcho {
		p.Audience.Excluded = []string{c.ConnectionID}
	}
	return p
}

func (c *connection) publish(r *frame.Request) error {
	p := c.publication(r.Group, r.NoEcho, r.Payload)
	p.TtlSeconds = r.TTLSeconds
	if r.AckID == nil {
		return c.server.Broker.Cast(p)
	}
	return c.server.Broker.Publish(p)
}
