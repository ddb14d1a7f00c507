// An application that gives every part of the dashboard something to show.
import { setTimeout as pause } from "node:timers/promises";

import { whenAll, whenAny } from "@microsoft/durabletask-js";

import { commonCode, counter } from "../durabletask/code.js";

export const bank = { isDown: true };

const taking = (ms, result) => () => pause(ms, result);

export const shop = commonCode({
  orchestrators: {
    async *checkout(ctx, order) {
      yield ctx.callActivity("validateCart", order);
      yield whenAll(order.items.map((item) => ctx.callActivity("reserveStock", item)));
      yield ctx.callSubOrchestrator("callOne", { name: "scoreRisk" }, { instanceId: `${ctx.instanceId}-risk` });
      yield ctx.createTimer(0.1);
      yield ctx.entities.callEntity(counter("orders"), "add", 1);
      ctx.setCustomStatus({ stage: "awaiting approval" });
      const approval = yield ctx.waitForExternalEvent("approve");
      return { approval, receipt: yield ctx.callActivity("sendReceipt") };
    },
    async *approval(ctx) {
      yield whenAny([ctx.waitForExternalEvent("approve"), ctx.createTimer(86_400)]);
    },
    async *fanOut(ctx, { name, width }) {
      yield whenAll(Array.from({ length: width }, (_, i) => ctx.callActivity(name, `parcel ${i}.`)));
    },
    /** Starts children whose ids differ only at the end. The one with the number `failing` fails. */
    async *family(ctx, { name, width, failing }) {
      const child = (i) => ctx.callSubOrchestrator(i === failing ? "fail" : name, "no such address", { instanceId: `${ctx.instanceId}:${i}` });
      yield whenAll(Array.from({ length: width }, (_, i) => child(i)));
    },
    async *holdLock(ctx) {
      yield ctx.entities.lockEntities(counter("orders"));
      yield ctx.waitForExternalEvent("go");
    },
  },
  activities: {
    validateCart: taking(80, true),
    reserveStock: (ctx, { sku, quantity }) => pause(90 * quantity, `${sku} reserved`),
    scoreRisk: taking(120, 0.02),
    sendReceipt: taking(100, "R-7731"),
    chargeCard() {
      if (bank.isDown) {
        throw new RangeError("The bank did not answer");
      }
      return "charged";
    },
  },
});
