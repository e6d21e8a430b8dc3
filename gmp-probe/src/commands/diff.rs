//! `gmp-probe diff`: whether a change has helped.

use super::{
    destination::{Destination, unless_reader_left},
    print::TextOrJson,
    report::{read, unreadable},
    results,
    status::Status,
    usage::Usage,
};
use crate::{
    diagnose::Diagnosis,
    diff::Comparison,
    event::Criteria,
    output,
    pipeline::Pipeline,
    recording::{Reader, Window},
    report::{Report, Verdict},
};
use anyhow::{Context, Result, ensure};
use std::{
    io::{Read, Write},
    path::{Path, PathBuf},
};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
}

#[derive(clap::Args)]
pub struct Args {
    /// A recording from before the change, made with --record
    before: PathBuf,

    /// A recording from after it
    after: PathBuf,

    /// The comparison's form [default: text, or as --output ends: .json, .html]
    #[arg(short, long, value_enum, ignore_case = true)]
    format: Option<Format>,

    /// Write it to this file, not to stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Exit with status 3 if a problem is new or worse
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args) -> Result<Status> {
    ensure!(
        args.before != Path::new("-") || args.after != Path::new("-"),
        Usage("only one of the recordings can come from stdin")
    );
    let file = args.output.as_deref().filter(|path| *path != "-");
    let format = args.format.unwrap_or(match file.and_then(results::Format::suggested_by) {
        Some(results::Format::Json) => Format::Json,
        Some(results::Format::Html) => Format::Html,
        _ => Format::Text,
    });
    let (before, after) = (read(&args.before)?, read(&args.after)?);
    let mut out = Destination::open(file, format != Format::Html)?;
    // Both are judged alike, by what both can show.
    let criteria = Criteria {
        threshold: before.criteria().threshold.max(after.criteria().threshold),
        trigger: None,
    };
    let comparison = Comparison::of(
        &diagnose(before, &args.before, criteria)?,
        &diagnose(after, &args.after, criteria)?,
    );
    unless_reader_left(match format {
        Format::Text => TextOrJson::Text
            .write(&comparison, &mut out, |out| output::diff::write(&comparison, out)),
        Format::Json => TextOrJson::Json.write(&comparison, &mut out, |_| Ok(())),
        Format::Html => output::diff::html::write(&comparison, &mut out)
            .and_then(|()| out.flush())
            .map_err(Into::into),
    })?;
    let is_blind =
        args.check && comparison.after.verdict == Verdict::Unsure && !comparison.has_regression();
    ensure!(
        !is_blind,
        "{} saw too little for a verdict; record it again, for longer",
        args.after.display()
    );
    Ok(Status::of_check(args.check && comparison.has_regression()))
}

fn diagnose(reader: Reader<Box<dyn Read>>, path: &Path, criteria: Criteria) -> Result<Report> {
    let mut pipeline = Pipeline::new(criteria.threshold, Diagnosis::new(criteria));
    let replayed = reader
        .replay(Window::default(), |event| pipeline.apply(event))
        .with_context(|| unreadable(path))?;
    if let Some(length) = replayed.cut_short {
        log::warn!("{} is cut short after {length}", path.display());
    }
    let report = pipeline.parts().and_then(|(model, diagnosis)| diagnosis.report(model));
    report
        .with_context(|| format!("{} holds no Go program at work; record it again", path.display()))
}
