// What the tests of the demo's two pages share.

import assert from "node:assert/strict";
import { after, type TestContext } from "node:test";
import axe from "axe-core";
import type { BrowserContextOptions, Locator, Page } from "playwright-core";
import { startBrowser, startDev } from "./rig.js";

const browser = await startBrowser();
after(() => browser.close());

export const PHONE = {
  viewport: { width: 320, height: 640 },
  colorScheme: "dark",
  hasTouch: true,
  isMobile: true,
} as const;

/** Starts a server and a browser profile. A script error or a breach of the pages' policy fails the test. */
export async function start(t: TestContext, options: BrowserContextOptions = {}, ...flags: string[]) {
  const [dev, context] = await Promise.all([startDev(undefined, ...flags), browser.newContext(options)]);
  const problems: string[] = [];
  context.on("weberror", (error) => problems.push(error.error().message));
  context.on(
    "console",
    (message) => /Content.Security.Policy|Trusted/i.test(message.text()) && problems.push(message.text()),
  );
  t.after(async () => {
    await context.close();
    await dev.stop();
    assert.deepEqual(problems, []);
  });
  return {
    dev,
    async open(path = ""): Promise<Page> {
      const page = await context.newPage();
      await page.goto(dev.page + path);
      return page;
    },
  };
}

export async function say(box: Locator, text: string): Promise<void> {
  await box.fill(text);
  await box.press("Enter");
}

/** Checks the page against axe's rules, contrast included, and that nothing in it scrolls sideways. */
export async function checkAccessible(page: Page): Promise<void> {
  await page.evaluate(axe.source);
  const problems = await page.evaluate(async () => {
    const { violations } = await (window as unknown as { axe: typeof axe }).axe.run({ preload: false });
    const wide = Array.from(document.querySelectorAll("html, .messenger, .rows, .pane, .scroller, dialog"))
      .filter((box) => box.scrollWidth > box.clientWidth)
      .map((box) => `${box.tagName}.${box.className} is too wide`);
    return [...violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)), ...wide];
  });
  assert.deepEqual(problems, []);
}

/** Waits until an element is wholly in view, and nothing covers it. */
export async function inSight(locator: Locator): Promise<void> {
  await locator.page().waitForFunction(
    (element) => {
      const { left, top, width, height } = element.getBoundingClientRect();
      return [top + 2, top + height - 2].every((y) => element.contains(document.elementFromPoint(left + width / 2, y)));
    },
    await locator.elementHandle(),
  );
}
