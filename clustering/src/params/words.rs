//! The words of the whole text.

/// A word in fewer texts is left out. It would gain little, and a model that held it could tell what they say.
pub const MIN_TEXTS: usize = 5;
/// Words count only if those that are left make up this share of the texts' words. In a smaller corpus, hardly
/// any but filler are left, and they would mislead.
pub const MIN_COVERAGE: f32 = 0.62;
/// The most words that count. It bounds the head, which has a weight for each word and topic.
pub const MAX_WORDS: usize = 12_000;
/// A word in more texts has no say in which are neighbours. It bounds the search's time.
pub const MAX_POSTINGS: usize = 1_000;
/// The dimensions of latent semantic analysis. Fewer join more words, and lose fine distinctions.
pub const LATENT_WIDTH: usize = 128;
/// The passes over the texts that find those dimensions.
pub const LATENT_ITERATIONS: usize = 3;
