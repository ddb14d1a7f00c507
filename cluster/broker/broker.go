// Package broker routes Web PubSub messages to connections, on whichever nodes they are.
//
// A message crosses once to each node that may want it, on an ordered stream, and counts as sent when every such node
// has queued it for its receivers. So messages that are sent one after another arrive in that order. A message that
// could not be confirmed is lost, and never late.
//
// A node that could not be reached is told what it missed before it gets anything more, and closes the connections
// that were promised every message, and those from which a command that it missed would have taken access. A sender
// notes such a debt on disk before it answers, and one that is removed without a farewell is taken to have had one.
// A node that may have been removed without knowing it refuses sends, and the others wait for that before they assume so.
//
// A connection stays on the node that accepted it, until that node stops and hands it over. All nodes pause their
// sends and commands meanwhile, so each of those finds the connection on exactly one node.
package broker

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/perdure-dev/perdure/cluster/broker/odata"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/peer"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const (
	maxPosted      = 1 << 16
	maxPostedBytes = 64 << 20
	syncTimeout    = 2 * time.Second
	// handoverLevel is the feature level that has handovers, farewells and the file of gaps.
	handoverLevel = 2
)

// Message is a publication on its way to this node's connections.
type Message struct {
	*peerv1.Publication
	// Expires is zero for a message that waits for ever.
	Expires time.Time
	// Encodings caches the message in each wire format, so that connections of one format share the bytes. It needs no
	// lock, since sinks are called one at a time.
	Encodings [3]any
}

// NewMessage starts a publication's time to live.
func NewMessage(p *peerv1.Publication) *Message {
	m := &Message{Publication: p}
	if p.TtlSeconds > 0 {
		m.Expires = time.Now().Add(time.Duration(p.TtlSeconds) * time.Second)
	}
	return m
}

// Catalog is what a broker needs of the cluster's catalog.
type Catalog interface {
	View() *catalog.View
	Changed() <-chan struct{}
	Sync(context.Context) (*catalog.View, error)
}

// Config holds what a Broker needs of its node.
type Config struct {
	Network *peer.Network
	Catalog Catalog
	// GapFile keeps the names of the nodes that have yet to be told of a loss.
	GapFile string
	// DeadAfter is how long a member may be silent before it is removed.
	DeadAfter time.Duration
	Logger    *slog.Logger
}

// Broker is one node's part of the cluster's message routing.
type Broker struct {
	network  *peer.Network
	catalog  Catalog
	logger   *slog.Logger
	command  *peer.Method[*peerv1.ConnectionCommand, *peerv1.CommandOutcome]
	sync     *peer.Method[*emptypb.Empty, *emptypb.Empty]
	restart  *peer.Method[*peerv1.Audience, *peerv1.CommandOutcome]
	permits  *peer.Method[*peerv1.PermitRequest, *peerv1.Permit]
	mesh     mesh
	posted   postQueue
	local    registry
	gate     gate
	debts    *debts
	standing standing
	// arrivals counts the other nodes' handovers that are under way.
	arrivals arrivals
}

// New serves other nodes' messages and commands. Nothing leaves this node until Run is called.
func New(cfg Config) *Broker {
	network := cfg.Network
	b := &Broker{network: network, catalog: cfg.Catalog, logger: cfg.Logger}
	b.debts = openDebts(cfg.GapFile, b.atHandoverLevel, cfg.Logger)
	b.standing.limit = cfg.DeadAfter / 2
	b.gate.changed.L = &b.gate.mu
	b.arrivals.changed = make(chan struct{})
	b.mesh.changeHome(network.Self())
	b.local = registry{topics: map[topic]map[*Subscriber]struct{}{}, byID: map[string]*Subscriber{}, feeds: map[*feed]struct{}{}}
	b.local.latest = map[string]*feed{}
	b.local.reportedFarewells = map[string]bool{}
	b.mesh.started = make(chan struct{})
	b.mesh.inbound = make(chan inboundNotice)
	b.posted.queue = make(chan *peerv1.Publication, maxPosted)
	b.command = peer.NewMethod(network, peer.Data, "broker.command", b.runCommand)
	b.restart = peer.NewMethod(network, peer.Data, "broker.restart", b.closeInstance)
	b.permits = peer.NewMethod(network, peer.Control, "broker.permit", b.grantPermit)
	b.sync = peer.NewMethod(network, peer.Control, "broker.sync", func(ctx context.Context, _ string, none *emptypb.Empty) (*emptypb.Empty, error) {
		_, err := b.catalog.Sync(ctx)
		return none, err
	})
	network.Handle(relayService, b.serveFeed)
	network.Handle(handoverService, b.serveHandover)
	return b
}

func (b *Broker) atHandoverLevel() bool { return b.catalog.View().Level() >= handoverLevel }

// Run keeps a link to every other member, and sends what is posted, until ctx ends.
// The node must have no connections by then.
func (b *Broker) Run(ctx context.Context) {
	linked, unlink := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	tasks.Go(func() { b.keepLinks(linked) })
	tasks.Go(func() { b.keepContact(ctx) })
	b.sendPosted(ctx)
	b.sayFarewell()
	unlink()
	tasks.Wait()
}

// Publish sends a message, and returns once every node that can be reached has queued it.
// A message that is refused reaches nobody.
func (b *Broker) Publish(p *peerv1.Publication) error {
	if err := b.CheckContact(); err != nil {
		return err
	}
	var confirmed sync.WaitGroup
	defer confirmed.Wait()
	return b.publish(p, &confirmed)
}

// Cast is Publish without the wait. Messages cast through one node still keep their order.
func (b *Broker) Cast(p *peerv1.Publication) error {
	if err := b.CheckContact(); err != nil {
		return err
	}
	return b.publish(p, nil)
}

func (b *Broker) publish(p *peerv1.Publication, confirmed *sync.WaitGroup) error {
	filter, err := odata.Parse(p.Audience.Filter)
	if err != nil {
		return err
	}
	b.gate.enter()
	defer b.gate.leave()
	if links := b.linksFor(p.Audience); len(links) > 0 {
		digest := topicOf(p.Audience).digest()
		for _, l := range links {
			l.relay(digest, p, confirmed)
		}
	}
	b.local.deliver(p, filter, nil)
	return nil
}

// postQueue holds the messages given to Post, whose senders cannot wait.
type postQueue struct {
	queue chan *peerv1.Publication

	mu       sync.Mutex
	bytes    int
	dropping bool
}

// Post is Cast for a caller that must never block. When too much waits, the message is dropped.
// It promises nothing, so a node that is out of touch still takes it.
func (b *Broker) Post(p *peerv1.Publication) {
	box := &b.posted
	box.mu.Lock()
	defer box.mu.Unlock()
	if len(box.queue) < maxPosted && box.bytes < maxPostedBytes {
		box.bytes += len(p.Data)
		box.queue <- p
	} else if !box.dropping {
		box.dropping = true
		b.logger.Warn("dropping status updates and trace events, which come faster than they can be sent")
	}
}

func (b *Broker) sendPosted(ctx context.Context) {
	box := &b.posted
	for {
		select {
		case p := <-box.queue:
			_ = b.publish(p, nil) // Only a filter can be refused, and these have none.
			box.mu.Lock()
			box.bytes -= len(p.Data)
			box.dropping = box.dropping && len(box.queue) > 0
			box.mu.Unlock()
		case <-ctx.Done():
			return
		}
	}
}

// Announce waits until the nodes that can be reached have the latest catalog, so that a change of
// keys or settings is in force everywhere when its caller hears of it.
func (b *Broker) Announce(ctx context.Context) {
	b.sync.Poll(ctx, b.reachable(&peerv1.Audience{}), syncTimeout, &emptypb.Empty{}) // A silent node catches up by itself.
}
