//! What answers and labels are worth, and the checks on them.

/// The share of wrong answers that is assumed until the answers show another.
pub const USUAL_NOISE_RATE: f32 = 0.03;
/// How many answers that assumption is worth, so that the first contradiction does not swing the estimate.
pub const NOISE_PRIOR_ANSWERS: f32 = 30.0;
/// A micro-cluster's candidate clusters beyond this many likeliest hardly affect the fit of the prior.
pub const MAX_CANDIDATES: usize = 40;
/// Log-odds that no vector can outweigh.
pub const DECISIVE_LOG_ODDS: f32 = 30.0;
/// How often texts of two micro-clusters belong together if the micro-clusters do. It is under 1 because they
/// are not pure.
pub const SAME_WITHIN: f32 = 0.8;
/// How often they belong together if the micro-clusters do not.
pub const SAME_ACROSS: f32 = 0.02;
/// By how many the "same" answers between two classes must lead for them to be one, so that no single wrong
/// answer loses a class.
pub const SYNONYM_LEAD: i32 = 2;
/// The fewest answers that others must check for the noise rate to be reported. With fewer it is mostly its prior.
pub const MIN_CHECKED: usize = 20;
/// The most "same" answers along which an answer's end is moved, since each of them may be wrong.
pub const MAX_CHAIN_LENGTH: usize = 6;
/// The most pairs that are ranked to check that answers fit their texts. It bounds the check's time.
pub const MAX_RANKED_PAIRS: usize = 1000;
/// The random texts that each pair is ranked against, which give its rank to a hundredth.
pub const RANDOM_TEXTS: usize = 100;
/// Sound answers about most topics rank at least this high in an encoder's vectors.
pub const USUAL_RANK: f64 = 0.65;
/// Sound answers about topics that the encoder barely tells apart, such as TREC's, beat chance by this much.
pub const HARD_TOPICS_LEAD: f64 = 0.09;
/// The start of a text whose wording is compared. It bounds the work on long texts.
pub const CHARACTERS_READ: usize = 400;
/// The length of the character n-grams by which wording is compared, which need no spaces between words.
pub const NGRAM_LENGTH: usize = 4;
/// A language model's answer to a pair weighs at most this share of any person's.
pub const MODEL_SHARE: f32 = 0.5;
/// Answers are better than chance if the texts that they put together are this many standard errors more alike.
pub const CHANCE_LIMIT: f64 = 2.5;
/// Judging that takes so many pairs of texts with one pick, or so many answered pairs. Chosen pairs are close
/// calls, so it takes more of those.
pub const PICKED_PAIRS_TO_JUDGE: usize = 100;
pub const PAIRS_TO_JUDGE: usize = 300;
/// The most picks of one annotator that are compared with each other.
pub const MAX_PICKS_JUDGED: usize = 1_500;
