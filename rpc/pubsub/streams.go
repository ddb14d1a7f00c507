package pubsub

import (
	"fmt"
	"time"

	"github.com/perdure-dev/perdure/cluster/broker"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/frame"
)

const (
	maxStreams         = 1000
	defaultIdleTimeout = 5 * time.Minute
)

// noData is the payload of a stream's end. SDKs drop a message that has no type of data.
var noData = frame.Payload{Type: frame.Text}

// A stream is a numbered series of messages from one client to a group. Only the publisher's node knows of it:
// to the broker each fragment is a message like any other. The connection's requestMu guards it.
type stream struct {
	id, group string
	noEcho    bool
	// expected is the number of the next fragment.
	expected    uint64
	idleTimeout time.Duration
	idleAt      time.Time
	timer       *time.Timer
}

// runStream answers with a stream's own frames. Its result is for a client that has also asked for an ack.
func (c *connection) runStream(r *frame.Request) (failure *frame.Failure) {
	st := c.streams[r.ID]
	switch {
	case r.Kind == frame.StreamStart:
		failure = c.startStream(r)
	case st == nil:
		failure = &frame.Failure{Name: "StreamNotFound", Message: "The connection has no open stream with this id."}
		c.trace(messaging, "RequestFailed", failure.Message)
	case r.Kind == frame.StreamEnd:
		failure = c.endStream(st, r.StreamError)
		if failure == nil {
			c.send(c.wire.StreamClosed(r.ID, nil))
		}
	default:
		failure = c.continueStream(st, r)
	}
	if failure != nil {
		c.send(c.wire.StreamClosed(r.ID, failure))
	}
	return failure
}

func (c *connection) startStream(r *frame.Request) *frame.Failure {
	if st := c.streams[r.ID]; st != nil {
		// The client takes the refusal for the end of the stream with that id.
		c.endStream(st, &peerv1.StreamError{Name: "Cancelled", Message: "The publisher used the stream's id again."})
		return c.refuse("A stream with this id was open already, and has been closed.")
	}
	if failure := c.checkRight(broker.SendToGroup, r.Group); failure != nil {
		return failure
	}
	st := &stream{id: r.ID, group: r.Group, noEcho: r.NoEcho, expected: 1, idleTimeout: defaultIdleTimeout}
	if r.IdleMillis != nil {
		st.idleTimeout = time.Duration(*r.IdleMillis) * time.Millisecond
	}
	switch {
	case c.server.Catalog.View().Level() < secondLevel:
		return c.refuse("Streams can be used once every node of the cluster has been upgraded.")
	case r.Type != 0:
		return c.refuse("The start of a stream has no data.")
	case st.idleTimeout == 0:
		return c.refuse("idleTimeoutMs must be above 0.")
	case len(c.streams) >= maxStreams:
		return c.refuse(fmt.Sprintf("A connection can have at most %d open streams.", maxStreams))
	}
	if err := c.server.Broker.CheckContact(); err != nil {
		return c.fail(err)
	}
	c.addStream(st)
	c.trace(messaging, "StreamStarted", r.Group)
	c.send(c.wire.StreamAck(st.id, st.expected, nil))
	return nil
}

func (c *connection) addStream(st *stream) {
	if c.streams == nil {
		c.streams = map[string]*stream{}
	}
	c.streams[st.id] = st
	st.keepAlive()
	st.timer = time.AfterFunc(st.idleTimeout, func() { c.endIfIdle(st) })
}

func (st *stream) keepAlive() { st.idleAt = time.Now().Add(st.idleTimeout) }

// continueStream takes a fragment or a keep-alive. If it fails, it has ended the stream.
func (c *connection) continueStream(st *stream, r *frame.Request) *frame.Failure {
	if failure := c.checkRight(broker.SendToGroup, st.group); failure != nil {
		c.endStream(st, &peerv1.StreamError{Name: failure.Name, Message: "The publisher may no longer send to the group."})
		return failure
	}
	numbered, hasData := r.Sequence != 0, r.Type != 0
	switch {
	case numbered != hasData:
		c.endStream(st, &peerv1.StreamError{Name: "Cancelled", Message: "The publisher sent an invalid fragment."})
		return c.refuse("A fragment needs data, and a streamSequenceId above 0.")
	case !numbered:
		st.keepAlive()
	case r.Sequence > st.expected:
		skipped := &frame.Failure{Name: "InvalidSequenceId", Message: fmt.Sprintf("The next fragment must have the number %d.", st.expected)}
		c.send(c.wire.StreamAck(st.id, st.expected, skipped))
	default:
		if r.Sequence == st.expected {
			if err := c.publishPart(st, r.Payload, &peerv1.StreamPart{}); err != nil {
				return c.breakStream(st, err)
			}
		}
		st.keepAlive()
		c.send(c.wire.StreamAck(st.id, st.expected, nil))
	}
	return nil
}

// publishPart waits as a send with an ack does, so that a fragment which has been acknowledged has the same promises.
func (c *connection) publishPart(st *stream, payload frame.Payload, part *peerv1.StreamPart) error {
	if err := c.server.Broker.Publish(c.partOf(st, payload, part)); err != nil {
		return err
	}
	st.expected++
	return nil
}

func (c *connection) partOf(st *stream, payload frame.Payload, part *peerv1.StreamPart) *peerv1.Publication {
	part.Id = st.id
	part.Sequence = st.expected
	p := c.publication(st.group, st.noEcho, payload)
	p.Stream = part
	return p
}

// breakStream ends a stream whose next part the node has refused, and tells the receivers that it can still reach.
func (c *connection) breakStream(st *stream, refusal error) *frame.Failure {
	c.dropStream(st)
	cause := &peerv1.StreamError{Name: "Cancelled", Message: "The publisher's node is out of touch with its cluster."}
	c.server.Broker.Post(c.partOf(st, noData, &peerv1.StreamPart{Last: true, Error: cause}))
	c.trace(messaging, "StreamFailed", st.group+": "+cause.Name)
	return c.fail(refusal)
}

func (c *connection) dropStream(st *stream) {
	st.timer.Stop()
	delete(c.streams, st.id)
}

// endStream tells the receivers. cause is nil for a normal end.
func (c *connection) endStream(st *stream, cause *peerv1.StreamError) *frame.Failure {
	if cause != nil && !c.Rights.Allow(broker.SendToGroup, st.group) {
		// An error's text is the publisher's own.
		cause = &peerv1.StreamError{Name: "Forbidden", Message: "The publisher may no longer send to the group."}
	}
	if err := c.publishPart(st, noData, &peerv1.StreamPart{Last: true, Error: cause}); err != nil {
		return c.breakStream(st, err)
	}
	c.dropStream(st)
	if cause == nil {
		c.trace(messaging, "StreamEnded", st.group)
	} else {
		c.trace(messaging, "StreamFailed", st.group+": "+cause.Name)
	}
	return nil
}

func (c *connection) endIfIdle(st *stream) {
	if !c.server.enter() {
		return
	}
	defer c.server.tasks.Done()
	c.requestMu.Lock()
	defer c.unlockRequests()
	if c.sealed || c.streams[st.id] != st {
		return
	}
	if left := time.Until(st.idleAt); left > 0 {
		st.timer.Reset(left)
		return
	}
	failure := &frame.Failure{Name: "IdleTimeout", Message: fmt.Sprintf("The stream had no fragment or keep-alive for %v.", st.idleTimeout)}
	c.endStream(st, &peerv1.StreamError{Name: failure.Name, Message: failure.Message})
	c.send(c.wire.StreamClosed(st.id, failure))
}

// cancelStreams ends the streams of a connection that has ended.
func (c *connection) cancelStreams() {
	c.requestMu.Lock()
	defer c.unlockRequests()
	c.sealed = true
	for _, st := range c.streams {
		c.endStream(st, &peerv1.StreamError{Name: "Cancelled", Message: "The publisher's connection has ended."})
	}
}

// abandonStreams lets go of streams that go on from another node.
func (c *connection) abandonStreams() {
	c.requestMu.Lock()
	defer c.unlockRequests()
	for _, st := range c.streams {
		st.timer.Stop()
	}
	c.streams = nil
}
