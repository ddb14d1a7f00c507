// The official client behind HAProxy, while each node is restarted in turn.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";

import { reserveAddresses } from "../support/ports.js";
import { anyGroup, newInstance, newService, startClient, startHandler } from "../support/pubsub.js";
import { expectOK, newFolder, spawnChild, startCluster, steady } from "../support/server.js";
import { eventually } from "../support/wait.js";

/** Runs a balancer that takes the nodes in turn, and returns its address. */
async function startRoundRobin(t, { nodes }) {
  const { client: address } = await reserveAddresses();
  const file = join(newFolder("haproxy"), "haproxy.cfg");
  const settings = [
    ["global", "maxconn 200"],
    ["defaults", "mode http", "balance roundrobin", "option httpchk GET /readyz/node", "option redispatch 1"],
    ["timeout connect 5s", "timeout check 5s", "timeout client 1h", "timeout server 1h"],
    ["listen web", `bind ${address}`, ...nodes.map((node) => `server ${node.name} ${node.address} check inter 200ms`), ""],
  ];
  writeFileSync(file, settings.flat().join("\n"));
  const child = spawnChild("haproxy", ["-db", "-f", file], { env: { PATH: `${process.env.PATH}:/usr/sbin` }, stdio: "ignore" });
  t.after(() => child.kill("SIGKILL"));
  await eventually("haproxy to be ready", () => expectOK(`http://${address}/readyz`));
  return address;
}

/** Calls `send` with 1, 2, 3 and so on, one call at a time. */
function sendSteadily(send) {
  const flow = { count: 0, stopping: false };
  flow.done = (async () => {
    while (!flow.stopping) {
      await send(flow.count + 1);
      flow.count++;
      await pause(10);
    }
  })();
  return flow;
}

test("a rolling restart loses, doubles and reorders nothing", async (t) => {
  const cluster = await startCluster(...steady);
  t.after(() => cluster.close());
  const instance = await newInstance(t, cluster);
  const balancer = await startRoundRobin(t, cluster);
  const events = [];
  await startHandler(t, instance, { onConnected: () => events.push("connected"), onDisconnected: () => events.push("disconnected") });
  const front = newService(instance.connectionString.replace(cluster.nodes[0].address, balancer));
  const connect = async (token, options) => startClient(t, (await front.getClientAccessToken(token)).url, options);
  const receivers = [];
  for (let n = 0; n < 9; n++) {
    receivers.push(await connect({ groups: ["g"] }));
  }
  const publisher = await connect({ roles: anyGroup }, { messageRetryOptions: { maxRetries: 300, retryDelayInMs: 100 } });
  const stream = await publisher.openGroupStream("g");

  // A call that meets a node as it stops may or may not have been sent, so the application calls one that stays.
  const services = cluster.nodes.map((node) => newService(instance.connectionString.replace(cluster.nodes[0].address, node.address)));
  let service = services[1];
  const flows = {
    service: sendSteadily((n) => service.group("g").sendToAll({ from: "service", n })),
    client: sendSteadily((n) => publisher.sendToGroup("g", { from: "client", n }, "json")),
    stream: sendSteadily((n) => stream.write({ from: "stream", n }, "json")),
  };
  async function goOn() {
    const goals = Object.values(flows).map((flow) => [flow, flow.count + 20]);
    await Promise.race([
      eventually("more sends", () => assert.ok(goals.every(([flow, goal]) => flow.count >= goal))),
      ...Object.values(flows).map(({ done }) => done),
    ]);
  }

  for (const [i, node] of cluster.nodes.entries()) {
    service = services[(i + 1) % 3];
    await goOn();
    await node.stop();
    await cluster.start();
  }
  await goOn();
  for (const flow of Object.values(flows)) {
    flow.stopping = true;
    await flow.done;
  }

  for (const receiver of receivers) {
    for (const [source, { count }] of Object.entries(flows)) {
      const numbers = () => receiver.seen.message.filter(({ data }) => data.from === source).map(({ data }) => data.n);
      await eventually("the last message", () => assert.ok(numbers().includes(count) || receiver.seen.disconnected.length > 0));
      assert.deepEqual(receiver.seen.disconnected, []);
      assert.deepEqual(numbers(), Array.from({ length: count }, (_, n) => n + 1));
    }
  }
  assert.deepEqual(events, Array(10).fill("connected"));
  t.diagnostic(`each of 9 clients got ${receivers[0].seen.message.length} messages`);
});
