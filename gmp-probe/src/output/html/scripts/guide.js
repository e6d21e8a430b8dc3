// Leads the reader from a finding to its evidence. It keeps the cards, the timeline and the flame graph
// on the same finding and the same stall.

/** A call may have begun long before anybody waited for it. This many delays of that are shown. */
const LONGEST_LEAD_UP = 4;
/** These findings are about wakes, which only a close view shows. */
const KINDS_OF_WAKES = new Set(["wake_churn", "locked_thread_handoff"]);
const WAKES_SHOWN = 24;
const VIEWS = /** @type {const} */ (["timeline", "waits"]);

class Guide {
  /**
   * @param {Verdict} verdict
   * @param {Capture} capture
   * @param {Timeline} timeline
   * @param {FlameGraph} flameGraph
   */
  constructor(verdict, capture, timeline, flameGraph) {
    this.verdict = verdict;
    this.capture = capture;
    this.timeline = timeline;
    this.flameGraph = flameGraph;
    /** The index of the finding whose card is open. @type {number | null} */
    this.chosen = null;
    /** The stall whose steps are shown. @type {Stall | null} */
    this.stall = null;
    this.cards = new Cards(verdict, {
      choose: (index) => this.choose(index),
      showWorst: () => {
        this.showWorst();
        this.reveal("timeline");
      },
      showChain: () => this.reveal("waits"),
      showStep: (index) => this.showStep(index),
    });
    for (const view of VIEWS) byId(`${view}-tab`).addEventListener("click", () => this.showView(view));
  }

  /** Opens on the first finding. Without one, the answer is where the time goes. */
  open() {
    const { findings, headline, hasDelay, areGoroutinesSampled } = this.verdict;
    if (findings.length > 0) return this.choose(0);
    this.showView(headline?.verdict === "ok" && areGoroutinesSampled && !hasDelay ? "waits" : "timeline");
    this.setStall(null, []);
    this.select(null);
  }

  /** @param {(typeof VIEWS)[number]} shown */
  showView(shown) {
    for (const view of VIEWS) {
      byId(view).hidden = view !== shown;
      byId(`${view}-tab`).ariaSelected = `${view === shown}`;
    }
    this.timeline.arrange();
  }

  /** On a narrow screen the views lie below the cards. @param {(typeof VIEWS)[number]} view */
  reveal(view) {
    this.showView(view);
    byId(view).parentElement?.scrollIntoView();
  }

  /** @param {number} index */
  choose(index) {
    this.showView(this.verdict.findings[index].chain ? "waits" : "timeline");
    this.openCard(index);
    this.showWorst();
  }

  /** @param {number} index */
  openCard(index) {
    const finding = this.verdict.findings[index];
    this.chosen = index;
    this.cards.showFinding(finding, index);
    this.flameGraph.showFinding(finding);
    showChain(finding, (frame) => this.flameGraph.showFrame(frame));
  }

  get finding() {
    return this.chosen === null ? null : this.verdict.findings[this.chosen];
  }

  /** What the stepper goes through: the stalls of the open card, or all if it has none. */
  get stalls() {
    const own = this.capture.stalls.filter((stall) => stall.finding === this.chosen);
    return own.length > 0 ? own : this.capture.stalls;
  }

  /** The open finding's worst stall, or the episode that holds its longest wait. */
  get worstStall() {
    const worst = this.finding?.worst;
    if (!worst) return null;
    const own = this.capture.stalls.filter((stall) => stall.finding === this.chosen);
    const [from, to] = [worst.at_ns, worst.at_ns + worst.delay_ns];
    return own.find((it) => it.from === from && it.to === to) ?? own.find((it) => it.from <= to && to <= it.to) ?? null;
  }

  showWorst() {
    const { finding, worstStall, timeline } = this;
    if (!finding) return;
    const { kind, worst, culprit, stack } = finding;
    if (worstStall) return this.goTo(worstStall);
    this.setStall(null, worst?.steps ?? []);
    const stretch = worst && { from: worst.at_ns, to: worst.at_ns + worst.delay_ns };
    const wakes = this.capture.arrows.from.subarray(this.capture.arrows.from.length >> 1);
    if (stretch) timeline.showAround(stretch.from, stretch.to);
    else if (KINDS_OF_WAKES.has(kind) && wakes.length > WAKES_SHOWN) timeline.show(wakes[0], wakes[WAKES_SHOWN]);
    else timeline.show(0, this.capture.duration);
    this.select({ ...stretch, title: kind, lines: [culprit], stack });
  }

  /** @param {Stall} stall */
  goTo(stall) {
    const { from, to, steps } = stall;
    this.timeline.showAround(clamp(steps[0]?.at_ns ?? from, from - LONGEST_LEAD_UP * (to - from), from), to);
    this.select(this.timeline.stallThing(stall));
  }

  /** @param {1 | -1} direction */
  step(direction) {
    const { stalls, stall, timeline: { view } } = this;
    const inView = stall && stall.to >= view.from && stall.from <= view.to;
    const nearest = direction > 0 ? stalls.find((it) => it.to >= view.from) : stalls.findLast((it) => it.from <= view.to);
    const next = inView ? stalls[stalls.indexOf(stall) + direction] : nearest;
    if (next) this.goTo(next);
  }

  /** @param {number} index */
  showStep(index) {
    const { timeline } = this;
    this.reveal("timeline");
    const step = timeline.stepThing(index);
    const length = timeline.view.to - timeline.view.from;
    if (step.at < timeline.view.from || step.at > timeline.view.to) timeline.show(step.at - length / 2, step.at + length / 2);
    if (step.lane) timeline.scrollTo(step.lane);
    this.select(step);
  }

  /** @param {Thing | null} thing */
  select(thing) {
    const stall = thing?.stall;
    if (stall) {
      if (stall.finding === null) {
        this.chosen = null;
        this.cards.showLoneStall(stall);
        showChain(null, () => {});
      } else if (stall.finding !== this.chosen) {
        this.openCard(stall.finding);
      }
      this.setStall(stall, stall.steps);
    }
    // Some stalls have no stack of their own, although their finding has one.
    const stack = stall && !thing.stack?.length ? this.finding?.stack : thing?.stack;
    this.timeline.selected = thing?.from === undefined ? null : thing;
    this.timeline.invalidate();
    showSelection(thing && { ...thing, stack }, this.verdict.startedMicros);
  }

  /**
   * @param {Stall | null} stall
   * @param {Step[]} steps
   */
  setStall(stall, steps) {
    const { capture, stalls } = this;
    this.stall = stall;
    const place = stall ? stalls.indexOf(stall) + 1 : 0;
    const count = stalls.length === 1 ? "1 stall" : `${stalls.length || "No"} stalls`;
    const position = stall ? `Stall ${place} of ${stalls.length}` : count;
    byId("position").textContent = position;
    byId("previous").disabled = stalls.length === 0 || place === 1;
    byId("next").disabled = place === stalls.length;

    const numbered = moments(steps);
    const title = stall === this.worstStall ? `${position}, the worst` : position;
    this.cards.showSteps(stall ? title : "The worst episode", numbered);
    const lanesOf = (/** @type {Step} */ { tid, p }) => [capture.byTid.get(tid), capture.procs[p ?? -1]].filter((lane) => lane !== undefined);
    const middle = stall ? (stall.from + stall.to) / 2 : NaN;
    const holders = capture.procs.flatMap((proc) => {
      const holder = capture.byTid.get(proc.holder[proc.spanAt(middle, 0)]);
      return holder ? [proc, holder] : [];
    });
    this.timeline.feature(stalls);
    this.timeline.mark(numbered.map((step) => ({ at: step.at_ns, text: step.text, lanes: lanesOf(step) })), holders);
  }
}
