// Everything around the timeline: the verdict, the selection, the legend and the histograms.

/** Steps of one thread that are this close share a number. */
const SAME_MOMENT = 300e3;

function showHeading({ name, heading }) {
  document.title = `${name} · gmp-probe`;
  byId("name").textContent = name;
  byId("facts").append(...heading.slice(name.length).trim().split("  ").map((fact) => element("span", fact)));
}

function section(title, lines, selector = "p") {
  const present = [lines].flat().filter(Boolean);
  return present.length > 0 && [element("h3", title), present.map((line) => element(selector, line))];
}

/** The steps of a finding's worst episode, as they are numbered on its card and on the timeline. */
function moments(finding) {
  const groups = [];
  for (const step of finding.worst?.steps ?? []) {
    const last = groups.at(-1);
    if (step.tid && step.tid === last?.tid && step.at_ns - last.at_ns < SAME_MOMENT) last.text += ` → ${step.text}`;
    else groups.push({ ...step });
  }
  return groups;
}

function findingCard(finding) {
  const steps = moments(finding).map((step, index, [first]) =>
    element(
      "li",
      element("b", `${index + 1}`),
      element("span.faint", `+${((step.at_ns - first.at_ns) / 1e6).toFixed(1)} ms`),
      element("span", step.text),
    ),
  );
  return element(
    `article.card.${finding.severity}`,
    element("span.badge", finding.severity),
    element("span.kind", finding.kind, finding.unsure && " · unsure: events were lost"),
    element("h2", finding.summary),
    element("p", finding.harm ?? finding.evidence[0]),
    section("Culprit", finding.culprit?.split(" -> ").map((call, index) => (index ? `→ ${call}` : call)), "p.code"),
    element(
      "div.more",
      section("Waiting", finding.waiting, "p.code"),
      finding.chain.map(([label, lines]) => section(label, lines, "p.code")),
      steps.length > 0 && [element("h3", "Worst episode"), element("ol.steps", steps)],
      section("Evidence", finding.evidence.slice(finding.harm ? 0 : 1)),
      section("Try", finding.advice),
    ),
    element("button", finding.worst ? "Show the worst episode" : "Show the stack"),
  );
}

/** Returns a function that chooses a finding by its index, as a click on its card does. */
function showVerdict(verdict, onChoose) {
  const cards = verdict.findings.map(findingCard);
  const choose = (index) => {
    cards.forEach((card, other) => card.classList.toggle("chosen", other === index));
    onChoose(verdict.findings[index]);
  };
  cards.forEach((card, index) =>
    card.addEventListener("click", (event) => {
      // Text on the open card can be selected without moving the view.
      if (event.target.matches("button") || !card.matches(".chosen")) choose(index);
    }),
  );
  const { verdict: outcome, title, because } = verdict.headline ?? {};
  const [tone, badge] = { ok: ["healthy", "OK"], unsure: ["note", "Unsure"], stopped: ["problem", "Stopped"] }[outcome] ?? [];
  const healthy = outcome && element(`article.card.${tone}`, element("span.badge", badge), element("h2", title[0].toUpperCase() + title.slice(1)), element("p", because));
  const ruledOut = verdict.ruledOut.map(({ cause, evidence }) => element("span", cause, element("span.faint", ` (${evidence})`)));
  const context = element("article.card", section("Where the time goes", verdict.timeSpent, "p.code"), section("Ruled out", ruledOut), section("Remarks", verdict.remarks));
  byId("verdict").append(...[healthy, ...cards, context.hasChildNodes() && context].filter(Boolean));
  return choose;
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
  const frames = thing?.stack?.map((frame) => element(`li.${frame.origin}`, frame.function, element("span", formatFrame(frame))));
  const stack = element("ol.stack.code", frames);
  const prompt = element("p.faint", "Click a finding, a stall or a span to see its stack. Double-click to zoom to it.");
  byId("selection").replaceChildren(element("div", thing ? describe(thing, startedMicros) : prompt), stack);
  // The frames that matter are the program's own, which may lie below many of the runtime's.
  const own = stack.querySelector(".program");
  if (own) stack.scrollTop = own.getBoundingClientRect().bottom + 20 - stack.getBoundingClientRect().bottom;
}

function showTooltip(thing, { clientX, clientY }, startedMicros) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !thing;
  if (!thing) return;
  tooltip.replaceChildren(element("div", describe(thing, startedMicros)));
  // It is measured at the left edge, where nothing squeezes it.
  tooltip.style.left = 0;
  tooltip.style.left = `${Math.min(clientX + 14, innerWidth - tooltip.offsetWidth - 8)}px`;
  tooltip.style.top = `${clientY + 16}px`;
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

