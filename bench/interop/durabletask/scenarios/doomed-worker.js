// A worker that is killed in the middle of the activity "fatal". Its arguments are a node's address and a hub.
import { TaskHubGrpcWorker } from "@microsoft/durabletask-js";

import { sdkOptions } from "../../support/taskhub.js";
import { orchestrators } from "../code.js";

const [address, hub] = process.argv.slice(2);
const worker = new TaskHubGrpcWorker(sdkOptions({ address }, hub));
worker.addNamedOrchestrator("callOne", orchestrators.callOne);
worker.addNamedActivity("fatal", () => process.kill(process.pid, "SIGKILL"));
await worker.start();
