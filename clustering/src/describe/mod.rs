//! Describes topics to people: phrases, a 2-D projection and trends.

pub mod exemplars;
pub mod naming;
pub mod occlusion;
pub mod pca;
pub mod phrases;
pub mod projection;
pub mod trends;

mod filler;
