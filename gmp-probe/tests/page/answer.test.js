// What the page says when it opens.

import assert from "node:assert/strict";
import { globSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { SCENES, TESTS, accuracyCase, clipboard, isInSight, open, openFile, pageOf, painted, reportOf, scene, textOf, viewOf, waitChain } from "./browser.js";

/** The smallest recording with each kind of finding. */
const examples = new Map();
const recordings = globSync([join(TESTS, "cases/*.full.gmp"), join(TESTS, "wait_chains/data/*.gmp")]);
for (const recording of recordings.toSorted((a, b) => statSync(b).size - statSync(a).size)) {
  const { findings } = reportOf(recording);
  for (const [index, finding] of findings.entries()) {
    if (index === 0 || !examples.has(finding.kind)) examples.set(finding.kind, { recording, index, finding });
  }
}
assert.ok(examples.size >= 20, [...examples.keys()].join());

for (const [kind, { recording, index, finding }] of examples) {
  test(`it shows the answer for ${kind}`, async (t) => {
    const page = await open(t, recording);
    if (index > 0) await page.locator(".entry").nth(index).click();
    const card = await page.locator(".card.chosen").innerText();
    for (const words of [finding.summary, ...finding.advice]) assert.ok(card.includes(words), `${words} is not in ${card}`);
    assert.ok(await isInSight(page.locator(".card.chosen h2")));

    if (finding.chain.length > 0) {
      assert.deepEqual(await page.locator("button.link b").allInnerTexts(), finding.chain.map((link) => link.function));
      assert.ok(await isInSight(page.locator(".link").last()));
      assert.ok(await isInSight(page.locator(".graph button").first()));
      return;
    }
    assert.ok(await isInSight(page.locator("#lanes")));
    const selection = await page.locator("#selection").innerText();
    assert.ok(finding.stack.length === 0 || (await page.locator(".stack li").count()) > 0, selection);
    if (finding.worst) {
      const [{ from, to }, { at_ns: at, delay_ns: delay }] = [await viewOf(page), finding.worst];
      assert.ok(from <= at && at + delay <= to && to - from < delay * 10, `${from} to ${to}`);
    }
  });
}

const toneOf = (page) => page.locator(".card").first().evaluate((card) => card.classList[1]);
const stallTones = (page) => page.evaluate(() => timeline.capture.stalls.map((stall) => stall.tone));

test("a healthy process is green, and opens on where its time goes", async (t) => {
  const page = await open(t, accuracyCase("ok_idle_server"));
  assert.equal(await toneOf(page), "healthy");
  assert.ok(await isInSight(page.locator(".graph button").first()));
});

test("a note is not under green, and its stall is not red", async (t) => {
  const page = await open(t, scene("note"));
  assert.equal(await toneOf(page), "neutral");
  assert.deepEqual(await stallTones(page), ["note"]);
  const [drawn, note] = await page.evaluate(() => {
    const { painter, selected } = timeline;
    const [red, green, blue] = painter.pen.getImageData(painter.x(selected.to) - 30, 40, 1, 1).data;
    return [`#${[red, green, blue].map((part) => part.toString(16).padStart(2, "0")).join("")}`, painter.colour("note")];
  });
  // The stall's tint lies over it, and may round a digit.
  assert.ok([1, 3, 5].every((at) => Math.abs(parseInt(drawn.slice(at, at + 2), 16) - parseInt(note.slice(at, at + 2), 16)) <= 2), drawn);
});

test("delay of no known cause is not under green, and can be stepped to", async (t) => {
  assert.ok(reportOf(scene("unexplained")).delay.unexplained_ns > 0);
  const page = await open(t, scene("unexplained"));
  assert.notEqual(await toneOf(page), "healthy");
  await page.keyboard.press("n");
  assert.match(await page.locator(".card.chosen").innerText(), /unexplained/);
});

test("a stopped process has a verdict", async (t) => {
  const page = await open(t, scene("stopped"));
  assert.match(await page.locator(".card").first().innerText(), /^STOPPED\s+The process is stopped/);
});

test("every finding is in sight at once", async (t) => {
  const recording = accuracyCase("thread_explosion");
  const page = await open(t, recording);
  const entries = await page.locator(".entry").all();
  assert.ok(entries.length > 1 && entries.length === reportOf(recording).findings.length);
  for (const entry of entries) assert.ok(await isInSight(entry));
});

test("a file that is cut short says so, and shows the text report", async (t) => {
  const whole = readFileSync(pageOf(accuracyCase("cgo_p_held")), "utf8");
  for (const end of [whole.indexOf('id="data"') + 500, whole.length - 500]) {
    writeFileSync(join(SCENES, "cut.html"), whole.slice(0, end));
    const page = await openFile(t, join(SCENES, "cut.html"));
    assert.match(await page.locator("body").innerText(), /cut short[^]*main\.holdPInCgo/);
    assert.ok(await page.locator("main").isHidden());
  }
});

test("the finding, the stack and the report can be copied", async (t) => {
  const recording = waitChain("lock_behind_lock");
  const page = await open(t, recording);
  await page.locator(".card .copy").click();
  const finding = await clipboard(page);
  assert.ok(finding.startsWith("PROBLEM") && textOf(recording).includes(finding), finding);

  await page.getByText("Show the worst episode").click();
  await painted(page);
  await page.locator("#selection .copy").click();
  assert.match(await clipboard(page), /^main\.\w+ lock_behind_lock\.go:\d+$/m);

  // As when the page is served over plain HTTP.
  await page.evaluate(() => void (navigator.clipboard.writeText = undefined));
  await page.locator("#show-report").click();
  await page.locator("#copy-report").click();
  // The page's own remarks are about its lanes.
  const withoutRemarks = (/** @type {string} */ text) => text.replace(/^Remarks .*?\n\n/ms, "");
  assert.equal(withoutRemarks(await clipboard(page)), withoutRemarks(textOf(recording)));
});
