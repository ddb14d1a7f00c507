import assert from "node:assert/strict";
import { it } from "node:test";

import { EntityInstanceId, TaskEntity, whenAll } from "@microsoft/durabletask-js";

import { eventually } from "../../support/wait.js";
import { commonCode, counter } from "../code.js";
import { gather, newHub, range } from "../hub.js";

const journal = new EntityInstanceId("Journal", "Key@With@Signs");

class Journal extends TaskEntity {
  initializeState() {
    return [];
  }

  write(entry) {
    this.state.push(entry);
  }

  writeTime() {
    this.state.push(Date.now());
  }

  writeAndFail(entry) {
    this.state.push(entry);
    this.context.signalEntity(counter("never"), "add", 1);
    throw new RangeError("out of ink");
  }

  spread(count) {
    range(count).forEach((n) => this.context.signalEntity(counter(n), "add", n + 1));
    this.context.scheduleNewOrchestration("sequence", "spawned", { instanceId: "spawned" });
  }
}

async function* callEntity(ctx, { id, operation, input }) {
  try {
    return yield ctx.entities.callEntity(EntityInstanceId.fromString(id), operation, input);
  } catch (error) {
    return error.message;
  }
}

const code = (orchestrators) => commonCode({ orchestrators: { callEntity, ...orchestrators }, entities: { Journal } });

export function entities(deployment) {
  it("runs a client's signals in order, whether or not a worker was there", async (t) => {
    const hub = await newHub(t, deployment);
    assert.equal(await hub.client.getEntity(journal), undefined);
    for (const n of range(30)) {
      if (n === 10) {
        await hub.work(code());
      }
      await hub.client.signalEntity(journal, "write", n);
    }
    const entity = await hub.awaitState(journal, range(30));
    assert.deepEqual([entity.id.toString(), entity.lockedBy, entity.backlogQueueSize], ["@journal@Key@With@Signs", undefined, 0]);
    assert.equal((await hub.client.getEntity(journal, false)).includesState, false);
  });

  it("answers each of many calls at once with its own result", async (t) => {
    const hub = await newHub(t, deployment);
    async function* count(ctx) {
      return yield whenAll(range(10).map(() => ctx.entities.callEntity(counter("shared"), "add", 1)));
    }
    await hub.work(code({ count }));
    const results = await Promise.all(range(5).map(() => hub.run("count")));
    assert.deepEqual(results.flat().toSorted((a, b) => a - b), range(50).map((n) => n + 1));
  });

  it("keeps an orchestration's signal ahead of its call", async (t) => {
    const hub = await newHub(t, deployment);
    async function* signalThenCall(ctx, key) {
      ctx.entities.signalEntity(counter(key), "set", 41);
      return yield ctx.entities.callEntity(counter(key), "add", 1);
    }
    await hub.work(code({ signalThenCall }));
    assert.deepEqual(await Promise.all(range(8).map((key) => hub.run("signalThenCall", key))), Array(8).fill(42));
  });

  it("rolls back a failed operation and tells its caller", async (t) => {
    const hub = await newHub(t, deployment);
    await hub.client.signalEntity(journal, "write", "before");
    await hub.client.signalEntity(journal, "writeAndFail", "lost");
    await hub.client.signalEntity(journal, "write", "after");
    await hub.work(code());
    assert.match(await hub.run("callEntity", { id: journal, operation: "writeAndFail", input: "lost" }), /out of ink/);
    await hub.awaitState(journal, ["before", "after"]);
    assert.equal(await hub.client.getEntity(counter("never")), undefined);
  });

  it("holds a delayed signal until it is due, and lets others pass it", async (t) => {
    const hub = await newHub(t, deployment);
    await hub.work(code());
    const signalTime = new Date(Date.now() + 500);
    await hub.client.signalEntity(journal, "write", "tomorrow", { signalTime: new Date(Date.now() + 86_400_000) });
    await hub.client.signalEntity(journal, "writeTime", undefined, { signalTime });
    const [ranAt] = await eventually("the signal", async () => (await hub.client.getEntity(journal)).state);
    assert.ok(ranAt >= signalTime.getTime());
    await hub.client.signalEntity(journal, "write", "now");
    await hub.awaitState(journal, [ranAt, "now"]);
  });

  it("lets an entity signal others and start an orchestration", async (t) => {
    const hub = await newHub(t, deployment);
    await hub.work(code());
    await hub.client.signalEntity(journal, "spread", 8);
    assert.equal(await hub.output("spawned"), "spawned+++");
    await Promise.all(range(8).map((n) => hub.awaitState(counter(n), n + 1)));
  });

  it("forgets a deleted entity, leaving nothing to clean", async (t) => {
    const hub = await newHub(t, deployment);
    await hub.work(code());
    assert.equal(await hub.run("callEntity", { id: counter("a"), operation: "add", input: 5 }), 5);
    await hub.run("callEntity", { id: counter("a"), operation: "delete" });
    assert.equal(await hub.client.getEntity(counter("a")), undefined);
    assert.deepEqual(await gather(hub.client.getEntities({ includeTransient: true })), []);
    const cleaned = await hub.client.cleanEntityStorage();
    assert.deepEqual([cleaned.emptyEntitiesRemoved, cleaned.orphanedLocksReleased], [0, 0]);
    assert.equal(await hub.run("callEntity", { id: counter("a"), operation: "add", input: 1 }), 1);
  });

  it("pages through entities by name, key and time", async (t) => {
    const hub = await newHub(t, deployment);
    await hub.work(code());
    await hub.client.signalEntity(journal, "write", 1);
    await hub.awaitState(journal, [1]);
    await Promise.all(range(12).map((n) => hub.client.signalEntity(counter(n), "set", n + 1)));
    await Promise.all(range(12).map((n) => hub.awaitState(counter(n), n + 1)));
    const keys = async (query) => (await gather(hub.client.getEntities(query))).map(({ id }) => id.key).sort();

    const pages = await gather(hub.client.getEntities({ instanceIdStartsWith: "Counter@", pageSize: 4 }).asPages());
    assert.deepEqual(pages.map(({ values }) => values.length), [4, 4, 4]);
    assert.deepEqual(pages.flatMap(({ values }) => values.map(({ state }) => state - 1)).sort((a, b) => a - b), range(12));
    assert.deepEqual(await keys({ instanceIdStartsWith: "@counter@1" }), ["1", "10", "11"]);
    const inAMinute = new Date(Date.now() + 60_000);
    assert.deepEqual(await keys({ lastModifiedFrom: inAMinute }), []);
    assert.equal((await keys({ lastModifiedTo: inAMinute })).length, 13);
    assert.deepEqual(await gather(hub.client.getAllInstances()), []);
  });
}
