// Takes the manual's pictures, into the directory that its argument names: make -C sdk/js screenshot

import { join } from "node:path";
import type { Page } from "playwright-core";
import { startBrowser, startDev } from "../test/system/rig.js";

const [dev, browser] = await Promise.all([startDev(), startBrowser()]);

async function open(path: string): Promise<Page> {
  const page = await browser.newPage({
    viewport: { width: 1200, height: path === "resume" ? 750 : 620 },
    deviceScaleFactor: 1.5,
  });
  await page.goto(dev.page + path);
  return page;
}

async function save(page: Page, name: string): Promise<void> {
  await page.mouse.move(0, 0);
  await page.screenshot({ path: join(process.argv[2] ?? ".", name), animations: "disabled" });
}

async function act(page: Page, text: string, action: string): Promise<void> {
  await page.locator(".message", { hasText: text }).first().getByRole("button", { name: "Actions" }).click();
  await page.getByRole("button", { name: action }).click();
}

try {
  const resume = await open("resume");
  await resume.locator(".ticks li").nth(3).waitFor();
  await resume.getByRole("button", { name: "Show me" }).click();
  await resume.getByText("once and in order. Now").waitFor();
  await resume.locator(".ticks li:nth-child(3) .tag").waitFor();
  await save(resume, "resume.png");
  await resume.close();

  const group = "#with=group:Release+crew";
  const alice = await open(group);
  await alice.getByText("Did anyone notice?").last().waitFor();
  const [bob, carol] = [await open(`?user=bob${group}`), await open(`?user=carol${group}`)];
  await act(alice, "Did anyone notice?", "Reply");
  await alice.keyboard.type("Not one of them.\n");
  for (const page of [bob, carol]) await act(page, "Not one of them.", "React with 🎉");
  await act(alice, "keep their connections", "React with 👍");
  await alice.getByRole("img", { name: "Read by 2" }).last().waitFor();
  await alice.getByRole("button", { name: "🎉 2" }).waitFor();
  await alice.getByRole("textbox").focus();
  await bob.getByRole("textbox").pressSequentially("S");
  await alice.getByText("is typing").waitFor();
  await save(alice, "messenger.png");
} finally {
  await Promise.all([browser.close(), dev.stop()]);
}
