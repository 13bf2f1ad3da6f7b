//! The phrases that set a topic's texts apart from the others'.
//!
//! A word that is about as common elsewhere is not distinctive, and a phrase must start and end with words that are.
//! Copies of a form letter count together for little more than one text.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::LazyLock;

use crate::describe::filler::is_filler;
use crate::params::phrases::{
    COPIED_WORDS, MAX_PHRASE_WORDS, MAX_WORD_BYTES, MIN_LIFT, WORDS_READ,
};
use icu_segmenter::{WordSegmenter, WordSegmenterBorrowed};

/// Its dictionaries find the words of Chinese, Japanese, Thai, Lao, Khmer and Burmese, which have no spaces.
static SEGMENTER: LazyLock<WordSegmenterBorrowed> =
    LazyLock::new(|| WordSegmenter::new_dictionary(Default::default()));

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
        .map(|text| text[..text.floor_char_boundary(WORDS_READ * MAX_WORD_BYTES)].to_lowercase())
        .collect();
    let all = Vec::from_iter(lower.iter().map(String::as_str).zip(originality(&lower)));
    let mut members = vec![Vec::new(); topics];
    for (&text, &topic) in all.iter().zip(topic_of_text) {
        members[topic].push(text);
    }
    let total = |texts: &[(&str, f64)]| texts.iter().map(|text| text.1).sum::<f64>();
    let (everywhere, everything) = (texts_with(&all, bare_words), total(&all));
    members
        .iter()
        .map(|own| {
            let (inside, outside) = (total(own), everything - total(own));
            let mut lift: HashMap<&str, f64> = texts_with(own, bare_words)
                .into_iter()
                .map(|(word, count)| {
                    (
                        word,
                        (count / inside) / ((everywhere[word] - count + 0.5) / (outside + 1.0)),
                    )
                })
                .filter(|&(word, _)| can_end_a_phrase(word))
                .collect();
            let distinctive = lift
                .iter()
                .map(|(&word, &lift)| (word, lift))
                .filter(|&(_, lift)| lift >= MIN_LIFT);
            let phrases = best_phrases(own, &distinctive.collect(), true, wanted);
            if !phrases.is_empty() {
                return phrases;
            }
            // A topic of one-word texts repeats nothing, and a lone topic has nothing to stand out from.
            lift.values_mut()
                .for_each(|lift| *lift = lift.max(MIN_LIFT));
            let repeated = best_phrases(own, &lift, true, wanted);
            if repeated.is_empty() {
                best_phrases(own, &lift, false, wanted)
            } else {
                repeated
            }
        })
        .collect()
}

/// Each text's weight: one over the number of texts that have its typical run of words.
fn originality(texts: &[String]) -> Vec<f64> {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let runs = |text: &String| {
        HashSet::<u64>::from_iter(
            bare_words(text)
                .windows(COPIED_WORDS)
                .map(|run| hasher.hash_one(run)),
        )
    };
    let runs = Vec::from_iter(texts.iter().map(runs));
    let mut counts = HashMap::<u64, u32>::new();
    runs.iter()
        .flatten()
        .for_each(|&run| *counts.entry(run).or_default() += 1);
    let weight = |runs: &HashSet<u64>| {
        let mut copies = Vec::from_iter(runs.iter().map(|run| counts[run]));
        copies.sort_unstable();
        // A short text is no form letter, however many others say the same.
        let typical = copies
            .get(copies.len() / 2)
            .filter(|_| copies.len() >= COPIED_WORDS);
        typical.map_or(1.0, |&copies| 1.0 / f64::from(copies))
    };
    runs.iter().map(weight).collect()
}

fn best_phrases(
    texts: &[(&str, f64)],
    lift: &HashMap<&str, f64>,
    must_repeat: bool,
    wanted: usize,
) -> Vec<String> {
    let candidates = texts_with(texts, |text| {
        let words = words(text);
        let spans = (1..=MAX_PHRASE_WORDS).flat_map(|length| words.windows(length));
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
        .filter(|&(_, count)| count > 1.0 || texts.len() < 3 || !must_repeat);
    let mut scored: Vec<(f64, &str)> = repeated
        .map(|(phrase, count)| {
            let score = |word: &str| Some(lift.get(word)?.ln() * substance(word));
            (
                count
                    * bare_words(phrase)
                        .into_iter()
                        .filter_map(score)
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

/// Japanese writes its particles and endings in hiragana, and its other words mostly not.
fn can_end_a_phrase(word: &str) -> bool {
    word.contains(|c: char| c.is_alphabetic() && !('ぁ'..='ゟ').contains(&c)) && !is_filler(word)
}

/// The shortest words are mostly grammar, in any language.
fn substance(word: &str) -> f64 {
    (word.len().min(4) as f64 / 4.0).powi(2)
}

/// The weight of the texts in which each of their parts occurs.
fn texts_with<'a>(
    texts: &[(&'a str, f64)],
    parts: impl Fn(&'a str) -> Vec<&'a str>,
) -> HashMap<&'a str, f64> {
    let mut counts = HashMap::new();
    for &(text, weight) in texts {
        for part in HashSet::<&str>::from_iter(parts(text)) {
            *counts.entry(part).or_default() += weight;
        }
    }
    counts
}

fn words(text: &str) -> Vec<Word<'_>> {
    let (mut boundary, mut end) = (0, 0);
    let segments = SEGMENTER.segment_str(text).map(|next| {
        let start = std::mem::replace(&mut boundary, next);
        (start, &text[start..next])
    });
    let short = segments.filter(|(_, segment)| {
        segment.len() <= MAX_WORD_BYTES && segment.contains(char::is_alphanumeric)
    });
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
    fn a_form_letter_names_no_topic() {
        let letter =
            "I have always paid on time and now I cannot even sleep because of these false entries";
        let mut reports = vec![letter; 20];
        reports.extend([
            "my credit report is wrong",
            "an error on a credit report",
            "fix the credit report",
        ]);
        let loans = [
            "mortgage escrow",
            "the mortgage was sold",
            "late mortgage fee",
        ];
        assert_eq!(names([&reports, &loans]), [["credit report"], ["mortgage"]]);
    }

    #[test]
    fn texts_that_repeat_nothing_still_give_phrases() {
        let found = names([
            &["apple", "pear", "plum"],
            &["without using oak", "without using elm", "XXXX"],
        ]);
        assert_eq!(found, [vec!["apple", "pear", "plum"], vec!["elm", "oak"]]);
    }

    #[test]
    fn a_script_without_spaces_gets_words_and_not_sentences() {
        let chinese: [&[&str]; 2] = [
            &["我想申请退款", "为什么退款还没有到账", "请问退款需要几天"],
            &["我想修改密码", "为什么密码总是错误", "请问忘记密码怎么办"],
        ];
        assert_eq!(names(chinese), [["退款"], ["密码"]]);
        let japanese: [&[&str]; 2] = [
            &[
                "請求書がまだ届いておりません",
                "請求書を再発行してください",
                "先月の請求書が見つかりません",
            ],
            &[
                "パスワードを忘れてしまいました",
                "パスワードを変えたいのですが",
                "パスワードが消えてしまいました",
            ],
        ];
        assert_eq!(names(japanese), [["請求書"], ["パスワード"]]);
        let thai: [&[&str]; 2] = [
            &["ยังไม่ได้รับพัสดุครับ", "พัสดุของฉันอยู่ที่ไหน", "พัสดุเสียหายมาก"],
            &["ฉันลืมรหัสผ่านครับ", "เปลี่ยนรหัสผ่านไม่ได้", "รหัสผ่านของฉันผิด"],
        ];
        assert_eq!(names(thai), [["พัสดุ"], ["รหัสผ่าน"]]);
    }
}
