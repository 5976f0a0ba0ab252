// Tests flow control: what the client does when the application is slower than the server.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { fromBinary } from "@bufbuild/protobuf";
import { Code, type Message, type Update } from "@holdfast-im/client";
import * as pb from "../src/gen/holdfast/protocol/v1/protocol_pb.js";
import { encode } from "../src/wire.js";
import { at, eventually, INBOX, latch, type Peer, range, Reason, setup, Type } from "./fake.js";

const GROUP = "group:team";
/** With its overhead, a delivery of this takes a little over 10,000 bytes of the buffer. */
const content = "x".repeat(9500);

/** A client whose handler is stuck on the first message of its inbox until `release`. */
async function stuckClient(t: TestContext, bufferBytes: number) {
  const [started, stuck] = [latch(), latch()];
  const fake = await setup(t, {
    bufferBytes,
    onUpdate: ({ kind }) => kind === "message" && (started.open(), stuck.promise),
  });
  const peer = await fake.online();
  peer.deliver(INBOX, 1);
  await started.promise;
  return { ...fake, peer, release: stuck.open };
}

/** Begins a stream, and delivers so many large messages. */
function flood(peer: Peer, stream: string, count: number): void {
  peer.begin(stream, 0, Reason.FRESH);
  for (const seq of range(1, count)) peer.deliver(stream, seq, { content });
}

const streamOf = ({ data }: pb.Command) => fromBinary(pb.SubscribeCommandSchema, data).stream;

test("a stream is paused, keeps what was on its way, and restarts after that", async (t) => {
  const { peer, release, seqs } = await stuckClient(t, 800_000);
  flood(peer, GROUP, 10);
  await peer.sync();
  assert.deepEqual(peer.commands, []);
  for (const seq of range(11, 30)) peer.deliver(GROUP, seq, { content });
  const pause = await peer.expect(Type.PAUSE);
  assert.equal(streamOf(pause), GROUP);
  peer.reply(pause);
  await peer.sync();
  assert.deepEqual(peer.commands, []);

  release();
  assert.equal((await peer.subscribed()).resume?.seq, 30n);
  peer.begin(GROUP, 30, Reason.RESUMED);
  peer.deliver(GROUP, 31);
  await eventually(() => seqs().at(-1) === 31);
  assert.deepEqual(seqs(), [1, ...range(1, 31)]);
});

test("without PAUSE the backlog is bounded all the same, and replies and the inbox get through", async (t) => {
  const { client, peer, release, updates } = await stuckClient(t, 200_000);
  const ephemeral: Message[] = [];
  client.on("ephemeral", (message) => ephemeral.push(message));
  flood(peer, GROUP, 5);
  peer.reply(await peer.expect(Type.PAUSE), { code: Code.Unimplemented });
  for (const seq of range(6, 200)) peer.deliver(GROUP, seq, { content });
  const typing = encode(pb.MessageCommandSchema, { conversationType: 2, receiverId: "team" });
  peer.send({ type: Type.MESSAGE, data: typing });
  peer.deliver(INBOX, 2);
  const sent = client.send({ to: "user:bob" });
  peer.reply((await peer.message()).command);
  await sent;

  release();
  const { stream, resume } = await peer.subscribed();
  assert.deepEqual([stream, resume?.seq], [GROUP, 19n]);
  assert.ok(updates.some(({ cursor }) => cursor.stream === INBOX && cursor.seq === 2n));
  assert.deepEqual(ephemeral, []);
});

test("a paused group that begins again unasked repeats nothing", async (t) => {
  const { peer, release, seqs } = await stuckClient(t, 800_000);
  flood(peer, GROUP, 20);
  peer.reply(await peer.expect(Type.PAUSE));
  flood(peer, GROUP, 25);
  peer.reply(await peer.expect(Type.PAUSE));
  release();
  assert.equal((await peer.subscribed()).resume?.seq, 20n);
  assert.deepEqual(seqs(), [1, ...range(1, 20)]);
});

test("a stream whose PAUSE has an unknown outcome is restarted", async (t) => {
  const { peer, release } = await stuckClient(t, 800_000);
  flood(peer, GROUP, 20);
  peer.reply(await peer.expect(Type.PAUSE), { code: Code.Unavailable });
  release();
  assert.equal((await peer.subscribed()).resume?.seq, 20n);
});

test("a stream whose commit has failed is not downloaded while it waits for its retry", async (t) => {
  const onUpdate = ({ kind }: Update) => kind === "message" && Promise.reject(new Error("disk trouble"));
  const fake = await setup(t, { onUpdate, minBackoff: 600_000, maxBackoff: 600_000 });
  const peer = await fake.online();
  peer.deliver(INBOX, 1);
  await eventually(() => fake.streams.length > 0);
  peer.deliver(INBOX, 2);
  assert.equal(streamOf(await peer.expect(Type.PAUSE)), INBOX);
});

for (const fate of ["is restarted", "is left", "ends"] as const) {
  test(`a topic is paused by UNSUBSCRIBE, and then ${fate}`, async (t) => {
    const { client, peer, release, streams } = await stuckClient(t, 800_000);
    const followed = client.subscribe("news");
    await peer.subscribed();
    flood(peer, "topic:news", 20);
    await followed;
    const pause = await peer.expect(Type.UNSUBSCRIBE);
    if (fate === "ends") peer.send({ type: Type.END, cursor: { stream: "topic:news" }, code: Code.PermissionDenied });
    peer.reply(pause);
    if (fate === "is left") {
      client.unsubscribe("news");
      peer.reply(await peer.expect(Type.UNSUBSCRIBE));
    }
    // Streams take turns and the group's backlog is longer, so the topic's has been handled by the time it ends.
    peer.begin(GROUP, 0, Reason.FRESH);
    for (const seq of range(1, 30)) peer.deliver(GROUP, seq);
    peer.send({ type: Type.LIVE, cursor: at(GROUP, 30) });
    await peer.sync();
    release();
    await eventually(() => streams.some(({ status }) => status === "live"));
    await peer.sync();
    assert.deepEqual(peer.commands.map(streamOf), fate === "is restarted" ? ["topic:news"] : []);
  });
}

test("a paused group whose restart is refused ends once, and begins again when the user rejoins", async (t) => {
  const { peer, release, streams } = await stuckClient(t, 800_000);
  flood(peer, GROUP, 20);
  peer.send({ type: Type.END, cursor: { stream: GROUP }, code: Code.PermissionDenied });
  peer.reply(await peer.expect(Type.PAUSE));
  release();
  await peer.subscribed(Code.PermissionDenied);

  // The server begins it unasked, and the client then asks from its own cursor.
  peer.begin(GROUP, 40, Reason.REJOINED);
  assert.equal((await peer.subscribed()).stream, GROUP);
  peer.begin(GROUP, 40, Reason.REJOINED);
  peer.send({ type: Type.LIVE, cursor: at(GROUP, 40) });
  await eventually(() => streams.at(-1)?.status === "live");
  assert.deepEqual(
    streams.map(({ status }) => status),
    ["ended", "live"],
  );
});

test("streams take turns, and the inbox has every other one", async (t) => {
  const { peer, release, updates } = await stuckClient(t, 8_000_000);
  for (const group of ["group:a", "group:b", "group:c"]) flood(peer, group, 2);
  for (const seq of [2, 3]) peer.deliver(INBOX, seq);
  await peer.sync();
  release();
  await eventually(() => updates.length === 13);
  const order = updates.slice(2).map(({ cursor }) => `${cursor.stream.split(":")[1] ?? ""}${cursor.seq}`);
  assert.equal(order.join(" "), "a0 alice2 b0 alice3 c0 a1 b1 c1 a2 b2 c2");
});

test("hundreds of streams are paused and restarted a few at a time", async (t) => {
  const { peer, release, seqs } = await stuckClient(t, 8_000_000);
  const groups = range(1, 200).map((i) => `group:${i}`);
  for (const group of groups) flood(peer, group, 2);
  await peer.sync();
  const pauses = peer.commands.splice(0);
  assert.equal(pauses.length, 64);
  for (const pause of pauses) peer.reply(pause);

  release();
  await eventually(() => seqs().length === 401);
  await peer.sync();
  assert.equal(peer.commands.length, 8);
  const restarted = new Set<string>();
  while (restarted.size < pauses.length) restarted.add((await peer.subscribed()).stream);
  assert.deepEqual(restarted, new Set(pauses.map(streamOf)));
});
