import assert from "node:assert/strict";
import { it } from "node:test";

import { RetryPolicy, whenAll, whenAny } from "@microsoft/durabletask-js";

import { commonCode } from "../code.js";
import { newHub, range } from "../hub.js";

export function orchestrations(deployment) {
  it("reports an instance from its start to its end", async (t) => {
    const hub = await newHub(t, deployment);
    const tags = { team: "billing", note: "naïve ☃" };
    assert.equal(await hub.client.getOrchestrationState("order"), undefined);
    await hub.start("report", { n: 1 }, { instanceId: "order", tags, version: "2.1" });
    assert.equal(await hub.status("order"), "PENDING");

    async function* report(ctx) {
      ctx.setCustomStatus("waiting");
      yield ctx.waitForExternalEvent("go");
      ctx.setCustomStatus({ done: true });
      return ctx.version;
    }
    await hub.work({ orchestrators: { report } });
    const started = await hub.client.waitForOrchestrationStart("order", true);
    assert.equal(started.serializedCustomStatus, '"waiting"');
    assert.equal(await hub.status("order"), "RUNNING");

    await hub.client.raiseOrchestrationEvent("order", "go");
    const state = await hub.ended("order", "COMPLETED");
    assert.deepEqual(
      [state.name, state.serializedInput, state.serializedOutput, state.serializedCustomStatus, state.tags],
      ["report", '{"n":1}', '"2.1"', '{"done":true}', tags],
    );
    assert.ok(state.createdAt > new Date(0) && state.lastUpdatedAt >= state.createdAt);
    const bare = await hub.client.getOrchestrationState("order", false);
    assert.deepEqual([bare.serializedInput, bare.serializedOutput, bare.serializedCustomStatus], [undefined, undefined, undefined]);
  });

  it("answers a wait that began before the instance existed", async (t) => {
    const hub = await newHub(t, deployment);
    const output = hub.output("later");
    await hub.work(commonCode());
    assert.equal(await hub.run("sequence", "a"), "a+++");
    await hub.start("sequence", "b", { instanceId: "later" });
    assert.equal(await output, "b+++");
  });

  it("fans out and in, and runs each activity once", async (t) => {
    const hub = await newHub(t, deployment);
    const ran = [];
    async function* squares(ctx, count) {
      return yield whenAll(range(count).map((n) => ctx.callActivity("square", n)));
    }
    const square = (ctx, n) => ran.push(n) && n * n;
    await hub.work({ orchestrators: { squares }, activities: { square } });
    assert.deepEqual(await hub.run("squares", 150), range(150).map((n) => n * n));
    assert.deepEqual(ran.toSorted((a, b) => a - b), range(150));
  });

  it("keeps an orchestrator's failure with its type and stack", async (t) => {
    const hub = await newHub(t, deployment);
    await hub.work(commonCode());
    const { failureDetails } = await hub.ended(await hub.start("fail", "too far"), "FAILED");
    assert.deepEqual([failureDetails.errorType, failureDetails.message], ["RangeError", "too far"]);
    assert.match(failureDetails.stackTrace, /code\.js/);
  });

  it("retries an activity by its policy, and then gives up", async (t) => {
    const hub = await newHub(t, deployment);
    let attempts = 0;
    const flaky = () => {
      if (++attempts < 6) {
        throw new TypeError(`attempt ${attempts}`);
      }
      return attempts;
    };
    async function* persist(ctx) {
      const retry = new RetryPolicy({ maxNumberOfAttempts: 3, firstRetryIntervalInMilliseconds: 10 });
      try {
        return yield ctx.callActivity("flaky", null, { retry });
      } catch ({ details }) {
        return `${details.errorType}: ${details.message}`;
      }
    }
    await hub.work({ orchestrators: { persist }, activities: { flaky } });
    assert.equal(await hub.run("persist"), "TypeError: attempt 3");
    assert.equal(await hub.run("persist"), 6);
  });

  it("fires timers in order and never early", async (t) => {
    const hub = await newHub(t, deployment);
    async function* sleeper(ctx) {
      const due = new Date(ctx.currentUtcDateTime.getTime() + 300);
      const [nextYear, soon] = [ctx.createTimer(365 * 86_400), ctx.createTimer(due)];
      const first = yield whenAny([nextYear, soon]);
      return { soonWon: first === soon, due, woke: ctx.currentUtcDateTime, wall: yield ctx.callActivity("now") };
    }
    await hub.work({ orchestrators: { sleeper }, activities: { now: () => new Date() } });
    const { soonWon, due, woke, wall } = await hub.run("sleeper");
    assert.ok(soonWon);
    assert.ok(woke >= due && wall >= due, `due at ${due}, woke at ${woke}, ran at ${wall}`);
  });

  it("holds a scheduled start, with its events, until it is due", async (t) => {
    const hub = await newHub(t, deployment);
    async function* late(ctx) {
      return { began: ctx.currentUtcDateTime.getTime(), data: yield ctx.waitForExternalEvent("go") };
    }
    await hub.work({ orchestrators: { late } });
    const tomorrow = await hub.start("late", null, { startAt: new Date(Date.now() + 86_400_000) });
    const startAt = new Date(Date.now() + 700);
    const soon = await hub.start("late", null, { startAt });
    for (const id of [tomorrow, soon]) {
      await hub.client.raiseOrchestrationEvent(id, "go", "early");
    }
    const { began, data } = await hub.output(soon);
    assert.ok(began >= startAt.getTime());
    assert.equal(data, "early");
    assert.equal(await hub.status(tomorrow), "PENDING");
  });

  it("delivers events in the order in which they were raised", async (t) => {
    const hub = await newHub(t, deployment);
    async function* collect(ctx, count) {
      const seen = [];
      while (seen.length < count) {
        seen.push(yield ctx.waitForExternalEvent("item"));
      }
      return seen;
    }
    const id = await hub.start("collect", 20);
    for (const n of range(20)) {
      if (n === 5) {
        await hub.work({ orchestrators: { collect } });
      }
      await hub.client.raiseOrchestrationEvent(id, "item", n);
    }
    assert.deepEqual(await hub.output(id), range(20));
  });

  it("sends events to other instances in the turn that completes", async (t) => {
    const hub = await newHub(t, deployment);
    const tell = async (ctx, ids) => ids.forEach((id) => ctx.sendEvent(id, "go", id));
    await hub.work(commonCode({ orchestrators: { tell } }));
    const ids = await Promise.all(range(8).map(() => hub.start("awaitGo")));
    await hub.run("tell", ["nobody", ...ids]);
    assert.deepEqual(await Promise.all(ids.map((id) => hub.output(id))), ids);
  });

  it("continues as new with an empty history, new GUIDs and the unread events", async (t) => {
    const hub = await newHub(t, deployment);
    async function* loop(ctx, turns) {
      turns.push({ guid: ctx.newGuid(), item: yield ctx.waitForExternalEvent("item") });
      return turns.length < 10 ? ctx.continueAsNew(turns, true) : turns;
    }
    const id = await hub.start("loop", [], { tags: { kept: "yes" } });
    for (const n of range(10)) {
      if (n === 4) {
        await hub.work({ orchestrators: { loop } });
      }
      await hub.client.raiseOrchestrationEvent(id, "item", n);
    }
    const turns = await hub.output(id);
    assert.deepEqual(turns.map(({ item }) => item), range(10));
    assert.equal(new Set(turns.map(({ guid }) => guid)).size, 10);
    assert.equal((await hub.events(id, "ExecutionStarted")).length, 1);
    assert.deepEqual((await hub.client.getOrchestrationState(id)).tags, { kept: "yes" });
  });

  it("records the history that Azure records", async (t) => {
    const hub = await newHub(t, deployment);
    async function* each(ctx) {
      yield ctx.callActivity("step", "a", { tags: { own: "1" } });
      yield ctx.createTimer(0.01);
      yield ctx.callSubOrchestrator("echo");
    }
    await hub.work(commonCode({ orchestrators: { each } }));
    await hub.run("each", null, { instanceId: "each", tags: { inherited: "2" } });
    const history = await hub.client.getOrchestrationHistory("each");
    assert.deepEqual(history.map(({ type }) => type), [
      ...["OrchestratorStarted", "ExecutionStarted", "TaskScheduled"],
      ...["OrchestratorStarted", "TaskCompleted", "TimerCreated"],
      ...["OrchestratorStarted", "TimerFired", "SubOrchestrationInstanceCreated"],
      ...["OrchestratorStarted", "SubOrchestrationInstanceCompleted", "ExecutionCompleted"],
    ]);
    assert.ok(history.every(({ timestamp }) => timestamp > new Date(0)));
    assert.match(history[1].orchestrationInstance.executionId, /^[0-9a-f]{32}$/);
    assert.deepEqual(history[2].tags, { own: "1", inherited: "2" });
    assert.deepEqual(await hub.client.getOrchestrationHistory("missing"), []);
  });

  it("runs and streams a history of more than 4 MiB", async (t) => {
    const hub = await newHub(t, deployment);
    async function* hoard(ctx) {
      const parts = yield whenAll(range(6).map(() => ctx.callActivity("fill")));
      return yield ctx.callActivity("step", parts.join("").length);
    }
    // With no header of the Azure add-on, the server has only gRPC's user agent to tell that this worker can take it.
    const withoutUserAgent = { metadataGenerator: async () => hub.metadata() };
    await hub.work(commonCode({ orchestrators: { hoard }, activities: { fill: () => "x".repeat(900_000) } }), withoutUserAgent);
    assert.equal(await hub.run("hoard", null, { instanceId: "hoard" }), "5400000+");
    assert.equal((await hub.events("hoard", "TaskCompleted")).length, 7);
  });
}
