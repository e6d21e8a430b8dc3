// The column of cards: the verdict, the list of findings, and the one that is chosen.

/** Steps of one thread that are this close share a number. */
const SAME_MOMENT = 300e3;
/** A line that opens with a function and its place, as in `main.get (cache.go:12)`. */
const OPENS_WITH_CODE = /^\S+ \(\S+:\d+\)/;

/**
 * The steps of a stall, as they are numbered on its card and on the timeline.
 * @param {Step[]} steps
 */
function moments(steps) {
  /** @type {Step[]} */
  const groups = [];
  for (const step of steps) {
    const last = groups.at(-1);
    if (step.tid && step.tid === last?.tid && step.at_ns - last.at_ns < SAME_MOMENT) last.text += ` → ${step.text}`;
    else groups.push({ ...step });
  }
  return groups;
}

/**
 * @param {string} selector
 * @param {() => void} run
 * @param {...Child} children
 */
function clickable(selector, run, ...children) {
  const button = element(selector, ...children);
  button.addEventListener("click", run);
  return button;
}

/**
 * @param {string} title
 * @param {Child[]} paragraphs
 * @returns {Child}
 */
function section(title, paragraphs) {
  return paragraphs.length > 0 && [element("h3", title), paragraphs];
}

/** @param {string} line */
function paragraph(line) {
  return element(OPENS_WITH_CODE.test(line) ? "p.code" : "p", line.replaceAll(" -> ", " →\u00a0"));
}

/**
 * @param {Verdict} verdict
 * @returns {Child}
 */
function headlineCard({ headline, findings, hasDelay, remarks }) {
  if (!headline) return null;
  const { verdict, title, because } = headline;
  let [tone, badge] = [verdict === "unsure" ? "note" : "problem", verdict[0].toUpperCase() + verdict.slice(1)];
  // Green is for a process in which nothing waited and nothing was noted.
  if (verdict === "ok" && findings.length > 0) [tone, badge] = ["neutral", "OK, with notes"];
  else if (verdict === "ok") [tone, badge] = hasDelay ? ["neutral", "OK, with delays"] : ["healthy", "OK"];
  return element(
    `article.card.${tone}`,
    element("span.badge", badge),
    element("h2", title[0].toUpperCase() + title.slice(1)),
    element("p", because),
    section("Remarks", remarks.map(paragraph)),
  );
}

/**
 * The text report's columns would not fit, so the last goes on a line of its own.
 * @param {string} row
 */
function timeSpentRow(row) {
  const [share, ...columns] = row.trim().split(/ {2,}/);
  const place = columns.pop();
  return element("p.share", element("b", share), " ", element("span", columns.join(" "), " ", element("span.code.faint", place)));
}

/**
 * @param {Verdict} verdict
 * @returns {Child}
 */
function contextCard({ headline, timeSpent, ruledOut, remarks }) {
  const card = element(
    "article.card",
    section("Where the time goes", timeSpent.map(timeSpentRow)),
    section("Ruled out", ruledOut.map(({ cause, evidence }) => element("p", cause, element("span.faint", ` (${evidence})`)))),
    !headline && section("Remarks", remarks.map(paragraph)),
  );
  return card.hasChildNodes() && card;
}

/**
 * @typedef {object} CardActions
 * @property {(index: number) => void} choose a finding
 * @property {() => void} showWorst of the chosen finding, on the timeline
 * @property {() => void} showChain of the chosen finding
 * @property {(index: number) => void} showStep of the stall that is shown
 */

class Cards {
  /**
   * @param {Verdict} verdict
   * @param {CardActions} actions
   */
  constructor(verdict, actions) {
    this.actions = actions;
    this.entries = verdict.findings.map(({ severity, summary }, index) => {
      const entry = clickable(`button.entry.${severity}`, () => actions.choose(index), element("span.badge", severity), " ", summary);
      return Object.assign(entry, { title: summary });
    });
    this.chosen = element("div");
    this.steps = element("div.episode");
    const list = this.entries.length > 1 && element("div.card.findings", element("h3", `${this.entries.length} findings`), this.entries);
    byId("verdict").append(element("div", headlineCard(verdict), list, this.chosen, contextCard(verdict)));
  }

  /**
   * @param {Finding} finding
   * @param {number} index
   */
  showFinding(finding, index) {
    const { actions } = this;
    this.select(index);
    this.chosen.replaceChildren(element(
      `article.card.chosen.${finding.severity}`,
      copyOnClick(element("button.copy", "Copy"), () => finding.text),
      element("span.badge", finding.severity),
      " ",
      element("span.kind", finding.kind, finding.unsure && " · unsure: events were lost"),
      element("h2", finding.summary),
      finding.parts.map(({ label, lines, isSteps }) => (isSteps ? this.steps : section(label, lines.map(paragraph)))),
      element(
        "p.actions",
        finding.chain && clickable("button", actions.showChain, "Show the wait chain"),
        clickable("button.worst", actions.showWorst, finding.worst ? "Show the worst episode" : "Show the timeline"),
      ),
    ));
  }

  /**
   * For a stall that is part of no finding.
   * @param {Stall} stall
   */
  showLoneStall(stall) {
    this.select(null);
    this.chosen.replaceChildren(element(
      "article.card.chosen.neutral",
      element("span.badge", "Stall"),
      " ",
      element("span.kind", stall.cause),
      element("h2", `${formatLength(stall.to - stall.from)} of waiting that is part of no finding`),
      section("Culprit", stall.culprit ? [paragraph(stall.culprit)] : []),
      this.steps,
    ));
  }

  /** @param {number | null} index */
  select(index) {
    for (const [other, entry] of this.entries.entries()) entry.ariaPressed = `${other === index}`;
    // A lone finding has no list to lead back to it.
    this.lone?.remove();
    if (index === null && this.entries.length === 1) {
      this.lone = element("div.card.findings", this.entries);
      this.chosen.before(this.lone);
    }
  }

  /**
   * @param {string} title
   * @param {Step[]} steps
   */
  showSteps(title, steps) {
    const rows = steps.map(({ at_ns, text }, index) => {
      const offset = element("span.faint", `+${((at_ns - steps[0].at_ns) / 1e6).toFixed(1)} ms`);
      const show = () => this.actions.showStep(index);
      return element("li", clickable("button", show, element("b", `${index + 1}`), " ", offset, " ", element("span", text)));
    });
    this.steps.replaceChildren(element("div", rows.length > 0 && section(title, [element("ol.steps", rows)])));
  }
}
