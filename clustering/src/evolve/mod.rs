//! Follows a model's topics through an update, and finds new ones.

pub mod alignment;
pub mod initial_model;
pub mod next_model;
pub mod plan;
pub mod training_run;
pub mod update;

mod label_sets;
mod levels;
mod replay;
