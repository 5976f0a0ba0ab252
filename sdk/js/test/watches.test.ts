import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { Code, type PresenceEvent, RefusedError } from "@holdfast-im/client";
import * as pb from "../src/gen/holdfast/protocol/v1/protocol_pb.js";
import { encode } from "../src/wire.js";
import { eventually, OFFER, type Peer, range, Reason, setup, Type } from "./fake.js";

const read = (peer: Peer) => peer.read(Type.WATCH, pb.WatchCommandSchema);
const end = (peer: Peer, user: string, code: number) =>
  peer.send({ type: Type.END, code, cursor: { stream: `presence:${user}` } });
const tell = (peer: Peer, userId: string, online: boolean, lastSeen = 0n) =>
  peer.send({ type: Type.PRESENCE, data: encode(pb.PresenceSchema, { userId, online, lastSeen }) });

/** A client that watches these users. */
async function watching(t: TestContext, users: string[]) {
  const fake = await setup(t);
  const events: PresenceEvent[] = [];
  fake.client.on("presence", (event) => events.push(event));
  const peer = await fake.online(OFFER);
  const watched = fake.client.watch(users);
  for (let i = 0; i < users.length; i += 200) (await read(peer)).answer();
  await watched;
  return {
    ...fake,
    peer,
    events,
    told: () => events.map(({ userId, status }) => `${userId} ${status}`),
    async reconnect() {
      peer.socket.terminate();
      const next = await fake.accept();
      await next.login(OFFER);
      return next;
    },
  };
}

test("presence is reported when it changes, and only for a watched user", async (t) => {
  const { client, peer, events, told } = await watching(t, ["bob"]);
  const watched = client.watch(["carol"]);
  (await read(peer)).answer();
  tell(peer, "carol", true);
  await watched;
  for (const user of ["carol", "stranger", "bob"]) tell(peer, user, true);
  tell(peer, "bob", false, 5000n);
  await eventually(() => events.length === 3);
  assert.deepEqual(told(), ["carol online", "bob online", "bob offline"]);
  assert.deepEqual(client.presence("bob"), { userId: "bob", status: "offline", lastSeen: new Date(5000) });

  client.unwatch(["bob", "stranger"]);
  tell(peer, "bob", true);
  assert.deepEqual((await read(peer)).fields.remove, ["bob"]);
  await peer.sync();
  assert.deepEqual([events.length, client.presence("bob")], [3, undefined]);
});

test("watches are sent again after a login, 200 to a command", async (t) => {
  const users = range(1, 450).map((i) => `u${i}`);
  const fake = await watching(t, users);
  const peer = await fake.reconnect();
  for (const from of [0, 200, 400]) {
    const { fields, answer } = await read(peer);
    assert.deepEqual(fields.add, users.slice(from, from + 200));
    answer();
  }
});

test("a batch that is refused after a login is sent one by one, and the refused user ends", async (t) => {
  const fake = await watching(t, ["bob", "carol", "dave"]);
  const peer = await fake.reconnect();
  (await read(peer)).refuse(Code.PermissionDenied);
  for (const user of ["bob", "carol", "dave"]) {
    const { fields, answer, refuse } = await read(peer);
    assert.deepEqual(fields.add, [user]);
    if (user === "carol") refuse(Code.PermissionDenied);
    else answer();
  }
  const [event] = fake.events;
  assert.deepEqual(fake.told(), ["carol ended"]);
  assert.ok(event?.status === "ended" && event.error instanceof RefusedError);
  assert.equal(event.error.code, Code.PermissionDenied);
});

test("a watch that fails adds nobody, and keeps those who were watched before", async (t) => {
  const fake = await watching(t, ["bob"]);
  const users = ["bob", ...range(1, 200).map((i) => `u${i}`)];
  const failed = assert.rejects(fake.client.watch(users), { code: Code.PermissionDenied });
  (await read(fake.peer)).answer();
  (await read(fake.peer)).refuse(Code.PermissionDenied);
  await failed;
  assert.deepEqual((await read(fake.peer)).fields.remove, users.slice(1, 200));
  assert.deepEqual((await read(await fake.reconnect())).fields.add, ["bob"]);
});

test("the retry of a watch leaves out a user who has been unwatched since", async (t) => {
  const { client, peer } = await watching(t, ["bob"]);
  const watched = client.watch(["carol", "dave"]);
  const first = await read(peer);
  client.unwatch(["carol"]);
  (await read(peer)).answer();
  first.refuse(Code.Unavailable);
  const second = await read(peer);
  assert.deepEqual(second.fields.add, ["dave"]);
  second.answer();
  await watched;
});

test("the frames of a presence stream never reach the store, and only a final END is reported", async (t) => {
  const fake = await watching(t, ["bob"]);
  const { peer } = fake;
  peer.begin("presence:bob", 0, Reason.FRESH);
  peer.send({ type: Type.LIVE, cursor: { stream: "presence:bob" } });
  for (const code of [Code.InvalidArgument, Code.Internal, Code.Unavailable]) {
    end(peer, "bob", code);
    const { fields, answer } = await read(peer);
    assert.deepEqual(fields.add, ["bob"]);
    answer();
  }
  end(peer, "stranger", Code.PermissionDenied);
  end(peer, "bob", Code.PermissionDenied);
  await eventually(() => fake.events.length > 0);
  assert.deepEqual([fake.told(), fake.updates.length, fake.streams], [["bob ended"], 1, []]);

  const next = await fake.reconnect();
  await next.sync();
  await next.sync();
  assert.deepEqual(next.commands, []);
});
