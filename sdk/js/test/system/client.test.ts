// Tests the client against a real server, in the behaviours that the scripted gateway only assumes.

import assert from "node:assert/strict";
import { after, test, type TestContext } from "node:test";
import {
  Client,
  type ClientOptions,
  CloseCode,
  Code,
  type ConnectionError,
  type Cursor,
  type Message,
  type Update,
} from "@holdfast-im/client";
import { eventually, latch, range } from "../fake.js";
import { startDev } from "./rig.js";

const dev = await startDev();
after(() => dev.stop());

function user(t: TestContext, token: string, options: Partial<ClientOptions> = {}) {
  const client = new Client({ url: dev.gateway, token, ...options });
  const updates: Update[] = [];
  client.on("committed", (update) => updates.push(update));
  t.after(() => client.close());
  const contents = () => updates.flatMap((update) => (update.kind === "message" ? [update.message.content] : []));
  return { client, updates, contents };
}

test("direct, group and ephemeral messages, history, refresh and refusals", async (t) => {
  const [alice, bob] = [user(t, "alice"), user(t, "bob")];
  const typing: Message[] = [];
  bob.client.on("ephemeral", (message) => typing.push(message));
  await assert.rejects(alice.client.send({ to: "group:team" }), { code: Code.NotFound });
  await dev.backend("AddMembers", { group_id: "team", user_ids: ["alice", "bob"] });
  await bob.client.connect();
  for (const content of ["one", "two", "three"]) await alice.client.send({ to: "group:team", content });
  await eventually(() => bob.contents().length === 3);
  await alice.client.sendEphemeral({ to: "user:bob", content: "typing" });
  await alice.client.send({ to: "user:bob", content: "direct" });
  await eventually(() => bob.contents().length === 4 && typing[0]?.from === "alice");
  assert.deepEqual(bob.contents(), ["one", "two", "three", "direct"]);

  const newest = await bob.client.history("group:team", { limit: 2 });
  const rest = await bob.client.history("group:team", { before: newest.entries.at(-1)?.cursor.seq });
  const entries = [...newest.entries, ...rest.entries].map((e) => (e.kind === "message" ? e.message.content : e.kind));
  assert.deepEqual([entries, newest.more, rest.more], [["three", "two", "one", "membership"], true, false]);

  await alice.client.refresh();
  await assert.rejects(alice.client.call(1234), { code: Code.Unimplemented });
  await dev.backend("Kick", { user_id: "bob" });
  const closed = await eventually(() => bob.client.state.status === "closed" && bob.client.state);
  assert.equal((closed.error.cause as ConnectionError).closeCode, CloseCode.Kicked);
});

test("a device with cursors for 2,500 groups that it has left resumes the one that it is in", async (t) => {
  const send = (content: string) =>
    dev.backend("Send", { message: { uuid: content, receiver_id: "still-in", conversation_type: 2, content } });
  await dev.backend("AddMembers", { group_id: "still-in", user_ids: ["veteran"] });
  await send("seen");
  const earlier = user(t, "veteran");
  await earlier.client.connect();
  await eventually(() => earlier.contents().length === 1);
  await earlier.client.close();
  await send("missed");

  const left = range(1, 2500).map((i): Cursor => ({ stream: `group:left-${i}`, epoch: "e1", seq: 1n, tag: 1 }));
  const cursors = [...left, ...earlier.updates.map(({ cursor }) => cursor)];
  const later = user(t, "veteran", { store: { cursors: () => cursors, commit: () => undefined } });
  await later.client.connect();
  await eventually(() => later.contents().length > 0);
  assert.deepEqual(later.contents(), ["missed"]);
});

test("a topic in each recovery mode", async (t) => {
  const { client: publisher } = user(t, "publisher");
  const publish = (content: string) => publisher.send({ to: "topic:stock", content });
  const follow = async (recovery: "replay" | "snapshot" | "latest") => {
    const reader = user(t, recovery);
    await reader.client.subscribe("stock", { recovery });
    await eventually(() => reader.contents().at(-1) === "c");
    return reader;
  };
  await publish("a");
  const { stream, epoch, seq, tag } = await publish("b");
  await publish("c");
  assert.deepEqual((await follow("replay")).contents(), ["a", "b", "c"]);
  assert.deepEqual((await follow("latest")).contents(), ["c"]);

  await dev.backend("PutSnapshot", { cursor: { stream, epoch, seq: String(seq), tag }, data: btoa("ab") });
  const reader = await follow("snapshot");
  const begin = reader.updates.find(({ cursor }) => cursor.stream === stream);
  assert.deepEqual(
    [begin?.kind === "begin" && new TextDecoder().decode(begin.snapshot), reader.contents()],
    ["ab", ["c"]],
  );
});

test("a consumer that falls behind on its inbox and a topic gets all of both", async (t) => {
  const stuck = latch();
  const onUpdate = ({ kind }: Update) => kind === "message" && stuck.promise;
  const [slow, { client: sender }] = [user(t, "slow", { bufferBytes: 40_000, onUpdate }), user(t, "sender")];
  await slow.client.subscribe("firehose");
  const numbers = Array.from({ length: 40 }, (_, i) => String(i));
  const addresses = ["user:slow", "topic:firehose"] as const;
  const extra = new Uint8Array(4000);
  await Promise.all(addresses.flatMap((to) => numbers.map((n) => sender.send({ to, content: `${to} ${n}`, extra }))));
  stuck.open();
  await eventually(() => slow.contents().length >= 80);
  for (const to of addresses) {
    const got = slow.contents().filter((content) => content.startsWith(to));
    assert.deepEqual(
      got,
      numbers.map((n) => `${to} ${n}`),
    );
  }
});
