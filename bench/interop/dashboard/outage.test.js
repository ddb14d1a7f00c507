// The Cluster page is needed most when the node that serves it knows least.
import assert from "node:assert/strict";
import { test } from "node:test";

import { cli, newCluster, newKeyFile } from "../support/server.js";
import { launch, openTab, within } from "./browser.js";

test("a young node that is killed and restarts with no quorum shows its members by id, and by name once one is back", async (t) => {
  const key = await newKeyFile();
  const token = (await cli("token", "create", "ada", "--auth-key-file", key, "--role", "reader")).trim();
  const [cluster, browser] = await Promise.all([newCluster("--auth-key-file", key), launch()]);
  t.after(() => Promise.all([browser.close(), cluster.close()]));
  const [node, second] = cluster.nodes;
  node.cliFlags = ["--token", token];
  await cluster.start();
  const ids = Object.fromEntries((await node.status()).nodes.map(({ name, id }) => [name, id]));
  await Promise.all(cluster.nodes.map((each) => each.kill()));
  await node.start("/healthz");

  const tab = await openTab(browser, node);
  await tab.visit("cluster");
  await tab.signIn(token);
  await tab.see(`node ${ids.n2} is unreachable`, `node ${ids.n3} is unreachable`, "1 of its 3 voters can be reached, and it needs 2");
  await within(tab.region("Nodes"), `${ids.n1} serves this pageUp`);
  assert.doesNotMatch(await tab.region("Nodes").textContent(), /Feature level/);
  await within(tab.region("Groups"), "catalog No leader", "shard-0 No leader");
  await tab.look("no-catalog");
  const printed = await node.cli("status");
  assert.match(printed, /^Cluster of unknown id, /);
  assert.doesNotMatch(printed, /Feature level/);

  await second.start("/healthz");
  await tab.see("node n3 is unreachable", "n1 serves this page");
  tab.check();
});
