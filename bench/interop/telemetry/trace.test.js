// The SDK and the server export to one OTLP receiver.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";

import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";

import { commonCode } from "../durabletask/code.js";
import { Hub } from "../durabletask/hub.js";
import { startNodeWith } from "../support/server.js";
import { eventually } from "../support/wait.js";

/** Returns the bytes of the protobuf fields at a path of field numbers. */
function fieldsAt(message, [wanted, ...deeper]) {
  const found = [];
  let at = 0;
  const varint = () => (message[at] < 128 ? message[at++] : message[at++] - 128 + 128 * varint());
  while (at < message.length) {
    const tag = varint();
    const length = { 0: () => varint() * 0, 1: () => 8, 2: varint, 5: () => 4 }[tag & 7]();
    const value = message.subarray(at, (at += length));
    if (tag >> 3 === wanted) {
      found.push(...(deeper.length > 0 ? fieldsAt(value, deeper) : [value]));
    }
  }
  return found;
}

async function startReceiver(t) {
  const [spans, metrics] = [[], new Set()];
  const server = createServer(async (request, response) => {
    const body = await buffer(request).catch(() => Buffer.alloc(0));
    // Both signals nest alike: resource, scope, item.
    for (const item of fieldsAt(body, [1, 2, 2])) {
      const text = (number, encoding) => fieldsAt(item, [number])[0]?.toString(encoding);
      if (request.url === "/v1/traces") {
        spans.push({ trace: text(1, "hex"), id: text(2, "hex"), parent: text(4, "hex"), name: text(5), raw: item });
      } else {
        metrics.add(text(1));
      }
    }
    response.setHeader("Content-Type", "application/x-protobuf").end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, spans, metrics };
}

test("one trace runs through an SDK's start, the server and an activity", async (t) => {
  const { url, spans, metrics } = await startReceiver(t);
  const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(new OTLPTraceExporter({ url: `${url}/v1/traces` }))] });
  provider.register();
  const node = await startNodeWith({ OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_BSP_SCHEDULE_DELAY: "50", OTEL_METRIC_EXPORT_INTERVAL: "200" });
  const hub = new Hub(t, "default", node);
  await hub.work(commonCode());
  t.after(() => node.close());
  assert.equal(await hub.run("callOne", { name: "step", input: "a secret" }), "a secret+");
  await provider.shutdown();

  const names = ["create_orchestration:callOne", "TaskHubSidecarService/StartInstance", "orchestration:callOne", "activity:step"];
  const [start, served, ...later] = await eventually("the spans", () =>
    names.map((name) => spans.find((span) => span.name === name) ?? assert.fail(`no ${name} among ${spans.map((span) => span.name)}`)));
  assert.equal(served.parent, start.id);
  assert.deepEqual([served, ...later].map((span) => span.trace), [start.trace, start.trace, start.trace]);
  assert.ok(!served.raw.includes("a secret"));
  assert.deepEqual(spans.filter((span) => span.name.includes("/Complete")), [], "a worker's answers must not start traces");
  await eventually("the metrics", () => assert.ok(metrics.has("perdure_backlog_items") && metrics.has("perdure_requests_total"), [...metrics].join()));
});
