// The address alone decides which hub or scheduler a page shows and changes.
import assert from "node:assert/strict";
import { test } from "node:test";

import { eventually } from "../support/wait.js";
import { openTab, within } from "./browser.js";
import { useSite } from "./site.js";

const site = useSite("billing/orders,ops");
const hubs = ["billing/orders", "default", "ops"];

const pickerOf = (tab) => tab.page.locator("#side select");

test("in a new profile with several hubs, the picker, the page and each change agree", async () => {
  const { tab, node } = site;
  await Promise.all(hubs.map((hub) => node.cli("queue", "create", "payments", "--hub", hub)));
  const isPaused = async (hub) => JSON.parse(await node.cli("queue", "show", "payments", "--hub", hub, "--json")).paused;
  const picker = pickerOf(tab);

  await tab.page.goto(node.url);
  await tab.see("TaskHub=default");
  await eventually("the menu", async () => assert.deepEqual(await picker.locator("option").allTextContents(), hubs));
  assert.equal(await picker.inputValue(), "default");

  await picker.focus();
  await tab.page.keyboard.press("ArrowDown");
  await tab.see("TaskHub=ops");
  await tab.page.goBack();
  await tab.see("TaskHub=default");
  assert.equal(await picker.inputValue(), "default");

  await tab.page.goForward();
  await tab.see("TaskHub=ops");
  await tab.follow("Queues");
  await tab.follow("payments");
  await tab.act("Pause");
  await within(tab.page.locator("h1"), "Paused");
  assert.equal(await picker.inputValue(), "ops");
  assert.deepEqual(await Promise.all(hubs.map(isPaused)), [false, false, true]);
});

test("Capacity shows the chosen hub's scheduler and names it in its link, whatever another tab has chosen", async () => {
  const { tab, node, browser } = site;
  const other = await openTab(browser, node, tab.page.context());
  await tab.visit("instances?hub=billing/orders");
  await tab.follow("Capacity");
  await tab.see("Scheduler billing");
  assert.match(tab.page.url(), /name=billing/);

  await other.visit("instances?hub=ops");
  await other.see("TaskHub=ops");
  await tab.page.reload();
  await tab.see("Scheduler billing");
  await tab.follow("Workers");
  await tab.see("TaskHub=billing/orders");
  await tab.page.goBack();
  await tab.page.goBack();
  await tab.see("No instances yet");

  await other.visit("");
  await other.see("TaskHub=default");
  other.check();
});
