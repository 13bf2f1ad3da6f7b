//! The Gaussian process that carries answered texts' topics to the others.

/// The weights of the plain vectors, the averaged vectors, the latent words, the words and noise, until answers
/// refit them.
pub const USUAL_WEIGHTS: [f32; 5] = [0.3, 0.6, 0.3, 0.5, 0.3];
/// How many observations those are worth when there is one class. More keep a few answers from swinging them.
pub const PRIOR_STRENGTH: f32 = 10.0;
/// The updates of the weights at each refit. Each inverts a matrix.
pub const LEARNING_STEPS: usize = 2;
/// The most observations that the weights are fitted to. It bounds the time of those inversions.
pub const MAX_LEARNT_FROM: usize = 800;
/// How fast the vectors' kernels fall with the cosine. It is low, so that they are nearly linear.
pub const GAMMA: f32 = 2.0;
/// The weight of a text's own vector beside its neighbourhood's. Less smooths more, also across topics.
pub const OWN_WEIGHT: f32 = 0.8;
/// The factor that turns scores into logits, until answers refit it.
pub const USUAL_SHARPNESS: f32 = 9.0;
/// The range in which they may set it.
pub const SHARPNESS_RANGE: (f32, f32) = (2.5, 25.0);
/// The share of picks that are assumed to be as good as random, and how many picks that assumption is worth.
pub const RANDOM_RATE_PRIOR: (f32, f32) = (0.03, 10.0);
/// The variances that a language model's bias may have, beside that of the true topics. With more, people's picks reach
/// further.
pub const MODEL_BIASES: [f32; 4] = [0.0, 0.5, 2.0, 8.0];
