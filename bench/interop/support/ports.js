// Ports are claimed as bench/harness claims them, so Go and JavaScript tests can run side by side: a listener on the
// first port of a block stands for the whole block. They lie below every system's ephemeral range, so no outgoing
// connection takes one while its node is down.
import { randomInt } from "node:crypto";
import { createServer } from "node:net";

const firstPort = 12000;
const blockSize = 4;
const blocks = 5000;

/** Claims the loopback addresses of one node until this process ends. */
export async function reserveAddresses() {
  for (let attempt = 0; attempt < 200; attempt++) {
    const base = firstPort + blockSize * randomInt(blocks);
    const claim = await listen(base);
    const ports = [base + 1, base + 2, base + 3];
    if (claim && (await Promise.all(ports.map(isFree))).every(Boolean)) {
      claim.unref();
      const [client, peer, gossip] = ports.map((port) => `127.0.0.1:${port}`);
      return { client, peer, gossip };
    }
    claim?.close();
  }
  throw new Error(`no free ports from ${firstPort} up`);
}

function listen(port) {
  return new Promise((resolve) => {
    const server = createServer();
    server.once("error", () => resolve(undefined)).listen(port, "127.0.0.1", () => resolve(server));
  });
}

async function isFree(port) {
  const server = await listen(port);
  return server !== undefined && new Promise((resolve) => server.close(() => resolve(true)));
}
