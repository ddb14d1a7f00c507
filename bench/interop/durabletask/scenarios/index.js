// Everything that must hold alike on one node and on three. Each scenario has a hub of its own.
import { describe } from "node:test";

import { badInput } from "./bad-input.js";
import { children } from "./children.js";
import { entities } from "./entities.js";
import { hubs } from "./hubs.js";
import { lifecycle } from "./lifecycle.js";
import { locks } from "./locks.js";
import { operations } from "./operations.js";
import { orchestrations } from "./orchestrations.js";
import { purge } from "./purge.js";
import { queries } from "./queries.js";
import { records } from "./records.js";
import { reruns } from "./reruns.js";
import { rewinds } from "./rewinds.js";
import { routing } from "./routing.js";
import { workers } from "./workers.js";

const topics = { workers, orchestrations, children, lifecycle, reruns, rewinds, records, entities, locks, routing, queries, operations, purge, hubs, badInput };

/** A worker that shuts down must answer within its grace, and its scenario waits for several commits first. */
export const scenarioFlags = ["--worker-grace", "10s"];

export function describeScenarios(name, deployment) {
  // Most of a test's time goes in the SDK's sleep when it stops, so many run at once.
  describe(name, { concurrency: 3 }, () => {
    for (const [topic, register] of Object.entries(topics)) {
      describe(topic, () => register(deployment));
    }
  });
}
