import assert from "node:assert/strict";
import { it } from "node:test";

import { whenAll } from "@microsoft/durabletask-js";

import { commonCode } from "../code.js";
import { newHub } from "../hub.js";

/** Code with an activity, "fragile", that fails for the input "bad" until it is mended. */
function fragileCode(orchestrators) {
  const runs = [];
  let broken = true;
  const fragile = (ctx, input) => {
    runs.push(input);
    assert.ok(!broken || input !== "bad", "out of order");
    return input;
  };
  return { code: commonCode({ orchestrators, activities: { fragile } }), runs, mend: () => (broken = false) };
}

export function reruns(deployment) {
  it("rewinds as often as it takes, and repeats only what failed", async (t) => {
    const hub = await newHub(t, deployment);
    async function* steps(ctx) {
      return [yield ctx.callActivity("fragile", "good"), yield ctx.callActivity("fragile", "bad")];
    }
    const { code, runs, mend } = fragileCode({ steps });
    await hub.work(code);
    const id = await hub.start("steps");
    await hub.ended(id, "FAILED");
    await hub.client.rewindInstance(id, "too soon");
    await hub.ended(id, "FAILED");
    mend();
    await hub.client.rewindInstance(id, "mended");
    assert.deepEqual(await hub.output(id), ["good", "bad"]);
    assert.deepEqual(runs, ["good", "bad", "bad", "bad"]);
    assert.equal((await hub.client.getOrchestrationState(id)).failureDetails, undefined);
  });

  for (const purged of [false, true]) {
    it(`rewinds through a failed child${purged ? " that was purged" : ""}, and leaves the others`, async (t) => {
      const hub = await newHub(t, deployment);
      async function* family(ctx) {
        const child = (input) => ctx.callSubOrchestrator("callOne", { name: "fragile", input }, { instanceId: input });
        return [yield child("good"), ...(yield whenAll([child("bad")]))];
      }
      const { code, runs, mend } = fragileCode({ family });
      await hub.work(code);
      const id = await hub.start("callChild", { name: "family" });
      await hub.ended(id, "FAILED");
      if (purged) {
        assert.equal((await hub.client.purgeOrchestration("bad")).deletedInstanceCount, 1);
      }
      mend();
      await hub.client.rewindInstance(id, "mended");
      assert.deepEqual(await hub.output(id), ["good", "bad"]);
      assert.deepEqual(runs, ["good", "bad", "bad"]);
    });
  }

  it("rewinds a fan-out in which some branches failed", async (t) => {
    const hub = await newHub(t, deployment);
    async function* branches(ctx, inputs) {
      return yield whenAll(inputs.map((input) => ctx.callActivity("fragile", input)));
    }
    const { code, mend } = fragileCode({ branches });
    await hub.work(code);
    const inputs = ["a", "bad", "b", "bad", "c"];
    const id = await hub.start("branches", inputs);
    await hub.ended(id, "FAILED");
    mend();
    await hub.client.rewindInstance(id, "mended");
    assert.deepEqual(await hub.output(id), inputs);
  });

  it("rewinds only an instance that has failed", async (t) => {
    const hub = await newHub(t, deployment);
    await hub.work(commonCode());
    await hub.run("echo", 1, { instanceId: "done" });
    await assert.rejects(hub.client.rewindInstance("done", ""), /completed/i);
    await assert.rejects(hub.client.rewindInstance("missing", ""), /was not found/);
    assert.equal(await hub.output("done"), 1);
  });

  it("restarts a finished instance under its id, with its input, version and tags", async (t) => {
    const hub = await newHub(t, deployment);
    let runs = 0;
    async function* counted(ctx, input) {
      return [input, ctx.version, yield ctx.callActivity("count")];
    }
    await hub.work({ orchestrators: { counted }, activities: { count: () => ++runs } });
    assert.deepEqual(await hub.run("counted", "in", { instanceId: "one", version: "3", tags: { a: "b" } }), ["in", "3", 1]);
    assert.equal(await hub.client.restartOrchestration("one"), "one");
    assert.deepEqual(await hub.output("one"), ["in", "3", 2]);
    assert.deepEqual((await hub.client.getOrchestrationState("one")).tags, { a: "b" });
  });

  it("restarts a live instance only under a new id", async (t) => {
    const hub = await newHub(t, deployment);
    await hub.work(commonCode());
    const id = await hub.start("awaitGo");
    await hub.client.waitForOrchestrationStart(id);
    await assert.rejects(hub.client.restartOrchestration(id), /cannot be restarted/);
    await assert.rejects(hub.client.restartOrchestration("missing", true), /was not found/);
    const copy = await hub.client.restartOrchestration(id, true);
    await hub.client.raiseOrchestrationEvent(copy, "go", "copy");
    assert.equal(await hub.output(copy), "copy");
    assert.equal(await hub.status(id), "RUNNING");
  });
}
