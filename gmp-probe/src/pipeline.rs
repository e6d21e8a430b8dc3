//! The one path from a process's events to those who judge, count or draw them.

use crate::{
    event::{Event, What},
    model::{Model, Observer},
};
use gmp_probe_common::time::Nanos;

/// A watch, a replay, `top` and `serve` differ only in the observer. A tuple of observers is one too.
pub struct Pipeline<O> {
    threshold: Nanos,
    model: Option<Model>,
    pub observer: O,
}

impl<O: Observer> Pipeline<O> {
    /// Waits shorter than `threshold` are not stalls.
    pub fn new(threshold: Nanos, observer: O) -> Self {
        Self { threshold, model: None, observer }
    }

    #[inline]
    pub fn apply(&mut self, event: &Event) {
        if let (What::Start(host), None) = (&event.what, &self.model) {
            self.model = Some(Model::new(*host.clone(), event.at, self.threshold));
        }
        if let Some(model) = &mut self.model {
            model.apply(event, &mut self.observer);
            self.observer.event(event, model);
        }
    }

    /// None until the `Start` event.
    pub fn model(&self) -> Option<&Model> {
        self.model.as_ref()
    }

    /// The model, together with the observer to ask about it.
    pub fn parts(&mut self) -> Option<(&Model, &mut O)> {
        Some((self.model.as_ref()?, &mut self.observer))
    }
}
