// The client and its IndexedDB store in Chromium, on a blank page.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { fileURLToPath } from "node:url";
import { after, test, type TestContext } from "node:test";
import { build } from "esbuild";
import type { BrowserContext, Page } from "playwright-core";
import { eventually, INBOX, listen, Peer, Reason, Type } from "../fake.js";
import type { Behaviour } from "./inpage.js";
import { startBrowser, startDev } from "./rig.js";

const entryPoints = [fileURLToPath(new URL("inpage.ts", import.meta.url))];
const [dev, browser, bundle] = await Promise.all([
  startDev(),
  startBrowser(),
  build({ entryPoints, bundle: true, write: false }),
]);
const blank = createServer((_, response) => response.end("<!doctype html>")).listen(0, "127.0.0.1");
await once(blank, "listening");
after(async () => {
  await Promise.all([browser.close(), dev.stop()]);
  blank.close();
});

async function newContext(t: TestContext): Promise<BrowserContext> {
  const context = await browser.newContext();
  t.after(() => context.close());
  return context;
}

async function openPage(context: BrowserContext): Promise<Page> {
  const page = await context.newPage();
  await page.goto(`http://127.0.0.1:${(blank.address() as AddressInfo).port}/`);
  await page.addScriptTag({ content: bundle.outputFiles[0]?.text });
  return page;
}

async function openTab(context: BrowserContext, user: string, behaviour: Behaviour = "sound", url = dev.gateway) {
  const page = await openPage(context);
  await page.evaluate((args) => window.start(...args), [url, user, behaviour] as const);
  return {
    page,
    /** Waits for the tab to report a line that contains the text. */
    logs: (text: string) =>
      page.waitForFunction((text) => window.log.some((line) => line.includes(text)), text, { polling: 20 }),
    saved: () => page.evaluate(() => window.saved()),
  };
}

async function send(to: string, ...contents: string[]): Promise<void> {
  for (const content of contents) {
    await dev.backend("Send", { message: { uuid: content, sender_id: "shop", receiver_id: to, content } });
  }
}

test("a new page continues from the cursors in IndexedDB", async (t) => {
  const context = await newContext(t);
  await send("returning", "a", "b");
  const first = await openTab(context, "returning");
  await first.logs("live");
  await first.page.close();

  await send("returning", "c");
  const second = await openTab(context, "returning");
  await second.logs("live");
  assert.deepEqual(await second.saved(), ["a", "b", "c"]);
  assert.deepEqual(await second.page.evaluate(() => window.log), ["connecting", "connected", "committed 3", "live"]);
});

for (const behaviour of ["throws once", "breaks a constraint once"] as const) {
  test(`an apply that ${behaviour} is rolled back with its cursor`, async (t) => {
    await send(behaviour, "a", "b");
    const tab = await openTab(await newContext(t), behaviour, behaviour);
    await tab.logs("interrupted");
    await tab.logs("live");
    assert.deepEqual(await tab.saved(), ["a", "b"]);
  });
}

test("an async apply stops the client, and saves nothing", async (t) => {
  await send("hasty", "a");
  const tab = await openTab(await newContext(t), "hasty", "is async");
  await tab.logs("closed: the client is closed: apply must not be async");
  assert.deepEqual(await tab.saved(), []);
});

test("two tabs on one database save each message once", async (t) => {
  const context = await newContext(t);
  const tabs = [await openTab(context, "twins"), await openTab(context, "twins")];
  await Promise.all(tabs.map((tab) => tab.logs("live")));
  const contents = Array.from({ length: 20 }, (_, i) => String(i));
  await send("twins", ...contents);
  await Promise.any(tabs.map((tab) => tab.logs("committed 20")));
  await Promise.any(tabs.map((tab) => tab.logs("another client moved the cursor")));
  assert.deepEqual(await tabs[0]?.saved(), contents);
});

async function devicesOf(user: string): Promise<number> {
  const { users } = (await dev.backend("GetPresence", { user_ids: [user] })) as { users: { devices?: unknown[] }[] };
  return users[0]?.devices?.length ?? 0;
}

test("more tabs than --max-devices share a connection, and lose nothing when the tab that has it closes", async (t) => {
  const context = await newContext(t);
  const contents = Array.from({ length: 60 }, (_, i) => `shared ${i}`);
  await send("many", ...contents.slice(0, 30));
  const first = await openTab(context, "many", "in tabs");
  await Promise.all([first.logs("live"), first.logs("batch")]);
  // Each call makes a client of its own, so four pages stand for twenty tabs.
  const others = [];
  for (let i = 0; i < 4; i++) others.push(await openTab(context, "many", "in tabs"));
  for (const { page } of others) {
    for (let i = 0; i < 4; i++) await page.evaluate((url) => window.start(url, "many", "in tabs"), dev.gateway);
    await page.waitForFunction(() => window.log.filter((line) => line === "live").length >= 5, null, { polling: 20 });
  }
  assert.equal(await devicesOf("many"), 1);

  await Promise.all([send("many", ...contents.slice(30, 59)), first.page.close()]);
  for (const { page } of others) {
    await page.waitForFunction(() => window.log.filter((line) => line === "connected").length >= 10, null, {
      polling: 20,
    });
  }
  await send("many", ...contents.slice(59));
  for (const { page, logs } of others) {
    await logs("committed 60");
    assert.deepEqual(await page.evaluate(() => window.log.filter((line) => /^(closed|interrupted)/.test(line))), []);
  }
  assert.deepEqual(await others[0]?.saved(), contents);
});

test("a tab with another user's token stops, and the others carry on", async (t) => {
  const context = await newContext(t);
  const [owner, stranger] = [await openTab(context, "owner", "in tabs"), await openPage(context)];
  await owner.logs("live");
  await stranger.evaluate((url) => window.start(url, "owner/stranger", "in tabs"), dev.gateway);
  await stranger.waitForFunction(() => window.log.some((line) => /^closed.*4001/.test(line)), null, { polling: 20 });
  await send("owner", "still here");
  await owner.logs("committed 1");
});

test("a kick stops every tab that shares the connection", async (t) => {
  const context = await newContext(t);
  const tabs = [await openTab(context, "kicked", "in tabs"), await openTab(context, "kicked", "in tabs")];
  await Promise.all(tabs.map((tab) => tab.logs("live")));
  await dev.backend("Kick", { user_id: "kicked" });
  await Promise.all(tabs.map((tab) => tab.logs("closed: the client is closed: the connection closed with code 4003")));
});

test("a tab takes the connection over from one that is frozen, which joins it when it wakes", async (t) => {
  const context = await newContext(t);
  const first = await openTab(context, "frozen", "in tabs");
  await first.logs("live");
  const debug = await context.newCDPSession(first.page);
  await debug.send("Debugger.enable");
  await debug.send("Debugger.pause");
  void first.page.evaluate(() => undefined).catch(() => undefined); // It stops at the next script that it runs.
  await new Promise((resolve) => debug.once("Debugger.paused", resolve));

  const second = await openTab(context, "frozen", "in tabs");
  await second.logs("live");
  await debug.send("Debugger.resume");
  await first.page.waitForFunction(() => window.log.filter((line) => line === "live").length === 2, null, {
    polling: 20,
  });
  await send("frozen", "awake");
  await Promise.all([first.logs("committed 1"), second.logs("committed 1")]);
});

test("the browser's online event cuts a long backoff short", async (t) => {
  const context = await newContext(t);
  const { server, url } = await listen(t);
  server.once("connection", (socket) => socket.terminate());
  const tab = await openTab(context, "commuter", "backs off for long", url);
  await tab.logs("disconnected");
  await context.setOffline(true);
  await tab.page.waitForFunction(() => !navigator.onLine);
  await Promise.all([once(server, "connection", { signal: AbortSignal.timeout(30_000) }), context.setOffline(false)]);
});

test("a browser gives up the connection for a message above the limit", async (t) => {
  const { server, url } = await listen(t);
  server.once("connection", (socket) => socket.send(new Uint8Array(3 << 20)));
  const tab = await openTab(await newContext(t), "flooded", "backs off for long", url);
  await tab.logs("disconnected: the server sent a message of more than");
});

test("behind a handler that never waits, the backlog is paused and not left in the browser's queue", async (t) => {
  const { server, url } = await listen(t);
  const peers: Peer[] = [];
  server.on("connection", (socket) => peers.push(new Peer(socket)));
  await (await openPage(await newContext(t))).evaluate((url) => window.startBusy(url), url);
  const peer = await eventually(() => peers[0]);
  await peer.login();
  peer.begin(INBOX, 0, Reason.FRESH);
  for (let seq = 1; seq <= 500; seq++) peer.deliver(INBOX, seq, { content: "x".repeat(1000) });
  peer.reply(await peer.expect(Type.PAUSE));
  assert.ok(Number((await peer.subscribed()).resume?.seq) < 500);
});
