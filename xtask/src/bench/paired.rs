//! Comparisons that a drifting machine cannot bias.

use std::fmt;

use anyhow::Result;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// Measures every side once a round, starting from the next side each time.
/// The result holds the measurements of each side, by round.
pub fn interleave<S, M>(
    rounds: u32,
    sides: &[S],
    mut measure: impl FnMut(&S) -> Result<M>,
) -> Result<Vec<Vec<M>>> {
    let mut results: Vec<_> = sides.iter().map(|_| Vec::new()).collect();
    for round in 0..rounds as usize {
        for side in (0..sides.len()).map(|turn| (round + turn) % sides.len()) {
            results[side].push(measure(&sides[side])?);
        }
    }
    Ok(results)
}

/// A mean, and the half-width of its 95% confidence interval.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub mean: f64,
    pub margin: f64,
}

impl Estimate {
    /// Of `compare(baseline, measured)` in each round; there must be two at least.
    pub fn paired<M>(
        baseline: &[M],
        measured: &[M],
        compare: impl Fn(&M, &M) -> f64,
    ) -> Result<Self> {
        let samples: Vec<_> = baseline.iter().zip(measured).map(|(a, b)| compare(a, b)).collect();
        Self::trimmed(&samples)
    }

    /// Without the highest and the lowest fifth, which an interruption may have spoilt. The
    /// interval is Tukey and McLaughlin's.
    pub fn trimmed(samples: &[f64]) -> Result<Self> {
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        let kept = &sorted[sorted.len() / 5..sorted.len() - sorted.len() / 5];
        let spread = sorted.iter().map(|it| it.clamp(kept[0], kept[kept.len() - 1])).std_dev();
        let t = StudentsT::new(0.0, 1.0, kept.len() as f64 - 1.0)?.inverse_cdf(0.975);
        Ok(Self {
            mean: kept.mean(),
            margin: t * spread * (sorted.len() as f64).sqrt() / kept.len() as f64,
        })
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:+.1} ± {:.1}", self.mean, self.margin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_side_takes_its_turn_at_going_first() -> Result<()> {
        let mut clock = 0..;
        let times = interleave(3, &["a", "b", "c"], |_| Ok(clock.next().unwrap()))?;
        assert_eq!(times, [[0, 5, 7], [1, 3, 8], [2, 4, 6]]);
        Ok(())
    }

    #[test]
    fn pairing_removes_drift() -> Result<()> {
        let estimate = Estimate::paired(&[10.0, 50.0, 90.0], &[11.0, 52.0, 93.0], |a, b| b - a)?;
        assert_eq!(estimate.to_string(), "+2.0 ± 2.5");
        Ok(())
    }
}
