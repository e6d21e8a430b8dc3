//! Where the goroutines that are not idle spend their time.

use crate::{
    event::goroutines::{Doing, Duty},
    model::{
        Model,
        goroutines::{Occupation, classes, site},
    },
    report::{GoroutineCounts, Occupied, TimeSpent},
};

const MAX_ROWS: usize = 100;

/// Largest first.
pub fn time_spent(model: &Model) -> Vec<TimeSpent> {
    let means = model.goroutines().means(model.watched().len());
    let busy = means.iter().filter(|(it, _)| it.duty != Duty::Idle).map(|(it, mean)| (it, *mean));
    // Each client has a port of its own, so writes to them are one row.
    let endpoint = |it: &Occupation| it.endpoint.clone().filter(|_| it.doing != Doing::Transmit);
    let rows = classes(busy, |it| (site(&it.stack), it.doing, endpoint(it)));
    let rows = rows.iter().take(MAX_ROWS).map(|row| TimeSpent {
        frame: site(&row.example.stack).clone(),
        occupied: Occupied::new(row.example.doing, endpoint(row.example)),
        mean_goroutines: row.weight,
    });
    rows.collect()
}

/// None if the goroutines were never sampled.
pub fn counts(model: &Model) -> Option<GoroutineCounts> {
    let goroutines = model.goroutines();
    let means = goroutines.means(model.watched().len());
    let sum = |idle| {
        means
            .iter()
            .filter(|(it, _)| (it.duty == Duty::Idle) == idle)
            .fold(0.0, |sum, (_, mean)| sum + mean)
    };
    (goroutines.samples() > 0).then(|| GoroutineCounts {
        samples: goroutines.samples(),
        share_read: goroutines.share_read(),
        mean_busy: sum(false),
        mean_idle: sum(true),
    })
}
