import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import type { Cursor, Update } from "@holdfast-im/client";
import { at, eventually, INBOX, latch, range, Reason, setup, Type } from "./fake.js";

/** Starts a client whose first entry's commit waits, so that a backlog builds up behind it. */
async function backlog(t: TestContext, refuses: (seq: bigint) => boolean = () => false) {
  const cursors = new Map<string, Cursor>();
  const commits: string[] = [];
  const held = latch();
  async function save(updates: readonly Update[]): Promise<void> {
    const [first, last] = [updates[0]?.cursor.seq, updates.at(-1)?.cursor];
    if (first === 1n) await held.promise;
    if (updates.some(({ cursor }) => refuses(cursor.seq))) throw new Error("refused");
    for (const { cursor, previous } of updates) {
      assert.deepEqual(previous, cursors.get(cursor.stream));
      cursors.set(cursor.stream, cursor);
    }
    if (updates[0]?.kind !== "begin")
      commits.push(updates.length > 1 ? `${first ?? ""}-${last?.seq ?? ""}` : String(first));
  }
  const fake = await setup(t, {
    store: { cursors: () => cursors.values(), commit: (u) => save([u]), commitBatch: save },
  });
  const peer = await fake.online();
  peer.deliver(INBOX, 1);
  await peer.sync();
  return { fake, peer, commits, release: () => peer.sync().then(held.open) };
}

test("a backlog commits in batches of up to 256 entries or 1 MiB, which stop at any other frame", async (t) => {
  const { fake, peer, commits, release } = await backlog(t);
  for (const seq of range(2, 300)) peer.deliver(INBOX, seq);
  peer.send({ type: Type.LIVE, cursor: at(INBOX, 300) });
  for (const seq of range(301, 320)) peer.deliver(INBOX, seq, { content: "x".repeat(60_000) });
  peer.deliver(INBOX, 320);
  peer.deliver(INBOX, 321);
  await release();
  await eventually(() => fake.seqs().length === 321);
  assert.deepEqual(commits, ["1", "2-257", "258-300", "301-318", "319-320", "321"]);
  assert.deepEqual(fake.seqs(), range(1, 321));
});

test("an entry that fails its batch holds up only those after it", async (t) => {
  const { fake, peer, commits, release } = await backlog(t, (seq) => seq === 5n);
  for (const seq of range(2, 6)) peer.deliver(INBOX, seq);
  await release();
  assert.equal((await peer.subscribed()).resume?.seq, 1n);
  peer.begin(INBOX, 1, Reason.RESUMED);
  for (const seq of range(2, 6)) peer.deliver(INBOX, seq);
  await eventually(() => fake.streams.length === 2);
  assert.deepEqual(commits, ["1", "2", "3", "4"]);
});
