//! Splits and moves.

/// The most texts of a topic that a repair learns from. It keeps an edit well under a second.
pub const MAX_TEXTS: usize = 2_000;
/// A split needs this many texts for each part.
pub const MIN_TEXTS_OF_A_PART: usize = 3;
/// A move may take other texts only from a topic that gave it this many examples. One may be a stray.
pub const MIN_EXAMPLES_OF_A_SOURCE: usize = 2;
/// The ridge of a rule's regression. More gives a smoother boundary.
pub const RIDGE: f32 = 1.0;
/// The weight of an example beside another text of its side.
pub const EXAMPLE_WEIGHT: f32 = 4.0;
/// Turns the regression's scores, which are near -1 or 1, into logits.
pub const LOGIT_SCALE: f32 = 6.0;
/// The runs of k-means for a split, of which the best is kept.
pub const SPLIT_STARTS: usize = 4;

/// The chance that a random walk from an example goes on, and the steps that are followed.
pub const DAMPING: f32 = 0.9;
pub const WALK_STEPS: usize = 20;
/// Walks that visit a text less than this share of the mean say nothing about it.
pub const MIN_VISITS: f32 = 0.02;
/// What the cosine to the examples counts beside the logarithm of the visits.
pub const COSINE_WEIGHT: f32 = 5.0;
/// The examples are left out in this many folds at most.
pub const FOLDS: usize = 16;
/// The share of a subject that a move aims to take. More also takes more of the rest.
pub const RECALL: f32 = 0.95;
/// How much a clean cut through the neighbour graph counts beside holding the left-out examples.
pub const CUT_WEIGHT: f32 = 3.0;
/// No cut counts as cleaner than this.
pub const MIN_CUT: f32 = 0.02;
/// A move never takes more than this share of the texts.
pub const MAX_SHARE: f32 = 0.9;
/// A move to an old topic takes other texts if its examples are one subject by this log-likelihood ratio.
pub const MIN_EVIDENCE: f32 = 2.0;

/// A repaired topic's phrases come from this many of its texts, against so many others, each cut at so many characters.
pub const PHRASE_TEXTS: usize = 200;
pub const BACKGROUND_TEXTS: usize = 600;
pub const PHRASE_CHARACTERS: usize = 500;
