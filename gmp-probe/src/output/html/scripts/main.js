// Puts the page together.

function start({ verdict, drawing }) {
  const capture = new Capture(drawing);
  showHeading(verdict);
  showLegend();
  byId("histograms").append(...verdict.histograms.map(histogram));

  const timeline = new Timeline(capture, {
    onHover: (thing, event) => showTooltip(thing, event, verdict.startedMicros),
    onSelect: select,
  });

  function select(thing) {
    timeline.selected = thing?.to > thing?.from ? thing : null;
    timeline.invalidate();
    showSelection(thing, verdict.startedMicros);
  }

  function showFinding(finding) {
    const { worst, stack } = finding;
    const lanes = ({ tid, p }) => [capture.byTid.get(tid), capture.procs[p]].filter(Boolean);
    const steps = moments(finding).map((step) => ({ at: step.at_ns, lanes: lanes(step) }));
    timeline.mark(steps);
    if (!worst) return select({ title: finding.kind, stack });
    const [from, to] = [worst.at_ns, worst.at_ns + worst.delay_ns];
    // A call may have begun long before anybody waited for it.
    timeline.showAround(clamp(steps[0]?.at ?? from, from - 4 * worst.delay_ns, from), to);
    const stall = capture.stalls.find((stall) => stall.from === from && stall.to === to);
    select(stall?.stack ? timeline.stallThing(stall) : { from, to, title: `Stall: ${finding.kind}`, lines: [finding.culprit], stack });
  }

  function goToStall(direction) {
    const { view, selected } = timeline;
    const inView = selected?.from >= view.from && selected.from <= view.to;
    const here = inView ? selected.from : direction > 0 ? view.from - 1 : view.to;
    const stall = direction > 0 ? capture.stalls.find((it) => it.from > here) : capture.stalls.findLast((it) => it.from < here);
    if (!stall) return;
    timeline.showAround(stall.from, stall.to);
    select(timeline.stallThing(stall));
  }

  const commands = [
    { button: "whole", keys: ["0", "home"], run: () => timeline.show(0, capture.duration) },
    { button: "zoom-in", keys: ["+", "=", "w"], run: () => timeline.zoom(1 / 1.6) },
    { button: "zoom-out", keys: ["-", "s"], run: () => timeline.zoom(1.6) },
    { keys: ["arrowleft", "a"], run: () => timeline.pan(-0.2) },
    { keys: ["arrowright", "d"], run: () => timeline.pan(0.2) },
    { button: "previous", keys: ["p"], run: () => goToStall(-1) },
    { button: "next", keys: ["n"], run: () => goToStall(1) },
    { button: "show-report", keys: [], run: () => byId("report").showModal() },
    {
      button: "theme",
      keys: [],
      run: () => {
        document.documentElement.classList.toggle("dark");
        timeline.arrange();
      },
    },
  ];
  for (const { button, run } of commands) byId(button)?.addEventListener("click", run);
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target === byId("filter") || byId("report").open) return;
    commands.find(({ keys }) => keys.includes(event.key.toLowerCase()))?.run();
  });
  byId("previous").disabled = byId("next").disabled = capture.stalls.length === 0;
  byId("filter").addEventListener("input", (event) => {
    timeline.filter = event.target.value.trim().toLowerCase();
    timeline.arrange();
  });

  const choose = showVerdict(verdict, showFinding);
  if (verdict.findings[0]?.severity !== "problem") select(null);
  else choose(0);
  timeline.draw();
  return timeline;
}

document.documentElement.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
/** Resolves to the timeline once it is drawn. */
const ready = unpack(byId("data").textContent).then(start);
ready.catch((error) => {
  byId("verdict").append(element("article.card", `The timeline cannot be drawn (${error}). The text report still opens.`));
  byId("report").showModal();
});
