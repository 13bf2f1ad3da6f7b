//! Infers the topics, and their number, from the graph and the constraints.

pub mod listed;
pub mod previous;
pub mod topics;

pub(crate) mod aggregate;
pub(crate) mod consensus;
pub(crate) mod granularity;
pub(crate) mod merging;
mod noise;
pub(crate) mod partition;
mod placement;
pub(crate) mod posterior;
pub(crate) mod prior;
pub(crate) mod sample;
pub(crate) mod state;
mod unnamed;
