package node

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"github.com/perdure-dev/perdure/cluster/automation"
	"github.com/perdure-dev/perdure/cluster/backup"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/dispatch"
	"github.com/perdure-dev/perdure/cluster/gateway"
	"github.com/perdure-dev/perdure/cluster/membership"
	"github.com/perdure-dev/perdure/cluster/metering"
	"github.com/perdure-dev/perdure/cluster/peer"
	"github.com/perdure-dev/perdure/cluster/placement"
	"github.com/perdure-dev/perdure/cluster/quota"
	"github.com/perdure-dev/perdure/cluster/replica"
	"github.com/perdure-dev/perdure/cluster/shard"
	"github.com/perdure-dev/perdure/cluster/split"
	"github.com/perdure-dev/perdure/cluster/upgrade"
	"github.com/perdure-dev/perdure/node/release"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
	"github.com/perdure-dev/perdure/rpc/auth"
	"github.com/perdure-dev/perdure/rpc/pubsub"
)

// assemble makes the parts, each after those that it needs, and starts nothing.
func (n *node) assemble() error {
	if err := n.assembleCluster(); err != nil {
		return err
	}
	var err error
	n.meter, err = metering.New(metering.Config{
		File: filepath.Join(n.settings.DataDir, "usage"), Network: n.network, Host: n.host, Catalog: n.catalog, Router: n.router,
		DeadAfter: n.settings.DeadAfter, Now: time.Now, Logger: n.logger,
	})
	if err != nil {
		return err
	}
	n.gate = auth.NewGate(n.catalog, n.membership.Synced(), n.credentials.issuer, n.credentials.provider)
	n.assemblePubSub()
	n.assembleTasks()
	n.backup = backup.New(backup.Config{Network: n.network, Host: n.host, Router: n.router, Catalog: n.catalog, Shards: n.shards, Automation: n.automation})
	n.splitter = split.New(split.Config{Catalog: n.catalog, Placer: n.placer, Shards: n.shards, Logger: n.logger})
	n.host.Assign(catalog.GroupCatalog, n.catalog.Role(
		n.placer.Lead, n.splitter.Lead, n.upgrader.Lead, n.quota.Allocate, n.meter.StorageSampler(n.gateway), n.automation.Lead,
		n.broker.LeaverTracker(n.catalog),
	))
	return nil
}

// assembleCluster makes the parts that know no task or socket.
func (n *node) assembleCluster() (err error) {
	s := n.settings
	id := n.identity.Node()
	n.self = &storev1.Member{
		Id: id, Name: cmp.Or(s.Name, "node-"+id[:6]), Region: s.Region, Level: catalog.LatestLevel, Release: release.Current().Version,
		RetentionNanos: int64(s.Retention), MinShards: s.Shards, NoAutoSplit: !s.AutoSplit,
	}
	n.network = peer.New(peer.Config{
		Self: id, ClusterID: n.identity.Cluster, Resolve: n.resolve, Patience: s.ElectionTimeout, MaxStrangers: strangerLimit(), Logger: n.logger,
	})
	var neighbors func() replica.Neighbors
	if s.clustered() {
		neighbors = n.neighbors
	}
	n.host, err = replica.NewHost(replica.Config{
		Dir: filepath.Join(s.DataDir, membership.GroupsDir), WatermarkDir: filepath.Join(s.DataDir, "watermarks"),
		Network: n.network, SnapshotEntries: s.SnapshotEntries, HasFormat2: func() bool { return n.identity.Format() >= 2 },
		ElectionTimeout: s.ElectionTimeout, MemoryBytes: fitMemory(n.logger), OpenFiles: storeFileLimit(), Logger: n.logger, Fatal: n.halt,
		TrustData: s.TrustDataDir, Neighbors: neighbors,
	})
	if err != nil {
		return err
	}
	n.catalog, n.router = catalog.New(catalog.Config{
		Network: n.network, Host: n.host, RequestTimeout: s.RequestTimeout, Seed: n.identity.Seed, Peers: n.livePeers,
	})
	n.placer = placement.New(placement.Config{
		Network: n.network, Host: n.host, Catalog: n.catalog, Router: n.router, Resolve: n.resolve,
		DeadAfter: s.DeadAfter, Release: n.self.Release, Logger: n.logger,
	})
	founders := s.Founders
	// A node with peer settings and no data may be a member that has lost its disk, so it founds only when told to.
	if !s.clustered() {
		founders = 1
	}
	n.membership = membership.New(membership.Config{
		Identity: n.identity, Self: n.self, Founders: founders, Shards: s.Shards, Replicas: s.Replicas, RetentionIsSet: s.retentionIsSet,
		Network: n.network, Host: n.host, Catalog: n.catalog, GiveUpVote: n.placer.GiveUpVote, Logger: n.logger,
	})
	n.upgrader = upgrade.New(upgrade.Config{Network: n.network, Catalog: n.catalog, Reports: n.placer.Reports, Pin: n.identity.Pin, Logger: n.logger})
	return nil
}

// assembleTasks makes the parts that run task hubs.
func (n *node) assembleTasks() {
	s := n.settings
	n.quota = quota.New(n.network, n.host, n.router, n.catalog)
	n.shards = shard.New(shard.Config{
		Network: n.network, Host: n.host, Router: n.router, Catalog: n.catalog, Quota: n.quota,
		Synced: n.membership.Synced(), TurnTimeout: s.TurnTimeout, WorkerGrace: s.WorkerGrace, Retention: s.Retention,
		WorkerMessageBytes: s.WorkerMessageBytes, MinFreeBytes: s.MinFreeBytes, Logger: n.logger,
		Observers: shard.Observers{
			Watched: pubsub.Watched, OnChange: n.pubSub.Announce, Counted: n.meter.CountWork,
		},
	})
	n.dispatcher = dispatch.New(dispatch.Config{
		Network: n.network, Catalog: n.catalog, Shards: n.shards, WorkerTimeout: s.WorkerTimeout, WorkerGrace: s.WorkerGrace, Logger: n.logger,
	})
	n.gateway = gateway.New(gateway.Config{
		Catalog: n.catalog, Shards: n.shards, Dispatcher: n.dispatcher, Quota: n.quota,
		BytesPerUnit: s.StoragePerUnit, CountStart: n.meter.CountStart, Logger: n.logger,
	})
	n.automation = automation.New(automation.Config{
		Network: n.network, Host: n.host, Router: n.router, Catalog: n.catalog, Gateway: n.gateway, Zones: metering.Zone, Synced: n.membership.Synced(),
	})
}

// backgroundTasks are stopped last to first, so that sockets close, and are counted, before the meter stops.
func (n *node) backgroundTasks() []func(context.Context) {
	return []func(context.Context){paceCollector, n.meter.Run, n.dispatcher.Run, n.gateway.Run, n.backup.Run, n.broker.Run, n.pubSub.Run}
}
