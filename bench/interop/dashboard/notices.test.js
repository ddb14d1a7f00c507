// What a page points out: unanswered children, the events that came, a spent allowance, a split and a level that is held back.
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

test("the cluster page tells of a split under way, and of the nodes that hold the level back", async () => {
  const { tab, tab: { page } } = site;
  await tab.visit("cluster");
  await page.getByRole("button", { name: "Split…" }).waitFor();
  // A real split ends too soon to be caught, and a level is held back only by another release.
  const news = { settled: false, level: 1, levelHeldBackBy: ["n2", "n3"], split: { from: "shard-0", to: "shard-1", step: "copying its data" } };
  await page.route("**/GetStatus", async (route) => route.fulfill({ json: { ...(await (await route.fetch()).json()), ...news } }));
  await tab.see("Splitting shard-0 into shard-1: copying its data", "The feature level is held back by n2, n3.", "Feature level 1", "Rebalancing");
  assert.equal(await page.getByRole("button", { name: "Split…" }).count(), 0);
  await tab.look("splitting");
  await page.unrouteAll({ behavior: "wait" });
});
