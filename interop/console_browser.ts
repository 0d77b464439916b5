// Headless Chromium, and what is checked of every page that it is shown.

import assert from "node:assert/strict";
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";

const SCREENS = [
  { name: "phone", width: 375, height: 720 },
  { name: "laptop", width: 1280, height: 800 },
];

export class Viewer {
  readonly browser: Browser;
  readonly screenshots: string | undefined;
  private readonly complaints: string[] = [];

  private constructor(browser: Browser, screenshots: string | undefined) {
    this.browser = browser;
    this.screenshots = screenshots;
  }

  static async launch(executablePath: string, screenshots: string | undefined): Promise<Viewer> {
    // No name resolves, so that the browser reaches nothing but these checks' servers.
    const args = ["--disable-gpu", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
    return new Viewer(await chromium.launch({ executablePath, args }), screenshots);
  }

  // A tab of its own browser profile, in which pages run no script.
  async tab(options: BrowserContextOptions = {}): Promise<Page> {
    const page = await (await this.browser.newContext({ javaScriptEnabled: false, ...options })).newPage();
    page.on("request", (request) => {
      if (!request.isNavigationRequest()) {
        this.complaints.push(`fetched ${request.url()}`);
      }
    });
    return page;
  }

  // Checks that the page has this text, is styled, has fetched nothing, and fits each screen.
  async inspect(page: Page, name: string, text: string, { whole = true } = {}): Promise<void> {
    await page.locator("main").getByText(text).filter({ visible: true }).first().waitFor();
    assert.notEqual(
      await page.evaluate("getComputedStyle(document.querySelector('main')).maxWidth"),
      "none",
      `${name} has no style`,
    );
    for (const screen of SCREENS) {
      await page.setViewportSize(screen);
      assert.equal(
        await page.evaluate("document.documentElement.scrollWidth"),
        screen.width,
        `${name} scrolls sideways`,
      );
      assert.deepEqual(await page.evaluate(CUT_TEXT), [], `${name} cuts text off on a ${screen.name}`);
      for (const colorScheme of this.screenshots === undefined ? [] : (["dark", "light"] as const)) {
        await page.emulateMedia({ colorScheme });
        await page.screenshot({
          path: `${this.screenshots}/${name}-${screen.name}-${colorScheme}.png`,
          fullPage: whole,
        });
      }
    }
    assert.deepEqual(this.complaints, []);
  }
}

const BOXES = "dt, dd, p, li, h1, h2, blockquote, button, header";

// The style sheet clips what overflows, so text that did not wrap would be hidden without making the page scroll.
// Only the start of an error is in its row of a list.
const CUT_TEXT = `[...document.querySelectorAll("bdi:not(.failure bdi)")]
  .filter((text) => text.getBoundingClientRect().right > text.closest("${BOXES}").getBoundingClientRect().right + 1)
  .map((text) => text.textContent.slice(0, 40))`;

// Presses Tab until the focus is on the element, and checks that it shows.
export async function tabTo(page: Page, selector: string): Promise<void> {
  for (let presses = 0; presses < 30; presses += 1) {
    await page.keyboard.press("Tab");
    if ((await page.locator(selector).and(page.locator(":focus")).count()) === 1) {
      assert.equal(await page.evaluate("getComputedStyle(document.activeElement).outlineStyle"), "solid");
      return;
    }
  }
  assert.fail(`Tab does not reach ${selector}`);
}

export async function press(page: Page, name: string): Promise<void> {
  await Promise.all([page.waitForEvent("load"), page.getByRole("button", { name, exact: true }).click()]);
}
