//! Active learning: which questions to ask next, and when to stop.

pub mod stability;
pub mod strategy;

mod pairs;
mod picks;
mod queue;
mod synonyms;
