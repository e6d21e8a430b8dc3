// Makes pages and opens them in Chromium. tests/live_recordings/page.rs runs these tests, and sets GMP_PROBE
// to the binary and SCENES to a directory with its scripted recordings.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { basename, delimiter, join } from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export const { SCENES } = process.env;
export const TESTS = join(import.meta.dirname, "..");

const browser = await chromium.launch({
  executablePath: process.env.PATH.split(delimiter).map((dir) => join(dir, "chromium")).find(existsSync),
  args: ["--host-resolver-rules=MAP * ~NOTFOUND"],
});
after(() => browser.close());
const context = await browser.newContext({ permissions: ["clipboard-read", "clipboard-write"] });
// One tab serves every test, since a new one takes longer than most of them.
const page = await context.newPage();
const faults = [];
let visits = 0;
page.on("pageerror", (error) => faults.push(error.stack));
page.on("request", (request) => request.isNavigationRequest() || faults.push(request.url()));
page.setDefaultTimeout(10_000);

export const accuracyCase = (name) => join(TESTS, "cases", `${name}.full.gmp`);
export const waitChain = (name) => join(TESTS, "wait_chains/data", `${name}.gmp`);
export const scene = (name) => join(SCENES, `${name}.gmp`);

function replay(recording, ...options) {
  return execFileSync(process.env.GMP_PROBE, ["report", recording, ...options], { encoding: "utf8", stdio: "pipe" });
}

export const reportOf = (recording) => JSON.parse(replay(recording, "--format", "json"));
export const textOf = (recording) => replay(recording);

export function pageOf(recording) {
  const file = join(SCENES, `${basename(recording)}.html`);
  if (!existsSync(file)) replay(recording, "--output", file);
  return file;
}

/** The test fails if the page throws, or asks for anything but its own file. */
export async function openFile(test, file, { width = 1280, theme = "light" } = {}) {
  test.after(() => assert.deepEqual(faults.splice(0), []));
  await page.mouse.move(0, 0);
  await page.setViewportSize({ width, height: 720 });
  await page.emulateMedia({ colorScheme: theme });
  // Going to the same address again would be a reload, which keeps the scroll position.
  await page.goto(`${pathToFileURL(file)}?${visits++}`);
  return page;
}

/** Once it is drawn. Functions that run in it can then use `timeline`. */
export async function open(test, source, options) {
  const page = await openFile(test, source.endsWith(".html") ? source : pageOf(source), options);
  await page.evaluate(async () => void (window.timeline = await ready));
  await painted(page);
  return page;
}

export const painted = (page) => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
export const viewOf = (page) => page.evaluate(() => timeline.view);
export const clipboard = (page) => page.evaluate(() => navigator.clipboard.readText());

/** Whether the middle of an element is on the screen, with nothing over it. */
export function isInSight(locator) {
  return locator.evaluate((node) => {
    const { x, y, width, height } = node.getBoundingClientRect();
    return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  });
}

/** Moves the mouse to a point of the timeline's canvas. */
export async function pointAt(page, { x, y }) {
  const canvas = await page.locator("#lanes canvas").boundingBox();
  await page.mouse.move(canvas.x + x, canvas.y + y);
}

/** All that one frame writes on the timeline, each `{text, x, y, width}`. */
export function wordsOnCanvas(page) {
  return page.evaluate(() => {
    const [words, pen] = [[], timeline.painter.pen];
    pen.fillText = (text, x, y) => pen.textAlign === "left" && words.push({ text, x, y, width: pen.measureText(text).width });
    timeline.draw();
    delete pen.fillText;
    return words;
  });
}
