//! What a model keeps to describe each topic.

/// The phrases of a topic: few enough to read at a glance.
pub const PHRASES: usize = 8;
/// The examples of a topic. So many exemplars are kept however long they are.
pub const EXAMPLES: usize = 5;
/// The most text that a model keeps, so that long documents do not swell its folder.
pub const MAX_EXEMPLAR_BYTES: usize = 16 << 20;
/// The nearest other topics that a namer is shown. More give it more contrast, and more to read.
pub const NEIGHBOURING_TOPICS: usize = 3;
