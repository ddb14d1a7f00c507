// Package node is one Perdure process: its settings, the wiring of its parts, its start and its drain.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/perdure-dev/perdure/cluster/automation"
	"github.com/perdure-dev/perdure/cluster/backup"
	"github.com/perdure-dev/perdure/cluster/broker"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/dispatch"
	"github.com/perdure-dev/perdure/cluster/gateway"
	"github.com/perdure-dev/perdure/cluster/gossip"
	"github.com/perdure-dev/perdure/cluster/membership"
	"github.com/perdure-dev/perdure/cluster/metering"
	"github.com/perdure-dev/perdure/cluster/peer"
	"github.com/perdure-dev/perdure/cluster/placement"
	"github.com/perdure-dev/perdure/cluster/quota"
	"github.com/perdure-dev/perdure/cluster/replica"
	"github.com/perdure-dev/perdure/cluster/shard"
	"github.com/perdure-dev/perdure/cluster/split"
	"github.com/perdure-dev/perdure/cluster/upgrade"
	"github.com/perdure-dev/perdure/node/keyfile"
	"github.com/perdure-dev/perdure/node/telemetry"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
	"github.com/perdure-dev/perdure/rpc/auth"
	"github.com/perdure-dev/perdure/rpc/pubsub"
)

type node struct {
	settings    *Settings
	logger      *slog.Logger
	credentials credentials
	self        *storev1.Member
	// clusterKeyFile is nil on a node with no peer port.
	clusterKeyFile *keyfile.Watcher

	identity   *membership.Identity
	network    *peer.Network
	gossip     atomic.Pointer[gossip.Gossip]
	host       *replica.Host
	catalog    *catalog.Catalog
	router     *replica.Router
	membership *membership.Membership
	placer     *placement.Placer
	upgrader   *upgrade.Upgrader
	quota      *quota.Client
	shards     *shard.Shards
	splitter   *split.Splitter
	dispatcher *dispatch.Dispatcher
	gateway    *gateway.Gateway
	automation *automation.Service
	meter      *metering.Meter
	backup     *backup.Service
	gate       *auth.Gate
	pubSub     *pubsub.Server
	broker     *broker.Broker
	telemetry  *telemetry.Telemetry

	// serving closes when requests may be taken.
	serving  chan struct{}
	draining atomic.Bool
	// closing ends when clients have to go.
	closing        context.Context
	dismissClients context.CancelFunc
	// fail stops the node with an error.
	fail context.CancelCauseFunc
}

// Run serves until ctx ends and the node has drained, or until it fails.
func Run(ctx context.Context, settings *Settings, logger *slog.Logger) (err error) {
	if err := settings.check(); err != nil {
		return err
	}
	n := &node{settings: settings, logger: logger, serving: make(chan struct{})}
	n.closing, n.dismissClients = context.WithCancel(context.Background())
	defer n.dismissClients()
	failed, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	n.fail = fail

	// The data directory goes first, since a second process on it is likely to want the same port too.
	if n.identity, err = membership.OpenIdentity(settings.DataDir); err != nil {
		return err
	}
	defer n.identity.Close()
	sockets := net.ListenConfig{Control: giveUpOnSilentHosts}
	sockets.SetMultipathTCP(false)
	listener, err := sockets.Listen(ctx, "tcp", settings.Listen)
	if err != nil {
		return fmt.Errorf("cannot listen for clients; choose another address with --listen: %w", err)
	}
	defer listener.Close()
	if n.credentials, err = settings.Access.load(listener.Addr(), logger); err != nil {
		return err
	}
	if err := n.assemble(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.disassemble()) }()
	n.gate.SetWorkers(n.dispatcher)
	if err := n.startTelemetry(ctx); err != nil {
		return err
	}
	defer n.telemetry.Close()
	server, err := n.newServer()
	if err != nil {
		return err
	}
	if err := n.enterCluster(); err != nil {
		return err
	}

	life, end := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer end()
	tasks.Go(func() { fail(n.membership.Run(life, n.gossip.Load())) })
	tasks.Go(func() { n.gate.Run(life) })
	tasks.Go(func() { n.followAuthKeys(life) })
	tasks.Go(func() { n.followClusterKeys(life) })
	tasks.Go(func() { n.runInBackground(life, listener.Addr()) })
	tasks.Go(func() { fail(server.serve(listener)) })
	select {
	case <-ctx.Done():
	case <-failed.Done():
		err = context.Cause(failed)
	}
	if errors.Is(err, catalog.ErrRemoved) && n.isServing() {
		logger.Info("this node has been removed from its cluster")
		err = nil
	}
	if err == nil {
		n.drain()
	}
	if err != nil {
		logger.Error("stopping", "cause", err)
		n.exitSoon(err)
	}
	n.dismissClients()
	server.shutDown()
	return err
}

func (n *node) enterCluster() error {
	if !n.settings.clustered() {
		return nil
	}
	g, err := n.openPeerPorts()
	if err == nil {
		n.gossip.Store(g)
	}
	return err
}

func (n *node) disassemble() (err error) {
	err = n.host.Close()
	if g := n.gossip.Load(); g != nil {
		err = errors.Join(err, g.Close())
	}
	n.network.Close()
	return err
}

// runInBackground starts the background tasks once the catalog has caught up, and stops them when ctx ends.
func (n *node) runInBackground(ctx context.Context, address net.Addr) {
	select {
	case <-n.membership.Synced():
	case <-ctx.Done():
		return
	}
	if err := n.upgrader.AwaitIfAlone(ctx); err != nil {
		n.fail(err)
		return
	}
	var stops []func()
	for _, task := range n.backgroundTasks() {
		own, cancel := context.WithCancel(context.WithoutCancel(ctx))
		done := make(chan struct{})
		go func() {
			defer close(done)
			task(own)
		}()
		stops = append(stops, func() {
			cancel()
			<-done
		})
	}
	if err := n.createHubs(ctx); err != nil {
		n.fail(err)
	} else {
		close(n.serving)
		n.logger.Info("serving", "address", address, "node", n.self.Name, "data", n.settings.DataDir)
	}
	<-ctx.Done()
	for _, stop := range slices.Backward(stops) {
		stop()
	}
}
