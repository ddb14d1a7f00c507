package main

import (
	"context"
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// Restate's default of 24 is for machines with many cores. On few, one partition makes the fullest batches.
var partitions = flag.Int("partitions", 1, "Restate's partitions")

// restateSettings are options from docs.restate.dev/references/server-config.
var restateSettings = []string{
	// The default, and the terms of the race: the log is on disk before a write is answered.
	"RESTATE_LOG_SERVER__ROCKSDB_DISABLE_WAL_FSYNC=false",
	// The reference says that a larger batch gives more throughput. The default is 32.
	"RESTATE_WORKER__MAX_COMMAND_BATCH_SIZE=256",
	// Nothing is spent on statistics or logs.
	"RESTATE_ROCKSDB_DISABLE_STATISTICS=true", "RESTATE_ROCKSDB_PERF_LEVEL=disable", "RESTATE_DISABLE_PROMETHEUS=true", "RESTATE_LOG_FILTER=error",
	// Compression between nodes trades CPU for bandwidth, of which loopback has plenty.
	"RESTATE_NETWORKING__DISABLE_COMPRESSION=true",
	"RESTATE_DISABLE_TELEMETRY=true", "RESTATE_LISTEN_MODE=tcp",
}

type restateNode struct {
	fabric, admin, ingress string
	server                 *server // Nil until it has started.
}

type restateCluster []*restateNode

func newRestateCluster(ctx context.Context, nodes int) (cluster restateCluster, err error) {
	addresses, err := freeAddresses(ctx, 3*nodes)
	for three := range slices.Chunk(addresses, 3) {
		cluster = append(cluster, &restateNode{fabric: three[0], admin: three[1], ingress: three[2]})
	}
	return cluster, err
}

// start follows docs.restate.dev/server/deploy/cluster: one node provisions the cluster, and three nodes keep two copies,
// which is the least that survives the loss of one.
func (c restateCluster) start(ctx context.Context, dir string) error {
	members := make([]string, len(c))
	for i, node := range c {
		members[i] = `"http://` + node.fabric + `"`
	}
	for i, node := range c {
		cmd := exec.CommandContext(ctx, *restatePath, "--no-logo")
		cmd.Env = slices.Concat(cmd.Environ(), restateSettings, []string{
			fmt.Sprint("RESTATE_NODE_NAME=n", i+1),
			fmt.Sprint("RESTATE_AUTO_PROVISION=", i == 0),
			fmt.Sprint("RESTATE_DEFAULT_NUM_PARTITIONS=", *partitions),
			fmt.Sprint("RESTATE_DEFAULT_REPLICATION=", len(c)/2+1),
			"RESTATE_METADATA_CLIENT__ADDRESSES=[" + strings.Join(members, ",") + "]",
			"RESTATE_BIND_ADDRESS=" + node.fabric,
			"RESTATE_ADVERTISED_ADDRESS=http://" + node.fabric,
			"RESTATE_ADMIN__BIND_ADDRESS=" + node.admin,
			"RESTATE_INGRESS__BIND_ADDRESS=" + node.ingress,
		})
		started, err := start(dir, cmd)
		if err != nil {
			return err
		}
		node.server = started
	}
	return nil
}

func (c restateCluster) stop() {
	for _, node := range c {
		if node.server != nil {
			node.server.stop()
		}
	}
}

func (c restateCluster) cpu() (total time.Duration) {
	for _, node := range c {
		total += node.server.cpu()
	}
	return total
}
