// The official Web PubSub packages, set up for an instance on a lone node or a cluster.
import { once } from "node:events";
import { connect, createServer } from "node:net";

import { WebPubSubServiceClient } from "@azure/web-pubsub";
import { WebPubSubClient } from "@azure/web-pubsub-client";
import { WebPubSubEventHandler } from "@azure/web-pubsub-express";
import express from "express";

import { eventually } from "./wait.js";

export const hub = "Lobby";
export const anyGroup = ["webpubsub.joinLeaveGroup", "webpubsub.sendToGroup"];

const noRetry = { maxRetries: 0 };
let instances = 0;

/** Returns a service client that, unlike the default, does not repeat a failed call. */
export function newService(connectionString) {
  return new WebPubSubServiceClient(connectionString, hub, { allowInsecureConnection: true, retryOptions: noRetry });
}

/** Creates an instance for one test. Its service client and its clients use the nodes in turn. */
export async function newInstance(t, { nodes }) {
  const name = `Chat-${++instances}`;
  const created = JSON.parse(await nodes[0].cli("pubsub", "create", name, "--json"));
  const services = nodes.map((node) => newService(created.connectionString.replace(nodes[0].address, node.address)));
  let calls = 0;
  let clients = 0;
  return {
    ...created,
    get service() {
      return services[calls++ % services.length];
    },
    cli: (...args) => nodes[0].cli(...args.map((arg) => (arg === "NAME" ? name : arg))),
    url: async (token) => (await services[clients++ % services.length].getClientAccessToken(token)).url,
    async connect(token, options) {
      return startClient(t, await this.url(token), options);
    },
  };
}

/** Starts a client that lasts until the test ends, and records what happens to it. */
export async function startClient(t, url, options = {}) {
  const client = new WebPubSubClient(url, {
    autoReconnect: false,
    messageRetryOptions: noRetry,
    // The keep-alive timers would hold the process open after the last test.
    keepAliveIntervalInMs: 0,
    keepAliveTimeoutInMs: 0,
    ...options,
  });
  t.after(() => client.stop());
  const seen = { connected: [], disconnected: [], message: [] };
  client.on("connected", (event) => seen.connected.push(event));
  client.on("disconnected", (event) => seen.disconnected.push(event));
  client.on("group-message", ({ message }) => seen.message.push(message));
  client.on("server-message", ({ message }) => seen.message.push(message));
  /** Takes the oldest "connected", "disconnected" or "message" that has not been taken. */
  const next = (kind = "message") => take(seen[kind], kind);
  await client.start();
  const { connectionId, userId } = await next("connected");
  return Object.assign(client, { id: connectionId, userId, seen, next, nextData: async () => (await next()).data });
}

/** Waits until a list has something, and removes its first item. */
export function take(list, what) {
  return eventually(what, () => {
    if (list.length === 0) {
      throw new Error("none has come");
    }
    return list.shift();
  });
}

/** Runs an express application with the official handler, and makes it the hub's webhook for every event. */
export async function startHandler(t, instance, options) {
  const handler = new WebPubSubEventHandler(hub, options);
  const server = express().use(handler.getMiddleware()).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}${handler.path}`;
  await instance.cli("pubsub", "hub", "set", "NAME", hub, "--url", url, "--system-events", "connect,connected,disconnected");
}

/** A load balancer that sends each connection to the next node. `cut` drops those that it carries. */
export async function startBalancer(t, { nodes }) {
  const sockets = new Set();
  const cut = () => sockets.forEach((socket) => socket.destroy());
  let connections = 0;
  const server = createServer((near) => {
    const { hostname, port } = new URL(nodes[connections++ % nodes.length].url);
    const far = connect(Number(port), hostname);
    for (const [from, to] of [[near, far], [far, near]]) {
      sockets.add(from);
      from.on("error", () => to.destroy()).pipe(to);
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close() && cut());
  return { cut, front: (url) => url.replace(/127\.0\.0\.1:\d+/, `127.0.0.1:${server.address().port}`) };
}
