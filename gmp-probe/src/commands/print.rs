//! A result as text or JSON.

use super::destination::{Destination, unless_reader_left};
use anyhow::Result;
use serde::Serialize;
use std::{io, io::Write};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum TextOrJson {
    #[default]
    Text,
    Json,
}

impl TextOrJson {
    pub fn print(
        self,
        value: &impl Serialize,
        text: impl FnOnce(&mut Destination) -> io::Result<()>,
    ) -> Result<()> {
        unless_reader_left(self.write(value, &mut Destination::stdout()?, text))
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
