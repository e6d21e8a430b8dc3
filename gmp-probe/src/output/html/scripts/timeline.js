// The zoomable timeline: what is in view, where it is on the canvas, and the pointer.

const GUTTER = 150;
const MARGIN = 10;
const AXIS_Y = 16;
const STALLS = { y: 30, height: 20 };
const QUEUE = { y: 58, height: 34 };
/** The lanes scroll under everything above this. */
const LANES_Y = 100;
const PITCH = { least: 20, most: 44 };
const SHORTEST_VIEW = 1000;
/** More would hide what they point at. */
const MOST_ARROWS = 200;
const MOST_BANDS = 20;

class Timeline {
  /** `onHover(thing, event)` and `onSelect(thing)` get what `thingAt` returns. */
  constructor(capture, { onHover, onSelect }) {
    this.capture = capture;
    this.scroller = byId("lanes");
    this.canvas = this.scroller.querySelector("canvas");
    this.view = { from: 0, to: capture.duration };
    this.steps = [];
    this.filter = "";
    this.selected = null;
    this.listen(onHover, onSelect);
    this.arrange();
  }

  listen(onHover, onSelect) {
    const { canvas } = this;
    const overview = byId("overview");
    const overviewTime = (x) => (x / overview.clientWidth) * this.capture.duration;
    let grabbed;
    onDrag(canvas, {
      start: () => (grabbed = this.view),
      move: (x, startX) => {
        const shift = (startX - x) * this.painter.nanosPerPixel;
        this.show(grabbed.from + shift, grabbed.to + shift);
      },
      click: (event) => onSelect(this.thingAt(event.offsetX, event.offsetY)),
    });
    onDrag(overview, {
      move: (x, startX) => this.show(overviewTime(Math.min(x, startX)), overviewTime(Math.max(x, startX))),
      click: (event) => this.pan((overviewTime(event.offsetX) - this.view.from) / (this.view.to - this.view.from) - 0.5),
    });
    canvas.addEventListener("wheel", (event) => {
      if (event.offsetX < GUTTER) return;
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX / canvas.clientWidth);
      else this.zoom(Math.exp(clamp(event.deltaY * (event.ctrlKey ? 0.01 : 0.002), -0.5, 0.5)), this.painter.time(event.offsetX));
    }, { passive: false });
    canvas.addEventListener("pointermove", (event) => onHover(event.buttons ? null : this.thingAt(event.offsetX, event.offsetY), event));
    canvas.addEventListener("pointerleave", (event) => onHover(null, event));
    canvas.addEventListener("dblclick", () => this.selected && this.showAround(this.selected.from, this.selected.to));
    this.scroller.addEventListener("scroll", () => this.invalidate());
    new ResizeObserver(() => this.arrange()).observe(this.scroller);
  }

  /** Orders the lanes and draws afresh. If they do not all fit, those with steps come first. */
  arrange() {
    const { procs, threads } = this.capture;
    const room = this.scroller.clientHeight - LANES_Y;
    this.lanes = [...procs, ...threads].filter((lane) => lane.title.toLowerCase().includes(this.filter));
    this.pitch = clamp(Math.floor(room / this.lanes.length), PITCH.least, PITCH.most);
    const excess = this.lanes.length * this.pitch - room;
    const involved = new Set(this.steps.flatMap((step) => step.lanes));
    if (excess > 0) this.lanes.sort((a, b) => involved.has(b) - involved.has(a));
    this.rows = new Map(this.lanes.map((lane, row) => [lane, row]));
    byId("extent").style.height = `${Math.max(excess, 0)}px`;

    const overview = new Painter(byId("overview").firstElementChild, { from: 0, to: this.capture.duration });
    overview.shares(procs, 8, overview.height - 8);
    overview.stalls(this.capture.stalls, 0, 7);
    this.draw();
  }

  show(from, to) {
    const { duration } = this.capture;
    const length = Math.min(Math.max(to - from, SHORTEST_VIEW), duration);
    from = clamp((from + to - length) / 2, 0, duration - length);
    this.view = { from, to: from + length };
    this.invalidate();
  }

  showAround(from, to) {
    const margin = (to - from) * 0.35;
    this.show(from - margin, to + margin);
  }

  zoom(factor, fixed = (this.view.from + this.view.to) / 2) {
    const { from, to } = this.view;
    factor = Math.max(factor, SHORTEST_VIEW / (to - from));
    this.show(fixed - (fixed - from) * factor, fixed + (to - fixed) * factor);
  }

  /** By this many widths. */
  pan(widths) {
    const { from, to } = this.view;
    this.show(from + (to - from) * widths, to + (to - from) * widths);
  }

  /** Numbers `steps`, each `{at, lanes}`, on the first of its lanes. */
  mark(steps) {
    this.steps = steps;
    this.scroller.scrollTop = 0;
    this.arrange();
  }

  invalidate() {
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      this.draw();
    });
  }

  /** The top of a lane's row; NaN if the lane is filtered out. */
  top(lane) {
    return LANES_Y + this.rows.get(lane) * this.pitch - this.scroller.scrollTop;
  }

  draw() {
    const { capture, view } = this;
    const painter = (this.painter = new Painter(this.canvas, view, GUTTER, MARGIN));
    const [ink, faint, problem] = ["ink", "faint", "problem"].map((name) => painter.colour(name));
    painter.axis(AXIS_Y);
    painter.text(`${formatLength(view.to - view.from)} in view`, faint, MARGIN, AXIS_Y);
    painter.text("Stalls", ink, MARGIN, STALLS.y + STALLS.height / 2);
    const stalls = painter.stalls(capture.stalls, STALLS.y, STALLS.height);
    const highest = painter.series(capture.runnable, QUEUE.y, QUEUE.height);
    painter.text("Run queues", ink, MARGIN, QUEUE.y + QUEUE.height / 2);
    painter.text(highest, faint, GUTTER - 8, QUEUE.y + 5, "right");

    painter.clipped(0, LANES_Y, () => this.drawLanes(painter));
    for (const stall of stalls.length <= MOST_BANDS ? stalls : []) {
      const [x, width] = painter.extent(stall.from, stall.to, 1);
      painter.box(stall.found ? problem : faint, x, STALLS.y, width, LANES_Y + this.lanes.length * this.pitch - STALLS.y, 0.07);
    }
    painter.clipped(GUTTER, LANES_Y, () => this.drawArrows(painter));
    painter.clipped(GUTTER, 0, () => this.drawMarks(painter));
    const percent = (time) => `${(time / capture.duration) * 100}%`;
    Object.assign(byId("brush").style, { left: percent(view.from), width: percent(view.to - view.from) });
  }

  drawLanes(painter) {
    const { capture, pitch } = this;
    const first = Math.floor(this.scroller.scrollTop / pitch);
    for (const lane of this.lanes.slice(first, first + Math.ceil((painter.height - LANES_Y) / pitch) + 1)) {
      const top = this.top(lane);
      painter.text(lane.name, painter.colour("ink"), MARGIN, top + pitch / 2);
      if (lane.tid) painter.text(lane.tid, painter.colour("faint"), GUTTER - 8, top + pitch / 2, "right");
      const inset = Math.ceil(pitch / 10);
      painter.lane(lane, top + inset, pitch - 2 * inset, (i) => {
        const label = capture.labels[lane.state[i]];
        const holder = capture.byTid.get(lane.holder[i])?.name;
        const site = capture.stack(lane.stack[i]).find((frame) => frame.origin === "program")?.function;
        return [[holder, label, site], [holder, label], [label.replace("asleep: ", "")]].map((it) => it.filter(Boolean).join(" · "));
      });
    }
  }

  drawArrows(painter) {
    const { arrows, byTid } = this.capture;
    const [first, end] = [countUpTo(arrows.from, this.view.from), countUpTo(arrows.from, this.view.to)];
    const crowded = end - first > MOST_ARROWS;
    byId("hint").textContent = crowded
      ? `${(end - first).toLocaleString()} wakes: zoom in for their arrows`
      : "Wheel to zoom, drag to pan, click for the stack";
    if (crowded) return;
    const ink = painter.colour("ink");
    Object.assign(painter.pen, { strokeStyle: ink, fillStyle: ink, globalAlpha: end - first > 30 ? 0.45 : 0.8 });
    const middle = (tid) => this.top(byTid.get(tid)) + this.pitch / 2;
    // A slow wake may have begun before the view.
    for (let i = Math.max(0, first - MOST_ARROWS); i < end; i++) {
      const [from, to] = [arrows.from[i], arrows.from[i] + arrows.length[i]];
      const [y1, y2] = [middle(arrows.waker[i]), middle(arrows.woken[i])];
      const inset = Math.sign(y2 - y1) * this.pitch * 0.25;
      if (to >= this.view.from && inset) painter.arrow(painter.x(from), y1 + inset, painter.x(to), y2 - inset);
    }
  }

  drawMarks(painter) {
    const { selected } = this;
    const selectedTop = selected?.lane ? this.top(selected.lane) : STALLS.y - 1;
    if (selected && selected.to >= this.view.from && !(selected.lane && selectedTop < LANES_Y)) {
      const [x, width] = painter.extent(selected.from, selected.to, 2);
      Object.assign(painter.pen, { strokeStyle: painter.colour("ink"), lineWidth: 1.5 });
      painter.pen.strokeRect(x - 1, selectedTop + 1, width + 2, selected.lane ? this.pitch - 2 : STALLS.height);
    }
    const spread = painter.x(this.steps.at(-1)?.at) - painter.x(this.steps[0]?.at);
    if (spread < 40) return;
    const taken = new Map();
    this.steps.forEach(({ at, lanes: [lane] }, index) => {
      // Steps that are close in time stand side by side.
      const x = Math.max(painter.x(at), (taken.get(lane) ?? -Infinity) + 17);
      taken.set(lane, x);
      if (!lane) painter.badge(index + 1, x, QUEUE.y + 4);
      else if (this.top(lane) >= LANES_Y) painter.badge(index + 1, x, this.top(lane) + 4);
    });
  }

  /** A stall, a span of a lane, or the run queues' length: `{from, to, title, lines, stack}`. */
  thingAt(x, y) {
    const { capture, painter } = this;
    const [time, slack] = [painter.time(x), painter.nanosPerPixel * 2];
    if (x < GUTTER || y < STALLS.y) return null;
    if (y < QUEUE.y) {
      const stall = capture.stalls.find((stall) => stall.from - slack <= time && time <= stall.to + slack);
      return stall && this.stallThing(stall);
    }
    if (y < LANES_Y) {
      const count = capture.runnable.count[countUpTo(capture.runnable.at, time) - 1];
      return count === undefined ? null : { title: `${count} runnable goroutines, as last sampled` };
    }
    const lane = this.lanes[Math.floor((y - LANES_Y + this.scroller.scrollTop) / this.pitch)];
    const i = lane?.spanAt(time, slack) ?? -1;
    if (i < 0) return null;
    const holder = lane.holder[i] && `held by ${capture.threadName(lane.holder[i])}`;
    const label = capture.labels[lane.state[i]];
    return {
      lane,
      from: lane.from[i],
      to: lane.to[i],
      title: `${lane.title} ${label}`,
      lines: [holder, label.startsWith("asleep") && capture.wakeAt(lane, lane.to[i])],
      stack: capture.stack(lane.stack[i]),
    };
  }

  stallThing({ from, to, cause, culprit, stack }) {
    return { from, to, title: `Stall: ${cause}`, lines: [culprit], stack: this.capture.stack(stack) };
  }
}

