import assert from "node:assert/strict";
import { test } from "node:test";
import { Code, watchStatus } from "@holdfast-im/client";
import { eventually, setup, Type } from "./fake.js";

test("the status is stalled for as long as a ping has no answer from the store", async (t) => {
  const fake = await setup(t);
  const status = watchStatus(fake.client, { pingInterval: 1, stallAfter: 1 });
  t.after(status.close);
  const seen: string[] = [];
  status.subscribe(({ status }) => seen.push(status));
  const peer = await fake.online();
  peer.reply(await peer.expect(Type.HISTORY), { code: Code.Unavailable });
  const again = await peer.expect(Type.HISTORY);
  await eventually(() => status.getSnapshot().status === "stalled");
  peer.reply(again);
  await eventually(() => seen.length >= 4);
  assert.deepEqual(seen.slice(0, 4), ["connecting", "connected", "stalled", "connected"]);
  fake.client.suspend();
  await eventually(() => status.getSnapshot().status === "suspended");
});
