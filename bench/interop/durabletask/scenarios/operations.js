// The recipes of docs/operations.md that depend on what an SDK sends.
import assert from "node:assert/strict";
import { it } from "node:test";

import { newHub } from "../hub.js";

export function operations(deployment) {
  it("finds an instance by the error of the step that failed it, and not by one that it caught", async (t) => {
    const hub = await newHub(t, deployment);
    class CardDeclined extends Error {
      name = "CardDeclined";
    }
    function charge() {
      throw new CardDeclined("no funds");
    }
    async function* pay(ctx, catches) {
      try {
        yield ctx.callActivity("charge");
      } catch (error) {
        yield ctx.callActivity("release");
        throw catches ? new RangeError("a bug") : error;
      }
    }
    await hub.work({ orchestrators: { pay }, activities: { charge, release: () => null } });
    const [declined, buggy] = [await hub.start("pay", false), await hub.start("pay", true)];
    await Promise.all([hub.ended(declined, "FAILED"), hub.ended(buggy, "FAILED")]);
    const list = JSON.parse(await hub.cli("instance", "list", "--error-type", "CardDeclined", "--json"));
    assert.deepEqual(list.instances.map((instance) => instance.instanceId), [declined]);
    assert.match(await hub.cli("instance", "count", "--by", "error-type"), /CardDeclined +1\nRangeError +1/);
  });

  it("runs changed code by version beside the instances that are in flight", async (t) => {
    const hub = await newHub(t, deployment);
    const activities = { checkFraud: () => "checked", charge: () => "charged" };
    async function* before(ctx) {
      const charged = yield ctx.callActivity("charge");
      yield ctx.waitForExternalEvent("go");
      return [charged];
    }
    async function* after(ctx) {
      const steps = ctx.version === "2" ? [yield ctx.callActivity("checkFraud")] : [];
      steps.push(yield ctx.callActivity("charge"));
      yield ctx.waitForExternalEvent("go");
      return steps;
    }
    const inFlight = () => hub.cli("instance", "count", "--name", "ship", "--unversioned", "--status", "pending,running,suspended");
    const oldWorker = await hub.work({ orchestrators: { ship: before }, activities });
    const old = await hub.start("ship");
    await hub.awaitWait(old, "EVENT");
    await oldWorker.stop();

    await hub.work({ orchestrators: { ship: after }, activities });
    const fresh = await hub.start("ship", null, { version: "2" });
    assert.equal((await inFlight()).trim(), "1");
    await Promise.all([old, fresh].map((id) => hub.client.raiseOrchestrationEvent(id, "go")));
    assert.deepEqual([await hub.output(old), await hub.output(fresh)], [["charged"], ["checked", "charged"]]);
    assert.equal((await inFlight()).trim(), "0");
  });
}
