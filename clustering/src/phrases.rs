//! The phrases that set a topic's texts apart from the others'.
//!
//! There is no list of filler words. A word that is about as common elsewhere is not distinctive, and
//! a phrase must start and end with words that are.

use std::collections::{HashMap, HashSet};

use unicode_segmentation::UnicodeSegmentation;

/// A text's start says what it is about, and bounds the work.
const WORDS_READ: usize = 80;
const LONGEST_PHRASE: usize = 3;
const LONGEST_WORD_BYTES: usize = 48;
/// How much commoner a word must be inside a topic than outside it.
const LEAST_LIFT: f64 = 2.5;

struct Word<'a> {
    text: &'a str,
    start: usize,
    /// Nothing but spaces or a hyphen lies between it and the word before.
    joined: bool,
}

/// Up to `wanted` phrases for each topic, best first, no two with a word in common.
pub fn distinctive_phrases(
    texts: &[String],
    topic_of_text: &[usize],
    topics: usize,
    wanted: usize,
) -> Vec<Vec<String>> {
    let lower: Vec<String> = texts
        .iter()
        .map(|text| {
            text[..text.floor_char_boundary(WORDS_READ * LONGEST_WORD_BYTES)].to_lowercase()
        })
        .collect();
    let mut members = vec![Vec::new(); topics];
    for (text, &topic) in lower.iter().zip(topic_of_text) {
        members[topic].push(text.as_str());
    }
    let everywhere = texts_with(lower.iter().map(String::as_str), bare_words);
    members
        .iter()
        .map(|own| {
            let (inside, outside) = (own.len() as f64, (texts.len() - own.len()) as f64);
            let lift: HashMap<&str, f64> = texts_with(own.iter().copied(), bare_words)
                .into_iter()
                .map(|(word, count)| {
                    (
                        word,
                        (count / inside) / ((everywhere[word] - count + 0.5) / (outside + 1.0)),
                    )
                })
                .filter(|&(word, lift)| lift >= LEAST_LIFT && word.chars().any(char::is_alphabetic))
                .collect();
            best_phrases(own, &lift, wanted)
        })
        .collect()
}

fn best_phrases(texts: &[&str], lift: &HashMap<&str, f64>, wanted: usize) -> Vec<String> {
    let candidates = texts_with(texts.iter().copied(), |text| {
        let words = words(text);
        let spans = (1..=LONGEST_PHRASE).flat_map(|length| words.windows(length));
        let whole = spans
            .filter(|span| span[1..].iter().all(|word| word.joined))
            .map(|span| (&span[0], &span[span.len() - 1]));
        let distinctive = whole
            .filter(|(first, last)| lift.contains_key(first.text) && lift.contains_key(last.text));
        distinctive
            .map(|(first, last)| &text[first.start..last.start + last.text.len()])
            .collect()
    });
    let repeated = candidates
        .into_iter()
        .filter(|&(_, count)| count > 1.0 || texts.len() < 3);
    let mut scored: Vec<(f64, &str)> = repeated
        .map(|(phrase, count)| {
            let worth = |word: &str| Some(lift.get(word)?.ln() * substance(word));
            (
                count
                    * bare_words(phrase)
                        .into_iter()
                        .filter_map(worth)
                        .sum::<f64>(),
                phrase,
            )
        })
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));

    let mut used = HashSet::new();
    let fresh = scored.into_iter().filter(|(_, phrase)| {
        let stems: Vec<&str> = bare_words(phrase)
            .into_iter()
            .map(|word| word.strip_suffix('s').unwrap_or(word))
            .collect();
        let is_fresh = stems.iter().all(|stem| !used.contains(stem));
        used.extend(stems.into_iter().filter(|_| is_fresh));
        is_fresh
    });
    fresh
        .take(wanted)
        .map(|(_, phrase)| phrase.to_owned())
        .collect()
}

/// The shortest words are mostly grammar, in any language.
fn substance(word: &str) -> f64 {
    (word.len().min(4) as f64 / 4.0).powi(2)
}

/// In how many texts each of their parts occurs.
fn texts_with<'a>(
    texts: impl Iterator<Item = &'a str>,
    parts: impl Fn(&'a str) -> Vec<&'a str>,
) -> HashMap<&'a str, f64> {
    let mut counts = HashMap::new();
    for part in texts.flat_map(|text| HashSet::<&str>::from_iter(parts(text))) {
        *counts.entry(part).or_default() += 1.0;
    }
    counts
}

/// In scripts without spaces a "word" is about one character, and phrases join them again.
fn words(text: &str) -> Vec<Word<'_>> {
    let mut end = 0;
    let short = text
        .unicode_word_indices()
        .filter(|(_, word)| word.len() <= LONGEST_WORD_BYTES);
    short
        .take(WORDS_READ)
        .map(|(start, word)| {
            let joined = matches!(&text[end..start], "" | " " | "-");
            end = start + word.len();
            Word {
                text: word,
                start,
                joined,
            }
        })
        .collect()
}

fn bare_words(text: &str) -> Vec<&str> {
    words(text).into_iter().map(|word| word.text).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(topics: [&[&str]; 2]) -> Vec<Vec<String>> {
        let (texts, of_text): (Vec<String>, Vec<usize>) = (0..2)
            .flat_map(|topic| {
                topics[topic]
                    .iter()
                    .map(move |&text| (text.to_owned(), topic))
            })
            .unzip();
        distinctive_phrases(&texts, &of_text, 2, 3)
    }

    #[test]
    fn a_topic_is_named_by_its_own_phrase_and_not_by_filler() {
        let rates = [
            "What is the exchange rate?",
            "my Exchange Rate is wrong",
            "the exchange rate for my trip",
        ];
        let cards = ["I lost my card", "what is the card for", "my card is wrong"];
        assert_eq!(names([&rates, &cards]), [["exchange rate"], ["card"]]);
    }

    #[test]
    fn a_script_without_spaces_gets_words_and_not_sentences() {
        let found = names([
            &["我要退款", "退款很慢", "请问退款"],
            &["我要密码", "密码很长", "请问密码"],
        ]);
        assert_eq!(found, [["退款"], ["密码"]]);
    }
}
