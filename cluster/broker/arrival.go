package broker

import (
	"context"
	"net"
	"sync"

	"github.com/perdure-dev/perdure/cluster/peer"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// An Adopter is this node's end of another's Departure.
type Adopter interface {
	// Room says whether this node takes connections, and how many bytes of their messages.
	Room() (adopts bool, bytes int64)
	// Adopt adds connections to the broker. No client may use them yet.
	Adopt(*peerv1.ConnectionBatch) error
	// Finish is called once. Unless they are kept, the connections may have missed something and still belong to the other node.
	Finish(ctx context.Context, keep bool)
}

// arrivals knows of the departures of other nodes.
type arrivals struct {
	mu         sync.Mutex
	newAdopter func(from string) Adopter
	underWay   int
	begun      uint64
	// changed closes, and is replaced, when one ends.
	changed chan struct{}
}

// OnDeparture sets what is called when another node begins to hand its connections over.
func (b *Broker) OnDeparture(newAdopter func(from string) Adopter) {
	b.arrivals.mu.Lock()
	defer b.arrivals.mu.Unlock()
	b.arrivals.newAdopter = newAdopter
}

// AwaitHandovers waits until no other node is handing connections over, or ctx ends. It returns how many have ever begun to.
func (b *Broker) AwaitHandovers(ctx context.Context) (begun uint64) {
	a := &b.arrivals
	for {
		a.mu.Lock()
		underWay, begun, changed := a.underWay, a.begun, a.changed
		a.mu.Unlock()
		if underWay == 0 {
			return begun
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return begun
		}
	}
}

func (a *arrivals) begin(from string) Adopter {
	a.mu.Lock()
	a.underWay++
	a.begun++
	newAdopter := a.newAdopter
	a.mu.Unlock()
	return newAdopter(from)
}

func (a *arrivals) end() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.underWay--
	close(a.changed)
	a.changed = make(chan struct{})
}

// An arrival follows the steps of one departure.
type arrival struct {
	broker  *Broker
	stream  *peer.Stream
	adopter Adopter
	// link leads to the node that departs.
	link *link
}

func (b *Broker) serveHandover(ctx context.Context, from string, conn net.Conn) {
	ctx, cancel := context.WithTimeout(ctx, handoverLimit)
	defer cancel()
	a := &arrival{broker: b, stream: peer.NewStream(conn), link: b.linkTo(from)}
	defer a.stream.Close()
	defer context.AfterFunc(ctx, a.stream.Close)()
	begin := a.next()
	if begin.GetStep() != peerv1.HandoverStep_HANDOVER_STEP_BEGIN || a.link == nil {
		return
	}
	a.adopter = b.arrivals.begin(from)
	defer b.arrivals.end()

	reply := new(peerv1.HandoverReply)
	reply.Adopts, reply.Room = a.adopter.Room()
	keep := a.stream.Send(reply) == nil &&
		a.next().GetStep() == peerv1.HandoverStep_HANDOVER_STEP_PAUSE && a.adoptDuringPause(ctx, begin.Home) &&
		a.answer().GetStep() == peerv1.HandoverStep_HANDOVER_STEP_COMMIT
	a.adopter.Finish(ctx, keep)
	if keep {
		a.answer() // The other node hangs up once every target has answered.
	}
}

// next returns nil if the stream has ended.
func (a *arrival) next() *peerv1.HandoverRequest {
	request := new(peerv1.HandoverRequest)
	if a.stream.Receive(request) != nil {
		return nil
	}
	return request
}

// answer confirms a step, and waits for the next.
func (a *arrival) answer() *peerv1.HandoverRequest {
	_ = a.stream.Send(&peerv1.HandoverReply{}) // Receive reports a broken stream.
	return a.next()
}

// adoptDuringPause reports whether the pause lasted until the other node ended it.
func (a *arrival) adoptDuringPause(ctx context.Context, home string) bool {
	paused, resume := context.WithTimeout(ctx, pauseLimit)
	defer resume()
	// The node must have been told of all that it has missed, while it still has the connections concerned.
	l := a.link
	owesNothing := func() bool { return l.answered && len(l.gaps) == 0 }
	if !l.waitUntil(paused, owesNothing) || !a.broker.pauseSends(paused) || !l.waitUntil(paused, owesNothing) {
		return false
	}
	// What a node was owed is forgotten with its removal, of which it may not have heard.
	if a.broker.catalog.View().Member(l.node) == nil {
		return false
	}
	l.home.Store(&home)
	request := a.answer()
	for request.GetStep() == peerv1.HandoverStep_HANDOVER_STEP_ADOPT {
		if a.adopter.Adopt(request.Batch) != nil {
			return false
		}
		request = a.answer()
	}
	return request.GetStep() == peerv1.HandoverStep_HANDOVER_STEP_RESUME && paused.Err() == nil
}
