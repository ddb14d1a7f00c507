import assert from "node:assert/strict";
import { it } from "node:test";

import { VersionFailureStrategy, VersionMatchStrategy } from "@microsoft/durabletask-js";

import { activities, commonCode, Counter, counter, orchestrators } from "../code.js";
import { newHub, range } from "../hub.js";

const filtered = { workItemFilters: "auto" };

export function routing(deployment) {
  it("gives each worker only what its filters name", async (t) => {
    const hub = await newHub(t, deployment);
    async function* mixed(ctx, n) {
      return [yield ctx.callActivity("step", n), yield ctx.entities.callEntity(counter(n), "add", n)];
    }
    // A worker fails any item that it has no code for.
    await hub.work({ orchestrators: { mixed } }, filtered);
    await hub.work({ activities }, filtered);
    await hub.work({ entities: { Counter } }, filtered);
    assert.deepEqual(await Promise.all(range(12).map((n) => hub.run("mixed", n))), range(12).map((n) => [`${n}+`, n]));
  });

  it("lets work that no worker takes wait, without holding up the rest", async (t) => {
    const hub = await newHub(t, deployment);
    const { callOne, echo, sequence } = orchestrators;
    const unmatched = await Promise.all(range(150).map((n) => hub.start("echo", n)));
    const stuck = await hub.start("callOne", { name: "rare" });
    await hub.work({ orchestrators: { callOne, sequence }, activities }, filtered);
    assert.equal(await hub.run("sequence", "a"), "a+++");
    await hub.client.waitForOrchestrationStart(stuck);
    assert.deepEqual([await hub.status(unmatched[0]), await hub.status(stuck)], ["PENDING", "RUNNING"]);

    await hub.work({ orchestrators: { echo }, activities: { rare: () => "found" } }, filtered);
    assert.equal(await hub.output(stuck), "found");
    assert.deepEqual(await Promise.all(unmatched.map((id) => hub.output(id))), range(150));
  });

  it("routes an orchestration, and its activities, by version", async (t) => {
    const hub = await newHub(t, deployment);
    for (const version of ["1.0", "2.0"]) {
      const versioning = { version, matchStrategy: VersionMatchStrategy.Strict, failureStrategy: VersionFailureStrategy.Fail };
      await hub.work(commonCode({ activities: { whoami: () => version } }), { ...filtered, versioning });
    }
    const future = await hub.start("echo", null, { version: "3.0" });
    const versions = range(12).map((n) => (n % 2 ? "1.0" : "2.0"));
    assert.deepEqual(await Promise.all(versions.map((version) => hub.run("callOne", { name: "whoami" }, { version }))), versions);
    assert.equal(await hub.status(future), "PENDING");
  });

  it("matches names in a filter whatever their case, and reads an empty filter as everything", async (t) => {
    const hub = await newHub(t, deployment);
    await hub.work(commonCode(), { workItemFilters: { orchestrations: [{ name: "ECHO" }] } });
    assert.equal(await hub.run("echo", 1), 1);
    await hub.work(commonCode(), { workItemFilters: {} });
    assert.equal(await hub.run("sequence", "a"), "a+++");
  });
}
