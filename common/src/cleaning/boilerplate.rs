//! Learns and finds the sentences that many texts share, whatever they are about.
//!
//! A form's own wording is repeated too, but it shows what its texts are about. So a sentence counts only if its
//! texts have words of their own, and are no more alike in those than any others.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use crate::Digest;

/// A sentence must be in this many texts, so that it is nobody's own.
const MIN_TEXTS: usize = 10;
/// And in this share of them.
const MIN_SHARE: f32 = 0.02;
/// A text's first sentence is often its subject, so one that comes before its own words needs this share.
const MIN_SHARE_AT_THE_START: f32 = 0.4;
/// Most of the sentence's texts must have this many words of their own.
const MIN_OWN_WORDS: usize = 4;
/// Those words may be this many times as alike as in the whole corpus.
const MAX_LIKENESS: f32 = 1.4;
/// The most words of a text that are compared.
const WORDS_READ: usize = 200;

struct Sentence {
    bytes: Range<usize>,
    /// Equal whatever the letter case, the punctuation and the numbers.
    key: String,
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let runs = text.split(|letter: char| !letter.is_alphabetic());
    runs.filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn sentences(text: &str) -> impl Iterator<Item = Sentence> {
    let mut start = 0;
    text.split_inclusive(['\n', '.', '!', '?', '。'])
        .filter_map(move |sentence| {
            start += sentence.len();
            let wording = Vec::from_iter(words(sentence)).join(" ");
            (!wording.is_empty()).then(|| Sentence {
                bytes: start - sentence.trim_start().len()..start,
                // One word alone is more often a piece of an address or a name.
                key: match wording.contains(' ') || !wording.is_ascii() {
                    true => Digest::of(wording).short(),
                    false => String::new(),
                },
            })
        })
}

pub(super) fn keys(text: &str) -> impl Iterator<Item = String> {
    sentences(text).map(|sentence| sentence.key)
}

pub(super) fn find(text: &str, keys: &BTreeSet<String>) -> Vec<Range<usize>> {
    if keys.is_empty() {
        return Vec::new();
    }
    let known = sentences(text).filter(|sentence| keys.contains(&sentence.key));
    known.map(|sentence| sentence.bytes).collect()
}

/// The keys of the boilerplate in these distinct texts.
pub(super) fn learn(texts: &[String]) -> BTreeSet<String> {
    let split = Vec::from_iter(texts.iter().map(|text| Vec::from_iter(sentences(text))));
    let mut texts_with: HashMap<&str, BTreeSet<usize>> = HashMap::new();
    for (text, sentences) in split.iter().enumerate() {
        for sentence in sentences.iter().filter(|sentence| !sentence.key.is_empty()) {
            texts_with.entry(&sentence.key).or_default().insert(text);
        }
    }
    texts_with.retain(|_, holders| holders.len() >= MIN_TEXTS);
    let share = |holders: &BTreeSet<usize>| holders.len() as f32 / texts.len() as f32;
    let is_own = |sentence: &&Sentence| !texts_with.contains_key(&*sentence.key);
    let own_words = texts.iter().zip(&split).map(|(text, sentences)| {
        let own = sentences.iter().filter(is_own);
        BTreeSet::from_iter(
            own.flat_map(|sentence| words(&text[sentence.bytes.clone()]))
                .take(WORDS_READ),
        )
    });
    let own_words = Vec::from_iter(own_words);
    let likeness = Likeness::new(&own_words);
    let has_words = |text: &usize| own_words[*text].len() >= MIN_OWN_WORDS;
    let usual = likeness.among((0..texts.len()).filter(has_words));

    let is_boilerplate = |key: &str, holders: &BTreeSet<usize>| {
        let is_first = |&&text: &&usize| {
            let mut start = split[text].iter().take_while(|sentence| !is_own(sentence));
            start.any(|sentence| sentence.key == key)
        };
        let is_at_the_start = 2 * holders.iter().filter(is_first).count() > holders.len();
        let with_words = || holders.iter().copied().filter(has_words);
        share(holders)
            >= if is_at_the_start {
                MIN_SHARE_AT_THE_START
            } else {
                MIN_SHARE
            }
            && 2 * with_words().count() > holders.len()
            && likeness.among(with_words()) <= MAX_LIKENESS * usual
    };
    let found = texts_with
        .iter()
        .filter(|(key, holders)| is_boilerplate(key, holders));
    found.map(|(key, _)| key.to_string()).collect()
}

/// Each text as a unit TF-IDF vector over numbered words.
struct Likeness {
    vectors: Vec<Vec<(usize, f32)>>,
    words: usize,
}

impl Likeness {
    fn new(texts: &[BTreeSet<String>]) -> Self {
        let mut known: HashMap<&str, (usize, f32)> = HashMap::new();
        for word in texts.iter().flatten() {
            let next = known.len();
            known.entry(word).or_insert((next, 0.0)).1 += 1.0;
        }
        let vector = |words: &BTreeSet<String>| {
            let weigh = |word: &String| {
                (
                    known[&**word].0,
                    1.0 + (texts.len() as f32 / known[&**word].1).ln(),
                )
            };
            let weights = Vec::from_iter(words.iter().map(weigh));
            let length = weights
                .iter()
                .map(|(_, weight)| weight * weight)
                .sum::<f32>()
                .sqrt();
            Vec::from_iter(
                weights
                    .into_iter()
                    .map(|(word, weight)| (word, weight / length)),
            )
        };
        Self {
            vectors: texts.iter().map(vector).collect(),
            words: known.len(),
        }
    }

    /// The mean cosine between two of these texts.
    fn among(&self, texts: impl Iterator<Item = usize>) -> f32 {
        let (mut sum, mut count) = (vec![0.0f32; self.words], 0.0f32);
        for text in texts {
            self.vectors[text]
                .iter()
                .for_each(|&(word, weight)| sum[word] += weight);
            count += 1.0;
        }
        let squared: f32 = sum.iter().map(|weight| weight * weight).sum();
        (squared - count).max(0.0) / (count * (count - 1.0)).max(1.0)
    }
}
