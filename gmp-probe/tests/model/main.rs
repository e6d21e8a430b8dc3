//! The model on constructed event streams. It needs no root and no Go.

mod coverage;
mod screens;
mod script;
mod timelines;
mod verdicts;
