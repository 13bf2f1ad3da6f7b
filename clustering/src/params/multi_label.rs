//! Several topics for one text.

/// The weight of the vectors' cosine in the regression, where that of the words is 1.
pub const VECTOR_WEIGHT: f32 = 0.4;
/// The ridge. An answered text has the weight 1.
pub const RIDGE: f32 = 0.1;
/// The steps of conjugate gradients. Later ones only fit the answers more closely.
pub const STEPS: usize = 40;
/// In self-training, an unanswered text gets the topics that score above this, and has this weight.
pub const PSEUDO_THRESHOLD: f32 = 0.3;
pub const PSEUDO_WEIGHT: f32 = 0.1;
/// The most unanswered texts that self-training uses. It bounds the time.
pub const MAX_UNANSWERED: usize = 10_000;
/// A further topic applies if it scores above this.
pub const THRESHOLD: f32 = 0.45;
/// Where no text was given several topics, a further one applies if its probability is above this.
pub const MIN_PROBABILITY: f32 = 1.0 / 3.0;
