// An orchestration that reports how far it has come. It knows nothing of Web PubSub.
const { setTimeout: pause } = require("node:timers/promises");
const { TaskHubGrpcWorker } = require("@microsoft/durabletask-js");

const worker = new TaskHubGrpcWorker({ hostAddress: process.argv[2] ?? "127.0.0.1:8080" });

worker.addNamedActivity("renderPage", () => pause(300));

worker.addNamedOrchestrator("report", async function* (context, total) {
  for (let done = 1; done <= total; done++) {
    yield context.callActivity("renderPage", done);
    context.setCustomStatus({ done, total });
  }
});

worker.start();
