//! Takes texts out of a heritage and a corpus, for good.

use std::collections::HashSet;

use cctop_common::Digest;
use cctop_common::error::excerpt;
use cctop_common::model::EXAMPLE_CHARACTERS;
use cctop_common::texts::{Corpus, id_hash};

use super::Heritage;

impl Heritage {
    /// Forgets the texts with these `ids`, and those that were forgotten before and have come again.
    /// Returns the texts of the `ids`, whole and as an example would show them.
    pub fn forget(&mut self, ids: &[String], corpus: &mut Corpus) -> Vec<String> {
        let wanted: HashSet<&str> = ids.iter().map(String::as_str).collect();
        let first_ids = (corpus.texts.iter().map(|text| text.id.as_str())).zip(0..);
        let found: Vec<(&str, usize)> = (corpus.ids().chain(first_ids))
            .filter(|(id, _)| wanted.contains(id))
            .collect();
        let found_ids: HashSet<&str> = found.iter().map(|&(id, _)| id).collect();
        let is_news =
            |id: &&&str| !found_ids.contains(**id) && !corpus.forgotten.contains(&id_hash(id));
        let unknown: Vec<_> = wanted.iter().filter(is_news).collect();
        if let Some(example) = unknown.iter().min() {
            eprintln!(
                "warning: {} ids to forget, such as `{}`, are neither in the model nor in TEXTS. Pass a file that has them, to clear them from the cache too.",
                unknown.len(),
                excerpt(example, 40)
            );
        }
        let mut texts: Vec<String> = (found.iter().map(|&(_, index)| &corpus.texts[index].text))
            .flat_map(|text| [text.clone(), excerpt(text, EXAMPLE_CHARACTERS)])
            .collect();
        texts.sort_unstable();
        texts.dedup();
        let hashes = texts.iter().map(Digest::of);
        (corpus.forgotten).extend(hashes.chain(ids.iter().map(|id| id_hash(id))));

        let gone: HashSet<usize> = (0..corpus.texts.len())
            .filter(|&index| corpus.forgotten.contains(&corpus.texts[index].hash))
            .collect();
        gone.iter().for_each(|&index| corpus.withdraw(index));
        *self = std::mem::take(self).renumbered(|index| (!gone.contains(&index)).then_some(index));
        texts
    }
}
