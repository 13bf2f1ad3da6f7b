//! Spherical k-means.

/// The most of Lloyd's iterations. Later ones move hardly any text.
pub const MAX_ROUNDS: usize = 50;
/// The rows that greedy k-means++ draws for each centre, of which the best is kept.
pub const SEEDING_TRIALS: usize = 8;
/// The runs of the k-means baseline, of which the best is kept. Each costs as much as the first.
pub const RESTARTS: usize = 10;
