//! How texts get their topics from the answered ones, and how many are expected to be right.

/// The weight of label propagation beside the regression, where texts were answered about in pairs.
pub const NEIGHBOURS_WITH_PAIRS: f32 = 0.5;
/// The same where they have classes, for each share of the texts whose classes nobody has named yet.
pub const NEIGHBOURS_WHILE_UNSEEN: f32 = 2.0;
/// The factor on the logits from which accuracy is foretold. Picks are of typical texts, and so make the
/// regression seem better than it is.
pub const CAUTION: f32 = 0.9;
/// A head is surer of a text whose class it was given, so the certainty of that text is raised to this power.
pub const MEMORISED_POWER: f32 = 0.2;
/// The share of the texts of unnamed classes that are expected to be wrong beyond what the logits say.
pub const UNSEEN_ERRORS: f32 = 0.3;
/// Beside a language model's votes, a person's vote raises its topic's odds by this, which nothing outweighs.
pub const PERSON_ODDS: f32 = 1e9;
