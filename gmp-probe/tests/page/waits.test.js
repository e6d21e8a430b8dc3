// The wait chain and the flame graph.

import assert from "node:assert/strict";
import { test } from "node:test";
import { open, reportOf, waitChain } from "./browser.js";

const lastStop = (page) => page.locator("#chain li").last().innerText();
const widthOf = async (locator) => (await locator.boundingBox()).width;

test("a chain ends at a peer, in a cycle, or at what nobody holds", async (t) => {
  const { chain } = reportOf(waitChain("lock_behind_lock")).findings[0];
  const page = await open(t, waitChain("lock_behind_lock"));
  assert.ok((await lastStop(page)).includes(chain.at(-1).peer));
  assert.equal(await page.locator(".link.culprit b").innerText(), "main.refreshToken");
  assert.match(await lastStop(await open(t, waitChain("deadlock_two_locks"))), /CYCLE\s+main\.(transfer|audit)/);
  assert.match(await lastStop(await open(t, waitChain("sql_leak"))), /a pool\s+no goroutine was found/);
});

test("the flame graph has the report's shares, and the idle goroutines apart", async (t) => {
  const { goroutines, time_spent: rows } = reportOf(waitChain("lock_behind_lock"));
  const page = await open(t, waitChain("lock_behind_lock"));
  const victim = page.locator(`.graph [title^="${rows[0].function} "]`).first();
  const share = (await widthOf(victim)) / (await widthOf(page.locator(".graph")));
  assert.ok(Math.abs(share - rows[0].mean_goroutines / goroutines.mean_busy) < 0.01, `${share}`);
  assert.match(await page.locator(".graph .culprit").first().innerText(), /^main\.refreshToken/);

  await page.locator("#idle").click();
  assert.ok(Math.abs(parseFloat((await page.locator("#idle").innerText()).slice(5)) - goroutines.mean_idle) < 0.1);
  assert.equal(await victim.count(), 0);
});

test("the flame graph can be searched and zoomed", async (t) => {
  const page = await open(t, waitChain("lock_behind_lock"));
  const [graph, holder, matches] = [".graph", '.graph [title^="main.refreshToken "]', "#matches"].map((it) => page.locator(it).first());
  const isZoomed = async () => (await widthOf(holder)) > (await widthOf(graph)) - 1;

  await page.locator("#search").fill("REFRESHtoken");
  assert.match(await matches.innerText(), /^\d+% of the busy/);
  assert.match(await holder.getAttribute("class"), /match/);
  assert.ok(!(await isZoomed()));
  await page.keyboard.press("Enter");
  assert.ok(await isZoomed());
  await page.locator("#unzoom").click();
  assert.ok(!(await isZoomed()));
  await holder.click();
  assert.ok(await isZoomed());
  await page.keyboard.press("Escape");
  assert.ok(!(await isZoomed()));

  await page.locator("#search").fill("nothing of the kind");
  assert.equal(await matches.innerText(), "No function matches");
  await page.locator("button.link").first().click();
  assert.match(await page.locator(".graph .match").first().innerText(), /^main\.authorise/);
});
