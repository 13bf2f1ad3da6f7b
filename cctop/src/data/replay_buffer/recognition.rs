//! Rows of ids alone that a model has learnt from before. Their ids may now find an edited text or,
//! if they are row numbers, another export's texts altogether.

use std::collections::{HashMap, HashSet};

use cctop_common::error::excerpt;
use cctop_common::names::normalize_label;
use cctop_common::{Context, InputError};
use cctop_tables::pairs::AnswerRow;
use cctop_tables::texts::{Corpus, Referent};

use super::ReplayBuffer;

impl ReplayBuffer {
    /// Points such rows back at the texts that they were answered about.
    pub fn recognise(
        &self,
        rows: &mut Vec<AnswerRow>,
        corpus: &Corpus,
        context: &Context,
    ) -> Result<(), InputError> {
        let id = |text: usize| corpus.texts[text].id.as_str();
        let key = |pair: &AnswerRow| {
            (
                id(pair.a).min(id(pair.b)),
                id(pair.a).max(id(pair.b)),
                normalize_label(&pair.by),
            )
        };
        let mut old: HashMap<_, Vec<&AnswerRow>> = HashMap::new();
        for pair in self.answers.iter().filter(|pair| !key(pair).0.is_empty()) {
            old.entry(key(pair)).or_default().push(pair);
        }
        let is_other_export = self.is_of_another_export(corpus);
        let mut kept = Vec::new();
        for file in rows.chunk_by(|a, b| a.file == b.file) {
            let bare = || file.iter().filter(|row| row.ids_only);
            // The last row about two ids is the one that the model kept.
            let last: HashMap<_, _> = bare()
                .filter(|row| row.reply.is_some())
                .map(|row| (key(row), row))
                .collect();
            let agreements = last.iter().filter_map(|(key, row)| {
                Some(old.get(key)?.iter().any(|old| old.reply == row.reply))
            });
            let (met, agreed) = agreements.fold((0, 0), |(met, agreed), agrees| {
                (met + 1, agreed + usize::from(agrees))
            });
            // New answers may have old ids by chance, or by being drawn with the same seed.
            let is_old_file = 2 * agreed > last.len().min(old.len()) && 10 * agreed >= 9 * met;
            let origin = |row: &AnswerRow| {
                let candidates = old.get(&key(row)).filter(|_| row.ids_only)?.iter().copied();
                let shares_a_text = |old: &&AnswerRow| {
                    [old.a, old.b]
                        .iter()
                        .any(|text| [row.a, row.b].contains(text))
                };
                let fitting = candidates.filter(|old| is_old_file || shares_a_text(old));
                fitting.max_by_key(|old| (old.ends() == row.ends(), old.reply == row.reply))
            };
            let origins = Vec::from_iter(file.iter().map(origin));
            // A file that grows has its old rows first. The model merged some with others, or never kept them.
            let is_moved = |(row, old): (&AnswerRow, &Option<&AnswerRow>)| {
                old.is_some_and(|old| old.ends() != row.ends())
            };
            let old_rows = file
                .iter()
                .zip(&origins)
                .rposition(is_moved)
                .map_or(0, |last| last + 1);
            let strays = file
                .iter()
                .zip(&origins)
                .take(old_rows)
                .filter(|(row, old)| row.ids_only && old.is_none() && row.reply.is_some());
            let strays = Some(strays.count())
                .filter(|&strays| is_old_file && is_other_export && 5 * strays <= old_rows);
            if let Some(count @ 1..) = strays {
                context.warn(format!("left out {count} answers that stand among those about an earlier export, and name their texts only by row number."));
            }
            for (place, (row, origin)) in file.iter().zip(origins).enumerate() {
                let mut row = row.clone();
                match origin {
                    Some(old) => (row.a, row.b, row.ids_only) = (old.a, old.b, false),
                    None if row.ids_only && strays.is_some() && place < old_rows => continue,
                    None if row.ids_only && is_other_export => check_rows(&row, corpus)?,
                    None => {}
                }
                kept.push(row);
            }
        }
        *rows = kept;
        Ok(())
    }

    /// Whether the corpus's ids are row numbers, and most of those that the model has now have other texts.
    fn is_of_another_export(&self, corpus: &Corpus) -> bool {
        let known: HashSet<usize> = self.known().into_keys().collect();
        let (mut intact, mut displaced) = (0, 0);
        for text in known.iter().map(|&text| &corpus.texts[text]) {
            match corpus.by_id(&text.id) {
                _ if text.repeats > 0 => intact += 1,
                Some(Referent::Text(now)) if corpus.texts[now].repeats > 0 => displaced += 1,
                _ => {}
            }
        }
        corpus.is_numbered() && displaced > intact
    }
}

/// The model's row numbers are not those of this export, so they cannot stand in for rows that it lacks.
fn check_rows(pair: &AnswerRow, corpus: &Corpus) -> Result<(), InputError> {
    let mut texts = [pair.a, pair.b].into_iter().map(|text| &corpus.texts[text]);
    match texts.find(|text| text.repeats == 0 && !corpus.forgotten.contains(&text.hash)) {
        Some(text) => Err(InputError::new(
            format!(
                "PAIRS has the row number `{}`, which TEXTS lacks, so it was written for another export",
                excerpt(&text.id, 40)
            ),
            "pass the TEXTS that these answers were written for, or add `text_a` and `text_b`",
        )),
        None => Ok(()),
    }
}
