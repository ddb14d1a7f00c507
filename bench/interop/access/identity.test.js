// The sign-in recipe of docs/security.md, with the credential that Authentication=ManagedIdentity selects.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import { ManagedIdentityCredential } from "@azure/identity";
import grpc from "@grpc/grpc-js";

import { cli, newKeyFile, startNode } from "../support/server.js";
import { newClient, outputOf, sdkOptions, startWorker } from "../support/taskhub.js";

const scope = "https://durabletask.io/.default";

const keyFile = await newKeyFile();
const node = await startNode("--auth-key-file", keyFile, "--hubs", "orders,other");
after(() => node.close());

const issue = async (subject, role) => (await cli("token", "create", subject, "--role", role, "--auth-key-file", keyFile)).trim();
node.cliFlags = ["--token", await issue("ops", "contributor")];

// With these two set, and nothing that outranks them or names a proxy, the credential asks the node and nobody else.
for (const name of Object.keys(process.env).filter((key) => /^(AZURE|IDENTITY|MSI|IMDS)_|_PROXY$/i.test(key))) {
  delete process.env[name];
}
process.env.IDENTITY_ENDPOINT = `${node.url}/identity/token`;
process.env.IDENTITY_HEADER = await issue("shop", "data-contributor:orders");
const credential = new ManagedIdentityCredential();

/** Asks the credential before each call, as the SDK's Azure add-on does. */
function signedIn(hub) {
  const metadataGenerator = async () => {
    const { token } = await credential.getToken(scope);
    return sdkOptions(node, hub, { authorization: `Bearer ${token}` }).metadataGenerator();
  };
  return { ...sdkOptions(node, hub), metadataGenerator };
}

test("an application signs in with a managed identity, until its token is revoked", async (t) => {
  const { token, expiresOnTimestamp } = await credential.getToken(scope);
  assert.notEqual(token, process.env.IDENTITY_HEADER);
  const minutesLeft = (expiresOnTimestamp - Date.now()) / 60_000;
  assert.ok(minutesLeft > 50 && minutesLeft <= 61, `the token lasts ${minutesLeft} minutes`);

  const client = newClient(t, signedIn("orders"));
  const worker = await startWorker(t, signedIn("orders"), {
    orchestrators: {
      async *greet(context, name) {
        return yield context.callActivity("hello", name);
      },
    },
    activities: { hello: (_, name) => `Hello, ${name}` },
  });
  assert.equal(await outputOf(client, await client.scheduleNewOrchestration("greet", "shop")), "Hello, shop");
  await worker.stop();

  const start = (options) => newClient(t, options).scheduleNewOrchestration("greet");
  await assert.rejects(start(signedIn("other")), { code: grpc.status.PERMISSION_DENIED });
  await assert.rejects(start(sdkOptions(node, "orders")), { code: grpc.status.UNAUTHENTICATED });

  await node.cli("token", "revoke", process.env.IDENTITY_HEADER);
  await assert.rejects(start(signedIn("orders")), { code: grpc.status.UNAUTHENTICATED });
  const renewal = await fetch(process.env.IDENTITY_ENDPOINT, { headers: { "X-IDENTITY-HEADER": process.env.IDENTITY_HEADER } });
  assert.equal(renewal.status, 401);
});
