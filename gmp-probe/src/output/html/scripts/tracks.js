// The counts that stand above the lanes: run queues, waiting goroutines, threads and GC.

const TRACK_HEIGHT = 22;
const PAUSE_HEIGHT = 6;

/**
 * @typedef {object} Track
 * @property {string} name
 * @property {Series} series
 * @property {string} colour
 * @property {string} meaning what it counts
 * @property {[string, Series][]} [parts] named parts of the count
 * @property {Pause[]} [pauses] drawn along its top
 */

/**
 * @param {Series} series
 * @param {Nanos} time
 * @returns {number | undefined} nothing before the first reading
 */
function countAt({ at, count }, time) {
  return count[countUpTo(at, time) - 1];
}

class Tracks {
  /** @param {Capture} capture */
  constructor(capture) {
    const { runnable, waiting, heldUp, threads, inGc } = capture.counts;
    this.capture = capture;
    /** @type {Track[]} */
    const all = [
      { name: "Run queues", series: runnable, colour: "accent", meaning: "Goroutines in the run queues, as last sampled" },
      { name: "Waiting", series: waiting, colour: "note", meaning: "Goroutines that are neither running nor idle, in the nearest sample", parts: heldUp },
      { name: "Threads", series: threads, colour: "faint", meaning: "Threads" },
      { name: "GC, stops", series: inGc, colour: "runtime", meaning: "Threads at work for the garbage collector", pauses: capture.pauses },
    ];
    // Without samples of the goroutines, an empty track would claim that none waited.
    this.tracks = all.filter((track) => track.series !== waiting || waiting.at.length > 0);
    this.height = this.tracks.length * TRACK_HEIGHT;
    /** The highest count in view, by the track's name. @type {Record<string, number>} */
    this.peaks = {};
  }

  /**
   * @param {Painter} painter
   * @param {number} top
   */
  draw(painter, top) {
    for (const [row, { name, series, colour, pauses }] of this.tracks.entries()) {
      const [y, middle] = [top + row * TRACK_HEIGHT, top + (row + 0.5) * TRACK_HEIGHT];
      const peak = painter.series(series, painter.colour(colour), y + 2, TRACK_HEIGHT - 4);
      this.peaks[name] = peak;
      painter.text(name, painter.colour("ink"), MARGIN, middle);
      const hasRoom = painter.left - MARGIN > 120;
      painter.text(hasRoom && peak ? `max ${peak}` : `${peak}`, painter.colour("faint"), painter.left - 6, middle, "right");
      const ink = painter.colour("ink");
      for (const { from, to } of pauses ?? []) {
        if (to < painter.from || from > painter.to) continue;
        const [x, width] = painter.extent(from, to, 1);
        painter.box(ink, x, y + 1, width, PAUSE_HEIGHT, 0.75);
      }
    }
  }

  /**
   * @param {Nanos} time
   * @param {Nanos} slack how far the pointer may miss
   * @param {number} y from the top of the first track
   * @returns {Thing | null}
   */
  thingAt(time, slack, y) {
    const track = this.tracks[Math.floor(y / TRACK_HEIGHT)];
    if (!track) return null;
    const pause = track.pauses?.find(({ from, to }) => from - slack <= time && time <= to + slack);
    if (pause && y % TRACK_HEIGHT < TRACK_HEIGHT / 2) {
      const { from, to, stopping, isForGc, stack } = pause;
      const title = isForGc ? "The world is stopped for GC" : "The world is stopped";
      return { from, to, title, lines: [stopping > 0 && `It took ${formatLength(stopping)} to stop.`], stack: this.capture.stack(stack) };
    }
    const parts = (track.parts ?? []).filter(([, series]) => countAt(series, time));
    return {
      title: `${track.meaning}: ${countAt(track.series, time) ?? "not yet seen"}`,
      lines: parts.map(([kind, series]) => `${countAt(series, time)} in ${kind}`),
    };
  }
}
