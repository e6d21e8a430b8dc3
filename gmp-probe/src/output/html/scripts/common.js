// Small helpers for the other scripts.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** Makes `tag.class.class`. Strings become text nodes, never markup. */
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

/** The number of values in `sorted` that are at most `limit`. */
function countUpTo(sorted, limit) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

function formatLength(nanos) {
  if (nanos === 0) return "0";
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => nanos >= size) ?? [1, "ns"];
  return `${Number((nanos / size).toPrecision(3))} ${unit}`;
}

/** Seconds from the start, with as many decimals as tell apart times that are `step` apart. */
function formatOffset(nanos, step) {
  return `${(nanos / 1e9).toFixed(clamp(Math.ceil(9 - Math.log10(step) - 1e-6), 0, 9))} s`;
}

function formatFrame(frame) {
  const file = frame.file.split("/").pop();
  return frame.line ? `${file}:${frame.line}` : file;
}

/** Calls `move(x, startX)` while `target` is dragged, or `click(event)` if it was not. */
function onDrag(target, { start, move, click }) {
  target.addEventListener("pointerdown", (down) => {
    if (down.button !== 0) return;
    const left = target.getBoundingClientRect().left;
    const until = new AbortController();
    let moved = false;
    start?.();
    addEventListener("pointermove", (event) => {
      moved ||= Math.abs(event.clientX - down.clientX) > 3;
      if (moved) move(event.clientX - left, down.clientX - left);
    }, until);
    addEventListener("pointercancel", () => until.abort(), until);
    addEventListener("pointerup", () => {
      until.abort();
      if (!moved) click(down);
    }, until);
  });
}

