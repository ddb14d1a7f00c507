// Drives an installed Chromium as a user would. SCREENSHOTS=DIR also saves every page that a test looks at, wide and narrow, light and dark.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

import { eventually, patienceMs } from "../support/wait.js";

const screens = { phone: { width: 390, height: 760 }, desk: { width: 1280, height: 760 } };

export function launch() {
  const onPath = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) => process.env.PATH.split(delimiter).map((dir) => join(dir, name)));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  assert.ok(executablePath, "The dashboard's tests need Chromium: install it, or set CHROMIUM to its path.");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Makes a profile that has never seen the dashboard. It trusts the certificates that the tests make. */
export const newProfile = (browser) => browser.newContext({ viewport: screens.desk, timezoneId: "Europe/Berlin", ignoreHTTPSErrors: true });

/** Opens a tab. `check` fails if it has had a script error, a breach of its policy, or a request to anywhere but the node. */
export async function openTab(browser, node, profile) {
  const page = await (profile ?? (await newProfile(browser))).newPage();
  page.setDefaultTimeout(patienceMs);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  // The browser also logs each call that is refused, which pages expect.
  page.on("console", (entry) => entry.type() === "error" && !entry.text().startsWith("Failed to load resource") && faults.push(entry.text()));
  page.on("request", (request) => request.url().startsWith(`${node.url}/`) || faults.push(`requested ${request.url()}`));
  const main = page.locator("main");
  const dialog = page.locator("dialog:not(.signin)");
  const signInForm = page.getByRole("dialog", { name: "Sign in" });

  // A tab behind another is drawn only once a second, and a click waits for two drawings.
  async function click(role, name) {
    await page.bringToFront();
    await page.getByRole(role, { name, exact: true }).first().click();
  }

  /** Replaces a field's text. What is long is pasted. */
  async function type(field, text) {
    await field.click();
    await page.keyboard.press("ControlOrMeta+a");
    await page.keyboard.press("Backspace");
    await page.keyboard[text.length > 40 ? "insertText" : "type"](text);
  }

  /** Presses the button that opens a dialog, sees that it names what it changes, and fills it in. */
  async function open(button, fields = {}) {
    await main.getByRole("button", { name: `${button}…`, exact: true }).first().click();
    const hub = new URLSearchParams(page.url().split("?")[1]).get("hub");
    await within(dialog, /#\/capacity/.test(page.url()) ? "Scheduler " : /#\/cluster/.test(page.url()) ? "The whole cluster" : `Task hub ${hub}`);
    for (const [label, value] of Object.entries(fields)) {
      const field = dialog.getByLabel(label, { exact: true });
      // Typing an option's text chooses it.
      await ((await field.locator("option").count()) > 0 ? field.pressSequentially(value) : type(field, value));
    }
  }

  /** Submits the dialog, and waits until it has closed or says what is wrong. */
  async function submit() {
    await dialog.locator(".primary").click();
    await page.waitForFunction(() => !globalThis.document.querySelector("dialog .primary[aria-disabled]"));
  }

  return {
    page, dialog, signInForm, type, open, submit,
    check: () => assert.deepEqual(faults.splice(0), []),
    visit: (link) => page.goto(`${node.url}/#/${link}`),
    region: (name) => main.getByLabel(name, { exact: true }).first(),
    field: (label) => main.getByLabel(label, { exact: true }),
    press: (name) => click("button", name),
    follow: (name) => click("link", name),
    /** Waits until each text is on the page. */
    see: (...texts) => within(main, ...texts),
    /** Waits until the first table has exactly these rows. */
    listed: (...ids) => eventually(`the list to be ${ids}`, async () => {
      assert.equal(await page.locator("main[aria-busy]").count(), 0);
      assert.deepEqual((await main.locator("table").first().locator("tbody td:first-child").allTextContents()).sort(), ids.sort());
    }),
    /** Waits until the page has been fetched and drawn again by itself. It takes a call that the page makes once each time. */
    async refreshed(call) {
      // A refresh begins only once the one before it has been drawn.
      await page.waitForRequest(`**/${call}`);
      await page.waitForRequest(`**/${call}`);
    },

    async signIn(token, lasting = false) {
      await page.bringToFront();
      await signInForm.getByLabel("Stay signed in").setChecked(lasting);
      await type(signInForm.getByLabel("Token"), token);
      await page.keyboard.press("Enter");
    },

    async act(button, fields) {
      await open(button, fields);
      await submit();
    },

    /** Fails if anything is pushed out of view at a desk's width, or if the page is wider than a phone. */
    async look(name) {
      for (const [screen, size] of Object.entries(screens)) {
        await page.setViewportSize(size);
        const tooWide = await page.locator(screen === "desk" ? "html, .card, .scroller" : "html, .card").evaluateAll((parts) =>
          parts.filter((part) => part.scrollWidth > part.clientWidth + 1).map((part) => part.innerText.slice(0, 60)));
        for (const colorScheme of process.env.SCREENSHOTS ? ["dark", "light"] : []) {
          await page.emulateMedia({ colorScheme });
          await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${screen}-${colorScheme}.png`), fullPage: true, animations: "disabled" });
        }
        assert.deepEqual(tooWide, [], `${name} is too wide for a ${screen}`);
      }
    },
  };
}

/** Waits until each text is in a part of the page. */
export async function within(part, ...texts) {
  for (const hasText of texts) {
    await part.filter({ hasText }).waitFor().catch(async (cause) => {
      throw new Error(`${hasText} is not in:\n${await part.page().locator("body").innerText()}`, { cause });
    });
  }
}
