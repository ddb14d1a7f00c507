import { after } from "node:test";

import { startCluster } from "../support/server.js";
import { describeScenarios } from "./scenarios/index.js";

const cluster = await startCluster();
after(() => cluster.close());

describeScenarios("three nodes", cluster);
