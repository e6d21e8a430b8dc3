//! Where the goroutines' time has moved.

use crate::{
    event::Frame,
    report::{Occupied, Report, TimeSpent},
};
use indexmap::IndexMap;
use serde::Serialize;
use std::sync::Arc;

const MOST_ROWS: usize = 20;
/// A row must have changed by this share of the busier capture's goroutines, and of itself.
const LEAST_SHARE: f64 = 0.005;
const LEAST_OWN_SHARE: f64 = 0.4;
const FEWEST_GOROUTINES: f64 = 0.02;

/// The mean number of goroutines in one function that wait on one kind of thing.
#[derive(Debug, Serialize)]
pub struct Move {
    #[serde(flatten)]
    pub frame: Arc<Frame>,
    #[serde(flatten)]
    pub occupied: Occupied,
    pub before: f64,
    pub after: f64,
}

pub fn between(before: &Report, after: &Report) -> Vec<Move> {
    let (Some(old), Some(new)) = (before.goroutines, after.goroutines) else { return Vec::new() };
    let mut rows = IndexMap::new();
    let sides = [(after, true), (before, false)]
        .map(|(report, is_after)| report.time_spent.iter().map(move |it| (it, is_after)));
    // Lines, ports and temporary paths differ from run to run.
    for (TimeSpent { frame, occupied, mean_goroutines }, is_after) in sides.into_iter().flatten() {
        let blank =
            || Move { frame: frame.clone(), occupied: occupied.clone(), before: 0.0, after: 0.0 };
        let row = rows.entry((frame.named_function(), occupied.waits_on)).or_insert_with(blank);
        *if is_after { &mut row.after } else { &mut row.before } += mean_goroutines;
    }
    let size = |row: &Move| (row.after - row.before).abs();
    let least = FEWEST_GOROUTINES.max(old.mean_busy.max(new.mean_busy) * LEAST_SHARE);
    let is_notable =
        |row: &Move| size(row) >= least.max(row.before.max(row.after) * LEAST_OWN_SHARE);
    let mut moves: Vec<_> = rows.into_values().filter(is_notable).collect();
    moves.sort_by(|a, b| size(b).total_cmp(&size(a)));
    moves.truncate(MOST_ROWS);
    moves
}
