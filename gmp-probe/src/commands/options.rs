//! Option values that several commands take.

use gmp_probe_common::time::Nanos;
use std::time::Duration;

/// The poller rounds its timeouts to a millisecond, so less than that is no delay.
const LOWEST_THRESHOLD: Nanos = Nanos::from_millis(1);

/// `500ms`, `2m`, `1h 30m`, or a bare number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let duration = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // It wants a digit before the point.
        Err(_) => humantime::parse_duration(&format!("0{}", text.trim().to_lowercase())).ok(),
    };
    duration.filter(|it| !it.is_zero()).ok_or("give a time above zero, such as 500ms, 30s or 2m")
}

pub fn parse_threshold(text: &str) -> Result<Nanos, &'static str> {
    // Seconds, as for a duration, would silently hide every stall from one who meant milliseconds.
    if text.trim().parse::<f64>().is_ok() {
        return Err("give a unit, as in 5ms");
    }
    let threshold = Nanos::from(parse_duration(text)?);
    if threshold < LOWEST_THRESHOLD {
        Err("give 1ms or more: Go's timers are no finer")
    } else {
        Ok(threshold)
    }
}

pub fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    let percent = percent.filter(|percent| *percent > 0.0 && *percent <= 100.0);
    Ok(percent.ok_or("give a percentage above 0 and up to 100, such as 1% or 0.5%")? / 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_a_percentage_with_or_without_its_sign() {
        assert_eq!(["1%", "1", " 0.5 % "].map(parse_percentage), [Ok(0.01), Ok(0.01), Ok(0.005)]);
        assert!(
            ["0", "-1%", "101%", "nan", "much"].map(parse_percentage).iter().all(Result::is_err)
        );
    }

    #[test]
    fn a_duration_may_be_typed_in_any_usual_way() {
        let half = Ok(Duration::from_millis(500));
        assert_eq!([".5s", "0.5", " 500 MS", ".5"].map(parse_duration), [half; 4]);
        assert!(["s", "", "-1s"].map(parse_duration).iter().all(Result::is_err));
    }

    #[test]
    fn a_threshold_needs_a_unit_and_a_millisecond() {
        assert_eq!(parse_threshold("2.5 ms"), Ok(Nanos::from_micros(2500)));
        assert!(parse_threshold("5").unwrap_err().contains("5ms"));
        assert!(parse_threshold("100us").unwrap_err().contains("1ms"));
    }
}
