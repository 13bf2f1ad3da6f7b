//! What is dropped from a text before it is encoded. A model stores this, so that every command agrees.

mod boilerplate;
mod mail;
mod markup;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::InputError;
use crate::error::excerpt;

/// The start of a text that is read at all. It bounds the work on a huge one.
const BYTES_READ: usize = 64 << 10;
/// A reply with fewer bytes of letters and digits, such as "Any update?", says nothing without what it quotes.
const MIN_REPLY_BYTES: usize = 15;
/// Boilerplate is learnt from this many texts.
pub const BOILERPLATE_SAMPLE: usize = 5_000;

/// The rules by which a model cleans its texts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cleaning {
    /// Whether markup, mail headers, quoted replies and boilerplate are dropped.
    pub automatic: bool,
    /// Regular expressions whose matches are dropped.
    pub strip: Vec<String>,
    /// Words and phrases that are dropped, in any letter case.
    pub ignore_words: Vec<String>,
    /// Short hashes of the sentences that many training texts share, whatever they are about.
    pub boilerplate: BTreeSet<String>,
}

/// Why a part of a text is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Markup,
    Header,
    Quote,
    Boilerplate,
    /// It matches `strip` or `ignore_words`.
    Requested,
}

/// A part of a text that the encoder does not read.
#[derive(Clone, Debug, PartialEq)]
pub struct Dropped {
    pub bytes: Range<usize>,
    pub reason: Reason,
}

/// The two views of a text that a model takes.
#[derive(Debug, PartialEq)]
pub struct Cleaned<'a> {
    /// What the encoder reads.
    pub kept: Cow<'a, str>,
    /// What words are counted in: all but the markup, and what the user asked to drop.
    pub whole: Cow<'a, str>,
}

/// A [`Cleaning`] that is ready to apply.
#[derive(Clone, Debug, Default)]
pub struct Cleaner {
    rules: Cleaning,
    requested: Vec<Regex>,
}

/// A text whose dropped parts are blank, so that later rules pass over them and offsets still hold.
#[derive(Clone)]
struct Draft {
    text: String,
    dropped: Vec<Dropped>,
}

impl Draft {
    fn drop_all(&mut self, parts: Vec<Range<usize>>, reason: Reason) {
        let mut text = std::mem::take(&mut self.text).into_bytes();
        for bytes in parts.into_iter().filter(|bytes| !bytes.is_empty()) {
            let part = &mut text[bytes.clone()];
            let ends_a_line = reason == Reason::Markup && markup::is_line_break(part);
            (part.iter_mut().filter(|byte| **byte != b'\n')).for_each(|byte| *byte = b' ');
            if ends_a_line {
                part[0] = b'\n';
            }
            self.dropped.push(Dropped { bytes, reason });
        }
        self.text = String::from_utf8(text).expect("whole characters are blanked");
    }

    /// Drops the `parts`, unless that would leave fewer than `least` bytes of letters and digits.
    fn drop_unless_needed(&mut self, parts: Vec<Range<usize>>, reason: Reason, least: usize) {
        if parts.is_empty() {
            return;
        }
        let mut next = self.clone();
        next.drop_all(parts, reason);
        let content = next.text.matches(char::is_alphanumeric).map(str::len);
        if content.take(least).sum::<usize>() >= least {
            *self = next;
        }
    }
}

impl Cleaner {
    pub fn new(rules: &Cleaning) -> Result<Self, InputError> {
        let compile = |pattern: &str| RegexBuilder::new(pattern).multi_line(true).build();
        let mut requested = Vec::new();
        for pattern in &rules.strip {
            requested.push(compile(pattern).map_err(|error| {
                let why = error.to_string();
                let why = why
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .trim_start_matches("error: ");
                InputError::new(
                    format!("`{}` is no regular expression: {why}", excerpt(pattern, 60)),
                    "in --strip, put a backslash before a bracket or a star that stands for itself",
                )
            })?);
        }
        let mut words = Vec::from_iter(rules.ignore_words.iter().map(|word| word.trim()));
        words.retain(|word| !word.is_empty());
        // The first alternative that matches wins, so "Acme Bank" must come before "Acme".
        words.sort_by_key(|word| std::cmp::Reverse(word.len()));
        if !words.is_empty() {
            let pattern = Vec::from_iter(words.into_iter().map(whole_word)).join("|");
            requested.push(compile(&format!("(?i){pattern}")).map_err(|_| {
                InputError::new(
                    "there are too many words to ignore",
                    "give --ignore-words a shorter list",
                )
            })?);
        }
        Ok(Self {
            rules: rules.clone(),
            requested,
        })
    }

    /// The rules, with the boilerplate of these texts in place of any earlier.
    pub fn learn<'a>(mut self, texts: impl IntoIterator<Item = &'a str>) -> Cleaning {
        self.rules.boilerplate.clear();
        if self.rules.automatic {
            let drafts = texts.into_iter().take(BOILERPLATE_SAMPLE);
            let texts = Vec::from_iter(drafts.map(|text| self.drafts(text)[1].text.clone()));
            self.rules.boilerplate = boilerplate::learn(&texts);
        }
        self.rules
    }

    /// The rules, without the boilerplate that none of these texts has.
    pub fn keep_boilerplate_of<'a>(mut self, texts: impl IntoIterator<Item = &'a str>) -> Cleaning {
        let mut unseen = std::mem::take(&mut self.rules.boilerplate);
        let mut seen = BTreeSet::new();
        for text in texts {
            if unseen.is_empty() {
                break;
            }
            seen.extend(
                boilerplate::keys(&self.drafts(text)[1].text).filter(|key| unseen.remove(key)),
            );
        }
        Cleaning {
            boilerplate: seen,
            ..self.rules
        }
    }

    /// A text from which nothing is dropped stays exactly as it is.
    pub fn clean<'a>(&self, text: &'a str) -> Cleaned<'a> {
        let [whole, kept] = self.drafts(text).map(|draft| {
            let is_markup = |part: &Dropped| part.reason == Reason::Markup;
            let tidy = || Vec::from_iter(draft.text.split_whitespace()).join(" ");
            match draft.dropped.iter().any(is_markup) {
                true => Cow::Owned(html_escape::decode_html_entities(&tidy()).into_owned()),
                false if draft.dropped.is_empty() => Cow::Borrowed(&text[..draft.text.len()]),
                false => Cow::Owned(tidy()),
            }
        });
        Cleaned { kept, whole }
    }

    /// The parts that the encoder does not read, in order and apart from each other.
    pub fn dropped(&self, text: &str) -> Vec<Dropped> {
        let [_, Draft { mut dropped, .. }] = self.drafts(text);
        dropped.sort_by_key(|part| (part.bytes.start, std::cmp::Reverse(part.bytes.end)));
        let mut parts: Vec<Dropped> = Vec::new();
        for part in dropped {
            match parts.last_mut() {
                Some(last)
                    if part.bytes.start < last.bytes.end
                        || (part.reason == last.reason
                            && text[last.bytes.end..part.bytes.start].trim().is_empty()) =>
                {
                    last.bytes.end = last.bytes.end.max(part.bytes.end);
                }
                _ => parts.push(part),
            }
        }
        parts
    }

    /// The whole text, and then what is kept of it.
    fn drafts(&self, text: &str) -> [Draft; 2] {
        let text = &text[..text.floor_char_boundary(BYTES_READ)];
        let mut whole = Draft {
            text: text.into(),
            dropped: Vec::new(),
        };
        let matches = self
            .requested
            .iter()
            .flat_map(|pattern| pattern.find_iter(text));
        whole.drop_unless_needed(
            matches.map(|found| found.range()).collect(),
            Reason::Requested,
            1,
        );
        if !self.rules.automatic {
            return [whole.clone(), whole];
        }
        let quoted_in_markup = markup::quotes(&whole.text);
        whole.drop_unless_needed(markup::find(&whole.text), Reason::Markup, 1);

        let mut kept = whole.clone();
        let mail = mail::find(&kept.text);
        kept.drop_unless_needed(mail.headers, Reason::Header, 1);
        kept.drop_unless_needed(mail.signatures, Reason::Boilerplate, 1);
        let sentences = boilerplate::find(&kept.text, &self.rules.boilerplate);
        kept.drop_unless_needed(sentences, Reason::Boilerplate, 1);
        let quotes = [mail.quotes, quoted_in_markup].concat();
        kept.drop_unless_needed(quotes, Reason::Quote, MIN_REPLY_BYTES);
        kept.drop_unless_needed(markup::rules_and_blobs(&kept.text), Reason::Markup, 1);
        [whole, kept]
    }
}

/// A pattern for `word` that does not match inside a longer word.
fn whole_word(word: &str) -> String {
    // Chinese, Japanese and Thai have no spaces, so their words have no boundaries to ask for.
    let is_spaced = |letter: char| {
        letter.is_alphanumeric() && !matches!(letter, '\u{e00}'..='\u{eff}' | '\u{2e80}'..)
    };
    let boundary = |is_wanted| if is_wanted { r"\b" } else { "" };
    let spelling = Vec::from_iter(word.split_whitespace().map(regex::escape)).join(r"\s+");
    let (start, end) = (
        boundary(word.starts_with(is_spaced)),
        boundary(word.ends_with(is_spaced)),
    );
    format!("{start}{spelling}{end}")
}

/// One of this module's own patterns.
fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}
