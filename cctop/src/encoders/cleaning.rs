//! Turns a user's choices into the rules by which a model cleans its texts.

use std::path::Path;

use anyhow::Result;
use cctop_common::cleaning::{BOILERPLATE_SAMPLE, Cleaner, Cleaning};
use cctop_common::{Context, InputError};
use cctop_tables::table::Table;
use cctop_tables::texts::Corpus;

/// What is dropped from each text before it is encoded. The model remembers it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CleaningOptions {
    /// Keeps markup, mail headers, quoted replies and boilerplate.
    pub raw: bool,
    /// Regular expressions whose matches are dropped.
    pub strip: Vec<String>,
    /// Each entry is a file with a word or phrase on each line, or else a list of them with commas between.
    pub ignore_words: Vec<String>,
}

impl CleaningOptions {
    /// These choices on top of the `earlier` rules.
    pub(crate) fn added_to(&self, mut earlier: Cleaning, context: &Context) -> Result<Cleaning> {
        let mut words = Vec::new();
        for entry in &self.ignore_words {
            let path = Path::new(entry);
            if path.is_file() {
                for row in Table::of_lines(&path.into(), None, "word", context)? {
                    words.push(row?.cells[0].trim().to_owned());
                }
            } else if entry.ends_with(".txt") || entry.ends_with(".csv") {
                let hint = "give --ignore-words a file with a word on each line, or words with commas between";
                return Err(InputError::new(format!("there is no file `{entry}`"), hint).into());
            } else {
                words.extend(entry.split(',').map(|word| word.trim().to_owned()));
            }
        }
        for (known, given) in [
            (&mut earlier.strip, &self.strip),
            (&mut earlier.ignore_words, &words),
        ] {
            let mut seen = std::collections::HashSet::new();
            known.extend_from_slice(given);
            known.retain(|rule| !rule.is_empty() && seen.insert(rule.clone()));
        }
        if self.raw {
            (earlier.automatic, earlier.boilerplate) = Default::default();
        }
        Cleaner::new(&earlier)?;
        Ok(earlier)
    }

    /// The rules for a new model of this corpus, with its boilerplate. Without `is_default_recipe`, which is the only
    /// one that cleans unasked, there may be none.
    pub(crate) fn learn(
        &self,
        corpus: &Corpus,
        is_default_recipe: bool,
        context: &Context,
    ) -> Result<Option<Cleaning>> {
        let rules = self.added_to(
            Cleaning {
                automatic: is_default_recipe,
                ..Cleaning::default()
            },
            context,
        )?;
        if !is_default_recipe && rules == Cleaning::default() {
            return Ok(None);
        }
        let sample = corpus.sample(BOILERPLATE_SAMPLE);
        let texts = || sample.iter().map(|&text| corpus.texts[text].text.as_str());
        let rules = Cleaner::new(&rules)?.learn(texts());
        report(&Cleaner::new(&rules)?, texts().take(TEXTS_COUNTED), context);
        Ok(Some(rules))
    }
}

/// Enough for a share in whole percent.
const TEXTS_COUNTED: usize = 1_000;

/// Says how much is dropped, unless that is next to nothing.
fn report<'a>(cleaner: &Cleaner, texts: impl Iterator<Item = &'a str>, context: &Context) {
    let (mut all, mut dropped) = (1, 0);
    for text in texts {
        all += text.len();
        dropped += cleaner
            .dropped(text)
            .iter()
            .map(|part| part.bytes.len())
            .sum::<usize>();
    }
    if let percent @ 1.. = 100 * dropped / all {
        context.info(format!(
            "Cleaning drops {percent}% of the characters, such as markup, mail headers, quoted replies and boilerplate."
        ));
    }
}
