//! What all text output has in common. anstream drops the colours where they are not wanted.

use crate::report::Severity;
use anstyle::{AnsiColor, Style};
use comfy_table::{Table, presets};
use std::{
    fmt::Display,
    io::{self, Write},
};

const WIDTH: usize = 100;

pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const HEADING: Style = Style::new().bold();

/// Aligned columns without borders, so that the text survives pasting.
pub fn table<const N: usize>(
    out: &mut impl Write,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(headings).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.lines().enumerate().try_for_each(|(index, line)| {
        let style = if index == 0 { HEADING } else { Style::new() };
        writeln!(out, "{style}{}{style:#}", line.trim_end())
    })
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn severity_label(severity: Severity) -> String {
    match severity {
        Severity::Problem => format!("{BAD}PROBLEM{BAD:#}"),
        Severity::Note => format!("{DOUBTFUL}NOTE   {DOUBTFUL:#}"),
    }
}

/// The first paragraph follows the label, and the rest line up under it.
pub fn labelled(
    out: &mut impl Write,
    label: &str,
    paragraphs: impl IntoIterator<Item = impl Display>,
) -> io::Result<()> {
    let blank = " ".repeat(label.len());
    for (index, paragraph) in paragraphs.into_iter().enumerate() {
        let options = textwrap::Options::new(WIDTH)
            .initial_indent(if index == 0 { label } else { &blank })
            .subsequent_indent(&blank)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        writeln!(out, "{}", textwrap::fill(&paragraph.to_string(), options))?;
    }
    Ok(())
}
