package broker

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const locateTimeout = 20 * time.Second

// mesh is this node's set of links.
type mesh struct {
	// links is replaced, never changed.
	links atomic.Pointer[[]*link]
	// started closes once links has been set.
	started chan struct{}
	inbound chan inboundNotice
	// home is how the ids begin of the connections that this process has accepted, and has not handed over.
	home atomic.Pointer[string]
}

// An inboundNotice says that another node has opened a link to this one, so this node's link to it should open soon.
type inboundNotice struct {
	node  string
	noted chan struct{}
}

// NodeTag is how a connection's id begins, so that any node can tell where the connection was accepted.
func NodeTag(node string) string {
	sum := sha256.Sum256([]byte(node))
	return hex.EncodeToString(sum[:5])
}

// changeHome picks a new beginning for the ids of this node's connections. From then on, other nodes look everywhere for
// the connections that have the old one.
func (m *mesh) changeHome(self string) string {
	home := NodeTag(self) + strings.ToLower(rand.Text()[:6])
	m.home.Store(&home)
	return home
}

// NewConnectionID returns an id for a connection to this node.
func (b *Broker) NewConnectionID() string {
	return *b.mesh.home.Load() + strings.ToLower(rand.Text()[:14])
}

// Locate returns the other node that holds a connection. It returns "" if there is none that can be reached.
func (b *Broker) Locate(ctx context.Context, connection *peerv1.Audience) string {
	if connection.Connection == "" {
		return ""
	}
	nodes := b.reachable(connection)
	if len(nodes) == 1 {
		return nodes[0]
	}
	find := &peerv1.ConnectionCommand{Audience: connection, Verb: peerv1.Verb_VERB_FIND}
	for node, outcome := range b.command.Poll(ctx, nodes, locateTimeout, find) {
		if outcome.Found {
			return node
		}
	}
	return ""
}

// linksFor returns the links to the nodes that may hold part of an audience.
func (b *Broker) linksFor(a *peerv1.Audience) []*link {
	if b.mesh.links.Load() == nil {
		select {
		case <-b.mesh.started:
		case <-time.After(linkOpenTimeout):
			return nil
		}
	}
	links := *b.mesh.links.Load()
	if a.Connection == "" {
		return links
	}
	if strings.HasPrefix(a.Connection, *b.mesh.home.Load()) {
		return nil
	}
	if i := slices.IndexFunc(links, func(l *link) bool { return l.isHomeOf(a.Connection) }); i >= 0 {
		return links[i : i+1]
	}
	return links // It may have been handed over.
}

func (b *Broker) allLinks() []*link { return b.linksFor(&peerv1.Audience{}) }

// linkTo returns nil if there is none.
func (b *Broker) linkTo(node string) *link {
	for _, l := range b.allLinks() {
		if l.node == node {
			return l
		}
	}
	return nil
}

// reachable lists the other nodes that may hold part of an audience, and are linked.
func (b *Broker) reachable(a *peerv1.Audience) []string { return openNodes(b.linksFor(a)) }

func openNodes(links []*link) (nodes []string) {
	for _, l := range links {
		if l.open() {
			nodes = append(nodes, l.node)
		}
	}
	return nodes
}

// awaitLinks holds back a node's first connections until the other nodes know that it is up. Until then they would not
// wait for their links to it, and its connections could miss messages.
func (b *Broker) awaitLinks() {
	for _, l := range b.allLinks() {
		l.mu.Lock()
		for !l.expected.IsZero() && l.await() && time.Now().Before(l.expected) {
			l.changed.Wait() // The node's answer, or the stream's end.
		}
		l.mu.Unlock()
	}
}

func (b *Broker) expect(ctx context.Context, node string) bool {
	notice := inboundNotice{node, make(chan struct{})}
	select {
	case b.mesh.inbound <- notice:
		<-notice.noted
		return true
	case <-time.After(linkOpenTimeout): // The broker is not running.
	case <-ctx.Done():
	}
	return false
}

// keepLinks runs a link to each other member.
func (b *Broker) keepLinks(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	var links []*link
	linkTo := func(node string) *link {
		if i := slices.IndexFunc(links, func(l *link) bool { return l.node == node }); i >= 0 {
			return links[i]
		}
		l := newLink(node, b.debts, b.atHandoverLevel)
		linkCtx, stop := context.WithCancel(ctx)
		l.stop = stop
		links = append(links, l)
		running.Go(func() {
			l.run(linkCtx, b.network)
			if b.catalog.View().Member(node) == nil {
				b.debts.clear(node)
			}
		})
		return l
	}
	share := func() {
		if b.mesh.links.Swap(new(slices.Clone(links))) == nil {
			close(b.mesh.started)
		}
	}

	var departed []string
	for {
		changed := b.catalog.Changed()
		view := b.catalog.View()
		b.local.noteFarewells(view)
		for _, node := range departed {
			b.suspectRemoved(node)
		}
		departed = view.Departed
		links = slices.DeleteFunc(links, func(l *link) bool {
			gone := view.Member(l.node) == nil
			if gone {
				l.stop()
				b.suspectRemoved(l.node)
			}
			return gone
		})
		for _, member := range view.Members {
			if member.Id != b.network.Self() {
				linkTo(member.Id)
			}
		}
		share()
		for current := true; current; {
			select {
			case notice := <-b.mesh.inbound:
				l := linkTo(notice.node) // Its admission may not be in this node's catalog yet.
				l.update(func() {
					if l.stream == nil {
						l.expected = time.Now().Add(linkOpenTimeout)
					}
				})
				share()
				close(notice.noted)
			case <-changed:
				current = false
			case <-ctx.Done():
				return
			}
		}
	}
}
