// Puts the page together.

function start({ verdict, drawing, flames, stacks, frames }) {
  const capture = new Capture(drawing, { stacks, frames }, verdict.findings);
  document.body.classList.remove("undrawn");
  showHeading(verdict);
  showLegend();
  byId("histograms").append(...verdict.histograms.map(histogram));

  const timeline = new Timeline(capture, {
    onHover: (thing, event) => showTooltip(thing, event, verdict.startedMicros),
    onSelect: (thing) => guide.select(thing ?? null),
  });
  const guide = new Guide(verdict, capture, timeline, new FlameGraph(flames, capture, verdict.areGoroutinesSampled));

  const commands = [
    { button: "whole", keys: ["0", "home"], run: () => timeline.show(0, capture.duration) },
    { button: "zoom-in", keys: ["+", "=", "w"], run: () => timeline.zoom(1 / 1.6) },
    { button: "zoom-out", keys: ["-", "s"], run: () => timeline.zoom(1.6) },
    { keys: ["arrowleft", "a"], run: () => timeline.pan(-0.2) },
    { keys: ["arrowright", "d"], run: () => timeline.pan(0.2) },
    { button: "previous", keys: ["p"], run: () => guide.step(-1) },
    { button: "next", keys: ["n"], run: () => guide.step(1) },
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
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input") || byId("report").open || byId("timeline").hidden) return;
    commands.find(({ keys }) => keys.includes(event.key.toLowerCase()))?.run();
  });
  copyOnClick(byId("copy-report"), () => byId("report").querySelector("pre").textContent);
  byId("filter").addEventListener("input", (event) => {
    timeline.filter = event.target.value.trim().toLowerCase();
    timeline.arrange();
  });

  guide.open();
  timeline.draw();
  return timeline;
}

document.documentElement.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
/** Resolves to the timeline once it is drawn. */
const ready = unpack(byId("data").textContent).then(start);
ready.catch((error) => {
  document.body.classList.add("undrawn");
  byId("notice").textContent = `The page cannot be drawn (${error}). This is the text report.`;
});
