import assert from "node:assert/strict";
import { after, test, type TestContext } from "node:test";
import type { BrowserContextOptions, Page } from "playwright-core";
import { startBrowser, startDev } from "./rig.js";

const browser = await startBrowser();
after(() => browser.close());

/** Opens the page of a new server. A script error or a breach of the page's policy fails the test. */
async function open(t: TestContext, options: BrowserContextOptions = {}) {
  const dev = await startDev();
  const page = await browser.newPage(options);
  const problems: string[] = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on(
    "console",
    (message) => /Content.Security.Policy|Trusted/i.test(message.text()) && problems.push(message.text()),
  );
  t.after(async () => {
    await page.close();
    await dev.stop();
    assert.deepEqual(problems, []);
  });
  await page.goto(dev.page);
  await page.locator(".pane[data-status=connected]").nth(2).waitFor();
  return { dev, page };
}

/** Waits for so many messages in a pane, and returns each as "SEQ TEXT", with " (replayed)" if it is marked so. */
async function messages(page: Page, user: string, count: number): Promise<string[]> {
  const items = page.locator(`#${user} .stored .message`);
  await items.nth(count - 1).waitFor();
  const texts = (selector: string) => items.locator(selector).allTextContents();
  const [seqs, contents, tags] = await Promise.all([texts(".seq"), texts(".text"), texts(".tag")]);
  return seqs.map((seq, i) => `${seq} ${contents[i] ?? ""}${tags[i] ? ` (${tags[i]})` : ""}`);
}

test("by keyboard alone: chat, go offline, and catch up", async (t) => {
  const { page } = await open(t);
  const press = async (...keys: string[]) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const say = (text: string) => page.keyboard.type(`${text}\n`);
  const toBobsButton = ["Tab", "Tab"];

  await press("Tab", "Tab", "Tab", "Tab"); // Past "Show me", and Alice's button and messages.
  await page.keyboard.type("h");
  await page.getByText("Alice is typing…").waitFor();
  await say("i");
  assert.deepEqual(await messages(page, "bob", 1), ["#1 hi"]);

  await press(...toBobsButton, "Space");
  await page.locator("#bob .state", { hasText: "Offline" }).waitFor();
  await press("Tab", "Tab");
  await say("from the tunnel");
  await page.locator("#bob .unsent", { hasText: "waiting to be sent" }).waitFor();
  await press("Shift+Tab", "Shift+Tab", "Shift+Tab", "Shift+Tab");
  await say("one");
  await say("two");
  assert.deepEqual(await messages(page, "alice", 3), ["#1 hi", "#2 one", "#3 two"]);
  assert.deepEqual(await messages(page, "bob", 1), ["#1 hi"]);

  await press(...toBobsButton, "Enter");
  const caughtUp = ["#1 hi", "#2 one (replayed)", "#3 two (replayed)", "#4 from the tunnel"];
  assert.deepEqual(await messages(page, "bob", 4), caughtUp);
  assert.equal((await messages(page, "alice", 4)).at(-1), "#4 from the tunnel");
  assert.equal(await page.locator(".unsent li").count(), 0);
});

test('"Show me" replays the chat and the topic without a hole', async (t) => {
  const { page } = await open(t);
  await page.locator(".ticks li").first().waitFor();
  await page.getByRole("button", { name: "Show me" }).click();
  assert.match(
    (await messages(page, "bob", 3)).join("\n"),
    /^#1 .*\(replayed\)\n#2 .*\(replayed\)\n#3 .*\(replayed\)$/,
  );
  await page.locator(".ticks .tag", { hasText: "replayed" }).first().waitFor();
  const seqs = (await page.locator(".ticks .seq").allTextContents()).map((text) => Number(text.slice(1)));
  assert.deepEqual(
    seqs,
    seqs.map((_, i) => (seqs[0] ?? NaN) - i),
  );
});

test("on a narrow screen, text stays text and stays inside the page", async (t) => {
  const { dev, page } = await open(t, { viewport: { width: 320, height: 640 }, colorScheme: "dark" });
  const markup = `<img src=x onerror="document.title=1"><b>&amp;</b>${"w".repeat(100)}`;
  await dev.backend("Send", {
    message: { uuid: "1", sender_id: markup.slice(0, 120), receiver_id: "bob", content: markup },
  });
  await dev.backend("Send", {
    message: { uuid: "2", sender_id: "shop", receiver_id: "demo.price", conversation_type: 3, content: markup },
  });
  assert.deepEqual(await messages(page, "bob", 1), [`#1 ${markup}`]);
  assert.equal(await page.locator("main img, main b").count(), 0);
  const overflowing = await page.evaluate(
    () => [...document.querySelectorAll("html, .pane, .log")].filter((box) => box.scrollWidth > box.clientWidth).length,
  );
  assert.equal(overflowing, 0);
});

test("the page outlives its server, and says that the history is a new one", async (t) => {
  const { dev, page } = await open(t);
  await page.locator("#alice .cursor", { hasText: "#0" }).waitFor();
  await dev.stop();
  await page.locator("#alice .state", { hasText: "Reconnecting" }).waitFor();
  await page.getByLabel("Write to Bob").fill("still there?");
  await page.keyboard.press("Enter");
  const next = await startDev(new URL(dev.gateway).host);
  t.after(() => next.stop());
  await page.locator("#alice .notice", { hasText: "new-epoch" }).waitFor();
  assert.deepEqual(await messages(page, "alice", 1), ["#1 still there?"]);
});
