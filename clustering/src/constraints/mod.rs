//! The answers as must-link and cannot-link constraints: what they imply, and whether they fit their texts.

pub mod answers;
pub mod chance;
pub mod constrained_points;
pub mod cross_checks;
pub mod implied;
pub mod outliers;
pub mod relatedness;
pub(crate) mod sampling;
pub(crate) mod votes;
