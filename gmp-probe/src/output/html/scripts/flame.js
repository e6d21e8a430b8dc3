// The flame graph of the goroutines' wall-clock time. It grows downwards, from what they waited on
// through the outermost call to the innermost.

/** A narrower bar, as a share of the graph's width, shows only once it is zoomed to. */
const NARROWEST_BAR = 0.002;
const BAR_HEIGHT = 20;

/** One function at one place in the tree of calls. */
class Bar {
  /**
   * @param {string} name
   * @param {string} place the file and line, for the program's own code
   * @param {Frame["origin"] | "group" | "endpoint"} origin
   * @param {Bar | null} parent
   */
  constructor(name, place, origin, parent) {
    this.name = name;
    this.place = place;
    this.origin = origin;
    this.parent = parent;
    this.label = `${name} ${place}`.trim();
    /** How many goroutines were in it on average. */
    this.mean = 0;
    /** @type {Map<string, Bar>} */
    this.children = new Map();
  }

  /**
   * Adds to the child of that name, and returns it.
   * @param {number} mean
   * @param {string} name
   * @param {Bar["origin"]} origin
   */
  add(mean, name, origin, place = "") {
    const key = `${name} ${place}`;
    const child = this.children.get(key) ?? new Bar(name, place, origin, this);
    this.children.set(key, child);
    child.mean += mean;
    return child;
  }

  /**
   * The outermost bars that match, so that no time counts twice.
   * @param {string} query in lower case
   * @returns {Bar[]}
   */
  find(query) {
    return [...this.children.values()].flatMap((child) => (child.matches(query) ? [child] : child.find(query)));
  }

  /** @param {string} query in lower case */
  matches(query) {
    return query !== "" && this.label.toLowerCase().includes(query);
  }
}

/**
 * @param {string} name
 * @param {Flame[]} flames
 * @param {Capture} capture
 */
function flameTree(name, flames, capture) {
  const root = new Bar(name, "", "group", null);
  for (const { stack, waitsOn, endpoint, mean } of flames) {
    root.mean += mean;
    let bar = root.add(mean, waitsOn.replaceAll("_", " "), "group");
    for (const frame of capture.stack(stack).toReversed()) {
      // Every goroutine begins in it.
      if (frame.function === "runtime.goexit") continue;
      bar = bar.add(mean, frame.function, frame.origin, frame.origin === "program" ? formatFrame(frame) : "");
    }
    if (endpoint) bar.add(mean, endpoint, "endpoint");
  }
  return root;
}

/** With no more digits than samples can support. @param {number} mean */
function formatMean(mean) {
  return mean >= 10 ? mean.toFixed(0) : `${Number(mean.toPrecision(2))}`;
}

class FlameGraph {
  /**
   * @param {Flame[]} flames
   * @param {Capture} capture
   * @param {boolean} areGoroutinesSampled if not, only running code was seen
   */
  constructor(flames, capture, areGoroutinesSampled) {
    this.areGoroutinesSampled = areGoroutinesSampled;
    this.busy = flameTree("busy goroutines", flames.filter((flame) => !flame.isIdle), capture);
    this.idle = flameTree("idle goroutines", flames.filter((flame) => flame.isIdle), capture);
    this.root = this.busy.mean > 0 || this.idle.mean === 0 ? this.busy : this.idle;
    /** The bar that fills the width. */
    this.zoomed = this.root;
    /** @type {Finding | null} */
    this.finding = null;

    for (const [id, title, tree] of /** @type {const} */ ([["busy", "Busy", this.busy], ["idle", "Idle", this.idle]])) {
      byId(id).textContent = `${title} ${formatMean(tree.mean)}`;
      byId(id).addEventListener("click", () => this.zoom((this.root = tree)));
    }
    byId("idle").hidden = !areGoroutinesSampled;
    byId("unzoom").addEventListener("click", () => this.zoom(this.root));
    byId("search").addEventListener("input", () => this.draw());
    byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && this.zoomToMatch());
    byId("waits").addEventListener("keydown", ({ key }) => key === "Escape" && this.zoom(this.root));
    byId("flame").addEventListener("pointerleave", () => this.describe(this.zoomed));
    this.draw();
  }

  get query() {
    return byId("search").value.trim().toLowerCase();
  }

  /** Starts afresh, with the finding's culprit marked. @param {Finding | null} finding */
  showFinding(finding) {
    this.finding = finding;
    byId("search").value = "";
    if (finding && this.busy.mean > 0) this.root = this.busy;
    this.zoom(this.root);
  }

  /** @param {Frame} frame */
  showFrame({ function: name }) {
    byId("search").value = name;
    // A holder that waits by design, such as a stuck receiver, counts as idle.
    this.root = [this.busy, this.idle].find((tree) => tree.find(this.query).length > 0) ?? this.busy;
    this.zoom(this.root);
    // Beside a crowd of waiters, their one holder may be too narrow to see.
    if (!byId("flame").querySelector(".match")) this.zoomToMatch();
  }

  zoomToMatch() {
    const [widest] = this.root.find(this.query).toSorted((a, b) => b.mean - a.mean);
    if (widest) this.zoom(widest);
  }

  /** @param {Bar} bar */
  zoom(bar) {
    const hadFocus = byId("flame").contains(document.activeElement);
    this.zoomed = bar;
    this.draw();
    if (hadFocus) /** @type {HTMLElement | null} */ (byId("flame").querySelector(".zoomed"))?.focus();
  }

  /** @param {number} mean */
  share(mean) {
    const percent = (mean / this.root.mean) * 100;
    return `${percent >= 1 ? percent.toFixed(0) : Number(percent.toPrecision(1))}% of the ${this.root.name}' time`;
  }

  /** @param {Bar} bar */
  describe(bar) {
    const hint = this.areGoroutinesSampled
      ? "Width is wall-clock time, and callers stand above. Click to zoom."
      : "The goroutines were not sampled, so this is only code that ran. Click to zoom.";
    const words = bar === this.root ? hint : `${this.share(bar.mean)}; ${formatMean(bar.mean)} of them on average`;
    byId("flame-detail").replaceChildren(element("span", bar !== this.root && [element("b.code", bar.label), " "], words));
  }

  draw() {
    const { root, zoomed, query } = this;
    byId("busy").ariaPressed = `${root === this.busy}`;
    byId("idle").ariaPressed = `${root === this.idle}`;
    byId("unzoom").disabled = zoomed === root;
    const matched = root.find(query).reduce((sum, bar) => sum + bar.mean, 0);
    const elsewhere = [this.busy, this.idle].find((tree) => tree !== root && tree.find(query).length > 0);
    const miss = elsewhere ? `Only among the ${elsewhere.name}` : "No function matches";
    byId("matches").textContent = query && (matched > 0 ? this.share(matched) : miss);
    this.describe(zoomed);
    if (root.mean === 0) return byId("flame").replaceChildren(element("p.faint", `No ${root.name} were seen.`));

    const callers = [];
    for (let bar = zoomed.parent; bar; bar = bar.parent) callers.unshift(bar);
    const graph = element(`div.graph.${this.finding?.severity ?? "neutral"}`, callers.map((bar, row) => this.box(bar, row, 0, 1, "caller")));
    let rows = 0;
    /** @type {(bar: Bar, row: number, left: number) => void} */
    const place = (bar, row, left) => {
      const width = bar.mean / zoomed.mean;
      if (width < NARROWEST_BAR) return;
      graph.append(this.box(bar, row, left, width, bar === zoomed && "zoomed"));
      rows = Math.max(rows, row + 1);
      for (const child of [...bar.children.values()].sort((a, b) => b.mean - a.mean)) {
        place(child, row + 1, left);
        left += child.mean / zoomed.mean;
      }
    };
    place(zoomed, callers.length, 0);
    graph.style.height = `${rows * BAR_HEIGHT}px`;
    byId("flame").replaceChildren(graph);
  }

  /**
   * @param {Bar} bar
   * @param {number} row
   * @param {number} left as a share of the graph's width, as is `width`
   * @param {number} width
   * @param {"caller" | "zoomed" | false} standing
   */
  box(bar, row, left, width, standing) {
    const blamed = this.finding?.blamed;
    const isCulprit = bar.name === blamed?.function && (!bar.place || bar.place === formatFrame(blamed));
    const classes = [bar.origin, standing, isCulprit && "culprit", bar.matches(this.query) && "match"].filter(Boolean);
    const percent = bar.origin === "group" && bar.parent ? ` ${((bar.mean / this.root.mean) * 100).toFixed(0)}%` : "";
    // The import path would push the function's own name out of a narrow bar.
    const text = bar.origin === "endpoint" ? bar.label : bar.label.replace(/^([\w.~%-]+\/)+/, "");
    const box = clickable(["button", ...classes].join("."), () => this.zoom(bar), text + percent);
    box.title = bar.label;
    Object.assign(box.style, { top: `${row * BAR_HEIGHT}px`, left: `${left * 100}%`, width: `${width * 100}%` });
    for (const type of ["pointerenter", "focus"]) box.addEventListener(type, () => this.describe(bar));
    return box;
  }
}
