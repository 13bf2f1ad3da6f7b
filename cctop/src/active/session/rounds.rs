//! Numbers a session's answers by the rows of its vectors, and starts a query strategy from them.

use std::sync::Arc;

use cctop_clustering::active::strategy::{QueryStrategy, StrategyInput};
use cctop_clustering::constraints::answers::Response;
use cctop_common::names::Names;
use cctop_tables::pairs::AnswerRow;

use super::{ActiveSession, Embedded};
use crate::active::classes::Classes;
use crate::active::round::{AnswerIndex, Round, RowIndex};

/// The texts from which the usual length is measured.
const TEXTS_MEASURED: usize = 200;

/// The answers so far, as far as their texts have rows.
pub struct Indexed<'a> {
    pub index: AnswerIndex,
    pub responses: Vec<Response>,
    /// The row that each of them was read from, unless it came with the model.
    pub sources: Vec<Option<&'a AnswerRow>>,
}

impl ActiveSession {
    pub fn indexed(&self, rows: &Arc<RowIndex>) -> Indexed<'_> {
        // The topics of a first map are the encoder's guess, which nobody should be led to pick from.
        let is_evidence = self
            .replay_buffer
            .as_ref()
            .is_some_and(|buffer| !buffer.is_unsupervised());
        let model = self.model.as_ref().filter(|_| is_evidence);
        let mut index = AnswerIndex {
            rows: rows.clone(),
            classes: (model.map(Classes::of_model).or(self
                .request
                .class_list
                .as_ref()
                .map(Classes::of_list)))
            .unwrap_or_default(),
            annotators: Names::default(),
            corpus: self.corpus.clone(),
            cleaner: self.cleaner.clone(),
        };
        let numbered = self
            .answers
            .iter()
            .enumerate()
            .filter_map(|(place, answer)| {
                let is_new = place >= self.given;
                let is_retired = !is_new
                    && answer
                        .topic()
                        .is_some_and(|name| index.classes.find(name).is_none());
                Some((
                    (!is_retired).then(|| index.add(answer))??,
                    is_new.then_some(answer),
                ))
            });
        let mut numbered = Vec::from_iter(numbered);
        if let Some((zero_shot, list)) = rows
            .zero_shot
            .as_ref()
            .zip(self.request.class_list.as_ref())
        {
            let (_, picks) = Response::split(&Vec::from_iter(numbered.iter().map(|one| one.0)));
            let votes = Vec::from_iter(picks.iter().map(|pick| {
                (
                    pick.row,
                    (pick.class < list.classes.len()).then_some(pick.class),
                )
            }));
            let examples =
                zero_shot.examples(&votes, picks.first().map_or(0, |pick| pick.annotator));
            numbered.splice(
                ..0,
                examples
                    .into_iter()
                    .map(|pick| (Response::Pick(pick), None)),
            );
        }
        let (responses, sources) = numbered.into_iter().unzip();
        Indexed {
            index,
            responses,
            sources,
        }
    }

    /// A query strategy that starts from the answers so far.
    pub fn round(&self, Embedded { features, rows, .. }: &Embedded) -> Round {
        let Indexed {
            index, responses, ..
        } = self.indexed(rows);
        let (answers, picks) = Response::split(&responses);
        let measured = &rows.texts[..rows.sampled.min(TEXTS_MEASURED)];
        let words = measured.iter().map(|&text| {
            let kept = self.cleaner.clean(&self.corpus.texts[text].text).kept;
            kept.split_whitespace()
                .take(self.encoder.max_tokens)
                .count()
        });
        let strategy = QueryStrategy::new(StrategyInput {
            texts: features.clone(),
            questions: self.request.questions(),
            answers,
            picks,
            previous: rows.previous.clone(),
            askable_rows: (rows.previous.is_some()
                && !(self.asks_about_exemplars && self.request.aim.is_empty()))
            .then_some(rows.sampled),
            words_per_text: words.sum::<usize>() as f32 / measured.len() as f32,
            seed: self.request.options.seed,
        });
        Round {
            strategy,
            index,
            aim: self.request.aim.clone(),
        }
    }
}
