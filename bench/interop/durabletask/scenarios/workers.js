import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { it } from "node:test";

import { NoOpLogger, VersionFailureStrategy, VersionMatchStrategy, whenAll } from "@microsoft/durabletask-js";

import { eventually, newGate } from "../../support/wait.js";
import { commonCode, orchestrators } from "../code.js";
import { newHub, pb, range } from "../hub.js";

export function workers(deployment) {
  it("pings an idle worker", async (t) => {
    const hub = await newHub(t, deployment);
    const items = hub.listen(new pb.GetWorkItemsRequest());
    await eventually("a ping", () => assert.ok(items[0].hasHealthping()));
  });

  it("hands a worker no more than it asked for, from every shard, and counts only the first result", async (t) => {
    const hub = await newHub(t, deployment);
    async function* pair(ctx) {
      return yield whenAll(range(2).map(() => ctx.callActivity("manual")));
    }
    await hub.work({ orchestrators: { pair } }, { workItemFilters: "auto" });
    const ids = await Promise.all(range(6).map(() => hub.start("pair")));
    await Promise.all(ids.map((id) => hub.client.waitForOrchestrationStart(id)));

    const filters = new pb.WorkItemFilters().setActivitiesList([new pb.ActivityFilter().setName("manual")]);
    const items = hub.listen(new pb.GetWorkItemsRequest().setMaxconcurrentactivityworkitems(2).setWorkitemfilters(filters));
    const handouts = () => items.filter((item) => item.hasActivityrequest());
    const complete = (item, failure) => {
      const request = item.getActivityrequest();
      const response = new pb.ActivityResponse().setCompletiontoken(item.getCompletiontoken()).setFailuredetails(failure);
      response.setInstanceid(request.getOrchestrationinstance().getInstanceid()).setTaskid(request.getTaskid());
      return hub.call("completeActivityTask", response);
    };
    for (const done of range(12)) {
      const allowed = Math.min(done + 2, 12);
      await eventually("a handout", () => assert.ok(handouts().length >= allowed));
      assert.equal(handouts().length, allowed);
      await complete(handouts()[done]);
      await complete(handouts()[done], new pb.TaskFailureDetails().setErrormessage("a second result"));
    }
    await Promise.all(ids.map((id) => hub.output(id)));
    assert.equal(new Set(handouts().map((item) => item.getCompletiontoken())).size, 12);
  });

  it("backs off from a worker that abandons an item, and gives it to one that can run it", async (t) => {
    const hub = await newHub(t, deployment);
    const refusals = [];
    const logger = new NoOpLogger();
    logger.logEvent = (level, event, message) => message.includes("Abandoning") && refusals.push(performance.now());
    const versioning = { version: "1", matchStrategy: VersionMatchStrategy.Strict, failureStrategy: VersionFailureStrategy.Reject };
    await hub.work(commonCode(), { versioning, logger });
    const id = await hub.start("echo", "new", { version: "2" });
    await eventually("three refusals", () => assert.ok(refusals.length >= 3));
    assert.ok(refusals[2] - refusals[0] >= 500, `offered three times within ${refusals[2] - refusals[0]} ms`);
    assert.ok((await hub.awaitWait(id, "BACK_OFF")).attempts >= 2);
    await hub.work(commonCode(), { versioning: { ...versioning, version: "2" } });
    assert.equal(await hub.output(id), "new");
  });

  it("gives an activity to another worker when its worker dies", async (t) => {
    const hub = await newHub(t, deployment);
    const id = await hub.start("callOne", { name: "fatal" });
    const doomed = spawn(process.execPath, [join(import.meta.dirname, "doomed-worker.js"), hub.workerNode.address, hub.name]);
    t.after(() => doomed.kill("SIGKILL"));
    assert.deepEqual(await once(doomed, "exit"), [null, "SIGKILL"]);
    await hub.work(commonCode({ activities: { fatal: () => "survived" } }));
    assert.equal(await hub.output(id), "survived");
    assert.equal((await hub.events(id, "TaskCompleted")).length, 1);
  });

  it("takes the result of a worker that closed its stream to shut down", async (t) => {
    const hub = await newHub(t, deployment);
    const [began, finish] = [newGate(), newGate()];
    const slow = () => {
      began.open();
      return finish.opened;
    };
    const leaving = await hub.work({ orchestrators, activities: { slow } });
    const id = await hub.start("callOne", { name: "slow" });
    await began.opened;
    const stopped = leaving.stop();
    let repeats = 0;
    await hub.work(commonCode({ activities: { slow: () => ++repeats } }));
    assert.equal(await hub.run("echo", "the other worker is idle"), "the other worker is idle");
    finish.open("first");
    await stopped;
    assert.equal(await hub.output(id), "first");
    assert.equal(repeats, 0);
  });
}
