// Everything around the timeline: the heading, the selection, the legend and the histograms.

function showHeading({ name, heading }) {
  document.title = `${name} · gmp-probe`;
  byId("name").textContent = name;
  byId("facts").append(...heading.slice(name.length).trim().split("  ").map((fact) => element("span", fact)));
}

function describe({ title, from, to, lines = [] }, startedMicros) {
  const clock = () => new Date((startedMicros + from / 1e3) / 1e3).toISOString().slice(11, 23);
  return [
    element("p", element("b", title)),
    to > from && element("p.faint", `${formatLength(to - from)} from ${formatOffset(from, 1e3)} (${clock()} UTC)`),
    lines.filter(Boolean).map((line) => element("p", line)),
  ];
}

function showSelection(thing, startedMicros) {
  const frames = thing?.stack?.map((frame) => element(`li.${frame.origin}`, frame.function, " ", element("span", formatFrame(frame))));
  const stack = element("ol.stack.code", frames);
  const prompt = element("p.faint", "Click a finding, a stall or a span to see its stack. Double-click to zoom to it.");
  const copy = frames?.length > 0 && copyOnClick(element("button.copy", "Copy"), () => frames.map((frame) => `${frame.textContent}\n`).join(""));
  byId("selection").replaceChildren(element("div", copy, thing ? describe(thing, startedMicros) : prompt), stack);
  // The frames that matter are the program's own, which may lie below many of the runtime's.
  const own = stack.querySelector(".program");
  if (own?.offsetParent) stack.scrollTop = own.getBoundingClientRect().bottom + 20 - stack.getBoundingClientRect().bottom;
}

function showTooltip(thing, event, startedMicros) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !thing;
  if (!thing) return;
  const { clientX, clientY } = event;
  tooltip.replaceChildren(element("div", describe(thing, startedMicros)));
  // It is measured at the left edge, where nothing squeezes it.
  tooltip.style.left = 0;
  tooltip.style.left = `${clamp(clientX + 14, 0, innerWidth - tooltip.offsetWidth - 8)}px`;
  tooltip.style.top = `${clientY + 16 + tooltip.offsetHeight > innerHeight ? clientY - 8 - tooltip.offsetHeight : clientY + 16}px`;
}

function showLegend() {
  for (const [shade, words] of Object.entries(SHADES)) {
    const item = element("li", words);
    item.style.setProperty("--swatch", `var(--${shade})`);
    byId("legend").append(item);
  }
}

/** Whole decades from 1 µs, with three bars in each. Heights are logarithmic too, so that the tail shows. */
function histogram({ title, values }) {
  const lower = (bar) => [1, 2, 5][bar % 3] * 10 ** (3 + Math.floor(bar / 3));
  const counts = [];
  for (const [nanos, count] of values) {
    let bar = 0;
    while (lower(bar + 1) <= nanos) bar++;
    counts[bar] = (counts[bar] ?? 0) + count;
  }
  const total = counts.reduce((sum, count) => sum + count, 0);
  if (total === 0) return element("figure", element("h3", title), element("p", "none"));
  const first = Math.floor(counts.findIndex(Boolean) / 3) * 3;
  const decades = Math.max(Math.ceil((counts.length - first) / 3), 2);
  const shown = Array.from({ length: decades * 3 }, (_, i) => counts[first + i] ?? 0);
  const bars = shown.map((count, i) => {
    const bar = element("div");
    bar.style.height = `${(Math.log1p(count) / Math.log1p(Math.max(...shown))) * 100}%`;
    bar.title = `${formatLength(first + i && lower(first + i))} to ${formatLength(lower(first + i + 1))}: ${count.toLocaleString()}`;
    return bar;
  });
  const label = (decade) => (decades <= 3 || decade % 3 === 0) && formatLength(first + decade && lower(first + decade * 3));
  const edges = Array.from({ length: decades }, (_, decade) => element("span", label(decade)));
  const subtitle = element("p", `${total.toLocaleString()} seen · log scales`);
  return element("figure", element("h3", title), subtitle, element("div.bars", bars), element("p.range", edges));
}

