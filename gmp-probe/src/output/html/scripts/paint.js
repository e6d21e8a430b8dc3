// Draws on a canvas. A frame's cost follows the number of pixels, not of events.

const COLUMN = 2;
const FONT = "11.5px system-ui, sans-serif";
const BADGE_RADIUS = 8.5;
/** Dark text is easier to read on these. */
const PALE_SHADES = new Set(["cpu", "kernel", "handoff", "runtime"]);

/** One frame, in which `left` to `right` shows the time `from` to `to`. */
class Painter {
  constructor(canvas, { from, to }, left = 0, margin = 0) {
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, this.height * devicePixelRatio];
    Object.assign(this, { from, to, left, right: Math.max(this.width - margin, left + COLUMN) });
    this.nanosPerPixel = (to - from) / (this.right - left);
    this.columns = Math.ceil((this.right - left) / COLUMN);
    /** Captions keep clear of these, each `{x, y}`. */
    this.badges = [];
    this.style = getComputedStyle(canvas);
    this.shades = SHADE_NAMES.map((name) => this.colour(name));
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(this.pen, { font: FONT, textBaseline: "middle" });
  }

  colour(name) {
    return this.style.getPropertyValue(`--${name}`);
  }

  x(time) {
    return this.left + (time - this.from) / this.nanosPerPixel;
  }

  time(x) {
    return this.from + (x - this.left) * this.nanosPerPixel;
  }

  /** The left edge and width of the part of a stretch of time that shows. */
  extent(from, to, narrowest) {
    const x = Math.max(this.x(from), this.left);
    return [x, Math.max(Math.min(this.x(to), this.right) - x, narrowest)];
  }

  box(colour, x, y, width, height, alpha = 1) {
    Object.assign(this.pen, { fillStyle: colour, globalAlpha: alpha });
    this.pen.fillRect(x, y, width, height);
    this.pen.globalAlpha = 1;
  }

  text(text, colour, x, y, textAlign = "left") {
    Object.assign(this.pen, { fillStyle: colour, textAlign });
    this.pen.fillText(text, x, y);
  }

  /** The first of `texts` that fits in a stretch that no badge covers. */
  caption(texts, colour, x, y, width) {
    const covering = this.badges.filter((badge) => Math.abs(badge.y - y) < BADGE_RADIUS + 7).map((badge) => badge.x);
    const edges = [-Infinity, ...covering.sort((a, b) => a - b), Infinity];
    const stretches = edges.slice(1).map((edge, i) => [Math.max(edges[i] + BADGE_RADIUS, x), Math.min(edge - BADGE_RADIUS, x + width)]);
    for (const text of texts.filter(Boolean)) {
      const needed = this.pen.measureText(text).width + 10;
      const free = stretches.find(([left, right]) => right - left > needed);
      if (free) return this.text(text, colour, free[0] + 5, y);
    }
  }

  clipped(x, y, draw) {
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(x, y, this.width, this.height);
    this.pen.clip();
    draw();
    this.pen.restore();
  }

  axis(y) {
    const rough = this.nanosPerPixel * 100;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
    for (let tick = Math.ceil(this.from / step); tick * step <= this.to; tick++) {
      const x = Math.round(this.x(tick * step));
      this.box(this.colour("rule"), x, y - 6, 1, this.height);
      this.caption([formatOffset(tick * step, step)], this.colour("faint"), x, y, this.width - x);
    }
  }

  /** Span by span where they can be told apart. `captions(i, from, to)` gives the words for a run of like ones. */
  lane(lane, y, height, sites, captions) {
    const first = countUpTo(lane.to, this.from);
    const end = countUpTo(lane.from, this.to);
    if (end - first > this.columns) return this.shares([lane], y, height);
    const [trackX, trackWidth] = this.extent(lane.from[first], lane.to[end - 1], 0);
    if (end > first) this.box(this.shades[IDLE], trackX, y, trackWidth, height);
    const alike = (a, b) => lane.state[a] === lane.state[b] && lane.holder[a] === lane.holder[b] && sites[lane.stack[a]] === sites[lane.stack[b]];
    for (let i = first; i < end; i++) {
      if (lane.mixes.has(i)) {
        this.mix(lane, i, y, height);
        continue;
      }
      // Each tick begins a span, although the same function runs on.
      const from = lane.from[i];
      while (i + 1 < end && lane.to[i] === lane.from[i + 1] && alike(i, i + 1) && !lane.mixes.has(i + 1)) i++;
      const [x, width] = this.extent(from, lane.to[i], 1);
      const shade = lane.shade[i];
      if (shade !== IDLE) this.box(this.shades[shade], x, y, width, height);
      if (width < 36) continue;
      const name = SHADE_NAMES[shade];
      const quiet = shade === IDLE ? "faint" : name === "unknown" && "ink";
      const colour = quiet ? this.colour(quiet) : PALE_SHADES.has(name) ? "#111" : "#fff";
      this.caption(captions(i, this.time(x), this.time(x + width)), colour, x, y + height / 2 + 0.5, width);
    }
  }

  /** A merged span has no order inside, so its shades lie on top of each other. */
  mix(lane, i, y, height) {
    const [x, width] = this.extent(lane.from[i], lane.to[i], 1);
    const heights = new Float64Array(SHADE_COUNT);
    lane.addSpan(i, height, heights, 0);
    for (let shade = 0, top = y + height; shade < IDLE; shade++) {
      if (heights[shade] > 0) this.box(this.shades[shade], x, (top -= heights[shade]), width, heights[shade]);
    }
  }

  /** In each column, the share of the time that `lanes` spent in each shade. */
  shares(lanes, y, height) {
    const { pen, columns, left } = this;
    const sums = new Float64Array((columns + 1) * SHADE_COUNT);
    for (const lane of lanes) {
      for (let edge = 0; edge <= columns; edge++) lane.addTimeUntil(this.time(left + edge * COLUMN), sums, edge * SHADE_COUNT);
    }
    this.box(this.shades[IDLE], left, y, columns * COLUMN, height);
    const scale = height / (this.nanosPerPixel * COLUMN * lanes.length);
    const filled = new Float64Array(columns);
    for (let shade = 0; shade < IDLE; shade++) {
      pen.fillStyle = this.shades[shade];
      for (let column = 0; column < columns; column++) {
        const time = sums[(column + 1) * SHADE_COUNT + shade] - sums[column * SHADE_COUNT + shade];
        const below = Math.round(filled[column]);
        // However little ran, it shows.
        filled[column] += time < 1 ? 0 : Math.max(time * scale, below ? 0 : 1);
        const top = Math.min(Math.round(filled[column]), height);
        if (top > below) pen.fillRect(left + column * COLUMN, y + height - top, COLUMN, top - below);
      }
    }
  }

  /** The highest count in each column. Returns the highest of all. */
  series({ at, count }, colour, y, height) {
    const peaks = new Uint32Array(this.columns);
    let next = countUpTo(at, this.from);
    for (let column = 0; column < this.columns; column++) {
      const end = this.time(this.left + (column + 1) * COLUMN);
      let peak = count[next - 1] ?? 0;
      for (; next < at.length && at[next] < end; next++) if (count[next] > peak) peak = count[next];
      peaks[column] = peak;
    }
    const highest = Math.max(...peaks);
    Object.assign(this.pen, { fillStyle: colour, globalAlpha: 0.55 });
    peaks.forEach((peak, column) => this.pen.fillRect(this.left + column * COLUMN, y + height, COLUMN, (-peak / (highest || 1)) * height));
    this.box(this.colour("rule"), this.left, y + height, this.right - this.left, 1);
    return highest;
  }

  /** Returns those that show. */
  stalls(stalls, y, height) {
    const shown = stalls.filter((stall) => stall.to >= this.from && stall.from <= this.to);
    const [problem, note, faint, ink] = ["problem", "note", "faint", "panel"].map((name) => this.colour(name));
    for (const stall of shown) {
      const [x, width] = this.extent(stall.from, stall.to, 2);
      this.box({ problem, note, faint }[stall.tone], x, y, width, height);
      if (width < 36 || height < 12) continue;
      const delay = formatLength(stall.to - stall.from);
      this.caption([`${delay}  ${stall.cause}`, delay], ink, x, y + height / 2 + 0.5, width);
    }
    return shown;
  }

  arrow(x1, y1, x2, y2) {
    const { pen } = this;
    const angle = Math.atan2(y2 - y1, x2 - x1);
    pen.beginPath();
    pen.moveTo(x1, y1);
    pen.lineTo(x2, y2);
    pen.stroke();
    pen.beginPath();
    pen.arc(x1, y1, 1.8, 0, 2 * Math.PI);
    pen.moveTo(x2, y2);
    for (const side of [-0.42, 0.42]) pen.lineTo(x2 - 8 * Math.cos(angle + side), y2 - 8 * Math.sin(angle + side));
    pen.fill();
  }

  badge(number, x, y) {
    Object.assign(this.pen, { fillStyle: this.colour("ink"), strokeStyle: this.colour("panel"), lineWidth: 1.5 });
    this.pen.beginPath();
    this.pen.arc(x, y, BADGE_RADIUS, 0, 2 * Math.PI);
    this.pen.fill();
    this.pen.stroke();
    this.text(number, this.colour("panel"), x, y + 0.5, "center");
  }
}

