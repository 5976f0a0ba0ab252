// The demo's messenger.

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { checkAccessible, inSight, PHONE, say, start } from "./pages.js";
import { startRedis } from "./rig.js";

const row = (page: Page, name: string) =>
  page.locator(".row", { has: page.locator(".name").getByText(name, { exact: true }) });
const message = (page: Page, text: string) =>
  page.locator(".stored .message", { has: page.locator(".text", { hasText: text }) });
const box = (page: Page) => page.locator("textarea");
const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });

async function act(page: Page, text: string, action: string): Promise<void> {
  await message(page, text).getByRole("button", { name: "Actions" }).click();
  await button(page, action).click();
}

async function choose(page: Page, setting: string): Promise<void> {
  await button(page, "Conversation settings").click();
  await button(page, setting).click();
}

test("two users see each other's presence, typing, receipts, edits, reactions and recalls", async (t) => {
  const site = await start(t);
  const alice = await site.open();
  await row(alice, "bob").getByText("1 unread").waitFor();
  assert.equal(await alice.title(), "(5) alice · Holdfast");
  await checkAccessible(alice);
  await row(alice, "bob").click();
  await row(alice, "bob").locator(".badge").waitFor({ state: "detached" });
  await alice.locator(".subtitle", { hasText: "offline" }).waitFor();

  const bob = await site.open("?user=bob");
  await alice.locator(".subtitle", { hasText: "online" }).waitFor();
  await row(bob, "alice").waitFor();
  await box(alice).pressSequentially("Helo");
  await row(bob, "alice").getByText("typing…").waitFor();
  await box(alice).press("Enter");
  await message(alice, "Helo").getByRole("img", { name: "Sent" }).waitFor();
  await row(bob, "alice").getByText("1 unread").click();
  await message(alice, "Helo").getByRole("img", { name: "Read" }).waitFor();

  await act(alice, "Helo", "Edit");
  await box(alice).fill("Hello");
  await alice.reload(); // The edit outlasts it.
  await alice.locator(".context", { hasText: "Helo" }).waitFor();
  await box(alice).press("Enter");
  await message(bob, "Hello").getByText("edited").waitFor();
  await act(bob, "Hello", "React with 👍");
  await button(alice, "👍 1").click();
  await button(bob, "👍 2").click();
  await button(alice, "👍 1").waitFor();
  await act(bob, "Hello", "Reply");
  await say(box(bob), "Hi");
  await message(alice, "Hi").locator(".quote", { hasText: "Hello" }).waitFor();
  await checkAccessible(alice);
  await act(alice, "Hello", "Recall");
  await message(bob, "This message was recalled").waitFor();
  assert.equal(await bob.getByText("Hello").count(), 0);
});

test("a group is made, read, muted and left; older messages come on scrolling up", async (t) => {
  const site = await start(t);
  const [alice, bob] = [await site.open(), await site.open("?user=bob")];
  await button(alice, "New conversation").click();
  await alice.getByLabel("Group name").fill("Trip #1 & co");
  await say(alice.getByLabel("Other members"), "bob, erin");
  await alice.getByText("3 members").waitFor();
  await say(box(alice), "Tickets?");
  await row(bob, "Trip #1 & co").getByText("1 unread").click();
  await message(alice, "Tickets?").getByRole("img", { name: "Read by 1" }).waitFor();

  await choose(bob, "Mute");
  await row(bob, "Trip #1 & co").getByRole("img", { name: "muted" }).waitFor();
  await row(bob, "Build log").click();
  const title = await bob.title();
  await say(box(alice), "Anyone?");
  await row(bob, "Trip #1 & co").getByText("1 unread").waitFor();
  assert.equal(await bob.title(), title);
  await choose(alice, "Leave the group");
  await row(alice, "Trip #1 & co").waitFor({ state: "detached" });
  await button(alice, "New conversation").click();
  await alice.getByLabel("Group name").fill("Release crew");
  await say(alice.getByLabel("Other members"), "erin");
  await alice.getByText("a group has that name already").waitFor();

  await inSight(message(bob, "Build 60 passed"));
  assert.equal(await bob.locator(".stored .message").count(), 50);
  await bob.locator(".scroller").evaluate((scroller) => scroller.scrollTo({ top: -scroller.scrollHeight }));
  await message(bob, "Build 1 passed").waitFor();
  await inSight(message(bob, "Build 12 passed"));
  await site.dev.backend("Send", {
    message: { uuid: "1", receiver_id: "Build log", conversation_type: 2, content: "Build 61" },
  });
  await row(bob, "Build log").getByText("1 unread").waitFor();
  await button(bob, "1 new message").click();
  await inSight(message(bob, "Build 61"));
  await row(bob, "Build log").locator(".badge").waitFor({ state: "detached" });

  await site.dev.backend("RemoveMembers", { group_id: "Build log", user_ids: ["bob"] });
  await bob.getByText("You are not in this group").waitFor();
  assert.equal(await box(bob).count(), 0);
});

test("a refused message is shown as not sent, and its text is never lost", async (t) => {
  const site = await start(t);
  const [alice, bob] = [await site.open("#with=user:bob"), await site.open("?user=bob#with=user:alice")];
  await row(bob, "alice").waitFor();
  await choose(bob, "Block");
  await bob.getByText("You have blocked this user").waitFor();
  await say(box(alice), "Bob?");
  await alice.getByText("Not sent: blocked").waitFor();
  await row(alice, "bob").getByText("Not sent: Bob?").waitFor();
  const background = (selector: string) =>
    alice.locator(selector).evaluate((bubble) => getComputedStyle(bubble).backgroundColor);
  assert.equal(await background(".pending .bubble"), "rgba(0, 0, 0, 0)");
  await checkAccessible(alice);

  await alice.locator(".stored .message").last().getByRole("button", { name: "Actions" }).click();
  await button(alice, "Reply").click();
  await alice.locator(".context").waitFor();
  await button(alice, "Edit").click();
  await alice.locator(".pending").waitFor({ state: "detached" });
  await alice.locator(".context").waitFor({ state: "detached" }); // The text was no reply to that message.
  await alice.waitForFunction(() => document.querySelector("textarea")?.value === "Bob?");
  await box(alice).press("Enter");
  await button(alice, "Retry").waitFor();
  await alice.reload();
  await button(bob, "Unblock").click();
  await box(bob).waitFor();
  await button(alice, "Retry").click();
  await message(bob, "Bob?").waitFor();

  const long = "x".repeat(70_000);
  await say(box(alice), long);
  await alice.getByText(/Not sent: the message has 700\d\d bytes/).waitFor();
  assert.equal(await box(alice).inputValue(), long);
});

test("a waiting message outlasts a reload, and another tab sends what a closed one has left", async (t) => {
  const site = await start(t);
  const first = await site.open("#with=user:dave");
  await message(first, "Lunch").waitFor();
  await button(first, "Go offline").click();
  await say(box(first), "reloaded");
  await first.getByText("Waiting to be sent").waitFor();
  await box(first).fill("half a thought");
  await first.reload();
  await message(first, "reloaded").waitFor();
  assert.equal(await box(first).inputValue(), "half a thought");

  const second = await site.open("#with=user:dave");
  await message(second, "reloaded").waitFor();
  await button(first, "Go offline").click();
  await say(box(first), "left behind");
  await second.getByText("left behind").first().waitFor();
  await first.close();
  await message(second, "left behind").waitFor();
  assert.deepEqual((await second.locator(".message .text").allTextContents()).slice(2), ["reloaded", "left behind"]);
});

test("while Redis is down the page does not say Connected, and after its loss it says how to keep messages", async (t) => {
  const redis = await startRedis();
  const page = await (await start(t, {}, "--redis", redis.url)).open("#with=user:bob");
  t.after(redis.stop);
  await message(page, "Go offline").waitFor();
  redis.freeze();
  await page.locator(".sidebar .state", { hasText: "Not delivering" }).waitFor();
  await say(box(page), "patience");
  await page.getByText("Waiting to be sent").waitFor();
  await page.reload();
  await page.getByText("cannot be reached, or its store does not answer").waitFor();
  redis.thaw();
  await message(page, "patience").waitFor();
  await page.locator(".sidebar .state", { hasText: "Connected" }).waitFor();

  redis.run("FLUSHALL");
  await page.reload();
  await page.getByText(/Redis has lost its data.*--appendonly yes/).waitFor();
});

test("on a phone, by keyboard alone, with text that looks like markup", async (t) => {
  const site = await start(t, PHONE);
  const page = await site.open();
  await row(page, "bob").waitFor();
  const markup = `<img src=x onerror="document.title=1"><b>&amp;</b>${"w".repeat(70)}`;
  await site.dev.backend("Send", { message: { uuid: "1", sender_id: markup, receiver_id: "alice", content: markup } });
  await row(page, markup).waitFor();
  await checkAccessible(page);
  const press = async (...keys: string[]) => {
    for (const key of keys) await page.keyboard.press(key);
  };

  await press("Tab", "Tab", "Enter");
  assert.equal(await message(page, "onerror").locator(".text").textContent(), markup);
  assert.equal(await page.locator(".sidebar").isVisible(), false);
  await press("Tab", "Tab", "Tab", "Tab", "Tab", "Tab"); // From the heading, past two controls, the list and its message.
  await page.keyboard.type("mine\n");
  await message(page, "mine").waitFor();
  await press("Shift+Tab", "Shift+Tab");
  await page.locator(".message:focus", { hasText: "mine" }).waitFor();
  await press("ArrowUp", "Tab", "Enter");
  await checkAccessible(page);
  await press("Tab", "Enter");
  await message(page, "onerror").getByRole("button", { name: "👍 1", pressed: true }).waitFor();
  assert.equal(await page.locator("#root b, #root img[src=x]").count(), 0);

  await button(page, "Conversation settings").press("Enter");
  await checkAccessible(page);
  await press("Escape");
  await page.getByRole("link", { name: "Back" }).press("Enter");
  await page.locator(".row:focus").waitFor();
});
