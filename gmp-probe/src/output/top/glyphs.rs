//! Characters and colours. No two states share a character, so colour is never needed.

use crate::{
    report::Severity,
    views::live::strip::{Look, Mark},
};
use ratatui::{
    style::{Color, Style, Stylize},
    text::{Line, Span},
};

pub const HEADING: Style = Style::new().fg(Color::Cyan).bold();
pub const SELECTED: Style = Style::new().reversed();
const BARS: [&str; 8] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

pub fn bar(share: f64) -> &'static str {
    BARS[((share * BARS.len() as f64) as usize).min(BARS.len() - 1)]
}

pub fn mark(mark: Mark) -> Span<'static> {
    match mark.look {
        Look::Absent => " ".into(),
        Look::Idle => "·".dark_gray(),
        Look::Running => bar(f64::from(mark.busy) / 100.0).green(),
        Look::Cgo => "C".magenta().bold(),
        Look::Syscall => "s".blue(),
        Look::RawSyscall => "R".magenta().bold(),
        Look::PageFault => "F".magenta().bold(),
        Look::RuntimeLock => "L".yellow().bold(),
        Look::NoCpu => "w".yellow().bold(),
        Look::NoP => "p".yellow(),
        Look::Stopped => "=".red().bold(),
        Look::Netpoll => "-".cyan(),
        Look::Unknown => "?".dark_gray(),
    }
}

/// The last `width` of `cells`, so that the newest is at the right edge.
pub fn strip<T: Copy>(
    cells: &[T],
    width: usize,
    glyph: impl Fn(T) -> Span<'static>,
) -> impl Iterator<Item = Span<'static>> {
    let shown = &cells[cells.len().saturating_sub(width)..];
    let margin = Span::raw(" ".repeat(width - shown.len()));
    [margin].into_iter().chain(shown.iter().copied().map(glyph))
}

pub fn legend(looks: impl IntoIterator<Item = Look>) -> Line<'static> {
    let entry = |look: Look| [mark(Mark::all(look)), format!(" {look}  ").into()];
    looks.into_iter().flat_map(entry).collect()
}

pub fn severity(severity: Severity) -> Span<'static> {
    match severity {
        Severity::Problem => "PROBLEM".red().bold(),
        Severity::Note => "NOTE   ".yellow().bold(),
    }
}

/// Pairs of a key and what it does.
pub fn keys(keys: &[(&'static str, &'static str)]) -> Line<'static> {
    let entry =
        |&(key, action): &(&'static str, _)| [key.cyan().bold(), format!(" {action}  ").into()];
    keys.iter().flat_map(entry).collect()
}

/// In at most five characters.
pub fn count(value: f64) -> String {
    match value {
        ..9_999.5 => format!("{value:.0}"),
        ..999_500.0 => format!("{:.0}k", value / 1e3),
        _ => format!("{:.1}M", value / 1e6),
    }
}
