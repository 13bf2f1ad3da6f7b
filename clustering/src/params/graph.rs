//! The neighbour graph, and the two ways in which topics are carried to unanswered texts.

/// The neighbours of each text. More smooth out noise, and reach across the borders of small topics.
pub const NEIGHBOURS: usize = 8;
/// How many times a vector is averaged with its neighbours, with the same trade-off.
pub const HOPS: usize = 2;
/// The regression's penalty. A larger one fits wrong answers less, and right ones too.
pub const RIDGE: f32 = 0.1;
/// How fast the regression's kernel falls with the cosine. It is low, so that the kernel is nearly linear.
pub const RBF_GAMMA: f32 = 1.5;
/// The share of a text's probabilities that comes from the topics' centroids at each step of label propagation.
/// It keeps a topic from flowing far along a chain of neighbours.
pub const CENTRE_SHARE: f32 = 0.1;
/// The share that comes from where the text started, which keeps the micro-clusters' evidence.
pub const START_SHARE: f32 = 0.2;
/// How many times the centroids are computed again. Each round costs a pass over all topics.
pub const ROUNDS: usize = 2;
/// The propagation steps in a round, and so how many links a topic can cross.
pub const STEPS: usize = 3;
