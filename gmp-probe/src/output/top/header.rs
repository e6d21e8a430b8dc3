//! The top of the screen: the process, its counts and its sparklines.

use super::glyphs;
use crate::{
    plural::counted,
    views::live::scene::{Scene, Trend},
};
use gmp_probe_common::time::Nanos;
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Stylize,
    text::{Line, Span},
};

pub const HEIGHT: u16 = 4;
/// That of a sparkline's label and value.
const CAPTION_WIDTH: usize = 18;

pub fn draw(frame: &mut Frame, area: Rect, scene: &Scene, paused: bool) {
    let [title, counts, upper, lower] = area.layout(&Layout::vertical([Constraint::Length(1); 4]));
    let facts = scene.facts.iter().map(|fact| format!("  {fact}").into());
    let name = [Span::from(scene.name.as_str()).bold()].into_iter().chain(facts);
    let pause = if paused { " PAUSED ".yellow().reversed() } else { "".into() };
    let clock = format!(" {} UTC", scene.clock.strftime("%T"));
    left_and_right(frame, title, name.collect(), Line::from(vec![pause, clock.into()]));

    let lost = (scene.lost_events > 0)
        .then(|| format!(" {} lost", counted(scene.lost_events, "event")).red());
    let cost = scene.cost.map(|share| format!(" cost {:.2}%", share * 100.0).into());
    left_and_right(frame, counts, population(scene), lost.into_iter().chain(cost).collect());

    let halves = Layout::horizontal([Constraint::Fill(1); 2]).spacing(2);
    let ([wakes, queue], [latency, throttled]) = (upper.layout(&halves), lower.layout(&halves));
    let mut spark =
        |area: Rect, label, floor, value: fn(&Trend) -> f64, text: fn(f64) -> String| {
            let values: Vec<_> = scene.trends.iter().map(value).collect();
            frame.render_widget(sparkline(label, &values, floor, text, area.width.into()), area);
        };
    spark(wakes, "wakes/s", 100.0, |it| it.wakes_per_second, glyphs::count);
    spark(queue, "run queue", 4.0, |it| it.run_queue, |length| format!("{length:.1}"));
    spark(
        latency,
        "sched p99",
        1e6,
        |it| it.latency.0 as f64,
        |it| match it as u64 {
            0 => "-".into(),
            nanos => Nanos(nanos).to_string(),
        },
    );
    if scene.has_cpu_limit {
        spark(throttled, "throttled", 1.0, |it| it.throttled, |it| format!("{:.0}%", it * 100.0));
    } else {
        frame.render_widget(Line::from(vec!["throttled".cyan(), "       -".into()]), throttled);
    }
}

fn left_and_right(frame: &mut Frame, area: Rect, left: Line, right: Line) {
    let widths = [Constraint::Fill(1), Constraint::Length(right.width() as u16)];
    let [left_area, right_area] = area.layout(&Layout::horizontal(widths));
    frame.render_widget(left, left_area);
    frame.render_widget(right, right_area);
}

fn population(scene: &Scene) -> Line<'static> {
    let mut line = Line::from(vec!["threads ".cyan(), scene.threads.len().to_string().into()]);
    if let Some(sched) = &scene.scheduler {
        line += Span::from(format!(" ({} idle)", sched.idle_threads));
    }
    if let Some(census) = &scene.census {
        line.extend(["  goroutines ".cyan(), census.goroutines.total.to_string().into()]);
    }
    if let Some(sched) = &scene.scheduler {
        line.extend(["  global queue ".cyan(), sched.global_queue.to_string().into()]);
    }
    line
}

/// It is scaled to the largest value shown, but to no less than `floor`, so that noise stays flat.
fn sparkline(
    label: &'static str,
    values: &[f64],
    floor: f64,
    text: fn(f64) -> String,
    width: usize,
) -> Line<'static> {
    let width = width.saturating_sub(CAPTION_WIDTH);
    let top = values.iter().rev().take(width).copied().fold(floor, f64::max);
    let latest = values.last().map_or("-".into(), |value| text(*value));
    let bar = |value| if value > 0.0 { glyphs::bar(value / top).green() } else { "·".dark_gray() };
    let caption = [format!("{label:<10}").cyan(), format!("{latest:>7} ").into()];
    caption.into_iter().chain(glyphs::strip(values, width, bar)).collect()
}
