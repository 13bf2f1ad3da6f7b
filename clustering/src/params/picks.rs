//! The choice of picks.

/// The texts among which a pick is chosen, and on which its worth is measured. Time grows with its square.
pub const CANDIDATES: usize = 1_200;
/// A text's doubt falls by a factor of e with this much margin between its two best scores.
pub const DOUBT_SCALE: f32 = 0.15;
/// A covariance under this share of a text's own variance counts as none. Many faint ones would add up to a
/// preference for texts that resemble everything.
pub const MIN_CORRELATION: f32 = 0.1;
/// The queue is refitted when the picks have grown by a quarter, and by at least this many.
pub const MIN_PICKS_BETWEEN_REFITS: usize = 25;
/// The most texts that stand for a model's topics. It bounds the time of a refit.
pub const MAX_MODEL_EXAMPLES: usize = 1_000;
/// The texts that a pick places for each unit of its score, which makes it comparable with a pair.
pub const TEXTS_PER_SCORE: f32 = 0.5;
/// The words that a person reads in the list of topics.
pub const WORDS_IN_THE_LIST: f32 = 15.0;
/// The odds that a topic and the one that it is most often taken for are one, if an annotator has used both.
pub const SYNONYM_ODDS: f32 = 0.002;
/// The same if they have no annotator in common, since colleagues name one thing in two ways.
pub const SYNONYM_ODDS_APART: f32 = 0.1;
/// How often a pick is taken for the other topic if the two are one, and if they are only close.
pub const CONFUSION_RATES: (f32, f32) = (0.55, 0.25);
