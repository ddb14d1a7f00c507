// Scenarios for @azure/web-pubsub-client.
import assert from "node:assert/strict";

import { WebPubSubJsonProtocol } from "@azure/web-pubsub-client";

import { anyGroup, newService, startBalancer, startClient, take } from "../support/pubsub.js";
import { eventually } from "../support/wait.js";

export const clientScenarios = {
  async "clients join, send and leave, with either JSON protocol"(instance) {
    const ada = await instance.connect({ userId: "ada", roles: anyGroup });
    const bob = await instance.connect({ roles: anyGroup }, { protocol: WebPubSubJsonProtocol() });
    await Promise.all([ada.joinGroup("g"), bob.joinGroup("g")]);
    await ada.sendToGroup("g", "quiet", "text", { noEcho: true });
    await bob.sendToGroup("g", { n: 1 }, "json");
    await bob.leaveGroup("g");
    await ada.sendToGroup("g", "alone", "text", { fireAndForget: true });
    assert.deepEqual([await ada.nextData(), await ada.nextData()], [{ n: 1 }, "alone"]);
    await instance.service.sendToAll("last");
    assert.equal((await bob.next()).fromUserId, "ada");
    assert.deepEqual([await bob.nextData(), await bob.nextData()], [{ n: 1 }, "last"]);
  },

  async "a dropped client recovers through any node, whatever became of its token"(instance, t, server) {
    const balancer = await startBalancer(t, server);
    const client = await startClient(t, balancer.front(await instance.url({ groups: ["g"] })));
    await instance.cli("pubsub", "rotate", "NAME", "primary");
    const group = newService(instance.secondaryConnectionString).group("g");
    for (let n = 1; n < 9; n += 3) {
      await group.sendToAll({ n });
      balancer.cut();
      await group.sendToAll({ n: n + 1 });
      await group.sendToAll({ n: n + 2 });
      for (const want of [n, n + 1, n + 2]) {
        const { sequenceId, data } = await client.next();
        assert.deepEqual([sequenceId, data], [want, { n: want }]);
      }
    }
    assert.deepEqual([client.seen.connected, client.seen.disconnected], [[], []]);
  },

  async "stop() ends a connection at once, and one that the service closed cannot recover"(instance) {
    const leaver = await instance.connect();
    leaver.stop();
    await eventually("the connection to go", async () => assert.equal(await instance.service.connectionExists(leaver.id), false));

    const closed = await instance.connect({}, { autoReconnect: true });
    await instance.service.closeConnection(closed.id, { reason: "bye" });
    assert.equal((await closed.next("disconnected")).message.message, "Application server closed the connection. Reason: bye");
    assert.notEqual((await closed.next("connected")).connectionId, closed.id);
  },

  async "a burst of over 1,000 messages does not evict a healthy client"(instance) {
    const sender = await instance.connect({ roles: anyGroup });
    const receiver = await instance.connect({ groups: ["g"] });
    const numbers = Array.from({ length: 3000 }, (_, n) => n + 1);
    await Promise.all(numbers.map((n) => sender.sendToGroup("g", n, "json", { fireAndForget: true })));
    await eventually("the burst", () => assert.equal(receiver.seen.message.length, numbers.length));
    assert.deepEqual(receiver.seen.message.map(({ data }) => data), numbers);
    assert.deepEqual(receiver.seen.disconnected, []);
  },

  async "a stream reaches its readers whole, through a drop of its publisher, and so does its error"(instance, t, server) {
    const balancer = await startBalancer(t, server);
    const publisher = await startClient(t, balancer.front(await instance.url({ roles: anyGroup })));
    const reader = await instance.connect({ groups: ["g"] });
    const texts = [];
    reader.onGroupStream(async (stream) => {
      let text = "";
      try {
        for await (const { data } of stream) {
          text += data;
        }
        texts.push(text);
      } catch (error) {
        texts.push([text, error]);
      }
    });
    const tokens = Array.from({ length: 200 }, (_, n) => `${n} `);
    const answer = await publisher.openGroupStream("g");
    for (const [n, token] of tokens.entries()) {
      await answer.write(token, "text");
      if (n === 100) {
        balancer.cut();
      }
    }
    await answer.end();
    assert.equal(await take(texts, "the stream"), tokens.join(""));

    const broken = await publisher.openGroupStream("g");
    await broken.write("half", "text");
    await broken.abort({ message: "no more", userErrorCode: "E1" });
    assert.deepEqual(await take(texts, "the second stream"), ["half", { name: "UserError", message: "no more", userErrorCode: "E1" }]);
    await assert.rejects(reader.openGroupStream("g"), { name: "Forbidden" });
  },

  async "pings, and requests that fail, are answered"(instance) {
    const protocol = WebPubSubJsonProtocol();
    const frames = [];
    const parse = protocol.parseMessages.bind(protocol);
    protocol.parseMessages = (input) => frames.push(JSON.parse(input).type) && parse(input);
    const client = await instance.connect({}, { protocol, keepAliveIntervalInMs: 20 });
    await eventually("a pong", () => assert.ok(frames.includes("pong")));
    await assert.rejects(client.sendEvent("unheard", 1, "json"), (error) => error.errorDetail.name === "InternalServerError");
    await assert.rejects(client.invokeEvent("unheard", 1, "json"), /no handler/);
  },

  async "messages are numbered from 1, typed, and marked with their source; large ack ids stay apart"(instance) {
    const client = await instance.connect({ roles: anyGroup, groups: ["g"] });
    await instance.service.group("g").sendToAll({ a: [1] });
    await instance.service.sendToAll("", { contentType: "text/plain" });
    await instance.service.sendToAll(new Uint8Array([0, 255]).buffer);
    const shown = ({ kind, sequenceId, dataType, data }) => [kind, sequenceId, dataType, dataType === "binary" ? [...new Uint8Array(data)] : data];
    assert.deepEqual([await client.next(), await client.next(), await client.next()].map(shown), [
      ["groupData", 1, "json", { a: [1] }],
      ["serverData", 2, "text", ""],
      ["serverData", 3, "binary", [0, 255]],
    ]);
    const send = async (ackId) => (await client.sendToGroup("h", "x", "text", { ackId })).isDuplicated;
    const largest = Number.MAX_SAFE_INTEGER;
    assert.deepEqual([await send(largest), await send(largest - 1), await send(largest)], [false, false, true]);
  },
};
