// The demo's page of two users and a feed.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import type { BrowserContextOptions, Page } from "playwright-core";
import { range } from "../fake.js";
import { checkAccessible, inSight, PHONE, say, start } from "./pages.js";
import { startDev } from "./rig.js";

async function open(t: TestContext, options?: BrowserContextOptions) {
  const site = await start(t, options);
  const page = await site.open("resume");
  await page.locator(".pane[data-status=connected] .cursor:not(:empty)").nth(2).waitFor();
  return { dev: site.dev, page };
}

/** Waits for so many messages in a pane, and returns each as "SEQ TEXT", with " (replayed)" if it is marked so. */
async function messages(page: Page, user: string, count: number): Promise<string[]> {
  const items = page.locator(`#${user} .stored .message`);
  await items.nth(count - 1).waitFor();
  return items.evaluateAll((items) =>
    items.map((item) => {
      const [seq = "", text = "", tag] = [".seq", ".text", ".tag"].map((part) => item.querySelector(part)?.textContent);
      return `${seq} ${text}${tag ? ` (${tag})` : ""}`;
    }),
  );
}

test("by keyboard alone: chat, go offline, and catch up", async (t) => {
  const { page } = await open(t);
  const press = async (key: string, times = 1) => {
    for (let i = 0; i < times; i++) await page.keyboard.press(key);
  };
  const type = (text: string) => page.keyboard.type(`${text}\n`);

  await press("Tab", 5); // Past the link, "Show me", and Alice's button and messages.
  await page.keyboard.type("h");
  await page.getByText("Alice is typing…").waitFor();
  await type("i");
  assert.deepEqual(await messages(page, "bob", 1), ["#1 hi"]);

  await press("Tab", 2);
  await press("Space");
  await page.locator("#bob .state", { hasText: "Offline" }).waitFor();
  await press("Tab", 2);
  await type("from the tunnel");
  await page.locator("#bob .unsent", { hasText: "Waiting to be sent" }).waitFor();
  await press("Shift+Tab", 4);
  await type("one");
  await type("two");
  assert.deepEqual(await messages(page, "alice", 3), ["#1 hi", "#2 one", "#3 two"]);
  assert.deepEqual(await messages(page, "bob", 1), ["#1 hi"]);
  await checkAccessible(page);

  await press("Tab", 2);
  await press("Enter");
  assert.deepEqual((await messages(page, "bob", 4)).slice(0, 3), ["#1 hi", "#2 one (replayed)", "#3 two (replayed)"]);
  assert.equal((await messages(page, "alice", 4)).at(-1), "#4 from the tunnel");
  assert.equal(await page.locator(".unsent li").count(), 0);
});

test('on a phone, "Show me" keeps its caption and the replay in sight, and the topic has no hole', async (t) => {
  const { page } = await open(t, PHONE);
  await page.locator(".ticks li").first().waitFor();
  await page.getByRole("button", { name: "Show me" }).click();
  await page.getByText("got the 3 messages that he missed").waitFor();
  assert.match(
    (await messages(page, "bob", 3)).join("\n"),
    /^#1 .*\(replayed\)\n#2 .*\(replayed\)\n#3 .*\(replayed\)$/,
  );
  await inSight(page.locator("#caption"));
  await inSight(page.locator("#bob .message").last());
  await page.locator(".ticks .tag").first().waitFor();
  const seqs = (await page.locator(".ticks .seq").allTextContents()).map((text) => Number(text.slice(1)));
  assert.deepEqual(
    seqs,
    seqs.map((_, i) => (seqs[0] ?? NaN) - i),
  );
  await checkAccessible(page);
});

test("a long replay is whole, and comes into sight; a waiting message outlasts a reload", async (t) => {
  const { dev, page } = await open(t);
  const send = (from: number, to: number) =>
    dev.backend("BatchSend", {
      messages: range(from, to).map((n) => ({
        uuid: String(n),
        sender_id: "alice",
        receiver_id: "bob",
        content: String(n),
      })),
    });
  await send(1, 20);
  await messages(page, "bob", 20);
  await page.getByRole("button", { name: "Go offline: Bob" }).click();
  await page.locator("#bob .message").first().scrollIntoViewIfNeeded();
  await send(21, 230);
  await page.getByRole("button", { name: "Go online: Bob" }).click();
  assert.equal((await messages(page, "bob", 230))[0], "#1 1");
  await page.locator("#bob .position", { hasText: "replayed #21–#230" }).waitFor();
  await inSight(page.locator("#bob .message").last());

  await page.getByRole("button", { name: "Go offline: Bob" }).click();
  await say(page.getByLabel("Write to Alice"), "before the reload");
  await page.locator("#bob .unsent", { hasText: "Waiting to be sent" }).waitFor();
  await page.reload();
  await page.locator("#alice .stored", { hasText: "#231" }).getByText("before the reload").waitFor();
});

test("a pane that the server has closed offers only to reconnect", async (t) => {
  const { dev, page } = await open(t);
  await dev.backend("Kick", { user_id: "bob" });
  await page.locator("#bob").getByText("The server has ended this connection").waitFor();
  assert.deepEqual(await page.locator("#bob :is(button, textarea)").allTextContents(), ["Reconnect"]);
  await page.getByRole("button", { name: "Reconnect: Bob" }).click();
  await say(page.getByLabel("Write to Alice"), "back");
  assert.deepEqual(await messages(page, "alice", 1), ["#1 back"]);
});

test("without its server the tour says so, and after a restart the page says what is lost", async (t) => {
  const { dev, page } = await open(t);
  await say(page.getByLabel("Write to Bob"), "soon forgotten");
  await messages(page, "alice", 1);
  await dev.stop();
  await page.locator("#alice").getByText("The server cannot be reached").waitFor();
  await page.getByRole("button", { name: "Show me" }).click();
  await say(page.getByLabel("Write to Bob"), "still there?");
  await page.getByText("The tour has stopped: the server does not answer.").waitFor();

  const next = await startDev(new URL(dev.gateway).host);
  t.after(() => next.stop());
  await page.getByText(/earlier messages and groups are gone. To keep them.*--redis/).waitFor();
  await page.locator("#alice .stored").getByText("still there?").waitFor();
  assert.deepEqual(await messages(page, "alice", 1), ["#1 still there?"]);
});
