package node

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/perdure-dev/perdure/actors/billing"
	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/dispatch/pool"
	"github.com/perdure-dev/perdure/cluster/replica"
)

const (
	// A smaller reserve is none at all, or a number that was meant as megabytes.
	leastFreeBytes = 1 << 20
)

var label = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]{0,62}$`)

// Settings is all that a node can be told at its start.
type Settings struct {
	DataDir, Listen string
	Hubs            []string
	LogLevel        slog.Level
	Access          Access

	Name, Region                              string
	PeerListen, GossipListen                  string
	Advertise, AdvertisePeer, AdvertiseGossip string
	Join                                      []string
	ClusterKeyFile                            string
	Founders, Shards, Replicas                uint32
	AutoSplit, TrustDataDir                   bool

	DeadAfter, WorkerGrace, TurnTimeout, RequestTimeout, Retention time.Duration
	retentionIsSet                                                 bool
	RecoveryWindow, ElectionTimeout, WorkerTimeout                 time.Duration
	SnapshotEntries, StoragePerUnit, MinFreeBytes                  uint64
	WorkerMessageBytes                                             int
}

// AddFlags adds a flag for each setting.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&s.DataDir, "data-dir", "./perdure-data", "keep all data in this `DIR`")
	flags.StringVar(&s.Listen, "listen", "127.0.0.1:8080", "serve clients, workers and the dashboard at `HOST:PORT`")
	flags.StringSliceVar(&s.Hubs, "hubs", nil, "create these task `HUBS` if they are missing; DTS_TASK_HUB_NAMES means the same")
	flags.TextVar(&s.LogLevel, "log-level", slog.LevelInfo, "log at this `LEVEL` and above: debug, info, warn or error")
	s.Access.AddFlags(flags)

	flags.StringVar(&s.Name, "node-name", "", "this node's `NAME` in its cluster (default: made from its id)")
	flags.StringVar(&s.Region, "region", "", "this node's `REGION`, which decides the Web PubSub replica that it serves")
	flags.StringVar(&s.PeerListen, "peer-listen", "", "serve other nodes at `HOST:PORT`")
	flags.StringVar(&s.GossipListen, "gossip-listen", "", "gossip at `HOST:PORT`, over TCP and UDP")
	flags.StringVar(&s.ClusterKeyFile, "cluster-key-file", "", "the `FILE` of the keys that all nodes share, which is read again when it changes; perdure keygen makes one")
	flags.StringSliceVar(&s.Join, "join", nil, "find the cluster at these gossip `ADDRESSES`, which may include this node's own")
	flags.Uint32Var(&s.Founders, "bootstrap-expect", 0, "found a new cluster once `N` nodes with this setting have met")
	flags.StringVar(&s.Advertise, "advertise", "", "tell other nodes to reach this one at `HOST` (default: the address listened on)")
	flags.StringVar(&s.AdvertisePeer, "advertise-peer", "", "the `HOST:PORT` that leads to the peer port, if it is mapped")
	flags.StringVar(&s.AdvertiseGossip, "advertise-gossip", "", "the `HOST:PORT` that leads to the gossip port, if it is mapped")
	flags.Uint32Var(&s.Shards, "shards", 0, "have at least `N` task shards; they are never merged again (default: one for each node)")
	flags.BoolVar(&s.AutoSplit, "auto-split", true, "split shards until each node can lead one, and when one has grown large")
	flags.Uint32Var(&s.Replicas, "replicas", 3, "keep `N` copies of everything in a new cluster")
	flags.DurationVar(&s.ElectionTimeout, "election-timeout", replica.DefaultElectionTimeout, "elect another leader after this long without word; it backs off by itself while nodes are slow")
	flags.DurationVar(&s.DeadAfter, "dead-after", 10*time.Minute, "replace a node that has been silent this long, if another can take its place")
	flags.BoolVar(&s.TrustDataDir, "trust-data-dir", false, "for one start: the data directory was moved and is this node's latest, so vote even though a member is gone")

	s.Retention = 30 * day
	flags.Var(retentionFlag{&s.Retention, &s.retentionIsSet}, "retention", `keep finished instances this long, or "forever", where a scheduler has no policy`)
	flags.DurationVar(&s.RequestTimeout, "request-timeout", 10*time.Second, "give up on a request after this long without a leader")
	flags.DurationVar(&s.TurnTimeout, "turn-timeout", 2*time.Minute, "deliver an orchestration's turn again if its worker takes this long")
	flags.DurationVar(&s.WorkerGrace, "worker-grace", 5*time.Second, "let a worker finish its activities for this long after its stream ends")
	flags.DurationVar(&s.WorkerTimeout, "worker-timeout", pool.DefaultWorkerTimeout, "deliver a worker's activities and entity operations again once it has been silent this long")
	flags.DurationVar(&s.RecoveryWindow, "recovery-window", 30*time.Second, "keep a reliable Web PubSub connection for this long after its socket drops")
	flags.IntVar(&s.WorkerMessageBytes, "worker-max-message-bytes", limit.MessageBytes, "the largest work item that every worker can receive, in `BYTES`")
	flags.Uint64Var(&s.StoragePerUnit, "storage-per-cu", billing.BytesPerUnit, "the `BYTES` that one capacity unit may store")
	flags.Uint64Var(&s.MinFreeBytes, "min-free-bytes", 256<<20, "refuse starts and signals when the disk has fewer free `BYTES`")
	flags.Uint64Var(&s.SnapshotEntries, "snapshot-entries", 16384, "cut a group's log after `N` entries")
}

func (s *Settings) clustered() bool {
	return s.PeerListen+s.GossipListen+s.ClusterKeyFile != "" || len(s.Join) > 0 || s.Founders > 1
}

// tidy drops the blanks that people leave in a list.
func tidy(list []string) []string {
	for i := range list {
		list[i] = strings.TrimSpace(list[i])
	}
	return slices.DeleteFunc(list, func(item string) bool { return item == "" })
}

// isDialable reports whether an address has a port that a node could be listening on.
func isDialable(address string) bool {
	_, port, malformed := net.SplitHostPort(address)
	number, err := strconv.ParseUint(port, 10, 16)
	return malformed == nil && err == nil && number > 0
}

// check refuses settings that cannot work, before anything is created.
func (s *Settings) check() error {
	s.Hubs, s.Join = tidy(append(s.Hubs, strings.Split(os.Getenv("DTS_TASK_HUB_NAMES"), ",")...)), tidy(s.Join)
	var errs []error
	require := func(holds bool, format string, args ...any) {
		if !holds {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	for _, path := range s.Hubs {
		scheduler, hub := catalog.SplitPath(path)
		err := limit.First(catalog.CheckName("scheduler", scheduler), catalog.CheckName("hub", hub))
		require(err == nil, "--hubs: %w", err)
	}
	for _, address := range s.Join {
		require(isDialable(address), "--join takes gossip addresses as HOST:PORT, and %q is not one", address)
	}
	_, _, malformed := net.SplitHostPort(s.Listen)
	require(malformed == nil, "--listen takes HOST:PORT, such as 127.0.0.1:8080, and not %q", s.Listen)
	require(s.DataDir != "", "--data-dir is empty")
	require(s.Name == "" || label.MatchString(s.Name), "--node-name must be up to 63 letters, digits, dots, dashes or underscores")
	require(s.Region == "" || label.MatchString(s.Region), "--region must be up to 63 letters, digits, dots, dashes or underscores")
	require(!s.clustered() || s.PeerListen != "" && s.GossipListen != "" && s.ClusterKeyFile != "",
		"a cluster member needs --peer-listen, --gossip-listen and --cluster-key-file; `perdure keygen` makes a key")
	require(s.Replicas%2 == 1 && s.Replicas <= 7, "--replicas must be 1, 3, 5 or 7, since an even number survives no more failures than one less")
	require(s.Shards <= catalog.MaxShards && s.Founders <= catalog.MaxShards, "--shards and --bootstrap-expect may be at most %d", catalog.MaxShards)
	require(s.WorkerTimeout >= pool.MinWorkerTimeout && s.WorkerTimeout <= pool.MaxWorkerTimeout,
		"--worker-timeout must be from 2s to 24h, and longer than any activity that keeps a worker's only thread busy")
	require(s.ElectionTimeout >= 100*time.Millisecond && s.ElectionTimeout <= 5*time.Second, "--election-timeout must be from 100ms to 5s")
	atLeast := func(flag string, value, least time.Duration, otherwise string) {
		require(value >= least, "--%s must be at least %v, or %s", flag, least, otherwise)
	}
	atLeast("dead-after", s.DeadAfter, max(3*time.Second, 2*s.ElectionTimeout), "a node that only pauses is removed for good")
	atLeast("turn-timeout", s.TurnTimeout, time.Second, "turns are taken back before a worker can answer")
	atLeast("request-timeout", s.RequestTimeout, time.Second, "requests fail at every election")
	// A shard remembers a request for at least this long, whatever its own node's setting is.
	require(s.RequestTimeout <= 2*time.Minute, "--request-timeout may be at most 2m, or a request that a node repeats could take effect twice")
	atLeast("worker-grace", s.WorkerGrace, 100*time.Millisecond, "the activities of a worker that shuts down run twice")
	atLeast("recovery-window", s.RecoveryWindow, time.Second, "no reliable client can recover")
	require(s.MinFreeBytes >= leastFreeBytes, "--min-free-bytes counts bytes and must be at least %d, or the disk can fill with no room left to purge", leastFreeBytes)
	require(s.SnapshotEntries > 0 && s.StoragePerUnit > 0, "--snapshot-entries and --storage-per-cu must be above zero")
	require(s.WorkerMessageBytes >= limit.MessageBytes && s.WorkerMessageBytes <= limit.HistoryBytes,
		"--worker-max-message-bytes must be from %d to %d", limit.MessageBytes, limit.HistoryBytes)
	return errors.Join(errs...)
}
