//! What all text output has in common. anstream drops the colours where they are not wanted.

use anstyle::{AnsiColor, Style};
use comfy_table::{Table, presets};
use std::{fmt::Display, io};

pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const HEADING: Style = Style::new().bold();

/// Aligned columns without borders, so that the text survives pasting.
pub fn table<const N: usize>(
    out: &mut impl io::Write,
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
