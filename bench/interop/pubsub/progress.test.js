// A task hub that is linked to a Web PubSub hub, and the example in docs/progress.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { runInNewContext } from "node:vm";

import WebSocket from "ws";

import { hub, newInstance } from "../support/pubsub.js";
import { startNode } from "../support/server.js";
import { eventually } from "../support/wait.js";

const example = join(import.meta.dirname, "../../../docs/progress");
const node = await startNode();
const worker = spawn(process.execPath, [join(example, "worker.cjs"), node.address], {
  env: { NODE_PATH: join(import.meta.dirname, "../node_modules") },
  stdio: "ignore",
});
after(() => worker.kill("SIGKILL") && node.close());

const run = (id, pages) => node.cli("instance", "start", "report", "--id", id, "--input", String(pages), "--wait");

test("the stock client and the example's page follow an orchestration", async (t) => {
  const instance = await newInstance(t, node);
  await instance.cli("pubsub", "link", "NAME", hub);
  const client = await instance.connect({ roles: ["webpubsub.joinLeaveGroup.instance.report-1"] });
  await client.joinGroup("instance.report-1");

  const page = { input: { value: await instance.cli("pubsub", "token", "NAME", hub, "--group", "instance.report-1") }, progress: {}, output: {} };
  page.form = { addEventListener: (_, submit) => (page.submit = submit) };
  runInNewContext(readFileSync(join(example, "page.js"), "utf8"), { WebSocket, document: { querySelector: (tag) => page[tag] } });
  page.submit({ preventDefault() {} });
  await eventually("the page to connect", () => assert.match(page.output.textContent, /Waiting/));

  await run("report-1", 2);
  await eventually("the page to finish", () => assert.deepEqual([page.output.textContent, page.progress.value], ["report-1 is Completed.", 1]));
  for (const want of [["Pending", null], ["Running", null], ["Running", { done: 1, total: 2 }], ["Completed", { done: 2, total: 2 }]]) {
    const { runtimeStatus, customStatus } = await client.nextData();
    assert.deepEqual([runtimeStatus, customStatus], want);
  }

  const shows = (text, value) => eventually(text, () => assert.deepEqual([page.output.textContent, page.progress.value], [text, value]));
  const follow = async (id) => {
    page.input.value = await instance.cli("pubsub", "token", "NAME", hub, "--group", `instance.${id}`);
    page.submit({ preventDefault() {} });
  };
  await follow("report-2");
  await shows("Waiting for the orchestration.", 0);
  await follow("report-1");
  await shows("report-1 is Completed.", 1);
});
