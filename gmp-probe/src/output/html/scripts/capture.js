// The packed data, as arrays that can be searched by time. drawing.rs makes it.

/** In the order of stacking. Idle is the background. */
const SHADES = {
  running: "running",
  cgo: "in C",
  syscall: "in a syscall",
  kernel: "raw syscall, page fault",
  runtime: "stopped, runtime lock",
  cpu: "waiting for a CPU",
  handoff: "handoff",
  unknown: "unknown",
  idle: "idle",
};
const SHADE_NAMES = Object.keys(SHADES);
const SHADE_COUNT = SHADE_NAMES.length;
const IDLE = SHADE_NAMES.indexOf("idle");
/** A lane keeps its running totals at every this many spans. */
const STRIDE = 16;

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function accumulate(gaps) {
  let time = 0;
  return Float64Array.from(gaps).map((gap) => (time += gap));
}

class Lane {
  constructor({ name, tid, gap, length, state, stack, holder, mixes }, shadeOfState) {
    Object.assign(this, { name, tid, state, stack, holder, shadeOfState, mixes: new Map(mixes) });
    this.from = new Float64Array(gap.length);
    this.to = new Float64Array(gap.length);
    this.shade = new Uint8Array(gap.length);
    this.totals = new Float64Array((Math.floor(gap.length / STRIDE) + 1) * SHADE_COUNT);
    const totals = new Float64Array(SHADE_COUNT);
    for (let i = 0, time = 0; i < gap.length; i++) {
      this.from[i] = time += gap[i];
      this.to[i] = time += length[i];
      this.shade[i] = shadeOfState[state[i]];
      this.addSpan(i, length[i], totals, 0);
      if ((i + 1) % STRIDE === 0) this.totals.set(totals, ((i + 1) / STRIDE) * SHADE_COUNT);
    }
  }

  get title() {
    return this.tid ? `${this.name} (tid ${this.tid})` : this.name;
  }

  /** Adds `time` of span `i` to `sums[offset + shade]`. A merged span is taken to be evenly mixed. */
  addSpan(i, time, sums, offset) {
    const mix = this.mixes.get(i);
    if (!mix) return void (sums[offset + this.shade[i]] += time);
    const share = time / (this.to[i] - this.from[i] || 1);
    for (const [state, length] of mix) sums[offset + this.shadeOfState[state]] += length * share;
  }

  /** Adds to `sums[offset + shade]` the time in each shade up to `time`, whatever the lane's size. */
  addTimeUntil(time, sums, offset) {
    const ended = countUpTo(this.to, time);
    const block = Math.floor(ended / STRIDE);
    for (let shade = 0; shade < SHADE_COUNT; shade++) sums[offset + shade] += this.totals[block * SHADE_COUNT + shade];
    for (let i = block * STRIDE; i < ended; i++) this.addSpan(i, this.to[i] - this.from[i], sums, offset);
    if (this.from[ended] < time) this.addSpan(ended, time - this.from[ended], sums, offset);
  }

  /** The index of the span at `time`, or of a short one that is drawn over it; -1 if none. */
  spanAt(time, slack) {
    const exact = countUpTo(this.to, time);
    const isNear = (i) => this.from[i] - slack <= time && time <= this.to[i] + slack;
    return [exact, exact - 1, exact + 1].find((i) => isNear(i) && this.shade[i] !== IDLE) ?? (isNear(exact) ? exact : -1);
  }
}

class Capture {
  constructor(drawing, { stacks, frames }, findings) {
    const shadeOfState = drawing.states.map(([, shade]) => SHADE_NAMES.indexOf(shade));
    this.duration = Math.max(drawing.duration, 1);
    this.procs = drawing.procs.map((row) => new Lane(row, shadeOfState));
    this.threads = drawing.threads.map((row) => new Lane(row, shadeOfState));
    this.byTid = new Map(this.threads.map((lane) => [lane.tid, lane]));
    this.stalls = drawing.stalls.sort((a, b) => a.from - b.from);
    for (const stall of this.stalls) stall.tone = findings[stall.finding]?.severity ?? "faint";
    // Where stalls overlap, the graver is drawn last.
    this.gravestLast = ["faint", "note", "problem"].flatMap((tone) => this.stalls.filter((stall) => stall.tone === tone));
    this.pauses = drawing.pauses;
    this.arrows = { ...drawing.arrows, from: accumulate(drawing.arrows.gap) };
    const series = ({ gap, count }) => ({ at: accumulate(gap), count: Uint32Array.from(count) });
    const { heldUp, ...counts } = drawing.counts;
    this.counts = { heldUp: heldUp.map(([kind, readings]) => [kind, series(readings)]) };
    for (const [name, readings] of Object.entries(counts)) this.counts[name] = series(readings);
    this.labels = drawing.states.map(([label]) => label);
    this.causes = drawing.causes;
    this.stack = (index) => stacks[index].map((frame) => frames[frame]);
    this.sites = stacks.map((_, index) => this.stack(index).find((frame) => frame.origin === "program")?.function);
  }

  /** Ticks leave their stacks on the Ps, so a running thread's is that of the P that it holds. */
  stackAt(lane, i, time) {
    if (lane.stack[i] || !lane.tid || SHADE_NAMES[lane.shade[i]] === "idle") return lane.stack[i];
    for (const proc of this.procs) {
      const held = countUpTo(proc.to, time);
      if (proc.holder[held] === lane.tid && proc.from[held] <= time) return proc.stack[held];
    }
    return 0;
  }

  threadName(tid) {
    return this.byTid.get(tid)?.title ?? `tid ${tid}`;
  }

  /** The wake that ended the span of `lane` that lasts until `time`, in words. */
  wakeAt(lane, time) {
    const { from, length, waker, woken, cause } = this.arrows;
    const last = countUpTo(from, time) - 1;
    // A wake begins just before the sleep ends, so only a few others can lie between.
    for (let i = last; i >= Math.max(0, last - 256); i--) {
      if (woken[i] === lane.tid && from[i] + length[i] >= time) {
        return `woken by ${this.threadName(waker[i])}: ${this.causes[cause[i]]}, ran after ${formatLength(length[i])}`;
      }
    }
    return null;
  }
}

