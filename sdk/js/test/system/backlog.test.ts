// Flow control against the real server, in Node and in Chromium.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { fromBinary } from "@bufbuild/protobuf";
import { Client, type Cursor, type Stream, type StreamEvent } from "@holdfast-im/client";
import { build } from "esbuild";
import WebSocket from "ws";
import { CommandSchema, CommandType } from "../../src/gen/holdfast/protocol/v1/protocol_pb.js";
import { eventually, latch } from "../fake.js";
import { catchUp, type Outcome, type Scenario } from "./backlog.js";
import { startBrowser, startDev } from "./rig.js";

const BACKLOG_BYTES = 17_600_000;
const MESSAGES = 600;

const entryPoints = [fileURLToPath(new URL("backlog.ts", import.meta.url))];
const [dev, browser, bundle] = await Promise.all([
  startDev(),
  startBrowser(),
  build({ entryPoints, bundle: true, write: false, globalName: "backlog" }),
]);
after(() => Promise.all([browser.close(), dev.stop()]));

/** What the bundle defines in a page. */
declare const backlog: { catchUp: typeof catchUp };

function inNode(scenario: Scenario): Promise<Outcome> {
  return catchUp(scenario, (url) => new WebSocket(url));
}

async function inChromium(scenario: Scenario): Promise<Outcome> {
  const page = await browser.newPage({ bypassCSP: true });
  await page.goto(`${dev.page}no-such-page`);
  await page.addScriptTag({ content: bundle.outputFiles[0]?.text });
  return page
    .evaluate((scenario) => backlog.catchUp(scenario, (url) => new window.WebSocket(url)), scenario)
    .finally(() => page.close());
}

const idOf = (group: Stream) => group.slice("group:".length);

/** Adds the user to the groups, and returns the cursors of a client that has seen all there is. */
async function follow(user: string, streams: Stream[]): Promise<Cursor[]> {
  const cursors = new Map<Stream, Cursor>();
  const live = new Set<Stream>();
  const client = new Client({ url: dev.gateway, token: user });
  client.on("committed", ({ cursor }) => cursors.set(cursor.stream, cursor));
  client.on("stream", ({ stream }) => live.add(stream));
  for (const stream of streams) await dev.backend("AddMembers", { group_id: idOf(stream), user_ids: [user] });
  await client.connect();
  await eventually(() => live.size > streams.length);
  await client.close();
  return [...cursors.values()];
}

/** Spreads so many messages of a size over the groups. */
async function publish(streams: Stream[], count: number, bytes: number): Promise<void> {
  const messages = Array.from({ length: count }, (_, i) => ({
    conversationType: 2,
    receiverId: idOf(streams[i % streams.length] ?? "group:"),
    uuid: crypto.randomUUID(),
    senderId: "shop",
    content: "x".repeat(bytes),
  }));
  while (messages.length > 0) await dev.backend("BatchSend", { messages: messages.splice(0, 100) });
}

const groups = Array.from({ length: 300 }, (_, i): Stream => `group:${i}`);

for (const { name, streams, options } of [
  // The buffer is smaller than the backlog, so this passes only if the streams are paused.
  { name: "two groups", streams: ["group:a", "group:b"], options: { bufferBytes: 4 << 20 } },
  { name: "300 groups", streams: groups, options: {} },
] satisfies { name: string; streams: Stream[]; options: Partial<Scenario> }[]) {
  test(`a slow application resumes 17.6 MB in ${name}`, { timeout: 180_000 }, async (t) => {
    const cursors = await follow(name, streams);
    await publish(streams, MESSAGES, Math.round(BACKLOG_BYTES / MESSAGES));
    const scenario = { url: dev.gateway, user: name, cursors, messages: MESSAGES, handlerMs: 4, ...options };

    for (const [platform, run, handler] of [
      ["Node", inNode, "waits"],
      ["Chromium", inChromium, "computes"],
    ] as const) {
      await t.test(`in ${platform}, with a handler that ${handler}`, async (t) => {
        const outcome = await run({ ...scenario, handler });
        t.diagnostic(JSON.stringify(outcome));
        assert.equal(outcome.outOfOrder, 0);
        assert.ok(outcome.downloaded <= 1.2 * BACKLOG_BYTES, "too much was downloaded twice");
        assert.ok(outcome.beforeDirect <= 1, "the direct message waited behind the backlog");
      });
    }
  });
}

test("a group that is deleted while it is paused ends once, and begins again when it is made anew", async (t) => {
  const membership = { group_id: "club", user_ids: ["rejoiner"] };
  await dev.backend("AddMembers", membership);
  const stuck = latch();
  let paused = false;
  const client = new Client({
    url: dev.gateway,
    token: "rejoiner",
    bufferBytes: 80_000,
    dial(url) {
      return new WebSocket(url).on("message", (data: ArrayBuffer) => {
        paused ||= fromBinary(CommandSchema, new Uint8Array(data)).type === CommandType.PAUSE;
      });
    },
    onUpdate: ({ kind }) => kind === "message" && stuck.promise,
  });
  t.after(() => client.close());
  const events: StreamEvent["status"][] = [];
  const contents: string[] = [];
  client.on("stream", ({ stream, status }) => stream === "group:club" && events.push(status));
  client.on("committed", (update) => update.kind === "message" && contents.push(update.message.content));
  await client.connect();
  await eventually(() => events.includes("live"));
  await publish(["group:club"], 40, 4000);
  await eventually(() => paused);
  await dev.backend("DeleteGroup", { group_id: "club" });
  stuck.open();
  await eventually(() => events.includes("ended"));

  await dev.backend("AddMembers", membership);
  await publish(["group:club"], 1, 1);
  await eventually(() => contents.at(-1) === "x");
  assert.equal(events.filter((status) => status === "ended").length, 1);
});
