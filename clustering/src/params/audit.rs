//! The questions that measure a model's precision.

/// Of every 20 questions, 15 are within topics. At 300 in all, those bound precision within about 6 points.
pub const BLOCK: (usize, usize) = (15, 20);
/// A text is paired with its second topic in proportion to 1 / (this + the share of texts that are less sure).
/// A smaller offset favours doubtful texts, and gives the others larger weights.
pub const DOUBT_OFFSET: f64 = 0.15;
/// A topic's few answers are weighed against this many at the overall precision, so that one "different" does
/// not make it the weakest.
pub const PRIOR_ANSWERS: f64 = 4.0;
