import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { fromBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { base64Decode, base64Encode } from "@bufbuild/protobuf/wire";
import { Code, type Outbox, OutcomeUnknownError, RefusedError, type SharedOutboxStore } from "@holdfast-im/client";
import * as pb from "../src/gen/holdfast/protocol/v1/protocol_pb.js";
import { encode } from "../src/wire.js";
import { at, eventually, INBOX, OFFER, type Peer, setup, Type } from "./fake.js";

const MINUTE = 60_000;

/** A store in memory that can be made to fail. */
function newStore(values = new Map<string, string>()) {
  const store = {
    values,
    broken: false,
    load: () => values,
    put(key: string, value: string) {
      if (store.broken) throw new Error("the disk is full");
      values.set(key, value);
    },
    delete: (key: string) => values.delete(key),
    record: (key: string) => fromBinary(pb.OutboxRecordSchema, base64Decode(values.get(key) ?? "")),
  };
  return store;
}

/** Starts a client whose store has a message "m" that an earlier process left. */
async function restarted(t: TestContext, attemptedAgo: number | undefined, conversationType = 1) {
  const record = encode(pb.OutboxRecordSchema, {
    message: { uuid: "m", receiverId: "bob", conversationType, content: "hello" },
    createdAt: 1n,
    attemptedAt: attemptedAgo === undefined ? 0n : BigInt(Date.now() - attemptedAgo),
  });
  const store = newStore(new Map([["m", base64Encode(record)]]));
  const fake = await setup(t);
  const outbox = await fake.client.openOutbox(store);
  return { store, outbox, peer: await fake.online(OFFER) };
}

const show = (outbox: Outbox) =>
  outbox
    .getSnapshot()
    .messages.map(({ id, status }) => `${id} ${status}`)
    .join(", ");
const shows = (outbox: Outbox, text: string) => eventually(() => show(outbox) === text);

async function acknowledge(peer: Peer, id: string, seq = 1): Promise<void> {
  const { uuid, command } = await peer.message();
  assert.equal(uuid, id);
  peer.reply(command, { cursor: at(INBOX, seq) });
}

async function confirm(peer: Peer, answer: number | MessageInitShape<typeof pb.ConfirmReplySchema>): Promise<number> {
  const asked = await peer.read(Type.CONFIRM, pb.ConfirmCommandSchema);
  assert.deepEqual([asked.fields.conversation, asked.fields.uuid], ["user:bob", "m"]);
  if (typeof answer === "number") asked.refuse(answer);
  else asked.answer(encode(pb.ConfirmReplySchema, answer));
  return Number(asked.fields.ageMs);
}

test("a message is saved before it is sent, and listed until its own copy is committed", async (t) => {
  const [fake, store] = [await setup(t), newStore()];
  const outbox = await fake.client.openOutbox(store);
  await Promise.all(["a", "b"].map((id) => outbox.send({ to: "user:bob", id })));
  assert.deepEqual([show(outbox), store.record("a").attemptedAt], ["a sending, b sending", 0n]);

  const peer = await fake.online();
  const first = await peer.message();
  assert.deepEqual([first.uuid, store.record("a").attemptedAt > 0n, store.record("b").attemptedAt], ["a", true, 0n]);
  await assert.rejects(outbox.discard("a"), /on its way/);
  peer.reply(first.command, { cursor: at(INBOX, 1) });
  await acknowledge(peer, "b", 2);
  await shows(outbox, "a sent, b sent");
  await eventually(() => store.values.size === 0);
  peer.deliver(INBOX, 1);
  await shows(outbox, "b sent");
});

test("a message that was never attempted is sent after a restart, whatever its age", async (t) => {
  const { outbox, peer } = await restarted(t, undefined);
  await acknowledge(peer, "m");
  await shows(outbox, "m sent");
});

test("an attempt from before a restart is confirmed, and not repeated", async (t) => {
  const { outbox, peer, store } = await restarted(t, 60 * MINUTE);
  assert.ok((await confirm(peer, { stored: true, cursor: at(INBOX, 5) })) >= 60 * MINUTE);
  await shows(outbox, "m sent");
  await peer.sync();
  assert.deepEqual([outbox.getSnapshot().messages[0]?.cursor?.seq, peer.commands, store.values.size], [5n, [], 0]);
});

test("an attempt that stored nothing is made again, under a new time", async (t) => {
  const { peer, store } = await restarted(t, 60 * MINUTE);
  const before = store.record("m").attemptedAt;
  await confirm(peer, {});
  await peer.message();
  assert.ok(store.record("m").attemptedAt - before >= 60 * MINUTE);
});

test("if the server cannot tell, only a recent attempt is repeated", async (t) => {
  const recent = await restarted(t, MINUTE);
  await confirm(recent.peer, Code.OutOfRange);
  await acknowledge(recent.peer, "m");

  for (const age of [60 * MINUTE, -MINUTE]) {
    const { outbox, peer } = await restarted(t, age);
    for (const retry of [false, true]) {
      if (retry) await outbox.retry("m");
      assert.ok((await confirm(peer, Code.OutOfRange)) >= 60 * MINUTE);
      await shows(outbox, "m failed");
    }
    assert.ok(outbox.getSnapshot().messages[0]?.error instanceof OutcomeUnknownError);
    await peer.sync();
    assert.deepEqual(peer.commands, []);
  }

  const topic = await restarted(t, 60 * MINUTE, 3);
  await shows(topic.outbox, "m failed");
});

test("a process that outlives the dedupe window asks too", async (t) => {
  const fake = await setup(t);
  const first = await fake.online(OFFER);
  const outbox = await fake.client.openOutbox();
  await outbox.send({ to: "user:bob", id: "m" });
  await first.message();
  const later = Date.now() + 60 * MINUTE;
  t.mock.method(Date, "now", () => later);
  first.socket.terminate();

  const second = await fake.accept();
  await second.login(OFFER);
  await confirm(second, {});
  await acknowledge(second, "m");
  await shows(outbox, "m sent");
});

test("a refused message keeps its text through a restart, holds up no other, and is retried last", async (t) => {
  const [fake, store] = [await setup(t), newStore()];
  const peer = await fake.online();
  const first = await fake.client.openOutbox(store);
  for (const id of ["a", "b"]) await first.send({ to: "user:bob", id, content: `text of ${id}` });
  peer.reply((await peer.message()).command, { code: Code.PermissionDenied, msg: "blocked" });
  assert.equal((await peer.message()).uuid, "b");
  first.close();

  const outbox = await fake.client.openOutbox(store);
  const { content, error } = outbox.getSnapshot().messages[0] ?? {};
  assert.deepEqual([content, error], ["text of a", new RefusedError(Code.PermissionDenied, "blocked")]);
  await outbox.retry("a");
  assert.equal(show(outbox), "b sending, a sending");
  (await peer.read(Type.CONFIRM, pb.ConfirmCommandSchema)).answer(encode(pb.ConfirmReplySchema, { stored: true }));
  await acknowledge(peer, "a");
});

test("nothing is sent that the store could not save", async (t) => {
  const [fake, store] = [await setup(t), newStore()];
  const outbox = await fake.client.openOutbox(store);
  await outbox.send({ to: "user:bob", id: "saved" });
  await outbox.send({ to: "user:bob", id: "discarded" });
  await outbox.discard("discarded");
  store.broken = true;
  await assert.rejects(outbox.send({ to: "user:bob", id: "unsaved" }), /disk is full/);
  const peer = await fake.online();
  await shows(outbox, "saved failed");
  await peer.sync();
  assert.deepEqual([peer.commands, [...store.values.keys()]], [[], ["saved"]]);
  store.broken = false;
  await outbox.retry("saved");
  await acknowledge(peer, "saved");
});

test("an outbox refuses what it cannot take, and names a record that it cannot read", async (t) => {
  const { client } = await setup(t);
  const outbox = await client.openOutbox();
  const content = "x".repeat(60_000);
  for (const id of ["m", "m"]) await outbox.send({ to: "user:bob", id, content });
  await assert.rejects(outbox.send({ to: "user:bob", id: "m" }), { code: Code.InvalidArgument });
  await assert.rejects(outbox.send({ to: "user:bob", content: content + content }), /the limit is/);
  await assert.rejects(outbox.retry("other"), { code: Code.NotFound });
  const fill = async () => {
    for (;;) await outbox.send({ to: "user:bob", content });
  };
  await assert.rejects(fill(), { code: Code.ResourceExhausted });
  assert.equal(outbox.getSnapshot().messages.length, 279);

  const store = newStore(new Map([["odd", "not a record!"]]));
  await assert.rejects(client.openOutbox(store), /record "odd" cannot be read/);
  assert.equal(store.values.size, 1);
});

test("a tab that wakes with a stale copy does not send what another tab has sent", async (t) => {
  const store = newStore();
  // Its notices never come, as for a tab that was frozen.
  const shared: SharedOutboxStore = {
    ...store,
    get: (key) => Promise.resolve(store.values.get(key)),
    subscribe: () => () => undefined,
  };
  const [sleeper, sender] = [await setup(t), await setup(t)];
  const stale = await sleeper.client.openOutbox(shared);
  await stale.send({ to: "user:bob", id: "m" });
  await sender.client.openOutbox(shared);
  await acknowledge(await sender.online(), "m");
  await eventually(() => store.values.size === 0);

  const peer = await sleeper.online();
  await shows(stale, "");
  await peer.sync();
  assert.deepEqual(peer.commands, []);
});

test("an outbox closes when its client logs in as another user", async (t) => {
  const [fake, store] = [await setup(t), newStore()];
  const first = await fake.online();
  const outbox = await fake.client.openOutbox(store);
  await outbox.send({ to: "user:bob", id: "m" });
  await first.message();
  first.socket.terminate();
  const second = await fake.accept();
  await second.login({ userId: "mallory" });
  await second.sync();
  await assert.rejects(outbox.send({ to: "user:bob" }), /outbox is closed/);
  assert.deepEqual([second.commands, store.values.size], [[], 1]);
});
