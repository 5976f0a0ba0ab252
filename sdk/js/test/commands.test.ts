// The one-shot commands of conversations, and what a login says about the feature.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, Code, type Cursor, type MessagePosition } from "@holdfast-im/client";
import * as pb from "../src/gen/holdfast/protocol/v1/protocol_pb.js";
import { encode } from "../src/wire.js";
import { at, eventually, INBOX, listen, OFFER, Peer, Reason, setup, Type } from "./fake.js";

const cursor: Cursor = { stream: INBOX, epoch: "e1", seq: 7n, tag: 99 };
const message: MessagePosition = { conversation: "user:bob", cursor };
const LACKS = { code: Code.Unimplemented, message: /lacks the feature "conversations" and must be upgraded/ };

for (const [name, options, expected] of [
  ["by default", {}, false],
  ["if asked for", { fromHead: true }, true],
  [
    "if asked for, with only a group's cursor",
    { fromHead: true, store: stored({ ...cursor, stream: "group:g" }) },
    true,
  ],
  ["if asked for, with a cursor for the inbox", { fromHead: true, store: stored(cursor) }, false],
] as const) {
  test(`a login lists the feature, and from_head is ${String(expected)} ${name}`, async (t) => {
    const fake = await setup(t, options);
    const connected = fake.client.connect();
    const { features, fromHead } = await (await fake.accept()).login();
    await connected;
    assert.deepEqual({ features, fromHead }, { features: ["conversations"], fromHead: expected });
  });
}

function stored(cursor: Cursor) {
  return { cursors: () => [cursor], commit: () => undefined };
}

test("from_head is not sent again once the inbox has begun", async (t) => {
  const fake = await setup(t, { fromHead: true });
  (await fake.online()).socket.terminate();
  assert.equal((await (await fake.accept()).login()).fromHead, false);
});

test("an EVENT is an unknown update", async (t) => {
  const fake = await setup(t);
  const peer = await fake.online(OFFER);
  peer.event(INBOX, 1, { conversation: "user:bob", change: { case: "receipt", value: { peerReadSeq: 3n } } });
  const update = await eventually(() => fake.updates[1]);
  assert.equal(update.kind === "unknown" && update.type, Type.EVENT);
});

test("with the option events, an EVENT is decoded unless its change is unknown", async (t) => {
  const { server, url } = await listen(t);
  const peers: Peer[] = [];
  server.on("connection", (socket) => peers.push(new Peer(socket)));
  const seen: unknown[] = [];
  const client = new Client({
    url,
    token: "secret",
    events: true,
    onUpdate: (update) => seen.push(update.kind === "event" ? update.event : update.kind),
  });
  t.after(() => client.close());
  const connected = client.connect();
  const peer = await eventually(() => peers[0]);
  await peer.login(OFFER);
  await connected;
  peer.begin(INBOX, 0, Reason.FRESH);
  peer.event(INBOX, 1, { conversation: "user:bob", change: { case: "receipt", value: { peerReadSeq: 3n } } });
  peer.event(INBOX, 2, { conversation: "user:bob" });
  await eventually(() => seen.length === 3);
  assert.deepEqual(seen, ["begin", { kind: "receipt", conversation: "user:bob", peerReadSeq: 3n }, "unknown"]);
});

test("a message comes with its revision, reactions and parent", async (t) => {
  const fake = await setup(t);
  (await fake.online()).deliver(INBOX, 1, {
    revision: 2,
    editedAt: 5000n,
    reactions: [{ key: "👍", count: 1, userIds: ["carol"] }],
    replyTo: { senderId: "alice", uuid: "m1" },
  });
  const update = await eventually(() => fake.updates[1]);
  assert.ok(update.kind === "message");
  const { revision, recalled, editedAt, reactions, replyTo } = update.message;
  assert.deepEqual(
    [revision, recalled, editedAt, reactions, replyTo],
    [2, undefined, new Date(5000), [{ key: "👍", count: 1, users: ["carol"] }], { from: "alice", id: "m1" }],
  );
});

test("a mark carries the message's cursor, and is sent again after a reconnect", async (t) => {
  const fake = await setup(t);
  const first = await fake.online(OFFER);
  const marked = fake.client.markRead(message);
  await first.expect(Type.MARK);
  first.socket.terminate();
  const second = await fake.accept();
  await second.login(OFFER);
  const { fields, answer } = await second.read(Type.MARK, pb.MarkCommandSchema);
  assert.deepEqual([fields.conversation, fields.readSeq, fields.at?.epoch, fields.at?.tag], ["user:bob", 7n, "e1", 99]);
  answer();
  await marked;
});

test("amendments and settings of a conversation take turns, and an amendment keeps its uuid", async (t) => {
  const fake = await setup(t);
  const { client } = fake;
  const first = await fake.online(OFFER);
  const done = Promise.all([
    client.edit(message, { content: "better" }),
    client.configure("user:bob", { muted: false }),
    client.unreact(message, "👍"),
    client.configure("group:team", { pinned: true }),
  ]);
  const edit = await first.read(Type.AMEND, pb.AmendCommandSchema);
  const elsewhere = await first.read(Type.CONFIGURE, pb.ConfigureCommandSchema);
  assert.deepEqual([edit.fields.seq, edit.fields.at?.tag, elsewhere.fields.conversation], [7n, 99, "group:team"]);
  elsewhere.answer();
  await first.sync();
  first.socket.terminate();

  const second = await fake.accept();
  await second.login(OFFER);
  (await second.read(Type.AMEND, pb.AmendCommandSchema)).refuse(Code.Unavailable);
  const again = await second.read(Type.AMEND, pb.AmendCommandSchema);
  assert.deepEqual([again.fields.uuid, again.fields.change.case], [edit.fields.uuid, "edit"]);
  again.answer();
  const settings = await second.read(Type.CONFIGURE, pb.ConfigureCommandSchema);
  assert.deepEqual([settings.fields.muted, settings.fields.pinned], [false, undefined]);
  settings.answer();
  const { fields, answer } = await second.read(Type.AMEND, pb.AmendCommandSchema);
  assert.notEqual(fields.uuid, edit.fields.uuid);
  assert.ok(fields.change.case === "react" && fields.change.value.remove);
  answer();
  await done;
});

test("a change that is aborted while it waits for its turn is never sent", async (t) => {
  const fake = await setup(t);
  const peer = await fake.online(OFFER);
  const abort = new AbortController();
  const reacted = fake.client.react(message, "👍");
  const recalled = fake.client.recall(message, abort);
  const pinned = fake.client.configure("user:bob", { pinned: true });
  abort.abort();
  await assert.rejects(recalled, { name: "AbortError" });
  peer.reply(await peer.expect(Type.AMEND));
  peer.reply(await peer.expect(Type.CONFIGURE));
  await Promise.all([reacted, pinned]);
});

test("a command is sent although the login did not offer the feature, and 12 is then final", async (t) => {
  const fake = await setup(t);
  const peer = await fake.online();
  const members = fake.client.members("group:team");
  const page = { members: [{ userId: "bob", readSeq: 4n }], total: 1 };
  peer.reply(await peer.expect(Type.MEMBERS), { data: encode(pb.MembersReplySchema, page) });
  assert.deepEqual(await members, { ...page, nextPageToken: undefined });

  const left = assert.rejects(fake.client.leave("group:team"), LACKS);
  peer.reply(await peer.expect(Type.LEAVE), { code: Code.Unimplemented });
  await left;
});

test("if the login offered the feature, 12 is retried 8 times", async (t) => {
  const fake = await setup(t);
  const peer = await fake.online(OFFER);
  const refuse = async (times: number) => {
    for (let i = 0; i < times; i++) peer.reply(await peer.expect(Type.MARK), { code: Code.Unimplemented });
  };
  const lucky = fake.client.markRead(message);
  await refuse(8);
  peer.reply(await peer.expect(Type.MARK));
  await lucky;

  await Promise.all([assert.rejects(fake.client.markRead(message), LACKS), refuse(9)]);
});

test("a change that fails halfway has an unknown outcome", async (t) => {
  const fake = await setup(t);
  const peer = await fake.online(OFFER);
  const recalled = assert.rejects(fake.client.recall(message), { name: "OutcomeUnknownError" });
  peer.reply(await peer.expect(Type.AMEND), { code: Code.Internal });
  await recalled;
});

test("a reply is sent only once a REFRESH has found the feature", async (t) => {
  const fake = await setup(t);
  const peer = await fake.online();
  const draft = { to: "user:bob", replyTo: { from: "bob", id: "m1" } } as const;
  for (const call of [() => fake.client.send(draft), () => fake.client.sendEphemeral(draft)]) {
    await Promise.all([assert.rejects(call(), LACKS), peer.login({}, Type.REFRESH)]);
  }

  const sent = Promise.all([fake.client.send(draft), fake.client.send(draft)]);
  assert.deepEqual((await peer.login(OFFER, Type.REFRESH)).features, ["conversations"]);
  for (const seq of [1, 2]) {
    const { replyTo, command } = await peer.message();
    assert.deepEqual([replyTo?.senderId, replyTo?.uuid], ["bob", "m1"]);
    peer.reply(command, { cursor: at(INBOX, seq) });
  }
  await sent;
});

test("a reply that may have been stored has an unknown outcome if the next server lacks the feature", async (t) => {
  const fake = await setup(t);
  const first = await fake.online(OFFER);
  const sent = fake.client.send({ to: "user:bob", replyTo: { from: "bob", id: "m1" } });
  const failed = assert.rejects(sent, { name: "OutcomeUnknownError", message: LACKS.message });
  await first.message();
  first.socket.terminate();
  const second = await fake.accept();
  await second.login();
  await second.login({}, Type.REFRESH);
  await failed;
});

test("bad arguments are refused without a connection", async (t) => {
  const { client } = await setup(t);
  const half = "\ud83d";
  const cases: [() => Promise<unknown>, RegExp][] = [
    [() => client.edit(message, { content: half }), /half of a surrogate pair/],
    [() => client.edit(message, "text" as never), /must be an object/],
    [() => client.react(message, half), /half of a surrogate pair/],
    [() => client.react(message, "👍".repeat(17)), /68 bytes; the limit is 64/],
    [() => client.markRead({ conversation: "user:bob" } as never), /bigint/],
    [() => client.configure("topic:news" as never, {}), /must be "system"/],
    [() => client.configure("user:bob", { muted: "no" as never }), /not a boolean/],
    [() => client.messages("user:bob", { before: 1n, after: 0n }), /at most one/],
    [() => client.conversations({ only: [] }), /only is empty/],
    [() => client.send({ to: "user:bob", replyTo: { from: "bob", id: "" } }), /is empty/],
    [() => client.openConversationList({ pageSize: 201 }), /from 1 to 200/],
    [() => client.openTimeline("system", { around: { from: "", id: half } }), /half of a surrogate pair/],
    [() => client.watch("bob" as never), /must be an array/],
  ];
  for (const [call, message] of cases) await assert.rejects(call, { code: Code.InvalidArgument, message });
  assert.equal(client.state.status, "idle");
});
