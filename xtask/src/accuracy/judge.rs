//! Holds a report against what the program measured itself.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::case::{Case, Culprit, Delay, Expected};
use crate::harness::{Observation, items, millis, number, problems};

/// gmp-probe's default. Every stall of twice this length must be caught.
const THRESHOLD_MS: f64 = 5.0;

impl Case {
    /// Fails with what is wrong, followed by the findings and the program's own figures.
    pub fn judge(&self, seen: &Observation) -> Result<()> {
        let verdict = match &self.expected {
            Some(expected) => expected.judge(seen),
            None => judge_healthy(seen),
        };
        verdict.map_err(|fault| anyhow::anyhow!("{fault:#}{}", evidence(seen)))
    }
}

fn judge_healthy(seen: &Observation) -> Result<()> {
    ensure!(number(&seen.report["capture"]["events"])? > 0.0, "no events were captured");
    match problems(&seen.report)?.into_iter().next() {
        Some(problem) => bail!("false alarm: {}", problem["kind"]),
        None => Ok(()),
    }
}

impl Expected {
    /// The most harmful finding of the expected kind.
    pub fn find<'a>(&self, seen: &'a Observation) -> Result<&'a Value> {
        let finding =
            items(&seen.report["findings"])?.iter().find(|finding| finding["kind"] == self.kind);
        finding.with_context(|| format!("missed {}", self.kind))
    }

    fn judge(&self, seen: &Observation) -> Result<()> {
        let finding = self.find(seen)?;
        if self.first {
            ensure!(
                *finding == seen.report["findings"][0],
                "{} is not the first finding",
                self.kind
            );
            ensure!(finding["severity"] == "problem", "{} is only a note", self.kind);
        }
        let is_echo = |problem: &&Value| self.never.iter().any(|&kind| problem["kind"] == kind);
        if let Some(echo) = problems(&seen.report)?.into_iter().find(is_echo) {
            bail!("{} is reported too, but is only an echo", echo["kind"]);
        }
        self.culprit.judge(&finding["culprit"], &seen.figures)?;
        self.delay.judge(finding, seen)
    }
}

impl Culprit {
    fn judge(self, culprit: &Value, figures: &Value) -> Result<()> {
        let right = match self {
            Self::Declared => culprit["function"] == figures["culprit"],
            Self::Neighbour => {
                culprit["pid"] == figures["neighbour_pid"] && culprit["process"].is_string()
            }
            Self::Collector => culprit["function"]
                .as_str()
                .is_some_and(|name| name.contains("GC") || name.starts_with("runtime.gc")),
        };
        ensure!(right, "wrong culprit");
        Ok(())
    }
}

impl Delay {
    fn judge(self, finding: &Value, seen: &Observation) -> Result<()> {
        let (median, episodes) =
            (millis(&finding["delay_ns"]["median"])?, number(&finding["episodes"])?);
        let truth = match self {
            Self::Unjudged => return Ok(()),
            Self::Median => number(&seen.figures["victim_median_ms"])?,
            Self::EachEpisode => median_of_longest(&seen.figures, episodes)?,
            Self::Endless => millis(&seen.report["capture"]["duration_ns"])?,
        };
        ensure!(agree(median, truth), "a median delay of {median:.1} ms, against {truth:.1} ms");
        let (least, most) = match self {
            Self::Endless => (1, 1),
            Self::EachEpisode => {
                let delays = items(&seen.figures["victim_ms"])?;
                let long =
                    delays.iter().filter(|ms| ms.as_f64() >= Some(2.0 * THRESHOLD_MS)).count();
                // On a shared machine, the odd episode really is the kernel's doing.
                (long - long.div_ceil(10), delays.len() + 1)
            }
            Self::Median | Self::Unjudged => return Ok(()),
        };
        ensure!(
            (least..=most).contains(&(episodes as usize)),
            "{episodes} episodes, against {least} to {most}"
        );
        Ok(())
    }
}

/// The program's own median also counts the episodes that end below the threshold, which are no
/// stalls; among a dozen, three of those move it by more than the tolerance. This is the median of
/// as many of its longest episodes as gmp-probe reported.
pub fn median_of_longest(figures: &Value, episodes: f64) -> Result<f64> {
    let ascending = items(&figures["victim_ms"])?;
    let longest = &ascending[ascending.len().saturating_sub(episodes as usize)..];
    number(longest.get(longest.len() / 2).context("no episodes")?)
}

/// Whether a delay in milliseconds is within 25% or 3 ms of the true one.
pub fn agree(measured: f64, truth: f64) -> bool {
    (measured - truth).abs() <= f64::max(truth / 4.0, 3.0)
}

fn evidence(seen: &Observation) -> String {
    let findings = items(&seen.report["findings"]).unwrap_or_default().iter().map(|finding| {
        let fields = ["severity", "kind", "episodes", "delay_ns", "culprit"];
        format!("\n  found: {}", fields.map(|field| finding[field].to_string()).join(" "))
    });
    findings.chain([format!("\n  the program's own figures: {}", seen.figures)]).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::accuracy::CORE;

    fn judged(command: &str, findings: Value) -> Result<()> {
        let report = json!({"capture": {"events": 1}, "findings": findings});
        let figures =
            json!({"culprit": "main.f", "victim_median_ms": 20.0, "victim_ms": [20.0, 20.0, 20.0]});
        CORE.iter()
            .find(|case| case.command == command)
            .unwrap()
            .judge(&Observation { report, figures })
    }

    fn problem(kind: &str) -> Value {
        json!({"kind": kind, "severity": "problem", "episodes": 3,
               "delay_ns": {"median": 24_000_000}, "culprit": {"function": "main.f"}})
    }

    #[test]
    fn any_wrong_part_fails_a_finding() {
        assert!(judged("cgo_p_held", json!([problem("p_held_in_cgo")])).is_ok());
        for (field, wrong) in [
            ("kind", json!("p_shortage")),
            ("severity", json!("note")),
            ("episodes", json!(6)),
            ("episodes", json!(1)),
            ("delay_ns", json!({"median": 26_000_000})),
            ("culprit", json!({"function": "main.g"})),
        ] {
            let mut finding = problem("p_held_in_cgo");
            finding[field] = wrong;
            assert!(judged("cgo_p_held", json!([finding])).is_err(), "{field}");
        }
    }

    #[test]
    fn echoes_and_false_alarms_fail() {
        assert!(judged("cfs_throttle", json!([problem("cpu_throttled")])).is_ok());
        assert!(
            judged("cfs_throttle", json!([problem("cpu_throttled"), problem("p_held_in_cgo")]))
                .is_err()
        );
        assert!(judged("ok_long_cgo", json!([])).is_ok());
        assert!(judged("ok_long_cgo", json!([problem("p_held_in_cgo")])).is_err());
    }
}
