// The dashboard takes what is typed, and keeps the user's place.
import assert from "node:assert/strict";
import { test } from "node:test";

import { eventually } from "../support/wait.js";
import { within } from "./browser.js";
import { shop } from "./shop.js";
import { useSite } from "./site.js";

const site = useSite("orders,billing/orders,ops");

const address = (page) => Object.fromEntries(new URLSearchParams(page.url().split("?")[1]));
const inBerlin = (time) => new Date(time).toLocaleString("sv", { timeZone: "Europe/Berlin" });

test("a click, a name, Tab and a tag make three filters, which Back takes away one by one", async () => {
  const { tab, tab: { page } } = site;
  const client = site.client("orders");
  await site.work("orders", shop);
  for (const [instanceId, name, region] of [["lost-eu", "fail", "eu"], ["lost-us", "fail", "us"], ["fine-eu", "echo", "eu"]]) {
    await client.scheduleNewOrchestration(name, "no stock", { instanceId, tags: { region } });
  }
  await tab.visit("instances?hub=orders");
  await tab.press("Failed");
  await tab.field("Name").click();
  await page.keyboard.type("fail");
  await page.keyboard.press("Tab");
  await page.keyboard.type("reg", { delay: 30 });
  await tab.refreshed("ListInstances");
  await page.keyboard.type("ion=eu\n", { delay: 30 });
  await tab.listed("lost-eu");
  assert.deepEqual(address(page), { hub: "orders", status: "failed", name: "fail", tag: "region=eu" });

  await page.goBack();
  await tab.listed("lost-eu", "lost-us");
  assert.deepEqual(await Promise.all(["Name", "Tag: key=value"].map((label) => tab.field(label).inputValue())), ["fail", ""]);

  // The press applies what was typed, and the answer to that comes before the button is let go.
  await tab.type(tab.field("Id starts with"), "lost-e");
  await page.getByRole("link", { name: "lost-us" }).click({ delay: 300 });
  await within(page.locator("h1"), "lost-us");
});

test("a time is taken as it is typed, and covers its whole minute or day", async () => {
  const { tab, tab: { page } } = site;
  const { createdAt } = await site.client("orders").getOrchestrationState("fine-eu");
  const [day, clock] = inBerlin(createdAt).split(" ");
  await tab.visit("instances?hub=orders&name=echo");
  for (const [label, text, ...ids] of [
    ["to", `${day} ${clock.slice(0, 5)}`, "fine-eu"], ["to", inBerlin(createdAt - 60_000).slice(0, 16)], ["to", day, "fine-eu"], ["Created from", day, "fine-eu"],
    ["to", new Date(createdAt - 1000).toJSON()], ["to", createdAt.toJSON().replace(/\.\d+/, ""), "fine-eu"], ["to", day, "fine-eu"],
  ]) {
    await tab.type(tab.field(label), `${text}\n`);
    await tab.listed(...ids);
  }
  await tab.type(tab.field("Created from"), "2031-07-01 11:45\n");
  await tab.listed();
  assert.equal(address(page).from, "2031-07-01T09:45:00.000Z");
  await page.reload();
  assert.deepEqual(await Promise.all(["Created from", "to"].map((label) => tab.field(label).inputValue())), ["2031-07-01 11:45", day]);

  await tab.type(tab.field("to"), "2031-02-30\n");
  await page.getByText("That time is not applied").waitFor();
  await tab.press("Act on all…");
  assert.equal(await tab.dialog.count(), 0, "a job would leave the time out");
  await tab.look("bad-time");
  await tab.press("Last hour");
  await tab.listed("fine-eu");
  assert.deepEqual(address(page), { hub: "orders", name: "echo", last: "1h" });
  assert.equal(await tab.field("Created from").inputValue(), "");
});

test("a refresh leaves the scroll and the focus alone, and Back restores both", async () => {
  const { tab, tab: { page } } = site;
  const client = site.client("ops");
  for (let i = 0; i < 45; i++) {
    await client.scheduleNewOrchestration("echo", null, { instanceId: `job-${i}` });
  }
  const place = () => page.evaluate(() => [globalThis.scrollY, globalThis.document.activeElement.textContent]);
  await tab.visit("instances?hub=ops");
  await tab.see("job-44");
  await page.keyboard.type("j".repeat(40));
  await client.scheduleNewOrchestration("echo", null, { instanceId: "newcomer" });
  await tab.see("newcomer");
  const [top, focused] = await place();
  assert.ok(top > 0 && focused === "job-5", `${focused} at ${top}`);
  await page.keyboard.press("Enter");
  await within(page.locator("h1"), "job-5");
  await page.goBack();
  await eventually("the place", async () => assert.deepEqual(await place(), [top, "job-5"]));
});

test("a slip in a limit is refused, and saving undoes no colleague's change", async () => {
  const { tab, node } = site;
  const stored = async () => JSON.parse(await node.cli("queue", "show", "payments", "--hub", "orders", "--json"));
  const colleagueSets = (...flags) => node.cli("queue", "update", "payments", "--hub", "orders", ...flags);
  await node.cli("queue", "create", "payments", "--hub", "orders", "--rate", "20");
  await tab.visit("queue?hub=orders&name=payments");
  await tab.open("Change");
  for (const slip of ["fifty", "0", "1.5"]) {
    await tab.type(tab.dialog.getByLabel("Handouts a second"), `${slip}\n`);
    await within(tab.dialog, `“${slip}” is not a whole number`);
  }
  await tab.press("Cancel");
  assert.equal((await stored()).actionsPerSecond, 20);

  await tab.open("Change");
  await colleagueSets("--rate", "30");
  await tab.submit();
  await within(tab.page.locator("#toasts"), "Nothing was changed");
  await tab.see("Handouts a second30");

  await tab.open("Change", { "Handouts a second": "50", "Activity time limit": "1m30s" });
  await colleagueSets("--rate", "40", "--concurrency", "5");
  await tab.submit();
  await within(tab.dialog, "Handouts a second is now 40");
  await tab.submit();
  const { actionsPerSecond, concurrency, activityTimeout } = await stored();
  assert.deepEqual([actionsPerSecond, concurrency, activityTimeout], [50, 5, "90s"]);
});

test("a slip in a link is named, and widens no filter", async () => {
  const { tab, tab: { page } } = site;
  for (const [link, text] of [
    ["instances?status=failed,runing", "“runing” is not a status"], ["instances?stauts=failed", "“stauts” is not a parameter"],
    ["instances?last=2h&view=counts", "“2h” is not a recent span"], ["instances?time=ended", "“ended” is not a kind of time"],
    ["instances?tag=a&tag=b", "“tag” more than once"], ["audit?who=ada", "“who” is not a parameter"], ["queus?", "“queus” is not a page"],
    ["instances?from=2031-02-30T00:00:00Z", "is not a time"],
  ]) {
    await tab.visit(`${link}&hub=orders`);
    await tab.see(text, "This link has a mistake");
    assert.equal(await page.locator("main button").count(), 0);
  }
  await tab.follow("Clear filters");
  await tab.see("fine-eu");
  await tab.visit("audit?hub=ordres");
  await tab.see("There is no task hub “ordres”");
  await tab.visit("capacity?hub=biling/orders");
  await tab.see("There is no scheduler biling");
});

test("a filter that gets no answer keeps its field, and hides the rows of the one before it", async () => {
  const { tab, tab: { page } } = site;
  await tab.visit("instances?hub=orders");
  await tab.see("fine-eu");
  await tab.type(tab.field("Last steered by job"), "seven\n");
  await tab.see("This list cannot be shown", '"seven" is not');
  assert.equal(await page.getByRole("link", { name: "fine-eu" }).count(), 0);
  await tab.look("unanswered");
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.press("Backspace");
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "fine-eu" }).waitFor();
});
