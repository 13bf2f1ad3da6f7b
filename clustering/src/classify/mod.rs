//! Heads that give a vector its topic.

pub mod decision;
pub mod exemplar_prototypes;
pub mod head;
pub mod multi_label;
pub mod support;
pub mod word_head;
pub mod zero_shot;

pub(crate) mod calibration;
pub(crate) mod gaussian_process;
pub(crate) mod observation;
pub(crate) mod prototypes;
pub(crate) mod reliability;
