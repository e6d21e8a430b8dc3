//! Holds a report against what the program measured itself.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::case::{Case, Culprit, Delay, Expected, Victim};
use crate::harness::{Observation, items, median, millis, number, problems};

/// gmp-probe's default. Every stall of twice this length must be caught.
const THRESHOLD_MS: f64 = 5.0;
/// Of the time. It is twice the share from which gmp-probe speaks of a problem.
const SURELY_A_PROBLEM: f64 = 0.04;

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
    if let Some(problem) = problems(&seen.report)?.first() {
        bail!("false alarm: {}", problem["kind"]);
    }
    ensure!(seen.report["verdict"] == "ok", "no all-clear: {}", seen.report["remarks"]);
    Ok(())
}

impl Expected {
    /// The most harmful finding of the expected kind.
    pub fn find<'a>(&self, seen: &'a Observation) -> Result<&'a Value> {
        let finding =
            items(&seen.report["findings"])?.iter().find(|finding| finding["kind"] == self.kind);
        finding.with_context(|| format!("missed {}", self.kind))
    }

    /// Whether the program's own waits of at least so many milliseconds add up to little.
    fn is_slight(&self, seen: &Observation, least: f64) -> Result<bool> {
        let long =
            items(&seen.figures["victim_ms"])?.iter().flat_map(number).filter(|ms| *ms >= least);
        Ok(matches!(self.delay, Delay::Median | Delay::EachEpisode)
            && long.sum::<f64>()
                < millis(&seen.report["capture"]["duration_ns"])? * SURELY_A_PROBLEM)
    }

    /// At level `sampled`, the report says from what length it is sure. Who wakes threads is seen
    /// only by the odd tick, so `wake_churn`, which is only ever a note, takes a long capture.
    fn may_be_missed(&self, seen: &Observation) -> Result<bool> {
        let capture = &seen.report["capture"];
        Ok(capture["cost"]["level"] == "sampled"
            && (self.kind == "wake_churn"
                || self.is_slight(seen, millis(&capture["coverage"]["sure_from_ns"])?)?))
    }

    fn judge(&self, seen: &Observation) -> Result<()> {
        if self.may_be_missed(seen)? && problems(&seen.report)?.is_empty() {
            return Ok(());
        }
        let finding = self.find(seen)?;
        if self.first {
            ensure!(
                *finding == seen.report["findings"][0],
                "{} is not the first finding",
                self.kind
            );
            let is_slight = self.is_slight(seen, 2.0 * THRESHOLD_MS)?;
            ensure!(finding["severity"] == "problem" || is_slight, "{} is only a note", self.kind);
        }
        let is_real = |problem: &Value| {
            problem == finding || self.also.iter().any(|&kind| problem["kind"] == kind)
        };
        if let Some(other) = problems(&seen.report)?.into_iter().find(|it| !is_real(it)) {
            bail!("false alarm: {} too", other["kind"]);
        }
        self.culprit.judge(&finding["culprit"], &seen.figures)?;
        if seen.report["capture"]["cost"]["level"] == "sampled" {
            // That level promises the kind and the culprit. `--recall` has its share of the stalls.
            return Ok(());
        }
        self.victim.judge(&finding["waiting"])?;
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
            Self::Nobody => culprit.is_null(),
        };
        ensure!(right, "wrong culprit");
        Ok(())
    }
}

impl Victim {
    fn judge(self, waiting: &Value) -> Result<()> {
        let function = waiting["function"].as_str();
        let right = match self {
            Self::In(starts) => {
                starts.iter().any(|start| function.is_some_and(|it| it.starts_with(start)))
            }
            Self::Bare(work) => waiting["work"] == work && function.is_none(),
            Self::Anybody => true,
            Self::Nobody => waiting.is_null(),
        };
        ensure!(right, "wrong victim: {waiting}");
        Ok(())
    }
}

impl Delay {
    fn judge(self, finding: &Value, seen: &Observation) -> Result<()> {
        let (median, episodes) =
            (millis(&finding["delay_ns"]["median"])?, number(&finding["episodes"])?);
        let own =
            || items(&seen.figures["victim_ms"])?.iter().map(number).collect::<Result<Vec<_>>>();
        match self {
            Self::Occurrences(factor) => {
                within(factor, episodes, number(&seen.figures["occurrences"])?)
            }
            Self::Unlike => Ok(()),
            Self::Total => within(2.0, millis(&finding["delay_ns"]["total"])?, own()?.iter().sum()),
            Self::Endless => {
                let length = millis(&seen.report["capture"]["duration_ns"])?;
                ensure!(
                    episodes == 1.0 && agree(median, length),
                    "not one stall of {length:.0} ms"
                );
                Ok(())
            }
            Self::Median => judge_median(median, &own()?),
            Self::EachEpisode => {
                let own = own()?;
                let long = own.iter().filter(|ms| **ms >= 2.0 * THRESHOLD_MS).count();
                // On a shared machine, the odd episode really is the kernel's doing.
                let (least, most) = (long - long.div_ceil(10), own.len() + 1);
                ensure!(
                    (least..=most).contains(&(episodes as usize)),
                    "{episodes} episodes, against {least} to {most}"
                );
                judge_median(median, &own)
            }
        }
    }
}

fn within(factor: f64, measured: f64, truth: f64) -> Result<()> {
    ensure!(
        (truth / factor..=truth * factor).contains(&measured),
        "{measured:.0}, against {truth:.0}"
    );
    Ok(())
}

/// The truth is the median of the program's episodes that reach the threshold. Those under twice
/// the threshold may be missed, so it can be as high as the median without them.
fn judge_median(reported: f64, own: &[f64]) -> Result<()> {
    let median_from = |least| median(own.iter().copied().filter(|ms| *ms >= least));
    let low = median_from(THRESHOLD_MS).context("the program had no stall")?;
    let truth = reported.clamp(low, median_from(2.0 * THRESHOLD_MS).unwrap_or(low));
    ensure!(agree(reported, truth), "a median delay of {reported:.1} ms, against {truth:.1} ms");
    Ok(())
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
        let report = json!({"verdict": "ok", "capture": {"events": 1, "duration_ns": 500_000_000}, "findings": findings});
        let figures =
            json!({"culprit": "main.f", "victim_median_ms": 20.0, "victim_ms": [20.0, 20.0, 20.0]});
        CORE.iter()
            .find(|case| case.command == command)
            .unwrap()
            .judge(&Observation { report, figures })
    }

    fn problem(kind: &str) -> Value {
        json!({"kind": kind, "severity": "problem", "episodes": 3,
               "delay_ns": {"median": 24_000_000}, "culprit": {"function": "main.f"},
               "waiting": {"work": "goroutine", "function": "main.victimHandler"}})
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
            ("waiting", json!({"work": "goroutine", "function": "main.innocent"})),
        ] {
            let mut finding = problem("p_held_in_cgo");
            finding[field] = wrong;
            assert!(judged("cgo_p_held", json!([finding])).is_err(), "{field}");
        }
    }

    #[test]
    fn echoes_and_false_alarms_fail() {
        assert!(
            judged("cgo_p_held", json!([problem("p_held_in_cgo"), problem("p_shortage")])).is_err()
        );
        assert!(judged("ok_long_cgo", json!([])).is_ok());
        assert!(judged("ok_long_cgo", json!([problem("p_held_in_cgo")])).is_err());
    }
}
