// Package peer connects nodes: one port, mutual TLS derived from the cluster key, and named
// services on top of it. Nodes are addressed by id, never by network address.
//
// A connection is accepted only by the node that it was meant for, and, but for [Admission], only
// between members of one cluster. One failure detector watches each member, and finds a third node to relay for a link that
// has failed. A node with no peer port has a Network too, on which it can call itself.
package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// Admission is the one service open to nodes that belong to no cluster yet.
const Admission = "admission"

const (
	greetingTimeout  = 3 * time.Second
	maxGreetingBytes = 4 << 10
)

// Config describes this node and how to find the others.
type Config struct {
	// MaxStrangers bounds the connections that have yet to show the cluster key. Zero means no bound.
	MaxStrangers int
	Self         string
	// ClusterID returns "" until the node belongs to a cluster.
	ClusterID func() string
	// Resolve returns a node's present peer address.
	Resolve func(node string) (string, bool)
	// Patience is how long a watched node may be silent, unless it has lately been slow.
	Patience time.Duration
	Logger   *slog.Logger
}

// A Handler owns an accepted connection. Its context ends when the network closes.
type Handler func(ctx context.Context, from string, conn net.Conn)

// Network is this node's end of all peer traffic.
type Network struct {
	cfg    Config
	keys   *keyring
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	// formerMemberCalled is when a member of some cluster last dialled this address and expected another node.
	formerMemberCalled atomic.Pointer[time.Time]
	strangers          Strangers
	// boards holds a *board for each node that has been asked about.
	boards sync.Map

	mu       sync.RWMutex
	services map[string]Handler
	methods  map[string]rawHandler
	conns    map[connKey]*callConn
	watchers map[string]*watcher
}

// New returns a network that reaches only this node until Listen is called.
func New(cfg Config) *Network {
	n := &Network{cfg: cfg, services: map[string]Handler{}, methods: map[string]rawHandler{}, conns: map[connKey]*callConn{}, watchers: map[string]*watcher{}}
	n.keys = newKeyring()
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.Handle(framedService, n.serveFramed)
	n.Handle(watchService, serveWatch)
	n.Handle(relayService, n.serveRelay)
	return n
}

// Self returns this node's id.
func (n *Network) Self() string { return n.cfg.Self }

// SetKeys replaces the cluster keys with one or more. The first is used to dial, and all are accepted. Connections
// that were made under a key that has gone end.
func (n *Network) SetKeys(keys ...Key) error { return n.keys.set(keys) }

// Rekeyed returns a context that ends when this node next begins to dial under another key. The old key is likely to go soon after,
// so whoever would lose something by a broken connection takes this before dialling, and dials again when it ends.
func (n *Network) Rekeyed() context.Context { return n.keys.whileFirstStays() }

// Listen opens the peer port, with keys as for SetKeys. It must be called before any other node is dialled.
func (n *Network) Listen(address string, keys ...Key) (net.Addr, error) {
	if err := n.SetKeys(keys...); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(n.ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("open the peer port: %w", err)
	}
	context.AfterFunc(n.ctx, func() { _ = listener.Close() })
	for class := range Class(len(classes)) {
		n.serveGRPC(class)
	}
	n.tasks.Go(func() {
		for n.ctx.Err() == nil {
			conn, err := listener.Accept()
			if err != nil {
				time.Sleep(10 * time.Millisecond) // Out of descriptors, or closing.
				continue
			}
			greeted := n.strangers.Add(conn, n.cfg.MaxStrangers)
			n.tasks.Go(func() { n.accept(conn, greeted) })
		}
	})
	return listener.Addr(), nil
}

// Handle serves a named service. A nil handler withdraws it.
func (n *Network) Handle(service string, handler Handler) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.services[service] = handler
}

// Close ends every connection and waits for the handlers.
func (n *Network) Close() {
	n.mu.Lock()
	n.cancel()
	n.mu.Unlock()
	n.tasks.Wait()
}

// secure returns the TLS end of an accepted connection, which lasts no longer than the key that its dialler names.
// The function must be called once the connection is over.
func (n *Network) secure(raw net.Conn) (_ *tls.Conn, release func()) {
	unbind := func() bool { return false }
	choose := func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		key := n.keys.forAccepting(hello.SupportedProtos)
		unbind = context.AfterFunc(key.life.ctx, func() { CloseNow(raw) })
		return key.server, nil
	}
	return tls.Server(raw, &tls.Config{GetConfigForClient: choose}), func() { unbind() }
}

func (n *Network) accept(raw net.Conn, greeted func()) {
	defer raw.Close()
	defer context.AfterFunc(n.ctx, func() { CloseNow(raw) })()
	conn, release := n.secure(raw)
	defer release()
	_ = conn.SetDeadline(time.Now().Add(greetingTimeout))
	var greeting peerv1.Greeting
	err := readFrame(conn, maxGreetingBytes, &greeting)
	greeted()
	if err != nil {
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			n.cfg.Logger.Warn("refused a peer that has another cluster key", "address", conn.RemoteAddr())
		}
		return
	}
	handler, refusal := n.admit(&greeting)
	if writeFrame(conn, &peerv1.Welcome{Refusal: refusal}) != nil || handler == nil {
		return
	}
	_ = conn.SetDeadline(time.Time{})
	handler(n.ctx, greeting.From, conn)
}

func (n *Network) admit(greeting *peerv1.Greeting) (Handler, string) {
	n.mu.RLock()
	handler := n.services[greeting.Service]
	n.mu.RUnlock()
	switch cluster := n.cfg.ClusterID(); {
	case greeting.To != n.cfg.Self:
		if greeting.ClusterId != "" {
			n.formerMemberCalled.Store(new(time.Now()))
		}
		return nil, replacedRefusal
	case greeting.Service != Admission && (cluster == "" || cluster != greeting.ClusterId):
		return nil, fmt.Sprintf("it belongs to cluster %q, not %q", cluster, greeting.ClusterId)
	case handler == nil:
		return nil, string(notRunning(greeting.Service))
	}
	return handler, ""
}

// FormerMemberCalled reports whether, within a period, a cluster with this key has called a member that had this address.
func (n *Network) FormerMemberCalled(period time.Duration) bool {
	last := n.formerMemberCalled.Load()
	return last != nil && time.Since(*last) < period
}
