// A finding's wait chain, drawn from the victim to the root.

/**
 * @param {string} label
 * @param {HTMLElement} box
 */
function chainStop(label, box) {
  return element("li", element("span.edge", element("span", label)), box);
}

/**
 * What the last goroutine waits for, unless it is the root itself.
 * @param {Chain} chain
 * @returns {Child}
 */
function chainEnd({ links, end }) {
  const waitsOn = links.at(-1)?.waitsOn;
  switch (end.is) {
    case "itself":
      return null;
    case "endpoint":
      return chainStop("For", element("div.link.root", element("span.role", "Root"), element("b.code", end.name), element("span", "outside the process")));
    case "unheld":
      return chainStop("For", element("div.link.unheld", element("span.role", "Root"), element("b", `a ${waitsOn}`), element("span", "no goroutine was found to hold it")));
    case "cycle": {
      const { relation, frame } = links[end.link];
      const again = element("span", `back to ${end.link + 1}, so none of them can go on`);
      return chainStop(relation, element("div.link.root.cycle", element("span.role", "Cycle"), element("b.code", frame.function), again));
    }
  }
}

/**
 * @param {Finding | null} finding
 * @param {(frame: Frame) => void} onPick
 */
function showChain(finding, onPick) {
  if (!finding?.chain) return byId("chain").replaceChildren();
  const { chain, blamed, severity } = finding;
  const isBlamed = (/** @type {ChainLink} */ { frame }) => frame.function === blamed?.function && frame.line === blamed.line;
  // A holder may be at the same line as those who wait for it.
  const culprit = chain.links.findLastIndex(isBlamed);
  const stops = chain.links.map(({ relation, frame, lines }, index) => {
    const isRoot = chain.end.is === "itself" && index === chain.links.length - 1;
    const roles = [index === 0 && relation, index === culprit && "Culprit", isRoot && "Root"];
    const box = clickable(
      index === culprit ? "button.link.culprit" : "button.link",
      () => onPick(frame),
      element("span.role", [`${index + 1}`, ...roles.filter(Boolean)].join(" · ")),
      element("b.code", frame.function),
      element("span.code.faint", formatFrame(frame)),
      lines.map((line) => element("span", line)),
    );
    box.title = "Find it in the flame graph";
    return index === 0 ? element("li", box) : chainStop(relation, box);
  });
  byId("chain").replaceChildren(element("h3", "Wait chain"), element(`ol.${severity}`, stops, chainEnd(chain)));
}
