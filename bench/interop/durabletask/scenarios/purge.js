import assert from "node:assert/strict";
import { it } from "node:test";

import grpc from "@grpc/grpc-js";
import { OrchestrationStatus, PurgeInstanceCriteria } from "@microsoft/durabletask-js";

import { commonCode } from "../code.js";
import { newHub, pb, range } from "../hub.js";
import { lineage } from "./children.js";
import { boundary, fillWithEveryStatus, idsOf } from "./queries.js";

async function purged(hub, target, options) {
  const value = typeof target === "string" ? target : Object.assign(new PurgeInstanceCriteria(), target);
  return (await hub.client.purgeOrchestration(value, options)).deletedInstanceCount;
}

export function purge(deployment) {
  it("purges a finished instance with its history, and no live one", async (t) => {
    const hub = await newHub(t, deployment);
    await fillWithEveryStatus(hub);
    await assert.rejects(purged(hub, "running"), { code: grpc.status.FAILED_PRECONDITION });
    assert.deepEqual([await purged(hub, "completed"), await purged(hub, "completed")], [1, 0]);
    assert.equal(await hub.status("completed"), undefined);
    assert.deepEqual(await hub.client.getOrchestrationHistory("completed"), []);
    assert.deepEqual((await hub.client.listInstanceIds()).values, ["failed", "terminated"]);
    assert.equal(await hub.run("sequence", "a", { instanceId: "completed" }), "a+++");
  });

  it("purges by status and time across shards", async (t) => {
    const hub = await newHub(t, deployment);
    await fillWithEveryStatus(hub);
    const middle = await boundary();
    await Promise.all(range(20).map((n) => hub.run("echo", n)));
    assert.equal(await purged(hub, { createdTimeFrom: middle }), 20);
    assert.equal(await purged(hub, { createdTimeTo: middle, runtimeStatusList: [OrchestrationStatus.FAILED] }), 1);
    assert.equal(await purged(hub, { createdTimeFrom: new Date(0) }), 2);
    assert.deepEqual(await idsOf(hub), ["pending", "running", "suspended"]);
  });

  it("purges a batch, skipping what is live or missing", async (t) => {
    const hub = await newHub(t, deployment);
    await fillWithEveryStatus(hub);
    const batch = new pb.InstanceBatch().setInstanceidsList(["completed", "running", "missing", "failed"]);
    const response = await hub.call("purgeInstances", new pb.PurgeInstancesRequest().setInstancebatch(batch));
    assert.equal(response.getDeletedinstancecount(), 2);
    assert.deepEqual(await idsOf(hub), ["pending", "running", "suspended", "terminated"]);
  });

  it("purges descendants only when asked to", async (t) => {
    const hub = await newHub(t, deployment);
    await hub.work(commonCode({ orchestrators: { lineage } }));
    for (const root of ["alone", "all"]) {
      await hub.start("lineage", 2, { instanceId: root });
      await hub.client.waitForOrchestrationStart(`${root}/c/c`);
      await hub.client.raiseOrchestrationEvent(`${root}/c/c`, "go");
      await hub.output(root);
    }
    assert.deepEqual([await purged(hub, "alone"), await purged(hub, "all", { recursive: true })], [1, 3]);
    assert.deepEqual(await idsOf(hub), ["alone/c", "alone/c/c"]);
  });
}
