// Pages stay readable at the sizes that real hubs have.
import assert from "node:assert/strict";
import { test } from "node:test";

import { outputOf } from "../support/taskhub.js";
import { within } from "./browser.js";
import { shop } from "./shop.js";
import { useSite } from "./site.js";

const site = useSite("orders,billing");

test("of 500 children the failed one is named and drawn, and ids show where they differ", async () => {
  const { tab, tab: { page } } = site;
  const id = "nightly-settlement-2031-07-01-5f0c1d9e-7a44-4c1b-9d2e-0b6f3a8c7e11";
  await site.work("orders", shop);
  await site.client("orders").scheduleNewOrchestration("family", { name: "echo", width: 500, failing: 437 }, { instanceId: id });
  await tab.visit(`instance?hub=orders&id=${id}`);
  await within(tab.region("Summary"), "Failed children: 1…:437", /children: \d+.*and \d+ more/);
  await within(tab.region("Timeline"), "…:437failed after", "These are 25 of 500");
  await tab.look("children");
  await tab.region("Timeline").getByRole("link", { name: "…:437" }).click();
  await within(page.locator("h1"), `${id}:437Failed`);
  await tab.follow("Instances");
  await tab.see(new RegExp(`${id}:\\d+Completed`));
  await tab.look("many-instances");
});

test("a history of 6,000 events is searched, and has a way to its end", async () => {
  const { tab, tab: { page } } = site;
  const client = site.client("orders");
  await client.scheduleNewOrchestration("fanOut", { name: "step", width: 3000 }, { instanceId: "long" });
  await outputOf(client, "long");
  await tab.visit("instance?hub=orders&id=long");
  await within(tab.region("History"), "6,002 events", "1 to 100 of 6,002");
  await tab.follow("Last");
  await within(tab.region("History"), "6,001 to 6,002", "Execution completed");
  await page.keyboard.type("fPARCEL 2718.\n");
  await within(tab.region("History"), "2 of 6,002 events", /Activity scheduled.*Activity completed/);
  await tab.look("long-history");
  await page.goBack();
  await within(tab.region("History"), "6,001 to 6,002");
});

test("one long row pushes no column out of view, and 30 queues make a short page", async () => {
  const { tab, tab: { page } } = site;
  const long = "W".repeat(100);
  const tags = Object.fromEntries(Array.from({ length: 12 }, (_, i) => [`${i}${long}`, long]));
  const client = site.client("billing");
  await client.scheduleNewOrchestration(long.repeat(2), null, { instanceId: long, version: long, tags: { ...tags, DTS_TaskQueue: long, Perdure_Key: long } });
  await client.scheduleNewOrchestration("invoice", null, { instanceId: "invoice-1" });
  await site.call("AdminService/SignalEntity", { hub: "billing", entityId: `@ledger@${long.slice(10)}`, operation: "add" });
  for (let i = 1; i <= 30; i++) {
    await site.call("AdminService/SetQueue", { hub: "billing", queue: i === 30 ? long.slice(0, 64) : `partner-${i}`, actionsPerSecond: 10 * i });
  }
  for (const [name, link, text] of [["row", "instances", "and 11 more"], ["id", `instance?id=${long}`, "Pending"], ["entity", "entities", "@ledger@"], ["queues", "queues", "partner-29"]]) {
    await tab.visit(`${link}${link.includes("?") ? "&" : "?"}hub=billing`);
    await tab.see(text);
    await tab.look(`long-${name}`);
  }
  const height = await page.evaluate(() => globalThis.document.documentElement.scrollHeight);
  assert.ok(height < 2500, `the page is ${height} px high`);
});

test("of many queues those that stand still come first, and any can be found", async () => {
  const { tab, tab: { page } } = site;
  for (let i = 1; i <= 60; i++) {
    await site.call("AdminService/SetQueue", { hub: "default", queue: `tenant-${i}`, paused: i === 58 });
  }
  await site.client("default").scheduleNewOrchestration("invoice", null, { tags: { DTS_TaskQueue: "tennant-1" } });
  await tab.visit("queues?hub=default");
  await within(tab.region("Queues"), /Eligible workerstenant-58Paused/, "the first 50 of 60");
  await within(tab.region("Work in no queue"), "invoicetagged tennant-1");
  await page.keyboard.type("fANT-60\n");
  await tab.listed("tenant-60");
});
