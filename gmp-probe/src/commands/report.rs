//! `gmp-probe report`: the results of a recorded capture.

use super::{
    options::{parse_duration, parse_threshold},
    results::{Output, Results, Source},
    status::Status,
    usage::Usage,
};
use crate::{
    event::Criteria,
    plural::counted,
    recording::{ReadError, Reader, Replayed, Window},
};
use anyhow::{Context, Result, anyhow, ensure};
use gmp_probe_common::time::Nanos;
use jiff::{
    civil::Time,
    tz::{Offset, TimeZone},
};
use std::{
    fs::File,
    io,
    io::Read,
    path::{Path, PathBuf},
};

const DAY: Nanos = Nanos::from_secs(24 * 60 * 60);
/// A time of day up to this long before the start means the start, and likewise after the end.
const NEARBY: Nanos = Nanos::from_secs(10 * 60);

#[derive(clap::Args)]
pub struct Args {
    /// A recording, from --record; - for stdin
    file: PathBuf,

    /// Start here: a time into the recording, such as 2.5s, or a time of day, local or in UTC, such as 03:07:19
    #[arg(long, value_name = "TIME", value_parser = parse_mark)]
    from: Option<Mark>,

    /// End here, in the same terms
    #[arg(long, value_name = "TIME", value_parser = parse_mark)]
    to: Option<Mark>,

    /// The smallest delay worth reporting [default: as recorded]
    #[arg(short, long, value_name = "TIME", value_parser = parse_threshold)]
    threshold: Option<Nanos>,

    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mark {
    SinceStart(Nanos),
    SinceMidnight(Nanos),
}

impl Mark {
    /// For a recording that started at `unix_time`, where local time is `zone` ahead of UTC. A time
    /// of day is taken for whichever of the two comes sooner in it.
    fn since_start(self, unix_time: Nanos, zone: Offset) -> Nanos {
        let time = match self {
            Self::SinceStart(offset) => return offset,
            Self::SinceMidnight(time) => time,
        };
        let since = |zone: Offset| {
            let start = unix_time.0.wrapping_add_signed(i64::from(zone.seconds()) * 1_000_000_000);
            let offset = Nanos((time.0 + DAY.0 - start % DAY.0) % DAY.0);
            if offset > DAY - NEARBY { Nanos::ZERO } else { offset }
        };
        since(Offset::UTC).min(since(zone))
    }
}

fn parse_mark(text: &str) -> Result<Mark, &'static str> {
    let text = text.trim();
    let mark = if text.contains(':') {
        // "3:07:19" lacks a zero.
        let padding = if text.find(':') == Some(1) { "0" } else { "" };
        let time =
            format!("{padding}{}", text.trim_end_matches("UTC").trim_end_matches([' ', 'Z']))
                .parse::<Time>()
                .ok();
        time.map(|time| Mark::SinceMidnight(time.duration_since(Time::MIN).unsigned_abs().into()))
    } else if text.trim_end_matches(char::is_alphabetic).trim().parse() == Ok(0.0) {
        Some(Mark::SinceStart(Nanos::ZERO))
    } else {
        parse_duration(text).ok().map(|offset| Mark::SinceStart(offset.into()))
    };
    mark.ok_or("give a time into the recording, such as 2.5s, or a time of day, such as 03:07:19")
}

pub fn run(args: Args) -> Result<Status> {
    let (reader, unreadable) = (read(&args.file)?, || unreadable(&args.file));
    let started_at = jiff::Timestamp::from_nanosecond(reader.unix_time().0.into())?;
    let outside = |option, length: Nanos| {
        anyhow!(
            "{option} lies outside the recording: it is {length} long, from {} UTC",
            started_at.strftime("%T")
        )
    };

    let zone = TimeZone::system().to_offset(started_at);
    let [from, to] =
        [args.from, args.to].map(|mark| Some(mark?.since_start(reader.unix_time(), zone)));
    let window = Window { from: from.unwrap_or_default(), to };
    ensure!(
        to.is_none_or(|to| to > window.from),
        Usage(
            "--to must be later than --from and than the start; both count from the recording's start"
        )
    );
    let recorded = reader.criteria();
    let threshold = args.threshold.unwrap_or(recorded.threshold);
    if threshold < recorded.threshold {
        log::warn!(
            "it was sampled for stalls of {}; shorter ones may be missed",
            recorded.threshold
        );
    }

    let mut results =
        Results::open(&args.output, Criteria { threshold, ..recorded }, Source::Recording)?;
    let replayed = match reader.replay(window, |event| results.apply(event)) {
        Err(ReadError::EndsBeforeWindow(length)) => return Err(outside("--from", length)),
        replayed => replayed.with_context(unreadable)?,
    };
    let length = window.from + results.model().map_or(Nanos::ZERO, |model| model.watched().len());
    // Most likely the time in another zone.
    if matches!(args.to, Some(Mark::SinceMidnight(_))) && to > Some(length + NEARBY) {
        return Err(outside("--to", length));
    }
    let Replayed { cut_short, skipped } = replayed;
    let cut_short = cut_short.map(|length| {
        format!("The recording is cut short after {length}, by a crash, a full disk or a capture that still runs.")
    });
    let skipped = (skipped > 0).then(|| {
        format!(
            "The recording holds {} that only a newer gmp-probe can read.",
            counted(skipped, "event")
        )
    });
    results.finish(cut_short.into_iter().chain(skipped).collect())
}

pub(super) fn unreadable(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

pub(super) fn read(path: &Path) -> Result<Reader<Box<dyn Read>>> {
    open(path).and_then(|file| Ok(Reader::open(file)?)).with_context(|| unreadable(path))
}

fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == "-" {
        return Ok(Box::new(io::stdin().lock()));
    }
    Ok(Box::new(File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => {
            anyhow!("{error}; a recording is its owner's alone, so use sudo or chown it")
        }
        _ => anyhow!("{error}; check the name"),
    })?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_is_an_offset_or_a_time_of_day() {
        let a_second_to_midnight = DAY * 20_000 - Nanos::from_secs(1);
        let millis = |text| {
            parse_mark(text).unwrap().since_start(a_second_to_midnight, Offset::constant(2)).0
                / 1_000_000
        };
        assert_eq!(["0", "0s", "2.5", "1m 500ms"].map(millis), [0, 0, 2500, 60_500]);
        assert_eq!(
            ["23:59:59.250", "0:00:02", "00:01 UTC", "23:59"].map(millis),
            [250, 3000, 61_000, 0]
        );
        assert_eq!(millis("02:00:02"), 3000, "local time");
        assert!(["soon", "25:00", "-1s", ""].map(parse_mark).iter().all(Result::is_err));
    }
}
