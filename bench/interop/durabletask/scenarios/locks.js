import assert from "node:assert/strict";
import { it } from "node:test";

import { eventually } from "../../support/wait.js";
import { commonCode, counter } from "../code.js";
import { gather, newHub, range } from "../hub.js";

/** Reads and then writes two balances, which goes wrong unless the locks exclude everyone else. */
async function* transfer(ctx, [from, to]) {
  const lock = yield ctx.entities.lockEntities(counter(from), counter(to));
  for (const [key, amount] of [[from, -1], [to, 1]]) {
    const balance = yield ctx.entities.callEntity(counter(key), "get");
    yield ctx.entities.callEntity(counter(key), "set", balance + amount);
  }
  lock.release();
}

/** Locks counters until the event "go" says how to end. It never releases them itself. */
async function* hold(ctx, keys) {
  if (keys.length === 0) {
    return;
  }
  yield ctx.entities.lockEntities(...keys.map(counter));
  yield ctx.entities.callEntity(counter(keys[0]), "set", 10);
  ctx.setCustomStatus("locked");
  const ending = yield ctx.waitForExternalEvent("go");
  assert.notEqual(ending, "fails");
  if (ending === "continues as new") {
    ctx.continueAsNew([], false);
  }
}

const code = commonCode({ orchestrators: { transfer, hold } });

async function lockedBy(hub) {
  const all = await gather(hub.client.getEntities({ includeTransient: true }));
  return all.map((entity) => entity.lockedBy).filter(Boolean);
}

async function startHolder(hub, keys) {
  const id = await hub.start("hold", keys);
  await eventually("the locks", async () => assert.ok((await hub.client.getOrchestrationState(id)).serializedCustomStatus));
  return id;
}

export function locks(deployment) {
  it("keeps transfers between the same accounts apart", async (t) => {
    const hub = await newHub(t, deployment);
    await hub.work(code);
    const transfers = range(16).map((n) => [n % 5, (n + 1 + (n % 3)) % 5]);
    await Promise.all(transfers.map((accounts) => hub.run("transfer", accounts)));
    for (const key of range(5)) {
      const balance = transfers.filter(([, to]) => to === key).length - transfers.filter(([from]) => from === key).length;
      await hub.awaitState(counter(key), balance);
    }
    await eventually("the last unlocks", async () => assert.deepEqual(await lockedBy(hub), []));
  });

  for (const ending of ["completes", "fails", "continues as new", "is terminated"]) {
    it(`holds back others' signals until the holder ${ending}`, async (t) => {
      const hub = await newHub(t, deployment);
      await hub.work(code);
      const id = await startHolder(hub, range(4));
      await hub.client.signalEntity(counter(0), "add", 1);
      const entity = await hub.client.getEntity(counter(0));
      assert.deepEqual([entity.state, entity.lockedBy, entity.backlogQueueSize], [10, id, 1]);
      assert.deepEqual(await lockedBy(hub), Array(4).fill(id));
      assert.equal((await gather(hub.client.getEntities())).length, 1, "the others have a lock and no state");

      if (ending === "is terminated") {
        await hub.client.terminateOrchestration(id);
      } else {
        await hub.client.raiseOrchestrationEvent(id, "go", ending);
      }
      await hub.awaitState(counter(0), 11);
      await eventually("the unlocks", async () => assert.deepEqual(await lockedBy(hub), []));
    });
  }

  it("frees what an instance had locked when it is terminated halfway to its locks", async (t) => {
    const hub = await newHub(t, deployment);
    await hub.work(code);
    const holder = await startHolder(hub, ["b"]);
    const waiter = await hub.start("hold", ["a", "b", "c"]);
    await eventually("the first lock", async () => assert.ok((await lockedBy(hub)).includes(waiter)));
    await hub.awaitWait(waiter, "LOCK");
    await hub.client.terminateOrchestration(waiter);
    await hub.client.raiseOrchestrationEvent(holder, "go", "completes");
    await Promise.all([hub.run("transfer", ["a", "b"]), hub.run("transfer", ["b", "c"])]);
    await eventually("the unlocks", async () => assert.deepEqual(await lockedBy(hub), []));
  });
}
