// A lone node with several hubs, and a browser, for the tests of one file. Each test has a tab in a new profile.
import { after, afterEach, before, beforeEach } from "node:test";

import { startNode } from "../support/server.js";
import { newClient, sdkOptions, startWorker } from "../support/taskhub.js";
import { launch, openTab } from "./browser.js";

export function useSite(hubs) {
  const stops = [];
  const file = { after: (stop) => stops.push(stop) };
  const site = {
    client: (hub) => newClient(file, sdkOptions(site.node, hub)),
    work: (hub, code, options, headers) => startWorker(file, { ...sdkOptions(site.node, hub, headers), ...options }, code),
    /** Calls a method of the admin services, such as "AdminService/SetQueue". */
    async call(method, request) {
      const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(request) };
      const response = await fetch(`${site.node.url}/perdure.admin.v1.${method}`, options);
      if (!response.ok) {
        throw new Error(await response.text());
      }
      return response.json();
    },
  };
  before(async () => {
    site.node = await startNode();
    for (const hub of hubs.split(",")) {
      if (hub.includes("/")) {
        await site.node.cli("scheduler", "create", hub.split("/")[0]);
      }
      await site.node.cli("hub", "create", hub);
    }
    site.browser = await launch();
  });
  beforeEach(async () => {
    site.tab = await openTab(site.browser, site.node);
  });
  afterEach(async () => {
    await site.tab.page.context().close();
    site.tab.check();
  });
  after(async () => {
    await Promise.all([site.browser?.close(), ...stops.map((stop) => stop())]);
    await site.node?.close();
  });
  return site;
}
