// The official Durable Task SDK, set up as its Azure add-on sets it up for a connection string.
import assert from "node:assert/strict";

import grpc from "@grpc/grpc-js";
import { NoOpLogger, OrchestrationStatus, TaskHubGrpcClient, TaskHubGrpcWorker } from "@microsoft/durabletask-js";

// By default all the channels of a process share a connection that takes in 64 KiB for each turn of the event loop.
// With many tests on a busy machine, one large message would then hold up all the others.
const channelOptions = { "grpc.use_local_subchannel_pool": 1, "grpc-node.flow_control_window": 4 << 20 };

/**
 * Options for the SDK's client or worker. Unlike the add-on they turn no retries on, so a test sees every error.
 * `headers` adds metadata, such as `authorization`.
 */
export function sdkOptions(node, hub, headers = {}) {
  const all = { taskhub: hub, "x-user-agent": "durabletask-js/0.4.0 (interop)", ...headers };
  const metadataGenerator = async () => toMetadata(all);
  return { hostAddress: node.address, options: channelOptions, logger: new NoOpLogger(), metadataGenerator };
}

function toMetadata(headers) {
  const metadata = new grpc.Metadata();
  Object.entries(headers).forEach(([name, value]) => metadata.set(name, value));
  return metadata;
}

// The SDK sleeps for a second in each stop, so those of one test stop side by side.
const stops = new WeakMap();

function stopAfter(t, stop) {
  if (!stops.has(t)) {
    stops.set(t, []);
    t.after(() => Promise.all(stops.get(t).map((each) => each())));
  }
  stops.get(t).push(stop);
}

/** Returns a client that lasts until the test ends. */
export function newClient(t, options) {
  const client = new TaskHubGrpcClient(options);
  stopAfter(t, () => client.stop());
  return client;
}

/**
 * Runs a worker until the test ends or its `stop` is called.
 * `orchestrators`, `activities` and `entities` each map names to functions, or to classes for entities.
 */
export async function startWorker(t, options, { orchestrators = {}, activities = {}, entities = {} }) {
  const worker = new TaskHubGrpcWorker({ shutdownTimeoutMs: 10_000, ...options });
  Object.entries(orchestrators).forEach(([name, run]) => worker.addNamedOrchestrator(name, run));
  Object.entries(activities).forEach(([name, run]) => worker.addNamedActivity(name, run));
  Object.entries(entities).forEach(([name, Entity]) => worker.addNamedEntity(name, () => new Entity()));
  await worker.start();
  let stopped;
  const stop = () => (stopped ??= worker.stop());
  stopAfter(t, stop);
  return { stop };
}

/** Waits for an instance to complete, and returns its decoded output. */
export async function outputOf(client, id) {
  const state = await client.waitForOrchestrationCompletion(id);
  assert.equal(OrchestrationStatus[state.runtimeStatus], "COMPLETED", state.failureDetails?.message);
  return state.serializedOutput ? JSON.parse(state.serializedOutput) : undefined;
}
