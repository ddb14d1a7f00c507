// What only a history or the meter knows: how many children are unanswered, which events came, and a spent allowance.
import assert from "node:assert/strict";
import { test } from "node:test";

import { within } from "./browser.js";
import { shop } from "./shop.js";
import { useSite } from "./site.js";

const site = useSite("orders,billing");

test("unanswered children are counted, and the events that came are listed", async () => {
  const { tab, node } = site;
  const client = site.client("orders");
  await site.work("orders", shop, { workItemFilters: "auto" });
  await client.scheduleNewOrchestration("family", { name: "unregistered", width: 150 }, { instanceId: "batch" });
  await tab.visit("instance?hub=orders&id=batch");
  await tab.see('child "unregistered" × 150');

  await client.scheduleNewOrchestration("approval", null, { instanceId: "expense" });
  for (const name of ["aprove", "remind", "aprove"]) {
    await client.raiseOrchestrationEvent("expense", name, null);
  }
  await tab.visit("instance?hub=orders&id=expense");
  await within(tab.region("Why is this waiting?"), "may also wait for an external event", '"remind" came.', '"aprove" came, the last of 2.');
  assert.match(await node.cli("instance", "why", "expense", "--hub", "orders"), /"aprove" came, the last of 2/);
  await tab.look("approval");
});

test("a Free instance that has used up its messages says so, and what to do", async () => {
  const { tab, node } = site;
  await node.cli("pubsub", "create", "chat", "--tier", "Free");
  const warnings = async () => JSON.parse(await node.cli("pubsub", "show", "chat", "--json")).warnings ?? [];
  assert.deepEqual(await warnings(), []);
  await site.call("PubSubService/RecordPubSubUsage", { name: "chat", records: [{ id: "all", time: new Date(), outboundBytes: 20_000 * 2048 }] });
  await tab.visit("pubsub");
  await tab.see("refuses every client until midnight UTC", "perdure pubsub update chat --tier Standard", "20,000 of 20,000");
  assert.match((await warnings())[0], /used up/);
  await tab.look("spent");
});
