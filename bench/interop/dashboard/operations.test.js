// Mending a bad deploy, running on a schedule, and finding out who did what.
import assert from "node:assert/strict";
import { test } from "node:test";

import { within } from "./browser.js";
import { bank, shop } from "./shop.js";
import { useSite } from "./site.js";

const site = useSite("orders,billing");

test("failures are counted by error, and those of one error are rewound by a job that first gives its count", async () => {
  const { tab, tab: { page } } = site;
  const client = site.client("orders");
  await site.work("orders", shop);
  const starts = [...Array(12).fill(["callOne", { name: "chargeCard" }]), ...Array(3).fill(["fail", "no stock"]), ["callOne", { name: "step" }]];
  const ids = await Promise.all(starts.map(([name, input]) => client.scheduleNewOrchestration(name, input)));
  await Promise.all(ids.map((id) => client.waitForOrchestrationCompletion(id)));
  await tab.visit("instances?hub=orders");
  await tab.follow("Counts");
  await tab.see("callOne13–––112–", "fail3––––3–", /Failures by error.*RangeErrorcallOne12.*RangeErrorfail3/, "16 instances, as of");
  await tab.look("counts");
  await page.getByRole("row", { name: /RangeError callOne/ }).getByRole("link").click();
  await tab.listed(...ids.slice(0, 12));
  assert.equal(await tab.field("Error type").inputValue(), "RangeError");
  await tab.look("filtered");

  bank.isDown = false;
  await tab.open("Act on all", { Action: "Rewind", "Instances a second": "4", Reason: "the bank is back" });
  await within(tab.dialog, "status failed, name callOne, error type RangeError");
  await tab.look("act-on-all");
  await tab.submit();
  await tab.see("It has found 12 instances, and does nothing until it is confirmed");
  await client.purgeOrchestration(ids[0]);
  await tab.act("Confirm");
  await tab.see("12 of 12", "Done11Skipped1");
  await within(tab.region("Left alone"), `${ids[0]}Skipped`);
  await tab.look("job");
  await tab.follow("Those that it was the last to steer");
  await tab.listed(...ids.slice(1, 12));
  assert.equal(await tab.field("Last steered by job").inputValue(), "1");
  await tab.follow("Jobs");
  await tab.see(/1: RewindDone12 of 12.*the bank is back/);
  await tab.look("jobs");
  await tab.visit("instances?hub=orders&status=failed");
  await tab.listed(...ids.slice(12, 15));
});

test("a job that is stopped before it is confirmed does nothing", async () => {
  const { tab } = site;
  await site.client("billing").scheduleNewOrchestration("echo", null, { instanceId: "invoice" });
  await tab.visit("instances?hub=billing");
  await tab.open("Act on all", { Action: "Terminate" });
  await within(tab.dialog, "no filter, so every instance");
  await tab.submit();
  await tab.see("It has found 1 instance", "ChildrenIncluded");
  await tab.act("Stop");
  await tab.see("No jobs yet");
  await tab.follow("Instances");
  await tab.see("invoicePending");
});

test("a schedule is created, run, changed, paused and deleted", async () => {
  const { tab, tab: { page }, node } = site;
  await tab.visit("schedules?hub=orders");
  await tab.act("Create", { Name: "nightly", Orchestration: "echo", When: "61 2 * * *", "Time zone": "Europe/Berlin", Input: '{\n"full": true}' });
  await within(tab.dialog.getByRole("alert"), "61");
  await tab.look("create-schedule");
  await tab.type(tab.dialog.getByLabel("When"), "30 2 1 1 *");
  await tab.submit();
  await within(tab.region("Summary"), "01-01 02:30:00");
  await tab.act("Run");
  await within(tab.region("The last runs"), /nightly-.*StartedAsked for by hand/);
  await tab.act("Change", { "If the last run goes on": "Replace" });
  await tab.see("Replace it");
  const { overlap, input, catchUp } = JSON.parse(await node.cli("cron", "show", "nightly", "--hub", "orders", "--json"));
  assert.deepEqual([overlap, input, catchUp], ["OVERLAP_REPLACE", '{\n"full": true}', true]);
  await tab.look("schedule");
  await tab.act("Pause");
  await tab.follow("Schedules");
  await tab.see(/nightlyecho30 2 1 1 \* Europe\/BerlinPaused.*Started/);
  await tab.look("schedules");
  await page.goBack();
  await tab.act("Delete");
  await tab.see("No schedules yet");
});

test("the audit gives the reason that a dialog took, and is filtered by instance and by hub", async () => {
  const { tab, node } = site;
  await node.cli("queue", "create", "payments", "--hub", "billing");
  await tab.visit("queue?hub=billing&name=payments");
  await tab.act("Pause", { Reason: "100% of calls fail — sorry" });
  await node.cli("instance", "terminate", "invoice", "--hub", "billing");
  await tab.follow("Audit");
  await tab.see(/instance\.terminate.*invoice.*queue\..*payments100% of calls fail — sorry/);
  await tab.press("The whole cluster");
  await tab.see("by job 1", "nightly");
  await tab.look("audit");
  await tab.type(tab.field("Instance id"), "invoice\n");
  await tab.page.getByText("nightly").first().waitFor({ state: "detached" });
  await tab.follow("invoice");
  await within(tab.region("Who steered it"), "instance.terminate");
});

test("a job tells of sub-orchestrations and of rewinds that no worker has tried, and one with no match cannot be confirmed", async () => {
  const { tab, node } = site;
  await node.cli("hub", "create", "returns");
  const client = site.client("returns");
  const worker = await site.work("returns", shop);
  await client.scheduleNewOrchestration("family", { name: "echo", width: 1, failing: 0 }, { instanceId: "parent" });
  await client.waitForOrchestrationCompletion("parent");
  await worker.stop();
  await tab.visit("instances?hub=returns&name=nothing");
  await tab.act("Act on all");
  await tab.see("No instance matches, so");
  assert.equal(await tab.page.getByRole("button", { name: "Confirm…" }).count(), 0);

  await tab.visit("instances?hub=returns&name=fail");
  await tab.act("Act on all");
  await tab.open("Confirm");
  await within(tab.dialog, "name fail", "Sub-orchestrations among them: 1. A parent that has failed stays so");
  await tab.submit();
  await tab.see("Done, 1 untried", "No worker had tried 1 of the rewinds");
  await tab.look("untried");
});
