//! Arrays in, decisions out: topics from answers, and the questions worth asking.

pub mod active;
pub mod classify;
pub mod constraints;
pub mod describe;
pub mod eval;
pub mod evolve;
pub mod features;
pub mod graph;
pub mod hierarchy;
pub mod infer;
pub mod kmeans;
pub mod linalg;
pub mod novelty;
pub mod params;
pub mod repair;
pub mod splitmix;
pub mod words;
