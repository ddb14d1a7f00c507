// Package pubsub serves Web PubSub's data plane: client WebSockets, the REST API and live trace.
//
// An instance's own keys guard it, so pages of any origin may connect. A connection belongs to the node that
// accepted it, and is billed to the replica that this node served at the time. A client that recovers through
// another node is tunnelled to that one. A reliable connection moves only when its node stops.
package pubsub

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/beat"
	"github.com/perdure-dev/perdure/cluster/broker"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/metering"
	"github.com/perdure-dev/perdure/cluster/peer"
	"github.com/perdure-dev/perdure/proto/durabletask"
	"github.com/perdure-dev/perdure/rpc/auth"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
	"github.com/perdure-dev/perdure/rpc/pubsub/webhook"
)

const (
	// closingGrace is how long a node that stops waits for clients to hang up and for their last events to be taken.
	closingGrace = 3 * time.Second
	// secondLevel is the feature level that has streams, and states for late followers.
	secondLevel = 2

	shuttingDown = "The node is shutting down."
)

var errStopping = fault.Unavailable.Errorf("this node is shutting down")

// Config holds what the server needs of its node.
type Config struct {
	Network *peer.Network
	Catalog *catalog.Catalog
	Broker  *broker.Broker
	Meter   *metering.Meter
	// Gate says when the token that opened a live trace has been revoked.
	Gate *auth.Gate
	// ReadInstance reads an orchestration's state, for its followers.
	ReadInstance func(context.Context, *catalog.Hub, *durabletask.GetInstanceRequest) (*durabletask.GetInstanceResponse, error)
	// RecoveryWindow is how long a reliable connection outlives its socket.
	RecoveryWindow time.Duration
	// BufferBytes bounds the memory of the messages that wait for all clients together.
	BufferBytes int64
	// WebhookConnections bounds the open connections to all event handlers.
	WebhookConnections int
	Logger             *slog.Logger
}

// Server is one node's data plane.
type Server struct {
	Config
	writers   *socket.Writers
	budget    *socket.Budget
	webhooks  *webhook.Client
	index     atomic.Pointer[directory]
	followers *followers
	tunnels   *tunnels
	// leaving is set once the handover has begun. The node then takes no more clients.
	leaving atomic.Bool
	// ctx ends when the grace is over, and with it every socket and call.
	ctx   context.Context
	abort context.CancelFunc
	// tasks counts each request and connection; other goroutines are started only under one of those.
	tasks         sync.WaitGroup
	notifications atomic.Int64
	lastWarning   atomic.Int64
	// shedding is taken before any connection's lock.
	shedding sync.Mutex

	mu        sync.Mutex
	stopping  bool
	byReplica map[uint64]map[*connection]struct{}
}

// New returns a server, whose Run must be called.
func New(cfg Config) *Server {
	s := &Server{
		Config: cfg, writers: socket.NewWriters(), budget: socket.NewBudget(cfg.BufferBytes), webhooks: webhook.NewClient(cfg.WebhookConnections),
		tunnels: newTunnels(), byReplica: map[uint64]map[*connection]struct{}{},
	}
	s.ctx, s.abort = context.WithCancel(context.Background())
	cfg.Network.Handle(recoveryService, s.serveTunnel)
	s.followers = newFollowers(s)
	cfg.Broker.OnDeparture(s.newAdoption)
	cfg.Meter.OnOrphan(s.announceOrphan)
	return s
}

// Run closes the connections of replicas that are deleted or out of messages, and those that fill the buffers.
// When ctx ends, it closes all.
func (s *Server) Run(ctx context.Context) {
	s.tasks.Go(func() { s.followers.run(ctx) })
	ticker := beat.NewTicker(time.Second)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
		case <-s.Catalog.Changed():
		case <-s.budget.Exceeded():
			s.shed()
		case <-ctx.Done():
		}
		s.sweep(ctx.Err() != nil)
	}
	grace := time.AfterFunc(closingGrace, s.abort)
	s.tasks.Wait()
	grace.Stop()
	s.abort()
	s.writers.Close()
	s.webhooks.Close()
}

func (s *Server) sweep(stopping bool) {
	s.mu.Lock()
	s.stopping = stopping
	replicas := slices.Collect(maps.Keys(s.byReplica))
	s.mu.Unlock()
	for _, replica := range replicas {
		code, reason := ws.StatusPolicyViolation, "The instance or replica has been deleted."
		switch {
		case stopping:
			code, reason = ws.StatusGoingAway, shuttingDown
		case !s.directory().replicas[replica]:
		case s.Meter.Spent(replica):
			reason = "The Free tier's messages for today are used up."
		default:
			continue
		}
		s.mu.Lock()
		affected := slices.Collect(maps.Keys(s.byReplica[replica]))
		s.mu.Unlock()
		for _, c := range affected {
			c.end(code, reason)
		}
	}
}

// enter begins a task, which must call s.tasks.Done. It reports false once the server is stopping.
func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopping {
		s.tasks.Add(1)
	}
	return !s.stopping
}

// track makes a connection a task of its own, until forget.
func (s *Server) track(c *connection) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byReplica[c.replica] == nil {
		s.byReplica[c.replica] = map[*connection]struct{}{}
	}
	s.byReplica[c.replica][c] = struct{}{}
	s.tasks.Add(1)
	return !s.stopping
}

func (s *Server) forget(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byReplica[c.replica], c)
	if len(s.byReplica[c.replica]) == 0 {
		delete(s.byReplica, c.replica)
	}
	s.tasks.Done()
}

// connections lists all that have not been forgotten.
func (s *Server) connections() (all []*connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, connections := range s.byReplica {
		all = slices.AppendSeq(all, maps.Keys(connections))
	}
	return all
}

// ServeHTTP serves the requests for which Handles is true.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !s.enter() {
		WriteError(w, errStopping)
		return
	}
	defer s.tasks.Done()
	call, err := s.locate(r)
	switch {
	case err != nil:
	case call.is("api", "health"):
	case call.within("api", "hubs"):
		s.serveREST(w, call)
	case call.within("client"):
		err = s.serveClient(w, call)
	case call.is("livetrace"):
		err = s.serveTrace(w, call)
	case call.within("clients"):
		err = fault.Invalid.Errorf("MQTT and Socket.IO clients are not supported")
	default:
		err = errNoRoute
	}
	if err != nil {
		WriteError(w, err)
	}
}

// warnThrottled logs a warning, at most once a second. It is for failures that an application or a client can cause at
// will.
func (s *Server) warnThrottled(message string, attributes ...any) {
	if now := time.Now().Unix(); s.lastWarning.Swap(now) != now {
		s.Logger.Warn(message, attributes...)
	}
}
