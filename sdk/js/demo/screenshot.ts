// Takes the README's picture: make -C sdk/js screenshot

import { startBrowser, startDev } from "../test/system/rig.js";

const [dev, browser] = await Promise.all([startDev(), startBrowser()]);
try {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, deviceScaleFactor: 1.5 });
  await page.goto(dev.page);
  for (const [user, text] of [
    ["alice", "Shipping the new release now."] as const,
    ["bob", "Go ahead, I am on the train."] as const,
  ]) {
    await page.locator(`#${user} input`).fill(text);
    await page.keyboard.press("Enter");
    await page.locator(`#${user} .stored .own`).waitFor();
  }
  await page.locator(".ticks li").nth(3).waitFor();
  await page.getByRole("button", { name: "Show me" }).click();
  await page.locator("#bob .replayed").nth(2).waitFor();
  await page.locator(".ticks li:nth-child(3) .tag:not(:empty)").waitFor();
  await page.locator(".ticks li:nth-child(2) .tag:empty").waitFor({ state: "attached" });
  await page.mouse.move(0, 0);
  await page.screenshot({ path: process.argv[2], animations: "disabled" });
} finally {
  await Promise.all([browser.close(), dev.stop()]);
}
