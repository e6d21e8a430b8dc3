// Each width of screen, in each theme.

import assert from "node:assert/strict";
import { test } from "node:test";
import { accuracyCase, isInSight, open, painted, pointAt, viewOf, waitChain } from "./browser.js";

/** WCAG's ratio for normal text. */
const LEAST_CONTRAST = 4.5;

/** The texts in sight or below that are too faint against what lies behind them. */
function faintTexts(page) {
  return page.evaluate((least) => {
    const parts = (colour) => colour.match(/[\d.]+/g).map(Number);
    const luminance = (colour) => {
      const [red, green, blue] = parts(colour).map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4);
      return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const background = (node) => {
      const colour = getComputedStyle(node).backgroundColor;
      return parts(colour).length === 3 ? colour : background(node.parentElement);
    };
    const hasText = (node) => node.checkVisibility() && [...node.childNodes].some((child) => child.nodeValue?.trim());
    const isFaint = (node) => {
      const ratio = luminance(getComputedStyle(node).color) / luminance(background(node));
      return Math.max(ratio, 1 / ratio) < least;
    };
    return [...document.body.querySelectorAll("*")].filter(hasText).filter(isFaint).map((node) => node.textContent);
  }, LEAST_CONTRAST);
}

async function assertLegible(page, theme) {
  assert.equal(await page.evaluate(() => getComputedStyle(document.documentElement).colorScheme), theme);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "it scrolls sideways");
  assert.deepEqual(await faintTexts(page), []);
}

for (const width of [390, 640, 1280]) {
  for (const theme of ["light", "dark"]) {
    test(`a stall can be read at ${width} px, ${theme}`, async (t) => {
      const page = await open(t, accuracyCase("cgo_p_held"), { width, theme });
      await assertLegible(page, theme);

      await page.locator("#show-report").click();
      const [close, report] = [page.getByText("Close", { exact: true }), page.locator("#report pre")];
      const button = await close.boundingBox();
      assert.ok(button.y + button.height <= (await report.boundingBox()).y);
      await close.click();
      assert.ok(await report.isHidden());

      await page.getByText("Show the worst episode").click();
      assert.ok(await isInSight(page.locator("#lanes")));
      const [stack, frame] = await Promise.all([".stack", ".stack .program >> nth=0"].map((it) => page.locator(it).boundingBox()));
      assert.ok(stack.width > 300 && frame.y >= stack.y && frame.y + frame.height <= stack.y + stack.height + 1);

      // The wheel scrolls a page that can scroll, and zooms otherwise.
      await painted(page);
      const [view, scrolled] = [await viewOf(page), await page.evaluate(() => scrollY)];
      await pointAt(page, { x: 250, y: 100 });
      await page.mouse.wheel(0, -100);
      if (width < 1280) {
        await page.waitForFunction((before) => scrollY < before, scrolled);
        assert.deepEqual(await viewOf(page), view);
      } else {
        await page.waitForFunction((before) => timeline.view.from > before.from, view);
      }
    });

    test(`a wait chain can be read at ${width} px, ${theme}`, async (t) => {
      const page = await open(t, waitChain("etcd_on_a_slow_disk"), { width, theme });
      await page.getByText("Show the wait chain").click();
      for (const link of await page.locator(".link").all()) assert.ok(await isInSight(link));
      await page.locator("#search").fill("grpc");
      await assertLegible(page, theme);
    });
  }
}
