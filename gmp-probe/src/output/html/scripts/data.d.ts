// What is packed into the page. The Rust files beside page.html make it.

/** From the start of the capture, or a length of time. */
type Nanos = number;
/** An index into the table of stacks. */
type StackId = number;
type Severity = "problem" | "note";

interface Stretch {
  from: Nanos;
  to: Nanos;
}

interface Frame {
  function: string;
  file: string;
  line: number;
  origin: "program" | "library" | "generated" | "c";
}

interface Step {
  at_ns: Nanos;
  tid: number | null;
  p: number | null;
  text: string;
}

interface Stall extends Stretch {
  cause: string;
  /** An index into the findings. */
  finding: number | null;
  culprit: string | null;
  stack: StackId;
  steps: Step[];
}

interface Pause extends Stretch {
  stopping: Nanos;
  isForGc: boolean | null;
  stack: StackId;
}

interface ChainLink {
  relation: string;
  frame: Frame;
  waitsOn: string;
  lines: string[];
}

interface Chain {
  links: ChainLink[];
  end: { is: "itself" } | { is: "endpoint"; name: string } | { is: "unheld" } | { is: "cycle"; link: number };
}

interface Part {
  label: string;
  lines: string[];
  isSteps: boolean;
}

interface Finding {
  kind: string;
  severity: Severity;
  summary: string;
  unsure: boolean;
  parts: Part[];
  text: string;
  culprit: string | null;
  blamed: Frame | null;
  stack: Frame[];
  worst: { at_ns: Nanos; delay_ns: Nanos; steps: Step[] } | null;
  chain: Chain | null;
}

interface Verdict {
  startedMicros: number;
  headline: { verdict: string; title: string; because: string } | null;
  hasDelay: boolean;
  areGoroutinesSampled: boolean;
  findings: Finding[];
  timeSpent: string[];
  ruledOut: { cause: string; evidence: string }[];
  remarks: string[];
}

interface Flame {
  stack: StackId;
  waitsOn: string;
  endpoint: string | null;
  isIdle: boolean;
  mean: number;
}
