// The timeline's stalls, steps, tracks and arrows.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { SCENES, TESTS, accuracyCase, open, painted, pointAt, reportOf, scene, waitChain, wordsOnCanvas } from "./browser.js";

const peaks = (page) => page.evaluate(() => (timeline.show(0, Infinity), timeline.draw(), timeline.tracks.peaks));

test("stepping counts the stalls, and tells the one that it is at", async (t) => {
  const { episodes } = reportOf(accuracyCase("cgo_p_held")).findings[0];
  const page = await open(t, accuracyCase("cgo_p_held"));
  const [position, episode, tooltip] = ["#position", ".episode", "#tooltip"].map((it) => page.locator(it));
  const [, place, count] = (await position.innerText()).match(/^Stall (\d+) of (\d+)$/).map(Number);
  assert.equal(count, episodes);
  assert.match(await episode.innerText(), /THE WORST/);
  const worstSteps = await page.locator(".steps").innerText();
  await pointAt(page, { x: 500, y: 40 });
  assert.ok(await tooltip.isVisible());

  const [key, next] = place < count ? ["n", place + 1] : ["p", place - 1];
  await page.keyboard.press(key);
  assert.equal(await position.innerText(), `Stall ${next} of ${count}`);
  assert.doesNotMatch(await episode.innerText(), /THE WORST/);
  assert.notEqual(await page.locator(".steps").innerText(), worstSteps);
  assert.ok(await tooltip.isHidden());

  await page.locator(".steps button", { hasText: "enters C" }).click();
  assert.match(await page.locator("#selection").innerText(), /Step \d: [^]*main\.holdPInCgo/);
});

test("another finding's stall hides none of the open one's, and opens its own card", async (t) => {
  const page = await open(t, waitChain("etcd_on_a_slow_disk"));
  await page.locator("#timeline-tab").click();
  const { x, finding, featured } = await page.evaluate(() => {
    const stall = timeline.otherStalls.findLast(({ finding }) => finding !== null);
    timeline.showAround(stall.from, stall.to);
    timeline.draw();
    return { x: timeline.painter.x((stall.from + stall.to) / 2), finding: stall.finding, featured: timeline.featuredStalls };
  });
  assert.ok(featured.length > 0 && featured.every((stall) => stall.finding === 0));
  await pointAt(page, { x, y: 51 });
  await page.mouse.down();
  await page.mouse.up();
  assert.equal(await page.locator(".entry").nth(finding).getAttribute("aria-pressed"), "true");
});

test("the thread that would not stop has a step, a badge and a stack", async (t) => {
  const { culprit, worst } = reportOf(accuracyCase("stw_tight_loop")).findings[0];
  const { tid } = worst.steps.find(({ step }) => step === "preemption");
  assert.notEqual(tid, worst.steps.find(({ step }) => step === "stop_the_world").tid);
  const page = await open(t, accuracyCase("stw_tight_loop"));
  const { top, pitch, badges } = await page.evaluate((tid) => ({
    top: timeline.top(timeline.capture.byTid.get(tid)),
    pitch: timeline.pitch,
    badges: timeline.painter.badges,
  }), tid);
  const isOnItsLane = ({ y }) => y >= top && y < top + pitch;
  assert.ok((await wordsOnCanvas(page)).filter(isOnItsLane).some(({ text }) => text.includes(culprit.function)));
  await pointAt(page, badges.find(isOnItsLane));
  await page.mouse.down();
  await page.mouse.up();
  assert.ok((await page.locator(".stack").innerText()).includes(culprit.function));
});

test("the tracks count threads, waiting goroutines and GC, and an empty queue is zero", async (t) => {
  const threads = accuracyCase("leaked_threads");
  assert.equal((await peaks(await open(t, threads))).Threads, reportOf(threads).target.threads);
  assert.ok((await peaks(await open(t, accuracyCase("gc_pressure"))))["GC, stops"] >= 1);

  const locks = await open(t, waitChain("deadlock_two_locks"));
  await locks.locator("#timeline-tab").click();
  assert.ok((await peaks(locks)).Waiting >= reportOf(waitChain("deadlock_two_locks")).findings[0].harm.mean_waiting);
  assert.deepEqual(await peaks(await open(t, scene("stopped"))), { "Run queues": 0, Threads: 2, "GC, stops": 0 });
});

test("among many threads, each stall's own are in sight, and no badge covers a caption", async (t) => {
  const page = await open(t, accuracyCase("thread_explosion"));
  await page.keyboard.press("0");
  while (await page.locator("#previous").isEnabled()) await page.keyboard.press("p");
  for (let isLast = false; !isLast; await page.keyboard.press("n")) {
    isLast = await page.locator("#next").isDisabled();
    await page.evaluate(() => timeline.draw());
    const { tops, badges, least, most } = await page.evaluate(() => ({
      tops: timeline.steps.flatMap((step) => step.lanes).map((lane) => timeline.top(lane)),
      badges: timeline.painter.badges,
      least: timeline.lanesTop,
      most: timeline.painter.height - timeline.pitch,
    }));
    assert.ok(tops.length > 0 && tops.every((top) => top >= least && top <= most), `${tops}`);
    assert.ok(badges.length > 0);
    for (const { text, x, y, width } of await wordsOnCanvas(page)) {
      const isCovered = badges.some((badge) => Math.abs(badge.y - y) < 13 && badge.x + 8 > x && badge.x - 8 < x + width);
      assert.ok(!isCovered, text);
    }
  }
});

test("an arrow to a thread out of sight names it, under a filter too, and can be pointed at", async (t) => {
  const page = await open(t, accuracyCase("thread_explosion"));
  await page.evaluate(() => timeline.zoom(0.2, timeline.steps.find(({ text }) => text.includes("retakes")).at));
  for (const filter of ["", "sysmon"]) {
    await page.locator("#filter").fill(filter);
    await painted(page);
    assert.ok((await wordsOnCanvas(page)).some(({ text }) => /^to M\d+/.test(text)));
    const { drawn, badges, least, most } = await page.evaluate(() => ({
      drawn: timeline.arrows.drawn,
      badges: timeline.painter.badges,
      least: timeline.lanesTop,
      most: timeline.painter.height,
    }));
    assert.ok(drawn.flatMap(({ tail, head }) => [tail.y, head.y]).every((y) => y >= least && y <= most));
    const middles = drawn.map(({ tail, head }) => ({ x: (tail.x + head.x) / 2, y: (tail.y + head.y) / 2 }));
    await pointAt(page, middles.find(({ x }) => x > 160 && badges.every((badge) => Math.abs(badge.x - x) > 12)));
    assert.match(await page.locator("#tooltip").innerText(), /\(tid \d+\) wakes .*\(tid \d+\)/);
  }
  await page.locator("#filter").fill("no such lane");
  assert.match(await page.locator("#lanes").innerText(), /No lane's name has “no such lane”/);
});

test("merged spans keep their time, and say what they are", async (t) => {
  const totals = (page) => page.evaluate(() => timeline.capture.threads.map((lane) => {
    const sums = new Float64Array(timeline.painter.shades.length);
    lane.addTimeUntil(timeline.capture.duration, sums, 0);
    return [...sums].map(Math.round);
  }));
  const exact = await totals(await open(t, join(TESTS, "recordings/data/v1-real.gmp")));
  const page = await open(t, join(SCENES, "merged.html"));
  assert.deepEqual(await totals(page), exact);
  assert.doesNotMatch(await page.locator("#hint").innerText(), /Merged/);

  await pointAt(page, await page.evaluate(() => {
    const lane = timeline.capture.threads.find((lane) => lane.mixes.size > 0);
    const [index] = lane.mixes.keys();
    timeline.showAround(lane.from[index], lane.to[index]);
    timeline.draw();
    return { x: timeline.painter.x((lane.from[index] + lane.to[index]) / 2), y: timeline.top(lane) + timeline.pitch / 2 };
  }));
  assert.match(await page.locator("#tooltip").innerText(), /short spans merged[^]*\d+% /);
  assert.match(await page.locator("#hint").innerText(), /Merged/);
});
