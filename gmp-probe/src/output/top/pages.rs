//! The pages that cover the main screen: help, goroutines, a finding and a thread.

use super::{
    cursor::Cursor,
    findings, glyphs,
    glyphs::HEADING,
    panes::{position, rule},
    view::Page,
};
use crate::{
    output::text::Part,
    plural::counted,
    report::Finding,
    views::live::{
        scene::{Scene, ThreadRow},
        strip::{CELL, Look},
    },
};
use ratatui::{
    Frame,
    layout::Rect,
    style::Stylize,
    text::{Line, Span, Text},
};

const LABEL_WIDTH: usize = 9;
const GROUPS_LISTED: usize = 500;

const KEYS: [(&str, &str); 10] = [
    ("↑ ↓ Tab", "move within and between findings, Ps and threads; PgUp PgDn Home End"),
    ("Enter", "open a finding's worst stall, or the stack of a thread or P's holder"),
    ("/ \\ F4", "filter the threads by id, role, state or function; Esc clears"),
    ("> < F6", "sort the threads by the next or the previous column"),
    ("P N M I", "sort by CPU, by tid, by M; invert the order"),
    ("Z Space", "pause the screen; the capture goes on"),
    ("g", "goroutines, by state and function"),
    ("s", "save the last seconds as a recording, for `gmp-probe report`"),
    ("? h F1", "this help"),
    ("q F10", "quit"),
];

pub fn draw(frame: &mut Frame, area: Rect, page: &Page, cursor: &mut Cursor, scene: &Scene) {
    let width = usize::from(area.width);
    let (title, mut lines) = match page {
        Page::Help => ("Help".into(), help()),
        Page::Goroutines => goroutines(scene),
        Page::Finding(found) => (found.kind.to_string(), finding(found, scene, width)),
        Page::Thread(row) => thread(row, width),
    };
    let shown = cursor.scrolled(lines.len(), area.height.saturating_sub(1));
    let mut text = Text::from(rule(title, position(&shown, lines.len()), area.width));
    text.extend(lines.drain(shown));
    frame.render_widget(text, area);
}

fn help() -> Vec<Line<'static>> {
    let key = |(keys, action)| {
        Line::from(vec![format!("{keys:<LABEL_WIDTH$}").cyan(), Span::raw(action)])
    };
    let mut lines = Vec::from(KEYS.map(key));
    lines.extend([
        Line::default(),
        format!("A strip has a character for every {CELL}. A bar's height is the time running,")
            .into(),
        "and a letter takes its place even if the state lasted only part of the time.".into(),
    ]);
    lines.extend(Look::ALL[1..].chunks(4).map(|looks| glyphs::legend(looks.iter().copied())));
    lines
}

fn goroutines(scene: &Scene) -> (String, Vec<Line<'static>>) {
    let Some(census) = &scene.census else {
        return ("Goroutines".into(), vec!["They have not been counted yet.".into()]);
    };
    let row =
        |count: &str, state: &str, place: &str| format!("{count:>8}  {state:<20.20}  {place}");
    let groups = census.goroutines.groups.iter().take(GROUPS_LISTED).map(|group| {
        let likeness = &group.likeness;
        let state = likeness.wait_reason.as_deref().unwrap_or(likeness.state.name());
        let function = likeness.function.as_deref().unwrap_or("-");
        let creator = group.created_by.first().map(|it| format!("  from {}", it.frame));
        let known = row(&group.count.to_string(), state, function);
        Line::from(vec![known.into(), creator.unwrap_or_default().dark_gray()])
    });
    let headings = Line::styled(row("COUNT", "STATE", "FUNCTION"), HEADING);
    let (total, age) = (census.goroutines.total, scene.census_age.as_secs_f64());
    (
        format!("{}, {age:.0} s ago", counted(total, "goroutine")),
        [headings].into_iter().chain(groups).collect(),
    )
}

fn finding(found: &Finding, scene: &Scene, width: usize) -> Vec<Line<'static>> {
    let summary = format!("  {}", found.summary).bold();
    let heading = Line::from(vec![glyphs::severity(found.severity), summary]);
    let parts = scene.capture.as_ref().map_or_default(|capture| findings::parts(found, capture));
    [heading].into_iter().chain(labelled(&parts, width)).collect()
}

fn thread(row: &ThreadRow, width: usize) -> (String, Vec<Line<'static>>) {
    let m = row.m.map(|m| format!("{m}, ")).unwrap_or_default();
    let mut parts = vec![("State", vec![format!("{} for {}", row.doing, row.age)])];
    match &row.stack {
        Some((stack, age)) => {
            let age = age.map(|age| format!("last seen {age} ago; it may have moved on"));
            parts.extend([findings::stack(stack.frames()), ("", Vec::from_iter(age))]);
        }
        None => parts.push(("Stack", vec!["none was captured; `gmp-probe dump` reads it".into()])),
    }
    (format!("{m}tid {}, {}", row.tid, row.role), labelled(&parts, width))
}

fn labelled(parts: &[Part], width: usize) -> Vec<Line<'static>> {
    let options = textwrap::Options::new(width.saturating_sub(LABEL_WIDTH))
        .subsequent_indent("  ")
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let mut lines = Vec::new();
    for (label, paragraphs) in parts {
        let wrapped = paragraphs.iter().flat_map(|paragraph| textwrap::wrap(paragraph, &options));
        lines.extend(wrapped.enumerate().map(|(index, line)| {
            let label = if index == 0 { label } else { "" };
            Line::from(vec![format!("{label:<LABEL_WIDTH$}").cyan(), line.into_owned().into()])
        }));
    }
    lines
}
