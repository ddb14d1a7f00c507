package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/cluster/clock"
	"github.com/perdure-dev/perdure/cluster/peer"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const (
	handoverService = "broker.handover"
	// handoverLimit bounds a whole handover, and pauseLimit the part of it in which sends wait.
	handoverLimit = 20 * time.Second
	pauseLimit    = 10 * time.Second
)

// A Departure is the handover of this node's connections, as this node leads it.
//
// Call Pause, Send, Resume and Commit in that order, and Close in any case. Every other node takes part, unless it
// has said farewell, since any of them could send to a connection while it moves, or owe it the news of a loss.
type Departure struct {
	broker *Broker
	// ctx ends with the departure.
	ctx    context.Context
	cancel context.CancelFunc
	// paused ends when this node's own sends go on.
	paused  context.Context
	resume  context.CancelFunc
	parties []*party
}

// A party is another node's part in a departure.
type party struct {
	Target
	adopts bool
	// stream is nil once a step has failed.
	stream *peer.Stream
	// used is set once it has been sent connections.
	used bool
}

// A Target is a node that will take connections.
type Target struct {
	Node string
	// Room is how many bytes of their messages it can keep.
	Room int64
}

// Depart tells the other nodes that this one is about to hand its connections over.
func (b *Broker) Depart(ctx context.Context) (*Departure, error) {
	view := b.catalog.View()
	if err := view.Require(handoverLevel, "a handover"); err != nil {
		return nil, err
	}
	if view.Member(b.network.Self()) == nil {
		return nil, errors.New("this node has been removed, so the others no longer send to it")
	}
	if slices.ContainsFunc(view.Departed, b.hasVanished) {
		return nil, errors.New("a node that was just removed may still be answering sends")
	}
	d := &Departure{broker: b}
	d.ctx, d.cancel = context.WithTimeout(ctx, handoverLimit)
	for _, l := range b.allLinks() {
		d.parties = append(d.parties, &party{Target: Target{Node: l.node}})
	}
	begin := &peerv1.HandoverRequest{Step: peerv1.HandoverStep_HANDOVER_STEP_BEGIN, Home: b.mesh.changeHome(b.network.Self())}
	if err := d.each(func(p *party) error { return d.begin(p, begin) }); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Departure) begin(p *party, request *peerv1.HandoverRequest) error {
	network := d.broker.network
	if open, _ := d.broker.local.lastHeard(p.Node); !open && network.Status(p.Node).IsDown() {
		return errors.New("it is down")
	}
	conn, err := network.DialLasting(d.ctx, p.Node, handoverService)
	if err != nil {
		return err
	}
	p.stream = peer.NewStream(conn)
	context.AfterFunc(d.ctx, p.stream.Close)
	reply, err := p.ask(request)
	p.adopts = reply.GetAdopts()
	p.Room = reply.GetRoom()
	return err
}

func (p *party) ask(request *peerv1.HandoverRequest) (*peerv1.HandoverReply, error) {
	if p.stream == nil {
		return nil, errors.New("it has dropped out")
	}
	reply := new(peerv1.HandoverReply)
	err := p.stream.Send(request)
	if err == nil {
		err = p.stream.Receive(reply)
	}
	if err != nil {
		p.stream.Close()
		p.stream = nil
		return nil, err
	}
	return reply, nil
}

// each runs a step with all parties at once. One that has stopped cleanly, and has no connections of ours, is excused.
func (d *Departure) each(step func(*party) error) error {
	errs := make([]error, len(d.parties))
	var steps sync.WaitGroup
	for i, p := range d.parties {
		steps.Go(func() {
			if err := step(p); err != nil && (p.used || !d.broker.saidFarewell(p.Node)) {
				errs[i] = fmt.Errorf("%s took no part: %w", d.broker.catalog.View().Member(p.Node).GetName(), err)
			}
		})
	}
	steps.Wait()
	return errors.Join(errs...)
}

func (d *Departure) tellAll(step peerv1.HandoverStep) error {
	return d.each(func(p *party) error {
		_, err := p.ask(&peerv1.HandoverRequest{Step: step})
		return err
	})
}

// Targets lists the nodes that take connections.
func (d *Departure) Targets() (targets []Target) {
	for _, p := range d.parties {
		if p.adopts && p.stream != nil {
			targets = append(targets, p.Target)
		}
	}
	return targets
}

// Pause returns once no message or command is under way anywhere. None begins until Resume or Close.
func (d *Departure) Pause() error {
	d.paused, d.resume = context.WithTimeout(d.ctx, pauseLimit)
	own := make(chan bool, 1)
	go func() { own <- d.broker.pauseSends(d.paused) }()
	err := d.tellAll(peerv1.HandoverStep_HANDOVER_STEP_PAUSE)
	if err != nil {
		d.resume()
	}
	if !<-own && err == nil {
		return errors.New("this node's own sends did not end in time")
	}
	return err
}

func (d *Departure) party(node string) *party {
	if i := slices.IndexFunc(d.parties, func(p *party) bool { return p.Node == node }); i >= 0 {
		return d.parties[i]
	}
	return nil
}

// Send returns once a target has added some connections, which must have been removed here.
// Calls for different targets may run at once.
func (d *Departure) Send(target string, batch *peerv1.ConnectionBatch) error {
	p := d.party(target)
	p.used = true
	_, err := p.ask(&peerv1.HandoverRequest{Step: peerv1.HandoverStep_HANDOVER_STEP_ADOPT, Batch: batch})
	return err
}

// Resume ends the pause. If it fails, the connections that were sent may have missed something, and must not be committed.
func (d *Departure) Resume() error {
	unbroken := d.paused.Err() == nil
	d.resume()
	if !unbroken {
		return errors.New("it took too long")
	}
	if slices.ContainsFunc(d.broker.allLinks(), func(l *link) bool { return d.party(l.node) == nil }) {
		return errors.New("a node has joined meanwhile")
	}
	return d.tellAll(peerv1.HandoverStep_HANDOVER_STEP_RESUME)
}

// Commit gives the targets their connections for good. Even if it fails, a target may have kept them.
func (d *Departure) Commit() error { return d.tellAll(peerv1.HandoverStep_HANDOVER_STEP_COMMIT) }

// Close ends the departure, and with it any pause.
func (d *Departure) Close() { d.cancel() }

// pauseSends holds back this node's sends and commands until ctx ends. It reports whether the earlier ones had all
// arrived before that, or can no longer arrive.
func (b *Broker) pauseSends(ctx context.Context) bool {
	if !b.gate.shut(ctx) {
		return false
	}
	for _, l := range b.allLinks() {
		var lingering time.Duration
		drained := l.waitUntil(ctx, func() bool {
			lingering = time.Until(l.formerPermitEnd)
			return len(l.unconfirmed) == 0
		})
		if !drained || !clock.Sleep(ctx, lingering) {
			return false
		}
	}
	return true
}
