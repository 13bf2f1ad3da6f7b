//! The logistic model of whether two clusters are one topic, before any answer between them.

/// The cosine at which two micro-clusters are usually about as likely to share a topic as not.
pub const MIDPOINT: f32 = 0.6;
/// The number of the model's features.
pub const FEATURES: usize = 9;
/// The prior mean of each feature's weight, and its standard deviation. The answers refit the weights.
pub const FEATURE_WEIGHTS: [(f32, f32); FEATURES] = [
    (0.3, 1.0),  // a constant
    (9.0, 3.0),  // the cosine of the centres
    (4.0, 3.0),  // the cosine of the closest micro-clusters
    (1.5, 2.0),  // the regression's prediction
    (0.6, 0.5),  // shared neighbours
    (0.2, 0.4),  // the larger set's size
    (-1.0, 0.5), // the smaller set's size: the more micro-clusters, the likelier a topic of its own
    (-4.0, 4.0), // the larger set's crowding: in a dense region a high cosine means less
    (-2.0, 4.0), // the smaller set's crowding
];
