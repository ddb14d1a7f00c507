// The worker of the tutorial: an orchestration that takes an order, and its three activities.
import { setTimeout as sleep } from "node:timers/promises";

import { NoOpLogger, TaskHubGrpcWorker, whenAny } from "@microsoft/durabletask-js";

/** @import { ActivityContext, OrchestrationContext, Task } from "@microsoft/durabletask-js" */
/** @typedef {{ item: string, total: number }} Order */

/**
 * The SDK replays this from its history at every step, so all I/O belongs in the activities.
 * @param {OrchestrationContext} ctx
 * @param {Order} order
 * @returns {AsyncGenerator<Task<unknown>, string>}
 */
async function* checkout(ctx, order) {
  yield ctx.callActivity(checkStock, order);
  if (order.total > 100) {
    const approval = ctx.waitForExternalEvent("approved");
    const deadline = ctx.createTimer(24 * 60 * 60);
    const first = yield whenAny([approval, deadline]);
    if (first === deadline) {
      return "not approved in time";
    }
    deadline.cancel();
  }
  yield ctx.callActivity(charge, order, { tags: { DTS_TaskQueue: "payments" } });
  yield ctx.callActivity(ship, order);
  return "shipped";
}

// Each activity stands in for a call to another service.

/** @type {(ctx: ActivityContext, order: Order) => Promise<void>} */
async function checkStock(ctx, order) {
  await sleep(200);
  console.log(`${ctx.orchestrationId}: ${order.item} is in stock`);
}

/** @type {(ctx: ActivityContext, order: Order) => Promise<void>} */
async function charge(ctx, order) {
  await sleep(400);
  console.log(`${ctx.orchestrationId}: charged ${order.total}`);
}

/** @type {(ctx: ActivityContext, order: Order) => Promise<void>} */
async function ship(ctx, order) {
  await sleep(300);
  console.log(`${ctx.orchestrationId}: shipped ${order.item}`);
}

const endpoint = new URL(process.env.PERDURE_ENDPOINT ?? "http://127.0.0.1:8080");
const worker = new TaskHubGrpcWorker({ hostAddress: endpoint.host, logger: new NoOpLogger() });
worker.addOrchestrator(checkout);
worker.addActivity(checkStock);
worker.addActivity(charge);
worker.addActivity(ship);
await worker.start();
