// Uses the page as a person would, and returns what was seen.

const frame = () => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
const { canvas, capture } = timeline;
const seen = { verdict: byId("verdict").innerText, lanes: timeline.lanes.length };

byId("whole").click();
await frame();
seen.whole = timeline.view;

let arrows = 0;
const drawArrow = Painter.prototype.arrow;
Painter.prototype.arrow = function (...ends) {
  arrows++;
  drawArrow.apply(this, ends);
};
document.querySelector(".card .worst").click();
await frame();
Object.assign(seen, { episode: timeline.view, stallStack: byId("selection").innerText, arrows });

// The middle of the stall, at the lower edge of P0's lane, which has no text. The stall's tint lies over it.
const x = Math.round(timeline.painter.x((timeline.selected.from + timeline.selected.to) / 2));
const y = Math.round(timeline.top(capture.procs[0]) + timeline.pitch * 0.8);
const pixel = timeline.painter.pen.getImageData(x, y, 1, 1).data;
const distance = (colour) => Math.hypot(...[0, 1, 2].map((i) => pixel[i] - parseInt(colour.slice(1 + 2 * i, 3 + 2 * i), 16)));
seen.pixel = timeline.painter.shades.toSorted((a, b) => distance(a) - distance(b))[0];

const { left, top } = canvas.getBoundingClientRect();
const there = { clientX: left + x, clientY: top + y, bubbles: true };
byId("selection").replaceChildren();
for (const type of ["pointerdown", "pointerup"]) canvas.dispatchEvent(new PointerEvent(type, there));
seen.spanStack = byId("selection").innerText;

canvas.dispatchEvent(new WheelEvent("wheel", { ...there, deltaY: -200 }));
seen.wheeled = timeline.view.to - timeline.view.from;

seen.bars = document.querySelectorAll(".bars div").length;
// The running totals that a zoomed-out view is drawn from.
const sums = new Float64Array(SHADE_COUNT);
capture.threads.forEach((lane) => lane.addTimeUntil(capture.duration, sums, 0));
seen.slept = sums.reduce((sum, time, shade) => (["running", "cpu", "unknown"].includes(SHADE_NAMES[shade]) ? sum : sum + time), 0);
return seen;
