// The arrows from a thread to one that it woke.

/** More would hide what they point at. */
const MOST_ARROWS = 200;
/** Beyond this many they are drawn fainter. */
const MANY_ARROWS = 30;
/** How near the pointer must be, in pixels. */
const ARROW_REACH = 4;
const TAG_HEIGHT = 14;

/** @typedef {{x: number, y: number}} Point */

/**
 * @param {Point} point
 * @param {Point} tail
 * @param {Point} head
 */
function distanceToArrow(point, tail, head) {
  const [dx, dy] = [head.x - tail.x, head.y - tail.y];
  const along = clamp(((point.x - tail.x) * dx + (point.y - tail.y) * dy) / (dx * dx + dy * dy), 0, 1);
  return Math.hypot(tail.x + along * dx - point.x, tail.y + along * dy - point.y);
}

class Arrows {
  /**
   * @param {Capture} capture
   * @param {Timeline} timeline
   */
  constructor(capture, timeline) {
    this.capture = capture;
    this.timeline = timeline;
    /** Those of the last frame. @type {{index: number, tail: Point, head: Point}[]} */
    this.drawn = [];
    /** The names at the loose ends of those. @type {(Point & {width: number, text: string})[]} */
    this.tags = [];
  }

  /**
   * @param {Painter} painter
   * @returns {number} how many wakes in view were too many to draw
   */
  draw(painter) {
    const { from } = this.capture.arrows;
    const [first, end] = [countUpTo(from, painter.from), countUpTo(from, painter.to)];
    [this.drawn, this.tags] = [[], []];
    if (end - first > MOST_ARROWS) return end - first;
    // A slow wake may have begun before the view.
    for (let index = Math.max(0, first - MOST_ARROWS); index < end; index++) this.place(index, painter);

    const ink = painter.colour("ink");
    Object.assign(painter.pen, { strokeStyle: ink, fillStyle: ink, globalAlpha: this.drawn.length > MANY_ARROWS ? 0.45 : 0.8 });
    for (const { tail, head } of this.drawn) painter.arrow(tail.x, tail.y, head.x, head.y);
    for (const { x, y, width, text } of this.tags) {
      painter.box(painter.colour("panel"), x, y - TAG_HEIGHT / 2, width, TAG_HEIGHT);
      painter.text(text, ink, x + 2, y);
    }
    return 0;
  }

  /**
   * A wake whose other thread is out of sight, or filtered out, gets a stub with that thread's name.
   * @param {number} index
   * @param {Painter} painter
   */
  place(index, painter) {
    const { arrows, byTid } = this.capture;
    const { timeline } = this;
    const [from, to] = [arrows.from[index], arrows.from[index] + arrows.length[index]];
    const [waker, woken] = [arrows.waker[index], arrows.woken[index]];
    const [tail, head] = [[from, waker], [to, woken]].map(([time, tid]) => ({
      x: painter.x(time),
      y: timeline.top(byTid.get(tid)) + timeline.pitch / 2,
    }));
    const [tailShows, headShows] = [tail, head].map(({ y }) => y >= timeline.lanesTop && y <= painter.height);
    if (to < painter.from || waker === woken || !(tailShows || headShows)) return;
    if (tailShows && headShows) {
      const inset = Math.sign(head.y - tail.y) * timeline.pitch * 0.25;
      [tail.y, head.y] = [tail.y + inset, head.y - inset];
    } else {
      const [fixed, loose, tid] = tailShows ? [tail, head, woken] : [head, tail, waker];
      const reach = (loose.y < fixed.y ? -1 : 1) * Math.max(timeline.pitch * 0.7, 14);
      const fits = fixed.y + reach >= timeline.lanesTop + TAG_HEIGHT / 2 && fixed.y + reach <= painter.height - TAG_HEIGHT / 2;
      loose.y = fixed.y + (fits ? reach : -reach);
      this.tag(loose, `${tailShows ? "to" : "from"} ${byTid.get(tid)?.name ?? `tid ${tid}`}`, painter);
    }
    this.drawn.push({ index, tail, head });
  }

  /**
   * One that would meet another, or a badge, is left out; its arrow still names both threads when pointed at.
   * @param {Point} end
   * @param {string} text
   * @param {Painter} painter
   */
  tag(end, text, painter) {
    const width = painter.pen.measureText(text).width + 4;
    const x = end.x + 4 + width > painter.right ? end.x - 4 - width : end.x + 4;
    const badges = painter.badges.map((badge) => ({ x: badge.x - BADGE_RADIUS, y: badge.y, width: 2 * BADGE_RADIUS }));
    const isTaken = [...this.tags, ...badges].some((it) => Math.abs(it.y - end.y) < TAG_HEIGHT && it.x < x + width && x < it.x + it.width);
    if (!isTaken) this.tags.push({ x, y: end.y, width, text });
  }

  /**
   * @param {Point} point
   * @returns {Thing | null}
   */
  thingAt(point) {
    const distances = this.drawn.map(({ tail, head }) => distanceToArrow(point, tail, head));
    const nearest = Math.min(...distances);
    if (nearest > ARROW_REACH) return null;
    const { index } = this.drawn[distances.indexOf(nearest)];
    const { capture } = this;
    const { from, length, waker, woken, cause } = capture.arrows;
    return {
      from: from[index],
      to: from[index] + length[index],
      title: `${capture.threadName(waker[index])} wakes ${capture.threadName(woken[index])}`,
      lines: [`Cause: ${capture.causes[cause[index]]}`],
      lane: capture.byTid.get(woken[index]),
    };
  }
}
