// Real perdure processes on loopback. A test file starts what it needs and closes it at the end:
//
//   const node = await startNode("--shards", "4");
//   after(() => node.close());
//
// Closing fails if a server panicked or exited unasked. No server outlives the test's process, and the logs of a
// failed run stay on disk.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { get as getHttp } from "node:http";
import { get as getHttps } from "node:https";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";

import { reserveAddresses } from "./ports.js";
import { eventually, patienceMs } from "./wait.js";

const binary = resolve(process.env.PERDURE_BIN ?? join(import.meta.dirname, "../../../bin/perdure"));

// Leaves out the settings that a developer may have exported for a node of their own.
const environment = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(PERDURE|DTS|OTEL)_/.test(name)));

/**
 * Flags for a cluster whose tests count deliveries. By default, a node that stalls for a second or two loses its
 * leaderships and its workers' items. With these it may stall for three. A killed node is still noticed at once.
 */
export const steady = ["--election-timeout", "4s", "--request-timeout", "1m"];

const children = new Set();
const scratch = mkdtempSync(join(tmpdir(), "perdure-interop-"));

process.on("exit", () => {
  children.forEach((child) => child.kill("SIGKILL"));
  if (process.exitCode) {
    console.error(`The servers' logs are in ${scratch}`);
  } else {
    rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
  }
});
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => process.exit(1));
}

/** Runs a perdure command to its end and returns its standard output. A rejection carries its standard error. */
export async function cli(...args) {
  return (await promisify(execFile)(binary, args, { env: environment, timeout: patienceMs })).stdout;
}

/** Makes a folder that lasts as long as the servers' logs. */
export function newFolder(name) {
  return mkdtempSync(join(scratch, `${name}-`));
}

/** Starts a process that cannot outlive this one. */
export function spawnChild(command, args, options) {
  const child = spawn(command, args, options);
  children.add(child);
  child.once("exit", () => children.delete(child));
  return child;
}

/** Saves the output of `perdure keygen` and returns the file's path. */
export async function newKeyFile() {
  const path = join(newFolder("key"), "key");
  writeFileSync(path, await cli("keygen"), { mode: 0o600 });
  return path;
}

/** Fails unless a GET answers 200. For https, `certFile` holds the one issuer to trust. */
export async function expectOK(url, certFile) {
  const options = { agent: false, signal: AbortSignal.timeout(patienceMs) };
  const request = certFile ? getHttps(url, { ...options, ca: readFileSync(certFile) }) : getHttp(url, options);
  const response = await new Promise((answered, failed) => request.once("response", answered).on("error", failed));
  const body = await text(response);
  assert.equal(response.statusCode, 200, body);
}

/** Starts a lone node and waits until it is ready. */
export function startNode(...flags) {
  return startNodeWith({}, ...flags);
}

/** Does the same, with extra environment variables. */
export async function startNodeWith(env, ...flags) {
  const node = new Node("n1", await reserveAddresses(), flags);
  node.env = env;
  await node.start();
  return node;
}

/** Starts three founders, each with the flags, and waits until they have settled. */
export async function startCluster(...flags) {
  const cluster = await newCluster(...flags);
  await cluster.start();
  return cluster;
}

/** Prepares three founders and does not start them. */
export async function newCluster(...flags) {
  const members = [await reserveAddresses(), await reserveAddresses(), await reserveAddresses()];
  const seeds = members.map(({ gossip }) => gossip).join();
  const shared = ["--join", seeds, "--bootstrap-expect", "3", "--cluster-key-file", await newKeyFile(), ...flags];
  return new Cluster(
    members.map((own, i) => new Node(`n${i + 1}`, own, ["--peer-listen", own.peer, "--gossip-listen", own.gossip, ...shared])),
  );
}

/** One `perdure serve` and its data, through any number of restarts. */
class Node {
  /** Passed after a command's own arguments by `cli`: `--token` goes here when the node wants one. */
  cliFlags = [];
  env = {};
  #dir;
  #child;
  /** The node's certificate, which is its own issuer. It is undefined without TLS. */
  #certFile;

  constructor(name, addresses, flags) {
    this.name = name;
    /** The HOST:PORT that clients use. */
    this.address = addresses.client;
    this.#certFile = flags.find((_, i) => flags[i - 1] === "--tls-cert");
    /** The endpoint, with no trailing slash. */
    this.url = `${this.#certFile ? "https" : "http"}://${this.address}`;
    /** A change takes effect at the next start. */
    this.flags = flags;
    this.#dir = newFolder(name);
  }

  /** Lets a lone node stand in for a cluster. */
  get nodes() {
    return [this];
  }

  get running() {
    return children.has(this.#child);
  }

  /** What all its runs have printed. */
  get log() {
    return readFileSync(join(this.#dir, "log"), "utf8");
  }

  /** Starts the process and waits until it is ready, or until another probe answers. */
  async start(probe = "/readyz") {
    assert.equal(this.#child, undefined, `${this.name} was started twice`);
    const args = ["serve", "--node-name", this.name, "--data-dir", join(this.#dir, "data"), "--listen", this.address];
    const log = openSync(join(this.#dir, "log"), "a");
    const child = spawnChild(binary, [...args, ...this.flags], { env: { ...environment, ...this.env }, stdio: ["ignore", log, log] });
    closeSync(log);
    await once(child, "spawn");
    this.#child = child;
    await eventually(`${this.name} to be ready`, async () => {
      if (this.running) {
        await expectOK(this.url + probe, this.#certFile);
      }
    });
    assert.ok(this.running, `${this.name} exited before it was ready:\n${this.log}`);
  }

  /** Ends the node with SIGKILL. */
  async kill() {
    await this.#end("SIGKILL");
  }

  /** Stops the process where it is, with its connections open. Returns the function that lets it go on. */
  freeze() {
    this.#child.kill("SIGSTOP");
    return () => this.#child?.kill("SIGCONT");
  }

  /** Sends SIGTERM and expects a clean exit. */
  async stop() {
    assert.equal(await this.#end("SIGTERM"), 0, `${this.name} did not stop cleanly`);
  }

  /** Runs a perdure command against this node. */
  cli(...args) {
    const trust = this.#certFile ? ["--ca-file", this.#certFile] : [];
    return cli(...args, "--endpoint", this.url, ...trust, ...this.cliFlags);
  }

  /** The node's view of its cluster. */
  async status() {
    return JSON.parse(await this.cli("status", "--json"));
  }

  async close() {
    if (this.#child) {
      await this.kill();
    }
    assert.doesNotMatch(this.log, /^(panic: |fatal error: |WARNING: DATA RACE)|http2?: panic/m);
  }

  async #end(signal) {
    assert.ok(this.running, `${this.name} had exited by itself:\n${this.log.slice(-4000)}`);
    const exited = once(this.#child, "exit", { signal: AbortSignal.timeout(patienceMs) });
    this.#child.kill(signal);
    const [status] = await exited;
    this.#child = undefined;
    return status;
  }
}

class Cluster {
  constructor(nodes) {
    this.nodes = nodes;
  }

  /** Starts every node that is not running, and waits until nothing is missing or left to move. */
  async start() {
    await Promise.all(this.nodes.filter((node) => !node.running).map((node) => node.start()));
    await eventually("the cluster to settle", async () => {
      const status = await this.nodes[0].status();
      assert.deepEqual(status.problems ?? [], []);
      assert.ok(status.settled && status.nodes.length === this.nodes.length, JSON.stringify(status));
    });
  }

  async close() {
    await Promise.all(this.nodes.map((node) => node.close()));
  }
}
