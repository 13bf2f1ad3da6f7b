//! The share of "same" among random pairs, as it is estimated from pairs that were balanced.

/// The random pairs whose cosines are measured. Among many topics, few of them are very close.
pub const PROBES: usize = 50_000;
/// A pair is very close if it would be among this share of the "same" ones. With less, fewer "different" ones are.
pub const CLOSEST_SAME: f32 = 0.3;
/// At least this share of the very close random pairs is taken to be "same".
pub const MIN_PRECISION: f32 = 0.5;
/// That holds only if the encoder tells the topics apart, so it sets no higher share of "same" than this.
pub const MAX_SHARE_BY_PRECISION: f32 = 0.1;
/// By how many standard errors balanced pairs must be closer than random ones.
pub const MIN_Z_SCORE: f32 = 3.5;
