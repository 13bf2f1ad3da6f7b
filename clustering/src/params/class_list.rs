//! Topics from a list of classes.

/// The most texts that self-training compares with each other.
pub const MAX_TEXTS: usize = 15_000;
/// The rounds of self-training. Later ones change little.
pub const ROUNDS: usize = 10;
/// A logit for one unit of cosine to a class's name. More holds the classes to their names.
pub const NAME_SCALE: f32 = 22.0;
/// A logit for one unit of cosine to a class's centre. More lets the classes follow the texts.
pub const CENTRE_SCALE: f32 = 26.0;
/// How much of what all texts share is taken away. All of it would even out the classes' sizes.
pub const CENTRING: f32 = 0.5;
/// The weight of a picked text in its class's centre.
pub const PICK_WEIGHT: f32 = 5.0;
/// Beside answers, this many texts stand for a class that has no pick. More hold it to its name for longer.
pub const EXAMPLES: usize = 6;
/// The examples that each pick of the class replaces.
pub const EXAMPLES_PER_PICK: usize = 2;
/// Examples are spread over this share of a class's texts, the surest. More cover it better, and are wrong more often.
pub const SURE_SHARE: f32 = 0.6;
