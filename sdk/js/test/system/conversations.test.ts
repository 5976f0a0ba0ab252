// Conversations and presence against a real server.

import assert from "node:assert/strict";
import { after, test, type TestContext } from "node:test";
import { fileURLToPath } from "node:url";
import { Client, Code, type PresenceEvent } from "@holdfast-im/client";
import { build } from "esbuild";
import { eventually, range } from "../fake.js";
import { type Cast, runDevices } from "./devices.js";
import { startBrowser, startDev } from "./rig.js";

const dev = await startDev();
after(() => dev.stop());

const LISTS = [
  "sends: group 2, other 1, peer 3; badge 6",
  "marks: group 1, other 1, peer 2; badge 4",
  "amendments: group 1, other 1, peer 1; badge 3",
  "settings: group 1, peer 1; badge 2", // The muted group does not count, and the hidden conversation does.
  "a reconnect: group 0, other 2, peer 0; badge 2",
  "a restart: group 1, other 2, peer 1; badge 3",
  "all read: group 0, other 2, peer 0; badge 2",
];

async function newCast(group: string): Promise<Cast> {
  const users = { user: `${group}-user`, peer: `${group}-peer`, other: `${group}-other` };
  await dev.backend("AddMembers", { group_id: group, user_ids: Object.values(users) });
  return { url: dev.gateway, group, ...users };
}

function user(t: TestContext, token: string): Client {
  const client = new Client({ url: dev.gateway, token, fromHead: true });
  t.after(() => client.close());
  return client;
}

test("in Node, the lists and timelines of two devices equal the server's", async () => {
  assert.deepEqual(await runDevices(await newCast("node")), LISTS);
});

test("in Chromium, the lists and timelines of two devices equal the server's", async (t) => {
  const entryPoints = [fileURLToPath(new URL("devices.ts", import.meta.url))];
  const [browser, bundle] = await Promise.all([
    startBrowser(),
    build({ entryPoints, bundle: true, write: false, globalName: "devices" }),
  ]);
  t.after(() => browser.close());
  const page = await browser.newPage();
  await page.addScriptTag({ content: bundle.outputFiles[0]?.text });
  assert.deepEqual(await page.evaluate(`devices.runDevices(${JSON.stringify(await newCast("chromium"))})`), LISTS);
});

test("a timeline opens around a reply's parent, and pages to both ends", async (t) => {
  const [writer, reader] = [user(t, "writer"), user(t, "reader")];
  const contents = range(1, 12).map(String);
  await Promise.all(contents.map((content) => writer.send({ to: "user:reader", content, id: content })));
  const timeline = await reader.openTimeline("user:writer", { pageSize: 3, around: { from: "writer", id: "6" } });
  const seen = () => timeline.getSnapshot().messages.map(({ content }) => content);
  assert.ok(seen().includes("6") && timeline.getSnapshot().hasOlder && timeline.getSnapshot().hasNewer);
  while (timeline.getSnapshot().hasOlder) await timeline.loadOlder();
  while (timeline.getSnapshot().hasNewer) await timeline.loadNewer();
  await writer.send({ to: "user:reader", content: "13" });
  await eventually(() => seen().length === 13);
  assert.deepEqual(seen(), [...contents, "13"]);
  await assert.rejects(reader.openTimeline("user:writer", { around: { from: "writer", id: "none" } }), {
    code: Code.NotFound,
  });
});

test("a group is in the list from joining to leaving, and lists its members", async (t) => {
  const [joiner, founder] = [user(t, "joiner"), user(t, "founder")];
  const list = await joiner.openConversationList();
  const rows = () =>
    list
      .getSnapshot()
      .conversations.map(({ id, unread }) => `${id} ${unread}`)
      .join();
  await dev.backend("AddMembers", { group_id: "club", user_ids: ["founder", "joiner"] });
  const { seq } = await founder.send({ to: "group:club", content: "welcome" });
  await eventually(() => rows() === "group:club 1");

  const first = await joiner.members("group:club", { limit: 1 });
  const second = await joiner.members("group:club", { pageToken: first.nextPageToken });
  assert.deepEqual(
    [...first.members, ...second.members, first.total, second.nextPageToken],
    [{ userId: "founder", readSeq: seq }, { userId: "joiner", readSeq: 0n }, 2, undefined],
  );
  await joiner.leave("group:club");
  await eventually(() => rows() === "" && list.getSnapshot().totalUnread === 0);
});

test("presence is watched across a reconnect, until a block ends the watch", async (t) => {
  const [watcher, friend] = [user(t, "watcher"), user(t, "friend")];
  const events: PresenceEvent[] = [];
  watcher.on("presence", (event) => events.push(event));
  await dev.backend("Send", { message: { uuid: "hi", sender_id: "friend", receiver_id: "watcher", content: "hi" } });
  await watcher.watch(["friend"]);
  await eventually(() => events.length === 1);

  watcher.suspend();
  await friend.connect();
  watcher.resume();
  await eventually(() => watcher.presence("friend")?.status === "online");
  await friend.configure("user:watcher", { blocked: true });
  await eventually(() => events.length === 3);
  assert.deepEqual(
    events.map(({ status }) => status),
    ["offline", "online", "ended"],
  );
  await assert.rejects(watcher.watch(["friend"]), { code: Code.PermissionDenied });
  await assert.rejects(watcher.send({ to: "user:friend" }), { code: Code.PermissionDenied });
});
