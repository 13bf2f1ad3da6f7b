//! The phrases that describe a topic.

/// A text's start says what it is about, and bounds the work.
pub const WORDS_READ: usize = 80;
/// Longer phrases seldom repeat.
pub const MAX_PHRASE_WORDS: usize = 3;
/// Anything longer is an address or a code, and no word.
pub const MAX_WORD_BYTES: usize = 48;
/// How much commoner a word must be inside a topic than outside it.
pub const MIN_LIFT: f64 = 2.5;
/// Texts that share most of their runs of this many words are copies. Fewer would join texts that share a turn of phrase.
pub const COPIED_WORDS: usize = 6;
