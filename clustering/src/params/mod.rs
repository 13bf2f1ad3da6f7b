//! Every tuned constant of this crate, grouped by job, with what it trades off.
//!
//! They are the same for every data set. After changing one, run `bench/accuracy.py` on the validation splits.

pub mod active;
pub mod audit;
pub mod calibration;
pub mod class_list;
pub mod constraints;
pub mod exemplars;
pub mod graph;
pub mod head;
pub mod hierarchy;
pub mod inference;
pub mod kernel;
pub mod kmeans;
pub mod micro_clusters;
pub mod multi_label;
pub mod novelty;
pub mod phrases;
pub mod picks;
pub mod placement;
pub mod prior;
pub mod projection;
pub mod repair;
pub mod sampling;
pub mod trends;
pub mod update;
pub mod words;
