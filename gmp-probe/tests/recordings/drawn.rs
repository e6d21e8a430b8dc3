//! Events laid out on a timeline of a given size.

use crate::support::{CRITERIA, decode, released};
use anyhow::Result;
use gmp_probe::{
    diagnose::Diagnosis, event::Event, model::Model, pipeline::Pipeline, recording::Window,
    report::Report, views::timeline::Timeline,
};
use std::fs;

/// About a third of what the real recording needs.
pub const TIGHT_ROOM: usize = 3000;

pub struct Drawn {
    pipeline: Pipeline<(Diagnosis, Timeline)>,
    /// That the timeline held after any event.
    pub most_items: usize,
}

impl Drawn {
    pub fn new(events: &[Event], timeline: Timeline) -> Self {
        let mut pipeline = Pipeline::new(CRITERIA.threshold, (Diagnosis::new(CRITERIA), timeline));
        let sizes = events.iter().map(|event| {
            pipeline.apply(event);
            pipeline.observer.1.items()
        });
        Self { most_items: sizes.max().unwrap_or(0), pipeline }
    }

    /// Two seconds of a program whose P is held in C now and then.
    pub fn real(timeline: Timeline) -> Result<Self> {
        let (events, _) = decode(&fs::read(released("v1-real"))?, Window::default())?;
        Ok(Self::new(&events, timeline))
    }

    pub fn timeline(&self) -> &Timeline {
        &self.pipeline.observer.1
    }

    pub fn model(&self) -> &Model {
        self.pipeline.model().expect("the events have a start")
    }

    pub fn report(&self) -> Report {
        self.pipeline.observer.0.report(self.model()).expect("the events have a program")
    }
}
