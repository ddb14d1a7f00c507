package pubsub

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gobwas/ws"
	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/cluster/broker"
	"github.com/perdure-dev/perdure/cluster/clock"
	"github.com/perdure-dev/perdure/cluster/sabotage"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

const (
	// A client has hangUpWait to answer the close frame, and a request that is running has requestWait to end.
	hangUpWait   = time.Second
	requestWait  = 3 * time.Second
	sealInterval = 10 * time.Millisecond
	// transferTime bounds the sending of connections, for which every send in the cluster waits.
	transferTime = 4 * time.Second
	batchBytes   = 1 << 20
)

// HandOver gives the reliable connections to other nodes, through which their clients then recover.
// It closes those that it cannot move. From its start this node takes no more clients.
func (s *Server) HandOver() {
	s.leaving.Store(true)
	s.Broker.AwaitHandovers(s.ctx) // They may be bringing connections here.
	reliable := slices.DeleteFunc(s.connections(), func(c *connection) bool { return !c.wire.Reliable })
	if len(reliable) == 0 && s.tunnels.outgoing.Load() == 0 || len(s.Catalog.View().Members) < 2 {
		return
	}
	began := time.Now()
	moved, err := s.handOver(reliable)
	if err != nil {
		s.Logger.Warn("could not hand over Web PubSub connections, so their clients must connect afresh", "connections", len(reliable), "cause", err)
	} else if len(reliable) > 0 {
		s.Logger.Info("handed over Web PubSub connections", "moved", moved, "closed", len(reliable)-moved, "took", time.Since(began))
	}
}

func (s *Server) handOver(reliable []*connection) (moved int, err error) {
	departure, err := s.Broker.Depart(s.ctx)
	if err != nil {
		return 0, err
	}
	defer departure.Close()
	if len(reliable) == 0 {
		return 0, nil // The others now close the sockets that pass through this node.
	}
	targets := s.nearest(departure.Targets())
	if len(targets) == 0 {
		return 0, errors.New("every other node is stopping too")
	}
	committed := false
	defer func() {
		for _, c := range reliable {
			c.endAfterHandover(committed)
		}
	}()

	sealed := s.sealAll(reliable)
	if err := departure.Pause(); err != nil {
		return 0, err
	}
	moved, err = s.transfer(departure, targets, sealed)
	if err != nil {
		return 0, err
	}
	if err := departure.Resume(); err != nil {
		return 0, err
	}
	committed = true
	if err := departure.Commit(); err != nil {
		// A target that has not heard it closes its connections, and the roster announces their ends.
		s.Logger.Warn("a node did not confirm the handover of Web PubSub connections", "cause", err)
	}
	return moved, nil
}

// nearest keeps the targets in this node's region, if there are any.
func (s *Server) nearest(targets []broker.Target) []broker.Target {
	view := s.Catalog.View()
	region := view.Member(s.Network.Self()).GetRegion()
	near := slices.DeleteFunc(slices.Clone(targets), func(t broker.Target) bool { return !strings.EqualFold(view.Member(t.Node).GetRegion(), region) })
	if len(near) == 0 {
		return targets
	}
	return near
}

// sealAll sends the clients away, and returns the connections on which no more requests will run.
func (s *Server) sealAll(connections []*connection) (sealed []*connection) {
	for _, c := range connections {
		c.beginLeaving()
	}
	began := time.Now()
	busy := slices.Clone(connections)
	for len(busy) > 0 && time.Since(began) < requestWait && clock.Sleep(s.ctx, sealInterval) {
		impatient := time.Since(began) > hangUpWait
		busy = slices.DeleteFunc(busy, func(c *connection) bool {
			done := c.seal(impatient)
			if done {
				sealed = append(sealed, c)
			}
			return done
		})
	}
	return sealed
}

func (c *connection) beginLeaving() {
	c.mu.Lock()
	if c.custody == ownedHere {
		c.custody = inTransit
	}
	open := c.socket
	c.mu.Unlock()
	if open != nil {
		c.dismiss(open)
	}
}

// seal reports false if the connection is still busy. Unless it is impatient, it also waits for the client to hang up,
// since what that sent without an ack may still be on its way.
func (c *connection) seal(impatient bool) bool {
	select {
	case <-c.startAnnounced:
	default:
		return false
	}
	if !c.requestMu.TryLock() {
		return false
	}
	defer c.unlockRequests()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket != nil && !impatient {
		return false
	}
	if c.socket != nil {
		c.loseLocked(c.socket, ws.StatusGoingAway, shuttingDown)
	}
	c.sealed = true
	return true
}

// transfer deals the connections out among the targets. Those with the least waiting go first, in case time or room runs out.
func (s *Server) transfer(departure *broker.Departure, targets []broker.Target, connections []*connection) (moved int, err error) {
	backlogs := make(map[*connection]int64, len(connections))
	for _, c := range connections {
		backlogs[c] = c.share()
	}
	slices.SortFunc(connections, func(a, b *connection) int { return cmp.Compare(backlogs[a], backlogs[b]) })

	ctx, cancel := context.WithTimeout(s.ctx, transferTime)
	defer cancel()
	shipments := make([]*shipment, len(targets))
	errs := make([]error, len(targets))
	var sending sync.WaitGroup
	for i, target := range targets {
		shipments[i] = &shipment{departure: departure, target: target, numbers: map[*socket.Frame]uint32{}, batch: new(peerv1.ConnectionBatch)}
		sending.Go(func() {
			for next := i; next < len(connections) && errs[i] == nil && ctx.Err() == nil; next += len(targets) {
				errs[i] = shipments[i].add(connections[next])
			}
			errs[i] = errors.Join(errs[i], shipments[i].flush())
		})
	}
	sending.Wait()
	for _, sent := range shipments {
		moved += sent.connections
	}
	return moved, errors.Join(errs...)
}

// A shipment is all that goes to one target, in batches. A message that many connections hold is in it once.
type shipment struct {
	departure   *broker.Departure
	target      broker.Target
	numbers     map[*socket.Frame]uint32
	connections int
	// batch has not been sent yet, and holds about size bytes.
	batch *peerv1.ConnectionBatch
	size  int
}

// add leaves out a connection that has ended, or for whose messages the target has no room.
func (sh *shipment) add(c *connection) error {
	moving, held := c.export(sh.reserve)
	if moving == nil {
		return nil
	}
	if sabotage.Broken(sabotage.HeldMessages) {
		moving.Acknowledged += uint64(len(held))
		held = nil
	}
	for _, f := range held {
		number, known := sh.numbers[f]
		if !known {
			number = uint32(len(sh.numbers))
			sh.numbers[f] = number
			sh.batch.Messages = append(sh.batch.Messages, heldMessage(f))
			sh.size += f.Cost()
		}
		moving.Held = append(moving.Held, number)
	}
	sh.batch.Connections = append(sh.batch.Connections, moving)
	sh.size += proto.Size(moving)
	sh.connections++
	if sh.size < batchBytes {
		return nil
	}
	return sh.flush()
}

// reserve takes room at the target for a connection's messages, and reports whether there was enough.
func (sh *shipment) reserve(held []*socket.Frame) bool {
	var needed int64
	for _, f := range held {
		_, shared := sh.numbers[f]
		needed += f.Footprint(shared)
	}
	if needed > sh.target.Room {
		return false
	}
	sh.target.Room -= needed
	return true
}

func heldMessage(f *socket.Frame) *peerv1.HeldMessage {
	message := &peerv1.HeldMessage{Body: f.Body, Billed: uint32(f.Billed)}
	if !f.Expires.IsZero() {
		message.LifeNanos = new(int64(time.Until(f.Expires)))
	}
	return message
}

func (sh *shipment) flush() error {
	batch := sh.batch
	if len(batch.Connections) == 0 {
		return nil
	}
	sh.batch = new(peerv1.ConnectionBatch)
	sh.size = 0
	return sh.departure.Send(sh.target.Node, batch)
}

// endAfterHandover ends what is left of a connection here.
func (c *connection) endAfterHandover(committed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.custody != exported:
	case committed && !sabotage.Broken(sabotage.QuietHandover):
		c.custody = ownedElsewhere
	default:
		c.custody = inTransit
	}
	c.endLocked(ws.StatusGoingAway, shuttingDown)
}
