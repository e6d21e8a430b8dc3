//! What capturing costs, and how much can be afforded.

pub mod accounts;
pub mod governor;
pub mod levers;
