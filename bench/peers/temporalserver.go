package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// temporalConfig follows config/development-postgres12.yaml in Temporal's repository, with no metrics or archival.
// Its arguments are PostgreSQL's address and password, and the frontend's address. The services are added to its end.
const temporalConfig = `
log: {stdout: true, level: error}
persistence:
  defaultStore: main
  visibilityStore: visibility
  numHistoryShards: 32 # A shard writes one change at a time, so the sample's 4 would hold it back.
  datastores:
    main:
      sql: {pluginName: postgres12, databaseName: temporal, connectProtocol: tcp, connectAddr: %[1]q, user: bench, password: %[2]q, maxConns: 16, maxIdleConns: 16}
    visibility:
      sql: {pluginName: postgres12, databaseName: visibility, connectProtocol: tcp, connectAddr: %[1]q, user: bench, password: %[2]q, maxConns: 4, maxIdleConns: 4}
global:
  membership: {maxJoinDuration: 30s, broadcastAddress: 127.0.0.1}
clusterMetadata:
  failoverVersionIncrement: 10
  masterClusterName: active
  currentClusterName: active
  clusterInformation:
    active: {enabled: true, initialFailoverVersion: 1, rpcName: frontend, rpcAddress: %[3]q}
dynamicConfigClient: {filepath: dynamic.yaml, pollInterval: 1h}
services:
`

// temporalDynamicConfig has keys from Temporal's dynamic configuration reference. No rate limit is to be reached,
// and one worker needs one partition of a task queue.
const temporalDynamicConfig = `
system.enableActivityEagerExecution: [{value: true}]
matching.numTaskqueueReadPartitions: [{value: 1}]
matching.numTaskqueueWritePartitions: [{value: 1}]
frontend.rps: [{value: 100000}]
frontend.namespaceRPS: [{value: 100000}]
frontend.namespaceCount: [{value: 100000}]
history.rps: [{value: 100000}]
history.persistenceMaxQPS: [{value: 100000}]
matching.rps: [{value: 100000}]
frontend.enableServerVersionCheck: [{value: false}]
`

// startTemporal runs all services in one process, and returns it with its frontend's address.
func startTemporal(ctx context.Context, dir string, postgres *postgres) (*server, string, error) {
	for _, database := range []string{"temporal", "visibility"} {
		if err := createTemporalDatabase(ctx, dir, postgres, database); err != nil {
			return nil, "", err
		}
	}
	services := []string{"frontend", "history", "matching", "worker"}
	addresses, err := freeAddresses(ctx, 2*len(services))
	if err != nil {
		return nil, "", err
	}
	config := fmt.Appendf(nil, temporalConfig, postgres.address, postgres.password, addresses[0])
	for i, service := range services {
		_, grpcPort, _ := net.SplitHostPort(addresses[2*i])
		_, membershipPort, _ := net.SplitHostPort(addresses[2*i+1])
		config = fmt.Appendf(config, "  %s: {rpc: {grpcPort: %s, membershipPort: %s, bindOnLocalHost: true}}\n", service, grpcPort, membershipPort)
	}
	err = errors.Join(
		os.WriteFile(filepath.Join(dir, "temporal.yaml"), config, 0o600),
		os.WriteFile(filepath.Join(dir, "dynamic.yaml"), []byte(temporalDynamicConfig), 0o600),
	)
	if err != nil {
		return nil, "", err
	}
	s, err := start(dir, exec.CommandContext(ctx, *temporalPath, "--config-file", "temporal.yaml", "--allow-no-auth", "start"))
	return s, addresses[0], err
}

// createTemporalDatabase loads the schema of the same name.
func createTemporalDatabase(ctx context.Context, dir string, postgres *postgres, database string) error {
	host, port, _ := net.SplitHostPort(postgres.address)
	connect := []string{"--plugin", "postgres12", "--endpoint", host, "--port", port, "--user", "bench", "--database", database}
	for _, command := range [][]string{
		{"create-database"},
		{"setup-schema", "--version", "0.0"},
		{"update-schema", "--schema-name", "postgresql/v12/" + database},
	} {
		cmd := exec.CommandContext(ctx, filepath.Join(filepath.Dir(*temporalPath), "temporal-sql-tool"), slices.Concat(connect, command)...)
		cmd.Env = append(cmd.Environ(), "SQL_PASSWORD="+postgres.password)
		if err := runToEnd(dir, cmd); err != nil {
			return err
		}
	}
	return nil
}
