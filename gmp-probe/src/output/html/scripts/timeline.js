// The zoomable timeline: what is in view, where it is on the canvas, and the pointer.

const GUTTER = { wide: 150, narrow: 100 };
const NARROW_BELOW = 560;
const MARGIN = 10;
const AXIS_Y = 16;
const STALLS = { y: 28, height: 19 };
/** A strip for the stalls of other findings, which may overlap those of the open one. */
const OTHER_STALLS = { y: 49, height: 5 };
const TRACKS_Y = 56;
const PITCH = { least: 20, most: 44 };
const SHORTEST_VIEW = 1000;
const MOST_BANDS = 20;

class Timeline {
  /** `onHover(thing, event)` and `onSelect(thing)` get what `thingAt` returns. */
  constructor(capture, { onHover, onSelect }) {
    this.capture = capture;
    this.scroller = byId("lanes");
    this.canvas = this.scroller.querySelector("canvas");
    this.view = { from: 0, to: capture.duration };
    this.tracks = new Tracks(capture);
    this.arrows = new Arrows(capture, this);
    /** The lanes scroll under everything above this. */
    this.lanesTop = TRACKS_Y + this.tracks.height + 8;
    this.steps = [];
    this.holders = [];
    this.feature(capture.stalls);
    this.onHover = onHover;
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
      const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (event.offsetX < this.painter.left || (this.wheelScrollsPage && !isSideways && !event.ctrlKey)) return;
      event.preventDefault();
      if (isSideways) this.pan(event.deltaX / canvas.clientWidth);
      else this.zoom(Math.exp(clamp(event.deltaY * (event.ctrlKey ? 0.01 : 0.002), -0.5, 0.5)), this.painter.time(event.offsetX));
    }, { passive: false });
    canvas.addEventListener("pointermove", (event) => onHover(event.buttons ? null : this.thingAt(event.offsetX, event.offsetY), event));
    canvas.addEventListener("pointerleave", (event) => onHover(null, event));
    canvas.addEventListener("dblclick", () => this.selected && this.showAround(this.selected.from, this.selected.to));
    this.scroller.addEventListener("scroll", () => this.invalidate());
    addEventListener("scroll", () => onHover(null), true);
    new ResizeObserver(() => this.arrange()).observe(this.scroller);
  }

  get wheelScrollsPage() {
    return document.documentElement.scrollHeight > innerHeight;
  }

  /** Orders the lanes and draws afresh. If they do not all fit, those with steps come first, and then the holders of Ps. */
  arrange() {
    const { procs, threads } = this.capture;
    const room = this.scroller.clientHeight - this.lanesTop;
    this.lanes = [...procs, ...threads].filter((lane) => lane.title.toLowerCase().includes(this.filter));
    this.pitch = clamp(Math.floor(room / this.lanes.length), PITCH.least, PITCH.most);
    const excess = this.lanes.length * this.pitch - room;
    const [involved, holders] = [new Set(this.steps.flatMap((step) => step.lanes)), new Set(this.holders)];
    if (excess > 0) this.lanes.sort((a, b) => involved.has(b) - involved.has(a) || holders.has(b) - holders.has(a));
    byId("no-lanes").hidden = this.lanes.length > 0 || !this.filter;
    byId("no-lanes").textContent = `No lane's name has “${this.filter}” in it. Try P0, M3, sysmon or a tid.`;
    this.rows = new Map(this.lanes.map((lane, row) => [lane, row]));
    byId("extent").style.height = `${Math.max(excess, 0)}px`;

    const overview = new Painter(byId("overview").firstElementChild, { from: 0, to: this.capture.duration });
    overview.shares(procs, 8, overview.height - 8);
    overview.stalls(this.capture.gravestLast, 0, 7);
    this.draw();
  }

  show(from, to) {
    const { duration } = this.capture;
    const length = Math.min(Math.max(to - from, SHORTEST_VIEW), duration);
    from = clamp((from + to - length) / 2, 0, duration - length);
    this.view = { from, to: from + length };
    // What was under the pointer has moved away.
    this.onHover(null);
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

  /** Draws these stalls in full, and the others in a strip. */
  feature(stalls) {
    const featured = new Set(stalls);
    this.featuredStalls = stalls;
    this.otherStalls = this.capture.gravestLast.filter((stall) => !featured.has(stall));
  }

  /** Numbers `steps`, each `{at, text, lanes}`, on the first of its lanes. */
  mark(steps, holders) {
    Object.assign(this, { steps, holders });
    this.scroller.scrollTop = 0;
    this.arrange();
  }

  scrollTo(lane) {
    const top = this.top(lane);
    if (top < this.lanesTop || top + this.pitch > this.scroller.clientHeight) this.scroller.scrollTop += top - this.lanesTop;
  }

  invalidate() {
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      this.draw();
    });
  }

  /** The top of a lane's row; NaN if the lane is filtered out. */
  top(lane) {
    return this.lanesTop + this.rows.get(lane) * this.pitch - this.scroller.scrollTop;
  }

  draw() {
    const { capture, view } = this;
    const gutter = this.canvas.clientWidth < NARROW_BELOW ? GUTTER.narrow : GUTTER.wide;
    const painter = (this.painter = new Painter(this.canvas, view, gutter, MARGIN));
    const [ink, faint] = ["ink", "faint"].map((name) => painter.colour(name));
    painter.axis(AXIS_Y);
    painter.badges = this.placeBadges(painter);
    painter.text(`${formatLength(view.to - view.from)}${gutter === GUTTER.wide ? " in view" : ""}`, faint, MARGIN, AXIS_Y);
    painter.text("Stalls", ink, MARGIN, STALLS.y + STALLS.height / 2);
    const stalls = painter.stalls(this.featuredStalls, STALLS.y, STALLS.height);
    painter.stalls(this.otherStalls, OTHER_STALLS.y, OTHER_STALLS.height);
    this.tracks.draw(painter, TRACKS_Y);

    painter.clipped(0, this.lanesTop, () => this.drawLanes(painter));
    for (const stall of stalls.length <= MOST_BANDS ? stalls : []) {
      const [x, width] = painter.extent(stall.from, stall.to, 1);
      painter.box(painter.colour(stall.tone), x, STALLS.y, width, this.lanesTop + this.lanes.length * this.pitch - STALLS.y, 0.07);
    }
    painter.clipped(gutter, this.lanesTop, () => this.showHint(this.arrows.draw(painter)));
    painter.clipped(gutter - BADGE_RADIUS, 0, () => this.drawMarks(painter));
    const percent = (time) => `${(time / capture.duration) * 100}%`;
    Object.assign(byId("brush").style, { left: percent(view.from), width: percent(view.to - view.from) });
  }

  drawLanes(painter) {
    const { capture, pitch } = this;
    const first = Math.floor(this.scroller.scrollTop / pitch);
    for (const lane of this.lanes.slice(first, first + Math.ceil((painter.height - this.lanesTop) / pitch) + 1)) {
      const top = this.top(lane);
      painter.text(lane.name, painter.colour("ink"), MARGIN, top + pitch / 2);
      if (lane.tid && painter.left === GUTTER.wide) painter.text(lane.tid, painter.colour("faint"), painter.left - 6, top + pitch / 2, "right");
      const inset = Math.ceil(pitch / 10);
      painter.lane(lane, top + inset, pitch - 2 * inset, capture.sites, (i, from, to) => {
        const label = capture.labels[lane.state[i]];
        const holder = capture.byTid.get(lane.holder[i])?.name;
        // A thread may run many functions in one span. It is named for one only if that is all through it.
        const sites = new Set([0.25, 0.5, 0.75].map((share) => capture.sites[capture.stackAt(lane, i, from + (to - from) * share)]));
        const [site] = sites.size === 1 ? sites : [];
        return [[holder, label, site], [holder, label], [label.replace("asleep: ", "")]].map((it) => it.filter(Boolean).join(" · "));
      });
    }
  }

  showHint(undrawnWakes) {
    const isMerged = this.lanes.some((lane) => lane.mixes.has(countUpTo(lane.to, (this.view.from + this.view.to) / 2)));
    const usage = `${this.wheelScrollsPage ? "Ctrl+wheel" : "Wheel"} to zoom, drag to pan`;
    const crowd = undrawnWakes > 0 && `${undrawnWakes.toLocaleString()} wakes: zoom in for their arrows`;
    byId("hint").textContent = isMerged ? "Merged to save memory: shares, no wakes" : crowd || usage;
  }

  /** Where the steps' numbers go, each `{index, x, y}`; nowhere if the stall is out of view or too small. */
  placeBadges(painter) {
    const [first, last] = [painter.x(this.steps[0]?.at), painter.x(this.steps.at(-1)?.at)];
    if (last - first < 40 || last < painter.left) return [];
    const taken = new Map();
    const badges = this.steps.map(({ at, lanes }, index) => {
      const lane = lanes.find((lane) => this.rows.has(lane));
      // Steps that are close in time stand side by side, and those before the view at its edge.
      const x = Math.max(painter.x(at), painter.left, (taken.get(lane) ?? -Infinity) + 2 * BADGE_RADIUS);
      taken.set(lane, x);
      return (!lane || this.top(lane) >= this.lanesTop) && { index, x, y: lane ? this.top(lane) + 4 : STALLS.y + STALLS.height };
    });
    return badges.filter(Boolean);
  }

  drawMarks(painter) {
    const { selected } = this;
    const selectedTop = selected?.lane ? this.top(selected.lane) : STALLS.y - 1;
    if (selected && selected.to >= this.view.from && selected.from <= this.view.to && (selected.lane || selected.stall) && !(selected.lane && selectedTop < this.lanesTop)) {
      const [x, width] = painter.extent(selected.from, selected.to, 2);
      Object.assign(painter.pen, { strokeStyle: painter.colour("ink"), lineWidth: 1.5 });
      painter.pen.strokeRect(x - 1, selectedTop + 1, width + 2, selected.lane ? this.pitch - 2 : STALLS.height);
    }
    for (const { index, x, y } of painter.badges) painter.badge(index + 1, x, y);
  }

  /** A step, a stall, a count, a wake or a span of a lane: `{from, to, title, lines, stack}`. */
  thingAt(x, y) {
    const { painter } = this;
    const [time, slack] = [painter.time(x), painter.nanosPerPixel * 2];
    const badge = painter.badges.find((badge) => Math.hypot(badge.x - x, badge.y - y) <= BADGE_RADIUS);
    if (badge) return this.stepThing(badge.index);
    if (x < painter.left || y < STALLS.y) return null;
    if (y < TRACKS_Y) {
      const isHere = (stall) => stall.from - slack <= time && time <= stall.to + slack;
      const [featured, other] = [this.featuredStalls, this.otherStalls].map((stalls) => stalls.findLast(isHere));
      const stall = y < OTHER_STALLS.y - 1 ? featured ?? other : other ?? featured;
      return stall && this.stallThing(stall);
    }
    if (y < this.lanesTop) return this.tracks.thingAt(time, slack, y - TRACKS_Y);
    const lane = this.lanes[Math.floor((y - this.lanesTop + this.scroller.scrollTop) / this.pitch)];
    return this.arrows.thingAt({ x, y }) ?? this.spanThing(lane, time, slack);
  }

  spanThing(lane, time, slack) {
    const { capture } = this;
    const i = lane?.spanAt(time, slack) ?? -1;
    if (i < 0) return null;
    const [from, to] = [lane.from[i], lane.to[i]];
    const shares = lane.mixes.get(i)?.map(([state, length]) => `${Math.round((length / (to - from)) * 100)}% ${capture.labels[state]}`);
    if (shares) return { lane, from, to, title: `${lane.title}, short spans merged`, lines: shares };
    const holder = lane.holder[i] && `held by ${capture.threadName(lane.holder[i])}`;
    const label = capture.labels[lane.state[i]];
    return {
      lane,
      from,
      to,
      title: `${lane.title} ${label}`,
      lines: [holder, label.startsWith("asleep") && capture.wakeAt(lane, to)],
      stack: capture.stack(capture.stackAt(lane, i, time)),
    };
  }

  /** With the span that the step begins. */
  stepThing(index) {
    const { at, text, lanes } = this.steps[index];
    const span = this.spanThing(lanes[0], at, 0);
    return { ...span, at, title: `Step ${index + 1}: ${text}`, lines: [span?.title] };
  }

  stallThing(stall) {
    const { from, to, cause, culprit, stack } = stall;
    return { stall, from, to, title: `Stall: ${cause}`, lines: [culprit], stack: this.capture.stack(stack) };
  }
}
