//! Option values that several commands take.

use anyhow::Result;
use serde::Serialize;
use std::{
    io::{self, BufWriter, Write},
    process::ExitCode,
    time::Duration,
};

pub type Stdout = BufWriter<anstream::AutoStream<io::StdoutLock<'static>>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum TextOrJson {
    #[default]
    Text,
    Json,
}

pub fn stdout() -> Stdout {
    BufWriter::new(anstream::stdout().lock())
}

impl TextOrJson {
    pub fn print(
        self,
        value: &impl Serialize,
        text: impl FnOnce(&mut Stdout) -> io::Result<()>,
    ) -> Result<()> {
        self.write(value, &mut stdout(), text)
    }

    pub fn write<W: Write>(
        self,
        value: &impl Serialize,
        out: &mut W,
        text: impl FnOnce(&mut W) -> io::Result<()>,
    ) -> Result<()> {
        match self {
            Self::Text => text(out)?,
            Self::Json => {
                serde_json::to_writer_pretty(&mut *out, value)?;
                writeln!(out)?;
            }
        }
        Ok(out.flush()?)
    }
}

pub fn exit_status(failed_check: bool) -> ExitCode {
    if failed_check { ExitCode::from(3) } else { ExitCode::SUCCESS }
}

/// `500ms`, `2m`, `1h 30m`, or a bare number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let duration = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    duration.filter(|it| !it.is_zero()).ok_or("give a time above zero, such as 500ms, 30s or 2m")
}
