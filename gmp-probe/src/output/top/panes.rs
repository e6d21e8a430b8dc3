//! The main screen: findings, Ps and threads.

use super::{
    findings, glyphs,
    glyphs::{HEADING, SELECTED},
    header, pages,
    view::{Column, Pane, View},
};
use crate::{
    output::style::or_dash,
    report::Finding,
    views::live::{
        FINDINGS_WINDOW,
        scene::{ProcRow, Scene, ThreadRow},
        strip::{CELL, CELLS_KEPT, Look, Mark},
    },
};
use gmp_probe_common::time::Nanos;
use ratatui::{
    Frame,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    style::{Style, Stylize},
    text::{Line, Span, Text},
};
use std::ops::Range;

/// Of the columns of the threads. The Ps' columns line up with them, and so do the strips.
const WIDTHS: [usize; Column::COUNT] = [7, 8, 9, 13, 5, 8];
const TABLE_WIDTH: usize = 51;
/// The findings keep this many lines, so that the rest stays put as they come and go.
const FINDING_LINES: u16 = 3;

impl View {
    pub fn draw(&mut self, frame: &mut Frame) {
        let layout = Layout::vertical([Length(header::HEIGHT), Fill(1), Length(1)]);
        let [top, body, bottom] = frame.area().layout(&layout);
        header::draw(frame, top, &self.scene, self.paused);
        match &mut self.page {
            Some((page, cursor)) => pages::draw(frame, body, page, cursor, &self.scene),
            None => self.draw_panes(frame, body),
        }
        frame.render_widget(self.status(), bottom);
    }

    fn draw_panes(&mut self, frame: &mut Frame, area: Rect) {
        let procs = self.scene.procs.len().min(usize::from(area.height / 4)) as u16;
        let layout = [Length(1 + FINDING_LINES), Length(2 + procs), Fill(1), Length(1)];
        let [findings, procs, threads, legend] = area.layout(&Layout::vertical(layout));
        let cells = usize::from(area.width).saturating_sub(TABLE_WIDTH).min(CELLS_KEPT);
        frame.render_widget(self.findings(findings), findings);
        frame.render_widget(self.procs(procs, cells), procs);
        frame.render_widget(self.threads(threads, cells), threads);
        frame.render_widget(self.legend(threads, cells), legend);
    }

    /// The lines of a pane that fit, each with the style that says whether it is selected.
    fn shown(
        &mut self,
        pane: Pane,
        len: usize,
        height: u16,
    ) -> (Range<usize>, impl Fn(usize) -> Style + use<>) {
        let cursor = &mut self.cursors[pane as usize];
        let shown = cursor.shown(len, height);
        let selected = (self.focus == pane).then_some(cursor.line);
        (shown, move |line| if selected == Some(line) { SELECTED } else { Style::new() })
    }

    fn findings(&mut self, area: Rect) -> Text<'static> {
        let len = self.scene.findings.len();
        let (shown, style) = self.shown(Pane::Findings, len, area.height.saturating_sub(1));
        let window = self.scene.watched.min(FINDINGS_WINDOW).as_secs_f64();
        let title = format!("Findings of the last {window:.0} s");
        let mut text = Text::from(rule(title, position(&shown, len), area.width));
        text.extend(shown.map(|line| finding(&self.scene.findings[line], style(line))));
        if self.scene.is_stopped {
            text.push_line("The process is stopped".red().bold());
        } else if len == 0 && self.scene.unseen > Nanos::ZERO {
            text.push_line(
                format!("Nothing found, but {} could not be seen", self.scene.unseen)
                    .yellow()
                    .bold(),
            );
        // Before the model has had time to judge, silence means nothing.
        } else if len == 0 && self.scene.watched >= CELL {
            text.push_line("No scheduler problem".green().bold());
        }
        text
    }

    fn procs(&mut self, area: Rect, cells: usize) -> Text<'static> {
        let len = self.scene.procs.len();
        let (shown, style) = self.shown(Pane::Procs, len, area.height.saturating_sub(2));
        let headings = columns(["P", "HOLDER", "QUEUE", "STATE", "CPU%", ""]);
        let mut text = Text::from(stall_line(&self.scene, cells));
        text.push_line(vec![Span::styled(headings, HEADING), scale(position(&shown, len), cells)]);
        text.extend(shown.map(|line| proc(&self.scene.procs[line], style(line), cells)));
        text
    }

    fn threads(&mut self, area: Rect, cells: usize) -> Text<'static> {
        let len = self.listed.len();
        let (shown, style) = self.shown(Pane::Threads, len, area.height.saturating_sub(1));
        let arrow = if self.sort.descends() == self.inverted { "▲" } else { "▼" };
        let heading = |column| format!("{column}{}", if column == self.sort { arrow } else { "" });
        let headings = Span::styled(columns(Column::ALL.map(heading)), HEADING);
        let mut text = Text::from(Line::from(vec![headings, scale(position(&shown, len), cells)]));
        let row = |line: usize| &self.scene.threads[self.listed[line]];
        text.extend(shown.map(|line| thread(row(line), style(line), &self.scene, cells)));
        text
    }

    /// Of what is on the screen; the help has all.
    fn legend(&mut self, threads: Rect, cells: usize) -> Line<'static> {
        let (shown, _) =
            self.shown(Pane::Threads, self.listed.len(), threads.height.saturating_sub(1));
        let threads =
            self.listed[shown].iter().map(|&at| marks(&self.scene.threads[at], &self.scene));
        let mut is_used = [false; Look::COUNT];
        for strip in threads.chain(self.scene.procs.iter().map(|p| p.marks.clone())) {
            strip.iter().rev().take(cells).for_each(|mark| is_used[mark.look as usize] = true);
        }
        glyphs::legend(
            Look::ALL.into_iter().filter(|it| is_used[*it as usize] && *it != Look::Absent),
        )
    }

    fn status(&self) -> Line<'_> {
        if self.typing {
            let mut line = glyphs::keys(&[("Enter", "done"), ("Esc", "clear")]);
            line.extend(["Filter: ".bold(), self.filter.as_str().into(), " ".reversed()]);
            return line;
        }
        if let Some(message) = &self.message {
            return message.as_str().yellow().bold().into();
        }
        let pause = ("Z", if self.paused { "resume" } else { "pause" });
        if self.page.is_some() {
            return glyphs::keys(&[("Esc", "back"), ("↑↓", "scroll"), pause, ("s", "save")]);
        }
        if !self.filter.is_empty() {
            let mut line = glyphs::keys(&[("?", "help"), ("Enter", "open"), ("Esc", "clear")]);
            line.extend(["Filter: ".bold(), self.filter.as_str().into()]);
            return line;
        }
        glyphs::keys(&[
            ("?", "help"),
            ("Enter", "open"),
            ("/", "filter"),
            (">", "sort"),
            pause,
            ("g", "goroutines"),
            ("s", "save"),
            ("q", "quit"),
        ])
    }
}

/// Words go to the left of their columns, and the two rates to the right.
fn columns(cells: [impl AsRef<str>; Column::COUNT]) -> String {
    let cell = |((cell, width), column): ((&_, usize), Column)| {
        let (cell, most): (&str, _) = (AsRef::as_ref(cell), width - 1);
        if column.descends() { format!("{cell:>width$}") } else { format!("{cell:<width$.most$}") }
    };
    cells.iter().zip(WIDTHS).zip(Column::ALL).map(cell).chain([" ".into()]).collect()
}

/// Empty if all the lines are shown.
pub(super) fn position(shown: &Range<usize>, len: usize) -> String {
    if shown.len() < len {
        format!(" {}-{} of {len} ", shown.start + 1, shown.end)
    } else {
        String::new()
    }
}

pub(super) fn rule(title: String, note: String, width: u16) -> Line<'static> {
    let title = Span::styled(title + " ", HEADING);
    let width = usize::from(width).saturating_sub(title.width());
    Line::from(vec![title, format!("{note:─>width$}").dark_gray()])
}

/// The time axis above the strips, unless it must say which rows are shown.
fn scale(position: String, cells: usize) -> Span<'static> {
    let start = format!("-{:.0} s ", (CELL * cells as u64).as_secs_f64());
    let end = if position.is_empty() { " now".into() } else { position };
    let width = cells.saturating_sub(start.len());
    format!("{start}{end:─>width$}").dark_gray()
}

fn finding(found: &Finding, style: Style) -> Line<'static> {
    // On a narrow screen, the end is cut off.
    let culprit = findings::culprit(found).map_or_default(|it| it + "  ");
    Line::from(vec![
        glyphs::severity(found.severity),
        " ".into(),
        Span::styled(found.kind.name(), style.bold()),
        Span::styled(format!("  {culprit}{}", findings::harm(found)), style),
    ])
}

fn stall_line(scene: &Scene, cells: usize) -> Line<'static> {
    let worst = scene.stalls.iter().rev().take(cells).copied().max().unwrap_or_default();
    let caption = match worst {
        Nanos::ZERO => format!("none of {} or more", scene.threshold),
        worst => format!("worst {worst}"),
    };
    let top = worst.max(scene.threshold * 4);
    let bar = |stall: Nanos| match stall {
        Nanos::ZERO => "·".dark_gray(),
        stall => glyphs::bar(stall.share_of(top)).red(),
    };
    let (title, width) = ("Stalls ", TABLE_WIDTH - "Stalls  ".len());
    let caption = [Span::styled(title, HEADING), format!("{caption:>width$} ").into()];
    caption.into_iter().chain(glyphs::strip(&scene.stalls, cells, bar)).collect()
}

fn row(text: String, style: Style, marks: &[Mark], cells: usize) -> Line<'static> {
    [Span::styled(text, style)]
        .into_iter()
        .chain(glyphs::strip(marks, cells, glyphs::mark))
        .collect()
}

fn proc(p: &ProcRow, style: Style, cells: usize) -> Line<'static> {
    let text = columns([
        p.id.to_string(),
        or_dash(p.holder),
        p.queue.to_string(),
        p.look.to_string(),
        format!("{:.0}", p.busy * 100.0),
        String::new(),
    ]);
    row(text, style, &p.marks, cells)
}

fn thread(thread: &ThreadRow, style: Style, scene: &Scene, cells: usize) -> Line<'static> {
    let text = columns([
        or_dash(thread.m),
        thread.tid.to_string(),
        thread.role.to_string(),
        thread.doing.into(),
        format!("{:.0}", thread.busy * 100.0),
        glyphs::count(thread.wakes_per_second),
    ]);
    row(text, style, &marks(thread, scene), cells)
}

fn marks(thread: &ThreadRow, scene: &Scene) -> Vec<Mark> {
    let unchanged = || vec![Mark::all(thread.state.into()); scene.stalls.len()];
    thread.marks.clone().unwrap_or_else(unchanged)
}
