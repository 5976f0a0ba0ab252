// How the client drives a list and a timeline. Their rules are tested by the shared cases, in machines.test.ts.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { type ClientOptions, Code, type ConversationList, type Cursor, type Store } from "@holdfast-im/client";
import * as pb from "../src/gen/holdfast/protocol/v1/protocol_pb.js";
import { encode } from "../src/wire.js";
import { at, eventually, INBOX, OFFER, type Peer, range, Reason, setup, Type } from "./fake.js";

/** Reads a CONVERSATIONS. Its answer is rows of unread counts by peer, which reach so far into the inbox. */
async function readList(peer: Peer) {
  const { answer, ...rest } = await peer.read(Type.CONVERSATIONS, pb.ConversationsCommandSchema);
  return {
    ...rest,
    answer(seq: number, unread: Record<string, number>, nextPageToken = "") {
      const asOf = at(INBOX, seq);
      const conversations = Object.entries(unread).map(([id, unread]) => ({
        id: `user:${id}`,
        unread,
        asOf,
        lastSeq: 1n,
      }));
      const totalUnread = conversations.reduce((sum, row) => sum + row.unread, 0);
      answer(encode(pb.ConversationsReplySchema, { conversations, totalUnread, inboxAsOf: asOf, nextPageToken }));
    },
  };
}

/** Reads a MESSAGES. Its answer is messages from Bob with these seqs. */
async function readMessages(peer: Peer) {
  const { answer, ...rest } = await peer.read(Type.MESSAGES, pb.MessagesCommandSchema);
  const data = encode(pb.MessageCommandSchema, { senderId: "bob", receiverId: "alice" });
  return {
    ...rest,
    answer(seqs: number[], more = false, moreNewer = false) {
      const entries = seqs.map((seq) => ({ type: Type.MESSAGE, cursor: at(INBOX, seq), data }));
      answer(encode(pb.HistoryReplySchema, { entries, more, moreNewer }));
    },
  };
}

/** A client with an open list, of Bob and Carol and with more to load. The inbox is at seq 2. */
async function withList(t: TestContext, options: Partial<ClientOptions> = {}) {
  const fake = await setup(t, options);
  const peer = await fake.online(OFFER);
  for (const seq of [1, 2]) peer.deliver(INBOX, seq);
  await eventually(() => fake.seqs().length === 2);
  const opened = fake.client.openConversationList({ pageSize: 2 });
  (await readList(peer)).answer(2, { bob: 1, carol: 1 }, "next");
  return { ...fake, peer, list: await opened };
}

const unread = (list: ConversationList) => list.getSnapshot().conversations.map(({ id, unread }) => `${id} ${unread}`);

test("a snapshot is replaced only by a change, and shares the rows that stay", async (t) => {
  const { list, peer, updates } = await withList(t);
  const { getSnapshot, subscribe } = list;
  const before = getSnapshot();
  const heard: unknown[] = [];
  const unsubscribe = subscribe((snapshot) => heard.push(snapshot));
  peer.event(INBOX, 3, { conversation: "user:nobody", change: { case: "receipt", value: { peerReadSeq: 1n } } });
  await eventually(() => updates.length === 4);
  assert.equal(getSnapshot(), before);

  peer.deliver(INBOX, 4, { sentAt: 1000n });
  await eventually(() => updates.length === 5);
  const after = getSnapshot();
  assert.deepEqual(
    [heard, unread(list), after.totalUnread, before.totalUnread],
    [[after], ["user:bob 2", "user:carol 1"], 3, 2],
  );
  assert.equal(after.conversations[1], before.conversations[1]);
  assert.ok([after, after.conversations, after.conversations[0]].every(Object.isFrozen));

  unsubscribe();
  peer.event(INBOX, 5, { conversation: "user:bob", change: { case: "settings", value: { muted: true } } });
  await eventually(() => getSnapshot().totalUnread === 1);
  assert.equal(heard.length, 1);
});

test("a first load that fails for good fails the call, and is not tried again", async (t) => {
  const fake = await setup(t);
  const peer = await fake.online();
  const list = assert.rejects(fake.client.openConversationList(), { code: Code.Unimplemented, message: /upgraded/ });
  (await readList(peer)).refuse(Code.Unimplemented);
  const timeline = assert.rejects(fake.client.openTimeline("group:team"), { code: Code.PermissionDenied });
  (await readMessages(peer)).refuse(Code.PermissionDenied);
  await Promise.all([list, timeline]);

  // The backoff is at most 10 ms, so a retry would come before the last of these.
  const left = fake.client.leave("group:team");
  for (const code of [...range(1, 5).map(() => Code.Unavailable), 0])
    peer.reply(await peer.expect(Type.LEAVE), { code });
  await left;
});

test("a later failure is reported and retried", async (t) => {
  const { list, peer } = await withList(t);
  const loaded = assert.rejects(list.loadMore(), { code: Code.Internal });
  (await readList(peer)).refuse(Code.Internal);
  await loaded;
  const retry = await readList(peer);
  assert.deepEqual(
    [list.getSnapshot().error?.message, retry.fields.except],
    ["refused with 13", ["user:bob", "user:carol"]],
  );
  retry.answer(2, { dave: 4 });
  await eventually(() => !list.getSnapshot().error);
  assert.deepEqual([list.getSnapshot().totalUnread, list.getSnapshot().hasMore], [6, false]);
});

test("calls of loadMore that overlap share a page", async (t) => {
  const { list, peer } = await withList(t);
  const first = list.loadMore();
  const page = await readList(peer);
  const second = list.loadMore();
  page.answer(2, { dave: 1 }, "next");
  await Promise.all([first, second]);
  await peer.sync();
  assert.deepEqual([unread(list).length, peer.commands], [3, []]);
});

test("a load is sent again after a reconnect, and what came meanwhile counts once", async (t) => {
  const fake = await withList(t);
  const loaded = fake.list.loadMore();
  await readList(fake.peer);
  fake.peer.socket.terminate();
  const peer = await fake.accept();
  await peer.login(OFFER);
  peer.begin(INBOX, 2, Reason.RESUMED);
  const page = await readList(peer);
  peer.deliver(INBOX, 3);
  await eventually(() => fake.seqs().length === 3);
  page.answer(3, { dave: 1 });
  await loaded;
  assert.deepEqual(unread(fake.list), ["user:bob 2", "user:carol 1", "user:dave 1"]);
});

test("a commit that throws after it has saved makes the list read again", async (t) => {
  const cursors = new Map<string, Cursor>();
  const store: Store = {
    cursors: () => cursors.values(),
    commit({ cursor }) {
      cursors.set(cursor.stream, cursor);
      if (cursor.seq === 3n) throw new Error("in doubt");
    },
  };
  const { list, peer } = await withList(t, { store });
  peer.deliver(INBOX, 3);
  assert.equal((await peer.subscribed()).resume?.seq, 3n);
  (await readList(peer)).answer(3, { bob: 2, carol: 1 });
  await eventually(() => list.getSnapshot().totalUnread === 3);
});

test("a cursor that another client has moved in the store makes the list read again at the next login", async (t) => {
  const cursors = new Map<string, Cursor>();
  const store: Store = {
    cursors: () => cursors.values(),
    commit: ({ cursor }) => void cursors.set(cursor.stream, cursor),
  };
  const fake = await withList(t, { store });
  cursors.set(INBOX, { stream: INBOX, epoch: "e1", seq: 9n, tag: 0 });
  fake.peer.socket.terminate();
  const peer = await fake.accept();
  await peer.login(OFFER);
  (await readList(peer)).answer(9, { bob: 8 });
  await eventually(() => fake.list.getSnapshot().totalUnread === 8);
});

test("a handler may open a timeline, load more of it and mark it as read", async (t) => {
  let seqs: bigint[] | undefined;
  const fake = await setup(t, {
    async onUpdate({ kind }) {
      if (kind !== "message") return;
      const timeline = await fake.client.openTimeline("user:bob", { pageSize: 1, around: { from: "bob", id: "m5" } });
      await timeline.loadOlder();
      await timeline.loadNewer();
      await timeline.loadNewer();
      await timeline.markRead();
      seqs = timeline.getSnapshot().messages.map(({ cursor }) => cursor.seq);
    },
  });
  const peer = await fake.online(OFFER);
  peer.deliver(INBOX, 1);
  const around = await readMessages(peer);
  around.answer([5], true, true);
  const older = await readMessages(peer);
  older.answer([1]);
  const newer = await readMessages(peer);
  newer.answer([8]);
  const mark = await peer.read(Type.MARK, pb.MarkCommandSchema);
  mark.answer();
  assert.deepEqual(await eventually(() => seqs), [1n, 5n, 8n]);
  assert.deepEqual(
    [around.fields.around?.uuid, older.fields.beforeSeq, newer.fields.afterSeq, mark.fields.at?.seq],
    ["m5", 5n, 5n, 8n],
  );
});

test("closing a list fails its load and stops its updates", async (t) => {
  const { list, peer, seqs } = await withList(t);
  const snapshot = list.getSnapshot();
  const loaded = assert.rejects(list.loadMore(), /closed/);
  const page = await readList(peer);
  list.close();
  await loaded;
  page.answer(2, { dave: 1 });
  peer.deliver(INBOX, 3);
  await eventually(() => seqs().length === 3);
  assert.equal(list.getSnapshot(), snapshot);
});

test("closing the client shows in the snapshot, and fails a call that is opening another", async (t) => {
  const { client, list } = await withList(t);
  const opened = assert.rejects(client.openTimeline("system"), { name: "ClosedError" });
  await client.close();
  await opened;
  assert.deepEqual([list.getSnapshot().error?.name, unread(list).length], ["ClosedError", 2]);
  await assert.rejects(list.loadMore(), { name: "ClosedError" });
});

test("a signal ends the wait for a list that cannot connect", async (t) => {
  const fake = await setup(t);
  const abort = new AbortController();
  const opened = fake.client.openConversationList(abort);
  await fake.accept();
  abort.abort();
  await assert.rejects(opened, { name: "AbortError" });
});
