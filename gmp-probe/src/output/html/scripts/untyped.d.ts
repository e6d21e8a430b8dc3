// What the checked scripts use of those that tsconfig.json leaves out.

// common.js
type Child = Node | string | false | null | undefined | Child[];
declare function element(selector: string, ...children: Child[]): HTMLElement;
declare function byId(id: "search"): HTMLInputElement;
declare function byId(id: "previous" | "next" | "unzoom"): HTMLButtonElement;
declare function byId(id: string): HTMLElement;
declare function clamp(value: number, low: number, high: number): number;
declare function countUpTo(sorted: ArrayLike<number>, limit: number): number;
declare function formatLength(nanos: Nanos): string;
declare function formatFrame(frame: Frame): string;

// capture.js
interface Series {
  at: Float64Array;
  count: Uint32Array;
}

interface Lane {
  name: string;
  holder: number[];
  spanAt(time: Nanos, slack: Nanos): number;
}

interface Capture {
  duration: Nanos;
  procs: Lane[];
  byTid: Map<number | null, Lane>;
  /** In order of time. */
  stalls: Stall[];
  pauses: Pause[];
  arrows: { from: Float64Array; length: Nanos[]; waker: number[]; woken: number[]; cause: number[] };
  counts: { runnable: Series; waiting: Series; heldUp: [string, Series][]; threads: Series; inGc: Series };
  causes: string[];
  stack(id: StackId): Frame[];
  threadName(tid: number): string;
}

// paint.js
declare const BADGE_RADIUS: number;

interface Painter extends Stretch {
  pen: CanvasRenderingContext2D;
  left: number;
  right: number;
  height: number;
  badges: { x: number; y: number }[];
  colour(name: string): string;
  x(time: Nanos): number;
  extent(from: Nanos, to: Nanos, narrowest: number): [x: number, width: number];
  box(colour: string, x: number, y: number, width: number, height: number, alpha?: number): void;
  text(text: string, colour: string, x: number, y: number, align?: CanvasTextAlign): void;
  series(series: Series, colour: string, y: number, height: number): number;
  arrow(x1: number, y1: number, x2: number, y2: number): void;
}

// timeline.js
declare const MARGIN: number;

/** Whatever can be pointed at or selected. */
interface Thing extends Partial<Stretch> {
  title: string;
  lines?: (string | null | false)[];
  stack?: Frame[];
  lane?: Lane;
  stall?: Stall;
}

interface Timeline {
  view: Stretch;
  selected: Thing | null;
  pitch: number;
  lanesTop: number;
  top(lane: Lane | undefined): number;
  show(from: Nanos, to: Nanos): void;
  showAround(from: Nanos, to: Nanos): void;
  scrollTo(lane: Lane): void;
  feature(stalls: Stall[]): void;
  mark(steps: { at: Nanos; text: string; lanes: Lane[] }[], holders: Lane[]): void;
  arrange(): void;
  invalidate(): void;
  stallThing(stall: Stall): Thing;
  stepThing(index: number): Thing & { at: Nanos };
}

// panels.js
declare function showSelection(thing: Thing | null, startedMicros: number): void;
