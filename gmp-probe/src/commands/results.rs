//! The one path from events to each output format, for live runs and recordings alike.

use super::{
    destination::Destination,
    print::{TextOrJson, exit_status},
    usage::Usage,
};
use crate::{
    diagnose::{Analysis, Criteria},
    event::Event,
    model::Model,
    output::{html, perfetto, pprof::Profile, stream::EventStream, text, timeline::Timeline},
    recording::EXTENSION,
    report::Report,
};
use anyhow::{Context, Result, ensure};
use std::{
    io::{self, Write},
    mem,
    path::{Path, PathBuf},
    process::ExitCode,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// The verdict, then tables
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

/// A format, with what it gathers beyond the report.
enum Form {
    Report(TextOrJson),
    Stream(EventStream),
    Html(Timeline),
    Perfetto(Timeline),
    Pprof(Profile),
}

pub struct Results {
    analysis: Analysis,
    form: Form,
    out: Destination,
    /// The stream's first failure to write.
    streamed: io::Result<()>,
    has_file: bool,
    check: bool,
}

impl Results {
    pub fn open(output: &Output, criteria: Criteria) -> Result<Self> {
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
        let form = match format {
            _ if output.events => Form::Stream(EventStream::new(format == Format::Json)),
            Format::Text => Form::Report(TextOrJson::Text),
            Format::Json => Form::Report(TextOrJson::Json),
            Format::Html => Form::Html(Timeline::default()),
            Format::Perfetto => Form::Perfetto(Timeline::default()),
            Format::Pprof => Form::Pprof(Profile::default()),
        };
        let out = Destination::open(output.file(), format.is_plain_text())?;
        let analysis = Analysis::new(criteria);
        Ok(Self {
            analysis,
            form,
            out,
            streamed: Ok(()),
            has_file: output.file().is_some(),
            check: output.check,
        })
    }

    pub fn model(&self) -> Option<&Model> {
        self.analysis.model()
    }

    #[inline]
    pub fn apply(&mut self, event: &Event) {
        match &mut self.form {
            Form::Report(_) => self.analysis.apply(event, &mut ()),
            Form::Stream(stream) => {
                self.analysis.apply(event, stream);
                if let (Some(model), Ok(())) = (self.analysis.model(), &self.streamed) {
                    self.streamed = stream.write(event, model, &mut self.out);
                }
            }
            Form::Html(timeline) | Form::Perfetto(timeline) => {
                timeline.note(event);
                self.analysis.apply(event, timeline);
            }
            Form::Pprof(profile) => {
                profile.note(event);
                self.analysis.apply(event, profile);
            }
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        mem::replace(&mut self.streamed, Ok(())).and_then(|()| self.out.flush())
    }

    /// Writes the report. A `caveat` about the events is told on stderr, and joins the remarks.
    pub fn finish(mut self, caveat: Option<String>) -> Result<ExitCode> {
        self.flush()?;
        let mut report = self.analysis.report().context("the capture holds no Go program")?;
        let model = self.analysis.model().context("the capture did not start")?;
        let of_drawing = match &self.form {
            Form::Html(timeline) | Form::Perfetto(timeline) => timeline.caveats(model),
            _ => Vec::new(),
        };
        for caveat in caveat.into_iter().chain(of_drawing) {
            log::warn!("{caveat}");
            report.remarks.push(caveat);
        }
        let written = self.form.write(&report, model, &mut self.out);
        if written.is_err() && self.has_file {
            // A capture cannot be repeated, so its verdict must go somewhere.
            TextOrJson::Text.print(&report, |out| text::write(&report, out))?;
        }
        written?;
        Ok(exit_status(self.check && report.has_problem()))
    }
}

impl Form {
    fn write(&self, report: &Report, model: &Model, out: &mut Destination) -> Result<()> {
        match self {
            Self::Report(form) => form.write(report, out, |out| text::write(report, out))?,
            Self::Stream(stream) => stream.write_report(report, out)?,
            Self::Html(timeline) => html::write(report, model, timeline, out)?,
            Self::Perfetto(timeline) => perfetto::write(model, timeline, out)?,
            Self::Pprof(profile) => profile.write(model, out)?,
        }
        Ok(out.flush()?)
    }
}
