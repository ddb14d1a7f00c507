// What the dashboard says is so, and it says when it does not know.
import assert from "node:assert/strict";
import { test } from "node:test";

import { newGate } from "../support/wait.js";
import { within } from "./browser.js";
import { shop } from "./shop.js";
import { useSite } from "./site.js";

const site = useSite("orders,kiln");

test("nothing is green while a selection holds the page, or while the node hangs", async (t) => {
  const { tab, tab: { page }, node } = site;
  const badge = page.locator("#freshness button");
  const selection = () => page.evaluate(() => String(globalThis.getSelection()));
  const colorOf = (part) => part.evaluate((element) => globalThis.getComputedStyle(element).color);
  await tab.visit("cluster");
  await within(badge, /^Live · \d s old/);
  const health = page.locator("h1 .badge", { hasText: "Healthy" });
  await health.waitFor();
  const green = await colorOf(page.locator("body:not(.stale) #freshness .good"));

  await page.getByText("Each is a Raft group").dblclick({ position: { x: 5, y: 5 } });
  await within(badge, /Held by your selection · [3-9] s old|· \d\d s old/);
  assert.equal(await selection(), "Each");
  assert.notEqual(await colorOf(badge), green);
  await page.locator("#column").click({ position: { x: 5, y: 100 } });
  await within(badge, "Live");

  const thaw = node.freeze();
  t.after(thaw);
  await within(badge, /Stale · \d+ s old/);
  await page.getByText("when last seen").waitFor();
  assert.notEqual(await colorOf(health), green);
  await tab.look("hung");
  thaw();
  await within(badge, "Live");
  await page.keyboard.type(".");
  await within(badge, "Paused");
});

test("a fan-out is counted by cause, and a filtered worker with no id is shown as it is", async (t) => {
  const { tab, node } = site;
  const finish = newGate();
  t.after(() => finish.open());
  const client = site.client("kiln");
  await site.work("kiln", { orchestrators: { fanOut: shop.orchestrators.fanOut } }, { workItemFilters: "auto" }, { workerid: "planner" });
  await client.scheduleNewOrchestration("fanOut", { name: "fire", width: 500 }, { instanceId: "vases" });
  await tab.visit("queues?hub=kiln");
  await within(tab.region("Work in no queue"), "No worker for 500 items. No connected worker takes it.");
  await tab.look("no-worker");
  assert.match(await node.cli("hub", "backlog", "kiln"), /fire .* no-worker\n[^]*No worker for 500 of the waiting: No connected worker takes it/);

  await site.work("kiln", { activities: { fire: () => finish.opened } }, { workItemFilters: "auto" });
  await tab.visit("instance?hub=kiln&id=vases");
  await tab.see(/"fire" × 200Workers have them. The worker at 127\.0\.0\.1:/, /"fire" × 300Every worker that takes it is busy/, "These are 25 of 500");
  assert.match(await node.cli("instance", "why", "vases", "--hub", "kiln"), /x 200: Workers have them.*\n.*x 300: Every worker/);
  await tab.look("fan-out");

  await tab.follow("Workers");
  await within(tab.region("Workers").getByRole("row", { name: /fire/ }), /^127\.0\.0\.1:\d+.*Takes none0 of 200 freeTakes none.*s ago/);
  await within(tab.region("Held longest"), /vasesactivity fire127\.0\.0\.1:\d+/, "the first 25 of 200");
  assert.match(await node.cli("hub", "workers", "kiln"), /^127\.0\.0\.1:\d+ .* none +200\/200 +none /m);
  await tab.look("busy-workers");
});

test("an approval with a deadline may be waiting for an event", async () => {
  const { tab, node } = site;
  await site.work("orders", shop);
  await site.client("orders").scheduleNewOrchestration("approval", null, { instanceId: "expense" });
  await tab.visit("instance?hub=orders&id=expense");
  await tab.see("a timer", "It may also wait for an external event");
  assert.match(await node.cli("instance", "why", "expense", "--hub", "orders"), /a timer.*\n.*may also wait for an external event/);
});

test("a queue shows its cap, its priorities and its busiest keys", async () => {
  const { tab, node } = site;
  const client = site.client("orders");
  await node.cli("queue", "create", "imports", "--hub", "orders", "--concurrency", "8", "--key-rate", "10", "--activity-timeout", "90s");
  await node.cli("queue", "pause", "imports", "--hub", "orders");
  for (const [key, priority, items] of [["acme", "3", 12], ["globex", "1", 3]]) {
    const tags = { DTS_TaskQueue: "imports", Perdure_Key: key, Perdure_Priority: priority };
    await Promise.all(Array.from({ length: items }, () => client.scheduleNewOrchestration("echo", null, { tags })));
  }
  await tab.visit("queues?hub=orders");
  await within(tab.region("Queues"), /importsPaused15.*0 of 81m30s1 of 1/);
  await tab.follow("imports");
  await tab.see("Rate of each key10", /echo312.*echo13/, /Busiest keys.*acme120globex30/);
  await tab.look("keys-and-caps");
  assert.match(await node.cli("hub", "backlog", "orders"), /imports +acme +0 +12\nimports +globex +0 +3\n/);
});

test("usage over several days is drawn day by day, with the bill's items and its age", async () => {
  const { tab, node } = site;
  await node.cli("pubsub", "create", "chat");
  const millionMessages = 2048 * 1_000_000;
  const records = [1, 2, 5].map((daysAgo) => ({ id: `day-${daysAgo}`, time: new Date(Date.now() - daysAgo * 86_400_000), outboundBytes: daysAgo * millionMessages }));
  await site.call("PubSubService/RecordPubSubUsage", { name: "chat", records });
  await tab.visit("pubsub");
  const days = records.map(({ time, outboundBytes }) => new RegExp(`${time.toJSON().slice(0, 10)}primary.*?${outboundBytes / millionMessages},000,000`));
  await tab.see(...days, "8,000,000 in all", /Standard extra message units81 USD8.00 USD/, /As of \d{4}.*read every 30 s/);
  assert.match(tab.page.url(), /name=chat/);
  await tab.look("bill");
});

test("the versions in a worker's filters are shown", async () => {
  const { tab, node } = site;
  const workItemFilters = { orchestrations: [{ name: "glaze", versions: ["2.0", ""] }], activities: [{ name: "cool", versions: ["3"] }, { name: "pack" }] };
  await site.work("default", shop, { workItemFilters });
  await tab.visit("workers?hub=default");
  await tab.see("glaze 2.0, unversioned", "cool 3");
  assert.match(await node.cli("hub", "workers", "default"), /glaze \(2\.0, unversioned\), cool \(3\), pack\n/);
});
