// Follows docs/tutorial.md as it is written. Each `sh` block is typed into one shell. A block that is followed by a `text`
// block only looks, so it is repeated until it prints that text.
import assert from "node:assert/strict";
import { cpSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { launch, openTab } from "../dashboard/browser.js";
import { reserveAddresses } from "../support/ports.js";
import { repository } from "../support/programs.js";
import { newFolder } from "../support/server.js";
import { eventually } from "../support/wait.js";
import { openShell } from "./shell.js";

const read = (path) => readFileSync(join(repository, path), "utf8");
const page = read("docs/tutorial.md");
const dashboardStep = page.search(/^## .*dashboard$/m);
const time = /\d{4}-\d\d-\d\dT[\d:]{8}Z/g;

const blocksOf = (text) => [...text.matchAll(/^```(\w+)\n(.*?)^```$/gms)].map(([, language, body]) => ({ language, body }));

/** Makes a stand-in for a clone in which `make build` and `npm install` have been run, as `make interop` has. */
function newClone() {
  const parent = newFolder("tutorial");
  const clone = join(parent, "perdure");
  mkdirSync(clone);
  cpSync(join(repository, "docs/tutorial"), join(clone, "docs/tutorial"), { recursive: true });
  symlinkSync(join(repository, "bin"), join(clone, "bin"));
  symlinkSync(join(repository, "bench/interop/node_modules"), join(parent, "node_modules"));
  return clone;
}

/** Runs the commands in a part of the page, and returns the times in the outputs that it shows. */
async function follow(run, text) {
  const blocks = blocksOf(text);
  const times = [];
  for (const [i, { language, body }] of blocks.entries()) {
    const next = blocks[i + 1];
    if (language === "sh" && next?.language === "text") {
      await eventually(body, async () => {
        const output = await run(body);
        assert.equal(output.replace(time, "TIME"), next.body.replace(time, "TIME"));
        times.push(...(output.match(time) ?? []));
      });
    } else if (language === "sh") {
      await run(body.replace(/^(make build|npm install)$/gm, ""));
    }
  }
  return times;
}

test("the tutorial quotes its program, which uses the SDK that is tested", () => {
  const quoted = blocksOf(page).find(({ language }) => language === "js");
  assert.ok(read("docs/tutorial/worker.js").includes(quoted.body), "the page's code is not in worker.js");

  const tested = JSON.parse(read("bench/interop/package.json")).dependencies;
  const sdk = "@microsoft/durabletask-js";
  assert.deepEqual(JSON.parse(read("docs/tutorial/package.json")).dependencies, { [sdk]: tested[sdk] });
});

test("the tutorial's commands do what it says", async (t) => {
  const { client: address } = await reserveAddresses();
  const url = `http://${address}`;
  const run = openShell(t, newClone(), { PATH: process.env.PATH, PERDURE_LISTEN: address, PERDURE_ENDPOINT: url });

  const deadlines = await follow(run, page.slice(0, dashboardStep));
  assert.deepEqual(deadlines, [deadlines[0], deadlines[0]], "the deadline is the same before and after the crash");

  const browser = await launch();
  t.after(() => browser.close());
  const tab = await openTab(browser, { url });
  await tab.page.goto(url);
  await tab.follow("order-1");
  await tab.see("Completed", "Timeline", "checkStock", "approved", "charge", "shipped");
  await tab.follow("Queues");
  await tab.follow("payments");
  await tab.see("limit 2", "2 min ago");
  tab.check();

  await follow(run, page.slice(dashboardStep));
});
