// An application that gives every part of the dashboard something to show.
import { setTimeout as pause } from "node:timers/promises";

import { whenAll } from "@microsoft/durabletask-js";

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
