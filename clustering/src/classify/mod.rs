//! Heads that give a vector its topic.

pub mod exemplar_prototypes;
pub mod head;
pub mod support;
pub mod word_head;

pub(crate) mod calibration;
pub(crate) mod gaussian_process;
pub(crate) mod observation;
pub(crate) mod prototypes;
pub(crate) mod reliability;
