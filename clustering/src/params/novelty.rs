//! The scan statistic that finds clusters of new texts.

/// The most neighbours in a ball. A larger cluster is found as several balls that overlap.
pub const MAX_BALL: usize = 96;
/// Beyond this many new texts, only an even share of them is the centre of a ball. It bounds time.
pub const MAX_CENTRES: usize = 8000;
/// What the best ball must score beyond the logarithm of the number of balls, which chance reaches. More gives
/// fewer false alarms.
pub const MARGIN: f32 = 1.5;
/// How many texts the share of new ones in the whole pool is worth, beside that in one topic. It is worth less
/// in a topic with many known texts, or it would hide how much that topic has grown.
pub const POOL_WEIGHT: f32 = 40.0;
/// A ball's core ends where known texts are this share as common as in the whole pool.
pub const CORE_KNOWN: f32 = 0.4;
/// A ball belongs to a better cluster that holds this share of it. More splits a new topic, and less joins two.
pub const OVERLAP: f32 = 0.3;
