//! The one path from events to each output format, for live runs and recordings alike.

use super::{
    destination::{Destination, unless_reader_left},
    print::TextOrJson,
    status::Status,
    usage::Usage,
};
use crate::{
    diagnose::Diagnosis,
    event::{Criteria, Event},
    model::{Model, Observer, forward},
    os::Spool,
    output::{html, perfetto, pprof, stream::EventStream, text},
    pipeline::Pipeline,
    recording::EXTENSION,
    report::Report,
    views::{profile::Profile, timeline::Timeline},
};
use anyhow::{Context, Result, ensure};
use std::{
    io::Write,
    path::{Path, PathBuf},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// The verdict, on one screen
    Text,
    /// The same for scripts
    Json,
    /// One offline page with a zoomable timeline
    Html,
    /// A trace for ui.perfetto.dev
    Perfetto,
    /// Delay and sleep time by stack, for `go tool pprof`
    Pprof,
}

impl Format {
    pub fn suggested_by(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.to_lowercase();
        match name.rsplit_once('.')?.1 {
            "json" | "jsonl" => Some(Self::Json),
            "html" | "htm" => Some(Self::Html),
            "pftrace" | "perfetto" | "perfetto-trace" => Some(Self::Perfetto),
            "pprof" | "prof" => Some(Self::Pprof),
            _ => name.ends_with(".pb.gz").then_some(Self::Pprof),
        }
    }

    fn is_plain_text(self) -> bool {
        matches!(self, Self::Text | Self::Json)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// The report's form [default: text, or as --output ends: .json, .html, .pftrace, .pprof]
    #[arg(short, long, value_enum, ignore_case = true)]
    format: Option<Format>,

    /// Write the report to this file, not to stdout
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    path: Option<PathBuf>,

    /// In the text, tell every finding in full, and add the scheduler's tables
    #[arg(long)]
    details: bool,

    /// Stream every sleep and wake before the report; JSON Lines with --format json
    #[arg(long)]
    pub events: bool,

    /// Exit with status 3 if there is a problem
    #[arg(long)]
    check: bool,
}

impl Output {
    pub fn file(&self) -> Option<&Path> {
        self.path.as_deref().filter(|path| *path != "-" && *path != "/dev/stdout")
    }

    fn format(&self) -> Format {
        self.format.or_else(|| Format::suggested_by(self.file()?)).unwrap_or(Format::Text)
    }

    /// Whether a program's own output on stdout would do the results no harm.
    pub fn can_share_stdout(&self) -> bool {
        self.file().is_some() || self.format() == Format::Text
    }
}

/// Streamed lines are passed on in pieces of about this size, and after each drain.
const STREAM_BATCH_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// It cannot wait for a reader.
    Live,
    Recording,
}

/// The diagnosis, and what the format needs beyond that.
struct Views {
    diagnosis: Diagnosis,
    stream: Option<EventStream>,
    timeline: Option<Timeline>,
    profile: Option<Profile>,
    details: bool,
}

impl Observer for Views {
    forward!(|it| Some(&mut it.diagnosis), &mut it.stream, &mut it.timeline, &mut it.profile);
}

pub struct Results {
    pipeline: Pipeline<Views>,
    format: Format,
    source: Source,
    out: Spool<Destination>,
    has_file: bool,
    check: bool,
}

impl Results {
    pub fn open(output: &Output, criteria: Criteria, source: Source) -> Result<Self> {
        let format = output.format();
        ensure!(
            format.is_plain_text() || !output.events,
            Usage(
                "--events is text or JSON; leave it out, or add --record and report on that twice"
            )
        );
        let names_a_recording =
            output.file().is_some_and(|it| it.to_string_lossy().ends_with(EXTENSION));
        ensure!(
            output.format.is_some() || !names_a_recording,
            Usage("--output takes a report; --record makes a recording")
        );
        let views = Views {
            diagnosis: Diagnosis::new(criteria),
            stream: output.events.then(|| EventStream::new(format == Format::Json)),
            timeline: matches!(format, Format::Html | Format::Perfetto).then(Timeline::default),
            profile: (format == Format::Pprof).then(Profile::default),
            details: output.details,
        };
        Ok(Self {
            pipeline: Pipeline::new(criteria.threshold, views),
            format,
            source,
            out: Spool::start(Destination::open(output.file(), format.is_plain_text())?)?,
            has_file: output.file().is_some(),
            check: output.check,
        })
    }

    pub fn model(&self) -> Option<&Model> {
        self.pipeline.model()
    }

    #[inline]
    pub fn apply(&mut self, event: &Event) {
        self.pipeline.apply(event);
        if self
            .pipeline
            .observer
            .stream
            .as_ref()
            .is_some_and(|it| it.lines.len() >= STREAM_BATCH_BYTES)
        {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        let stream = &mut self.pipeline.observer.stream;
        stream.take_if(|_| self.out.has_failed());
        if let Some(EventStream { lines, .. }) = stream.as_mut().filter(|it| !it.lines.is_empty()) {
            match self.source {
                Source::Live => self.out.offer(lines),
                Source::Recording => self.out.send(lines),
            }
        }
    }

    /// Whether further events could still change what is written, or the exit status.
    pub fn are_wanted(&self) -> bool {
        self.check || self.has_file || !self.out.has_failed()
    }

    /// Writes the report. The `caveats` about the events are told on stderr, and join the remarks.
    pub fn finish(mut self, mut caveats: Vec<String>) -> Result<Status> {
        let (model, views) = self.pipeline.parts().context("the capture did not start")?;
        let mut report = views.diagnosis.report(model).with_context(|| {
            format!(
                "pid {} exited before it could be watched, so there is no verdict",
                model.host().pid
            )
        })?;
        caveats.extend(views.timeline.iter().flat_map(|timeline| timeline.caveats(model)));
        caveats.iter().for_each(|caveat| log::warn!("{caveat}"));
        report.remarks.extend(caveats);
        let out = self.out.finish().map_err(Into::into);
        let written = out.and_then(|mut out| views.write(self.format, &report, model, &mut out));
        if written.is_err() && self.has_file {
            // A capture cannot be repeated, so its verdict must go somewhere.
            TextOrJson::Text.print(&report, |out| text::write(&report, out))?;
        }
        unless_reader_left(written)?;
        let status = Status::of_report(&report, self.check);
        if status == Status::Failed {
            log::warn!("too little was seen for a verdict; the report's remarks say why");
        }
        Ok(status)
    }
}

impl Views {
    fn write(
        &mut self,
        format: Format,
        report: &Report,
        model: &Model,
        out: &mut Destination,
    ) -> Result<()> {
        match self {
            Self { stream: Some(stream), .. } => {
                stream.add_report(report);
                out.write_all(&stream.lines)?;
            }
            Self { timeline: Some(timeline), .. } if format == Format::Html => {
                html::write(report, model, timeline, out)?
            }
            Self { timeline: Some(timeline), .. } => perfetto::write(model, timeline, out)?,
            Self { profile: Some(profile), .. } => pprof::write(profile, model, out)?,
            _ if format == Format::Json => TextOrJson::Json.write(report, out, |_| Ok(()))?,
            _ if self.details => text::write_details(report, out)?,
            _ => text::write(report, out)?,
        }
        Ok(out.flush()?)
    }
}
