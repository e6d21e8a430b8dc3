//! The goroutines' wall-clock stacks, from which the page builds its flame graph.

use super::stacks::{StackId, Stacks};
use crate::{
    event::goroutines::{Doing, Duty},
    model::goroutines::Occupation,
    report::{Occupied, WaitsOn},
};
use serde::Serialize;
use std::sync::Arc;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Flame {
    stack: StackId,
    waits_on: WaitsOn,
    /// A peer or a file.
    endpoint: Option<Arc<str>>,
    is_idle: bool,
    /// How many goroutines were there on average.
    mean: f64,
}

impl Flame {
    pub fn new<'a>((occupation, mean): &'a (Occupation, f64), stacks: &mut Stacks<'a>) -> Self {
        // Each client has a port of its own, which would only splinter the graph.
        let is_a_client = matches!(occupation.doing, Doing::Transmit | Doing::Listen);
        Self {
            stack: stacks.id(Some(&occupation.stack)),
            waits_on: Occupied::new(occupation.doing, None).waits_on,
            endpoint: occupation.endpoint.clone().filter(|_| !is_a_client),
            is_idle: occupation.duty == Duty::Idle,
            mean: *mean,
        }
    }
}
