// One visit to the dashboard of a three-node cluster that asks for tokens. Each test goes on from the one before.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { get } from "node:http";
import { after, afterEach, before, test } from "node:test";

import { startProxy } from "../support/proxies.js";
import { cli, newCluster, newKeyFile, startNode } from "../support/server.js";
import { newClient, outputOf, sdkOptions, startWorker } from "../support/taskhub.js";
import { newCertificate } from "../support/tls.js";
import { eventually } from "../support/wait.js";
import { launch, newProfile, openTab, within } from "./browser.js";
import { bank, shop } from "./shop.js";

// Clients and workers last for the whole file.
const stops = [];
const file = { after: (stop) => stops.push(stop) };
let cluster, browser, key, token, tab, page, node, client;

const tokenFor = async (subject, roles) => (await cli("token", "create", subject, "--auth-key-file", key, "--role", roles)).trim();
const optionsFor = (hub, at) => sdkOptions(cluster.nodes[at], hub, { authorization: `Bearer ${token}`, workerid: `shop-${at}` });
const status = (name) => within(page.locator("h1 .badge"), name);
const listed = (...ids) => tab.listed(...ids);

before(async () => {
  key = await newKeyFile();
  [cluster, browser, token] = await Promise.all([
    newCluster("--auth-key-file", key, "--hubs", "orders,billing"), launch(), tokenFor("ada", "contributor,data-contributor"),
  ]);
  [node] = cluster.nodes;
  ({ page } = tab = await openTab(browser, node));
  node.cliFlags = ["--token", token];
  await cluster.start();
  client = newClient(file, optionsFor("orders", 1));
});
afterEach(() => tab.check());
after(async () => {
  await Promise.all([browser?.close(), ...stops.map((stop) => stop())]);
  await cluster?.close();
});

test("a lone node needs no sign-in, remembers the theme, and gives a large payload whole", async (t) => {
  const lone = await startNode();
  const own = await openTab(browser, lone);
  t.after(() => own.page.close().then(() => lone.close()));
  await own.page.goto(lone.url);
  await own.see("TaskHub=default;Authentication=None");
  await own.page.getByRole("button", { name: "Theme: system" }).click();
  await own.page.reload();
  await own.page.locator("html[data-theme=light]").waitFor();
  const large = JSON.stringify("é".repeat(30_000));
  await own.act("Start", { "Orchestration name": "echo", Input: large });
  const [saved] = await Promise.all([own.page.waitForEvent("download"), own.page.getByRole("button", { name: "Save all 58.6 KB" }).click()]);
  assert.equal(readFileSync(await saved.path(), "utf8"), large);
  own.check();
});

test("a shared link survives the sign-in, and a bad token is refused with its cause", async () => {
  const response = await tab.visit("workers?hub=orders");
  assert.match(response.headers()["content-security-policy"], /^default-src 'none'; script-src 'self';/);
  await tab.signIn("nonsense");
  await within(tab.signInForm.getByRole("alert"), /token/i);
  await tab.look("sign-in");
  await tab.signIn(`Bearer ${token} `);
  await tab.see("No worker is connected", "TaskHub=orders");
});

test("every empty page says what to do, and the keyboard reaches it", async () => {
  const pages = {
    i: "No instances yet", e: "No entities yet", q: "No queues yet", w: "No worker", s: "No schedules yet", j: "No jobs yet", a: "Records are kept for 365 days",
    u: "No limit", p: "perdure pubsub create", c: "Healthy",
  };
  for (const [letter, text] of Object.entries(pages)) {
    await page.keyboard.type(`g${letter}`);
    await tab.see(text);
    await tab.look(`empty-${letter}`);
  }
  await page.keyboard.type("?");
  await within(page.getByRole("dialog"), "Next and previous row");
  await tab.look("keys");
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await page.keyboard.type("/missing\n");
  await tab.see("The hub orders has no instance “missing”");
  await tab.visit("instances?hub=typo");
  await tab.see("Not found", "perdure hub create");
});

test("an instance is started, explained, followed to its child, and finished with an event", async () => {
  await tab.visit("instances?hub=orders");
  await tab.act("Start", { "Orchestration name": "checkout", "Instance id": "order-1042", Tags: "region=eu\ncustomer=1138", Input: "oops" });
  await within(page.getByRole("dialog"), "This is not JSON");
  await tab.look("start");
  await tab.type(page.getByLabel("Input"), '{"cart":9007199254740993,"items":[{"sku":"tea","quantity":1},{"sku":"cups","quantity":3}]}');
  await page.getByRole("dialog").locator(".primary").click();
  await tab.see("No connected worker takes", '"cart": 9007199254740993');
  await tab.look("pending");

  await startWorker(file, optionsFor("orders", 2), shop);
  await tab.see("awaiting approval", "waits for an external event");
  await within(tab.region("Timeline"), "activity reserveStock", "timer", "entity call add @counter@orders");
  await tab.look("waiting");
  await tab.region("Summary").getByRole("link", { name: "order-1042-risk" }).click();
  await within(tab.region("Output"), "0.02");
  await tab.region("Summary").getByRole("link", { name: "order-1042", exact: true }).click();
  await tab.act("Raise event", { "Event name": "approve", Data: '"by Ada"' });
  assert.deepEqual(await outputOf(client, "order-1042"), { approval: "by Ada", receipt: "R-7731" });
  await status("Completed");
  await tab.region("History").getByText("Event raised").click();
  await within(tab.region("Payload"), '"by Ada"');
  assert.equal(await tab.region("Timeline").locator(".open").count(), 0, "every answer is paired with its question");
  await tab.look("completed");
});

test("a history shows a suspension and the event that it holds, and afterwards that it was held", async () => {
  await client.scheduleNewOrchestration("awaitGo", null, { instanceId: "reviewed" });
  await tab.visit("instance?hub=orders&id=reviewed");
  await status("Running");
  await tab.act("Suspend", { Reason: "fraud review" });
  await tab.act("Raise event", { "Event name": "go" });
  await within(tab.region("History"), /Not in the history.*Suspended \("fraud review"\).*"go" is held/);
  await within(tab.region("Who steered it"), /ada.*instance\.suspend.*fraud review/);
  await tab.look("suspended");
  await tab.act("Resume");
  await within(tab.region("History"), /Execution suspended.*fraud review.*Event raised Held.*Execution resumed/);
  await tab.act("Purge");
  await tab.see("order-1042-risk");
});

test("an instance is suspended, resumed, terminated, restarted and purged", async () => {
  await client.scheduleNewOrchestration("awaitGo", null, { instanceId: "steered" });
  await tab.visit("instance?hub=orders&id=steered");
  for (const [button, then] of [["Suspend", "Suspended"], ["Resume", "Running"], ["Terminate", "Terminated"]]) {
    await tab.act(button, { Reason: "by hand" });
    await status(then);
  }
  assert.equal((await client.getOrchestrationState("steered")).serializedOutput, '"by hand"');
  await tab.act("Restart");
  await status(/Running|Pending/);
  await tab.act("Terminate");
  await tab.act("Purge");
  await listed("steered", "order-1042", "order-1042-risk");
});

test("a failure is shown, the list is filtered by each field, and the failure is rewound", async () => {
  await client.scheduleNewOrchestration("callOne", { name: "chargeCard" }, { instanceId: "payment-7", tags: { region: "us" } });
  await client.waitForOrchestrationCompletion("payment-7");
  await tab.visit("instances?hub=orders&tag=region");
  await listed("order-1042", "order-1042-risk", "payment-7");
  for (const [label, value, ...ids] of [
    ["Tag: key=value", "region=us", "payment-7"], ["Name", "CHECKOUT", "order-1042"], ["Id starts with", "st", "steered"], ["Created from", "2999-01-01"],
  ]) {
    await page.getByRole("link", { name: "Clear filters" }).click();
    await listed("steered", "order-1042", "order-1042-risk", "payment-7");
    await tab.type(tab.field(label), value);
    await page.keyboard.press("Enter");
    await listed(...ids);
  }
  assert.match(page.url(), /from=2998-12-31T23/);
  await page.getByRole("link", { name: "Clear filters" }).click();
  await page.getByRole("button", { name: "Failed" }).click();
  await page.reload();
  await listed("payment-7");
  await page.keyboard.type("j\n");
  await within(tab.region("Failure"), "The bank did not answer");
  await within(tab.region("History"), "Activity failed", "Execution failed");
  await tab.look("failed");
  bank.isDown = false;
  await tab.act("Rewind");
  await within(tab.region("Output"), "charged");
  await within(tab.region("History"), "Execution rewound");
  await within(tab.region("On record"), "Rewound from the failure");
  await tab.look("rewound");
});

test("an entity shows its state, its backlog and who holds its lock", async () => {
  await tab.visit("entities?hub=orders");
  await tab.act("Signal", { "Entity id": "@counter@orders", Operation: "add", Input: "41" });
  await within(tab.region("State"), "42");
  await client.scheduleNewOrchestration("holdLock", null, { instanceId: "audit" });
  await within(tab.region("Summary"), "Locked byaudit");
  await tab.act("Signal", { Operation: "add", Input: "1" });
  await tab.see("Backlog1", "holds its lock");
  await tab.region("Why is this waiting?").getByRole("link", { name: "audit" }).waitFor();
  await tab.look("entity");
  await tab.visit("entities?hub=orders&prefix=counter");
  await within(page.locator("tbody"), /@counter@orders1audit/);
  await tab.look("entities");
});

test("a queue is created, charted, paused, changed and resumed", async () => {
  await tab.visit("queues?hub=orders");
  await tab.act("Create", { Name: "payments", "Handouts a second": "4" });
  const ids = Array.from({ length: 55 }, (_, i) => `refund-${2000 + i}`);
  await Promise.all(ids.map((instanceId) => client.scheduleNewOrchestration("sequence", "", { instanceId, tags: { DTS_TaskQueue: "payments" } })));
  await within(tab.region("Work"), "limit 4", /Backlog[1-9]/, "Eligible workers1 of 1");
  await within(tab.region("Work").locator("figcaption strong"), /[1-9]/);
  await tab.act("Pause");
  await status("Paused");
  await tab.look("queue");
  await tab.visit("instance?hub=orders&id=refund-2054");
  await tab.see("The queue payments is paused");
  await tab.visit("instances?hub=orders");
  await tab.see("refund-20");
  await tab.look("instances");
  await page.getByRole("link", { name: "Next page" }).click();
  await tab.see("order-1042-risk");
  await tab.follow("Queues");
  await tab.follow("payments");
  await tab.act("Change", { "Handouts a second": "" });
  await tab.act("Resume");
  await Promise.all(ids.map((id) => outputOf(client, id)));
  await tab.visit("instances?hub=orders");
  await tab.press("Completed");
  await tab.act("Act on all", { Action: "Purge" });
  await tab.act("Confirm");
  await status("Done");
  await tab.follow("Instances");
  await listed("steered", "audit");
});

test("an instance shows its status and tags, and each cause of stuck or unthrottled work", async () => {
  const billing = newClient(file, optionsFor("billing", 1));
  await node.cli("queue", "create", "invoices", "--hub", "billing");
  await startWorker(file, { ...optionsFor("billing", 0), workItemFilters: "auto" }, shop);
  const causes = { typo: "is no queue of the hub billing", payments: "The hub orders has a queue of that name", invoices: "every connected worker has filters" };
  for (const [queue, cause] of Object.entries(causes)) {
    await billing.scheduleNewOrchestration("unknown", null, { instanceId: queue, tags: { DTS_TaskQueue: queue } });
    await tab.visit(`instance?hub=billing&id=${queue}`);
    await tab.see("Pending", `DTS_TaskQueue=${queue}`, cause);
  }
  // A real change is in force too soon to be caught.
  await page.route("**/ListHubs", async (route) => route.fulfill({
    contentType: "application/json", body: (await (await route.fetch()).text()).replaceAll(/"inForce": ?true/g, '"inForce":false'),
  }));
  await tab.visit("queues?hub=billing");
  await tab.see(/typo.*No such queue/, /payments.*A queue of another hub: orders/, /invoices.*Provisioning.*No worker.*0 of 1/);
  await tab.look("causes");
  await tab.follow("invoices");
  await tab.see("No unfiltered worker.", "Provisioning has not finished.");
  await page.unrouteAll({ behavior: "wait" });
  await tab.act("Change", { "Most deliveries": "3" });
  await tab.open("Change");
  await tab.dialog.getByLabel("Filtered workers").click();
  await tab.look("change-queue");
  await tab.submit();
  await tab.see("Most deliveries3", "Eligible workers1 of 1", "No connected worker takes it.");
  await tab.visit("workers?hub=billing");
  await tab.see("shop-0", "chargeCard", /\d+ of \d+ free/);
  await tab.look("workers");
});

test("markup and terminal escapes in an id, a name, a tag, a payload and an error stay text", async () => {
  const markup = '<img src=x onerror="alert(1)"></td>&amp;#?';
  const [text, shown] = [`${markup}\x1b[31m\u202e`, `${markup}\\u001b[31m\\u202e`];
  await client.scheduleNewOrchestration("fail", text, { instanceId: markup, tags: { [markup]: text } });
  await client.scheduleNewOrchestration(markup, null, { instanceId: "named", tags: { DTS_TaskQueue: markup } });
  await tab.visit("instances?hub=orders&status=failed");
  await within(page.locator("tbody"), `${markup}=${shown}`);
  assert.equal(await page.locator("main img").count(), 0);
  await page.locator("tbody td:first-child").getByRole("link", { name: markup }).click();
  await within(page.locator("h1"), markup);
  await within(tab.region("Failure"), shown);
  await within(tab.region("Input"), "<img src=x");
  assert.equal(await page.locator("main img").count(), 0);
  assert.doesNotMatch(await page.locator("main").textContent(), new RegExp(`[${text.at(-6)}\u202e]`));
  await tab.look("markup");
  await tab.visit("instance?hub=orders&id=named");
  await within(tab.region("Summary"), `Name${markup}`);
  assert.equal(await page.locator("main img").count(), 0);
});

test("capacity is changed, and shown against its limits and by day", async () => {
  await tab.visit("capacity");
  await tab.act("Change", { "Capacity units": "2" });
  await tab.see("2 capacity units", "of 4,000", "of 400", "of 100 GB", /Work items[1-9][\d,]* in all/);
  await tab.look("capacity");
});

test("Web PubSub shows connections against the 80% mark, the live trace and the bill", async (t) => {
  await node.cli("pubsub", "create", "chat", "--tier", "Free");
  await tab.visit("pubsub");
  await page.getByRole("button", { name: "Turn on and watch" }).click();
  await tab.see("Watching");
  const url = (await node.cli("pubsub", "token", "chat", "lobby", "--user", "<b>grace</b>")).trim();
  const headers = { Connection: "Upgrade", Upgrade: "websocket", "Sec-WebSocket-Version": 13, "Sec-WebSocket-Key": randomBytes(16).toString("base64") };
  const upgrades = await Promise.all(Array.from({ length: 17 }, () => once(get(url.replace(/^ws/, "http"), { headers }), "upgrade")));
  t.after(() => upgrades.forEach(([, socket]) => socket.destroy()));
  await tab.see("17 of 20", "over 80%; the Free tier has no larger size, so choose a larger tier", "The bill: 0.00");
  await within(tab.region("Live trace"), "Connection started", "<b>grace</b>");
  await tab.look("pubsub");
});

test("behind a TLS proxy, a user signs in, starts an instance and watches the live trace", async (t) => {
  const url = await startProxy(t, "nginx", cluster, await newCertificate());
  const own = await openTab(browser, { url });
  t.after(() => own.page.close());
  await own.visit("instances?hub=default");
  await own.signIn(token);
  await own.see(`Endpoint=${url};TaskHub=default;Authentication=ManagedIdentity`);
  await own.act("Start", { "Orchestration name": "echo", "Instance id": "proxied" });
  await own.see("proxied", "No connected worker takes it");
  await node.cli("pubsub", "create", "alerts");
  await own.visit("pubsub?name=alerts");
  await own.press("Turn on and watch");
  await own.see("Watching");
  own.check();
});

test("a token that is withdrawn while a dialog is open loses nothing that was typed", async (t) => {
  const own = await openTab(browser, node);
  t.after(() => own.page.close());
  await own.visit("instances?hub=default");
  await own.signIn(await tokenFor("eve", "data-contributor"));
  await own.open("Start", { "Orchestration name": "echo", "Instance id": "kept", Input: '"half a' });
  await node.cli("token", "revoke", "--subject", "eve");
  await within(own.page.locator("#freshness"), "Out of date");
  await own.page.keyboard.type(' thought"');
  await own.submit();
  await own.signIn(token);
  await own.signInForm.waitFor({ state: "detached" });
  await own.submit();
  await within(own.region("Input"), '"half a thought"');
  own.check();
});

test("each tab keeps its own token, and one that is to last is left for new tabs", async (t) => {
  const profile = await newProfile(browser);
  t.after(() => profile.close());
  const [first, second, third] = await Promise.all([1, 2, 3].map(() => openTab(browser, node, profile)));
  const isSignedInAs = async (own, subject) => {
    await own.page.reload();
    await within(own.page.locator("#user"), subject);
  };
  await Promise.all([first, second].map((own) => own.visit("workers?hub=orders")));
  await Promise.all([first, second].map((own) => own.signInForm.waitFor()));
  await first.signIn(token, true);
  await within(first.page.locator("#user"), "ada");
  await second.signIn(await tokenFor("grace", "reader"), true);
  await within(second.page.locator("#user"), "grace");
  await isSignedInAs(first, "ada");
  await first.press("Sign out");
  await first.signInForm.waitFor();
  await third.visit("workers?hub=orders");
  await isSignedInAs(third, "grace");
});

test("a reader of one hub sees only that, and can change nothing", async () => {
  await page.getByRole("button", { name: "Sign out" }).click();
  await tab.signIn(await tokenFor("bob", "reader:billing"));
  await tab.see("Not allowed", "needs the role");
  await tab.visit("");
  await listed("typo", "payments", "invoices");
  await eventually("the menu", async () => assert.deepEqual(await page.locator("option").allTextContents(), ["billing"]));
  assert.ok(await page.getByRole("button", { name: "Start…" }).isDisabled());
  await node.cli("token", "revoke", "--subject", "bob");
  await within(tab.signInForm.getByRole("alert"), "revoked");
  await tab.signIn(token);
});

test("the cluster page shows leaders and releases, and splits a shard", async () => {
  await tab.follow("Cluster");
  await tab.see("Healthy", "shard-2", "Feature level 2", (await node.status()).nodes[0].release);
  await eventually("every group's leader", async () => assert.equal(await tab.region("Groups").getByText("Leader", { exact: true }).count(), 5));
  await tab.look("cluster");
  await tab.act("Split");
  await tab.see("shard-3");
});

test("the cluster page says what is wrong on a node that has restarted without a quorum", async () => {
  await Promise.all(stops.splice(0).map((stop) => stop()));
  await Promise.all(cluster.nodes.slice(1).map((other) => other.kill()));
  await tab.see("node n3 is unreachable");
  await node.stop();
  await tab.see("This page is out of date", "does not answer");
  await node.start("/healthz");
  const own = await openTab(browser, node);
  await own.visit("cluster");
  await own.signIn(token);
  await own.see("node n3 is unreachable", "catalog has no leader and no quorum");
  await own.look("no-quorum");
  own.check();
});
