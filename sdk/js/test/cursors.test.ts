// Tests a client whose store has more cursors than a login can carry.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { Code, type Cursor, type Stream } from "@holdfast-im/client";
import { eventually, INBOX, range, Reason, setup, Type } from "./fake.js";

/** A client whose store has cursors for its inbox, 2,500 groups that it has left, and one that sorts after them. */
function oldDevice(t: TestContext) {
  const streams: Stream[] = [INBOX, ...range(1, 2500).map((i): Stream => `group:left-${i}`), "group:team"];
  const cursors = new Map(
    streams.map((stream): [Stream, Cursor] => [stream, { stream, epoch: "e1", seq: 5n, tag: 0 }]),
  );
  return setup(t, {
    store: { cursors: () => cursors.values(), commit: ({ cursor }) => void cursors.set(cursor.stream, cursor) },
  });
}

test("a login takes the inbox's cursor first, and a group that does not fit repeats nothing", async (t) => {
  const fake = await oldDevice(t);
  const connected = fake.client.connect();
  const first = await fake.accept();
  const resumed = (await first.login()).resume.map(({ stream }) => stream);
  assert.deepEqual([resumed.length, resumed.includes(INBOX), resumed.includes("group:team")], [999, true, false]);
  await connected;

  const left = resumed.filter((stream) => stream !== INBOX);
  for (const stream of left) first.send({ type: Type.END, cursor: { stream }, code: Code.PermissionDenied });
  first.begin("group:team", 0, Reason.FRESH);
  for (const seq of range(1, 6)) first.deliver("group:team", seq);
  assert.equal((await first.subscribed()).resume?.seq, 5n);
  first.begin("group:team", 5, Reason.RESUMED);
  first.deliver("group:team", 6);
  await eventually(() => fake.updates.length > 0 && fake.streams.length === left.length);
  assert.deepEqual(fake.seqs(), [6]);

  first.socket.terminate();
  const { resume } = await (await fake.accept()).login();
  assert.ok(resume.every(({ stream }) => !left.includes(stream)));
});

test("a login that is too large for the gateway is tried with fewer cursors", async (t) => {
  const fake = await oldDevice(t);
  const connected = fake.client.connect();
  const first = await fake.accept();
  await first.expect(Type.LOGIN);
  first.socket.close(1009);
  assert.equal((await (await fake.accept()).login()).resume.length, 499);
  await connected;
});
