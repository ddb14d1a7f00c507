import assert from "node:assert/strict";
import { it } from "node:test";

import grpc from "@grpc/grpc-js";

import { commonCode, counter } from "../code.js";
import { Hub, newHub, pb } from "../hub.js";
import { idsOf } from "./queries.js";

export function hubs(deployment) {
  it("keeps the instances, entities and workers of two hubs apart", async (t) => {
    const [served, idle] = [await newHub(t, deployment), await newHub(t, deployment)];
    await idle.start("echo", "idle", { instanceId: "same" });
    await idle.client.signalEntity(counter("same"), "add", 1);
    await served.work(commonCode());
    await served.client.signalEntity(counter("same"), "add", 2);
    assert.equal(await served.run("echo", "served", { instanceId: "same" }), "served");
    await served.run("echo", null, { instanceId: "own" });
    await served.awaitState(counter("same"), 2);
    await idle.awaitWait("same", "NO_WORKER");
    assert.deepEqual(await idsOf(idle), ["same"]);
    assert.equal(await idle.client.getEntity(counter("same")), undefined);
  });

  it("refuses an unknown hub and says how to create it", async (t) => {
    const hub = new Hub(t, "no-such-hub", deployment.nodes[0]);
    await assert.rejects(hub.start("echo"), { code: grpc.status.NOT_FOUND, details: /no-such-hub.*perdure hub create/s });
  });

  it("shows nothing of a deleted hub in a new one of the same name", async (t) => {
    const hub = await newHub(t, deployment);
    await hub.start("echo", "old", { instanceId: "one" });
    await hub.call("deleteTaskHub", new pb.DeleteTaskHubRequest());
    await assert.rejects(hub.status("one"), { code: grpc.status.NOT_FOUND });
    await hub.call("createTaskHub", new pb.CreateTaskHubRequest());
    assert.deepEqual(await idsOf(hub), []);
    await hub.work(commonCode());
    assert.equal(await hub.run("echo", "new", { instanceId: "one" }), "new");
  });
}
