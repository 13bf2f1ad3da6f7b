//! Whatever answers questions without a page: labels, and any other program that implements the trait.

use cctop_tables::pairs::{Reply, is_no_answer};
use std::collections::HashMap;

use anyhow::Result;
use cctop_common::names::Names;
use cctop_common::{Digest, InputError};
use cctop_tables::texts::{Corpus, Text};
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;
use serde_json::json;

use super::classes::Choice;

/// What an annotator is asked.
#[derive(Clone, Copy)]
pub enum Question<'a> {
    /// Do these two belong together? The answer is a [`Reply::Same`].
    Pair(&'a Text, &'a Text),
    /// Which topic is this? The answer is a [`Reply::Topics`], with the names of choices or new ones.
    /// The likeliest choice comes first, except in an audit.
    Pick {
        text: &'a Text,
        choices: &'a [Choice],
    },
}

/// A source of answers.
pub trait Annotator {
    /// The name that goes beside its answers, in the column `by`.
    fn name(&self) -> &str;

    /// Whether its answers are a language model's, which never outvote a person's and cannot audit.
    fn is_language_model(&self) -> bool {
        false
    }

    /// Returns one reply for each question, in order, or `None` to pass.
    fn answer(&mut self, questions: &[Question]) -> Result<Vec<Option<Reply>>>;

    /// The most questions that it is given at once. The smaller the batch, the more each answer informs the next
    /// question.
    fn batch_size(&self) -> usize {
        1
    }

    /// Whether it can also judge the texts that a model keeps, and not only those that were passed in.
    fn reads_any_text(&self) -> bool {
        true
    }
}

/// A simulated annotator, who answers from labels and is wrong at a given rate.
pub(super) struct Oracle {
    /// The main class comes first.
    classes_of_text: HashMap<Digest, Vec<usize>>,
    labels: Vec<String>,
    noise_rate: f64,
    seed: u64,
    pub name: String,
    pub is_language_model: bool,
}

impl Oracle {
    /// Takes the labels out of the corpus, so that nothing which chooses questions can read them.
    pub fn take_labels(
        corpus: &mut Corpus,
        noise_rate: f64,
        seed: u64,
    ) -> Result<Self, InputError> {
        let mut names = Names::default();
        let classes = corpus.texts.iter_mut().map(|text| {
            let labels = Some(std::mem::take(&mut text.labels)).filter(|labels| !labels.is_empty());
            let labels = labels.ok_or_else(|| {
                InputError::new(
                    format!(
                        "the text with the id `{}` has no label to answer from",
                        text.id
                    ),
                    "--simulate needs a label for every text",
                )
            })?;
            Ok((
                text.hash,
                labels.iter().map(|label| names.number(label)).collect(),
            ))
        });
        Ok(Self {
            classes_of_text: classes.collect::<Result<_, InputError>>()?,
            labels: names.names,
            name: "simulated".into(),
            is_language_model: false,
            noise_rate,
            seed,
        })
    }

    /// A question gets the wrong answer in every run with this seed, or in none.
    fn reply(&self, question: &Question) -> Option<Reply> {
        let mut hashes = match question {
            Question::Pair(a, b) => [a.hash, b.hash],
            Question::Pick { text, .. } => [text.hash; 2],
        };
        hashes.sort();
        // A text that only the answers hold has no label.
        let (own, other) = (
            self.classes_of_text.get(&hashes[0])?,
            self.classes_of_text.get(&hashes[1])?,
        );
        let mut rng =
            ChaCha8Rng::from_seed(Digest::of(json!([self.seed, hashes]).to_string()).into());
        let (is_wrong, classes) = (rng.random_bool(self.noise_rate), self.labels.len());
        if let Question::Pair(..) = question {
            return Some(Reply::Same((own[0] == other[0]) != is_wrong));
        }
        let shift = if is_wrong && classes > 1 {
            rng.random_range(1..classes)
        } else {
            0
        };
        let labels = own
            .iter()
            .map(|class| self.labels[(class + shift) % classes].clone());
        let labels = Vec::from_iter(labels.filter(|label| !is_no_answer(label)));
        (!labels.is_empty()).then_some(Reply::Topics(labels))
    }
}

impl Annotator for Oracle {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_language_model(&self) -> bool {
        self.is_language_model
    }

    fn answer(&mut self, questions: &[Question]) -> Result<Vec<Option<Reply>>> {
        Ok(questions
            .iter()
            .map(|question| self.reply(question))
            .collect())
    }

    fn reads_any_text(&self) -> bool {
        false
    }
}
