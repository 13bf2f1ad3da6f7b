//! An audit: questions that are drawn to measure a model, and that it is never trained on.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use cctop_common::Digest;
use cctop_common::cleaning::Cleaner;
use cctop_common::model::{Classifier, Model};
use cctop_common::options::Questions;
use cctop_tables::pairs::{AnswerRow, Draw};
use cctop_tables::texts::Corpus;
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;

use super::classes::{Choice, Classes};
use super::request::AskRequest;
use crate::client::JobInputs;
use crate::data::audit_scope::{AuditScope, trained_on};
use crate::encoders::load_model;

/// So many draws in a row that were all asked before mean that no pair is left.
const EXHAUSTED: usize = 20_000;

pub type Drawn = Box<dyn Iterator<Item = AnswerRow> + Send>;

pub struct Audit {
    pub model: Model,
    pub scope: AuditScope,
    /// Whether the questions are picks, and not pairs.
    pub by_picks: bool,
    /// The answers that PAIRS should hold in the end.
    pub goal: usize,
    /// Those that it holds.
    pub answered: usize,
    classifier: Classifier,
    job_inputs: JobInputs,
    asked: HashSet<(usize, usize)>,
}

impl Audit {
    /// Returns `None` unless the options ask for an audit.
    pub fn prepare(
        request: &AskRequest,
        corpus: &mut Corpus,
        answers: &[AnswerRow],
    ) -> Result<Option<Self>> {
        let AskRequest {
            options,
            client,
            context,
            ..
        } = request;
        let (Some(goal), Some(folder)) = (options.audit, &options.model) else {
            return Ok(None);
        };
        let mut job_inputs = JobInputs::new(context)?;
        let (model, classifier) =
            load_model(folder, &request.options.texts, &mut job_inputs, context)?;
        let scope = AuditScope::new(
            &classifier,
            corpus,
            answers,
            client,
            context,
            &mut job_inputs,
        )?;
        let mut asked = trained_on(folder, corpus, context)?;
        asked.extend(answers.iter().map(AnswerRow::ends));
        let drawn = |picks: bool| {
            answers
                .iter()
                .filter(|row| scope.drew(row) && row.is_pick() == picks)
                .count()
        };
        let by_picks = match request.questions() {
            Questions::Pairs => false,
            Questions::Picks => true,
            // An audit goes on as it began. People can pick only among topics whose names mean something to them.
            Questions::Auto if drawn(false) + drawn(true) > 0 => drawn(true) > 0,
            Questions::Auto => {
                2 * model
                    .topics
                    .iter()
                    .filter(|topic| !topic.labels.is_empty())
                    .count()
                    > model.topics.len()
            }
        };
        Ok(Some(Self {
            goal,
            by_picks,
            answered: drawn(by_picks),
            model,
            scope,
            classifier,
            job_inputs,
            asked,
        }))
    }

    pub fn left(&self) -> usize {
        self.goal.saturating_sub(self.answered)
    }

    /// Names what the questions depend on, beside the corpus.
    pub fn digest(&self, request: &AskRequest) -> Digest {
        let mut asked = Vec::from_iter(&self.asked);
        asked.sort_unstable();
        Digest::of_work(&(
            &self.classifier,
            &self.scope.fingerprint,
            asked,
            self.left(),
            self.by_picks,
            request.options.seed,
        ))
    }

    /// The model's topics by name. An order by likelihood would lead people to agree with the model.
    pub fn choices(&self) -> Vec<Choice> {
        Classes::of_model(&self.model).ranked(&[])
    }

    pub fn cleaner(&self) -> Result<Cleaner> {
        Ok(Cleaner::new(
            &self.classifier.encoder.cleaning.clone().unwrap_or_default(),
        )?)
    }

    /// The model's topic for each text that can be drawn.
    pub fn topics(&mut self, request: &AskRequest, corpus: &Corpus) -> Result<HashMap<usize, u32>> {
        let AskRequest {
            client, context, ..
        } = request;
        let placed = self.scope.assignments(
            &self.classifier,
            corpus,
            client,
            context,
            &mut self.job_inputs,
        )?;
        Ok((self.scope.texts.iter().copied())
            .zip(placed.iter().map(|one| one.topic as u32))
            .collect())
    }

    /// Every question that can still be drawn, in the order of drawing.
    pub fn questions(&mut self, request: &AskRequest, corpus: &Corpus) -> Result<Drawn> {
        match self.by_picks {
            true => Ok(self.picks(request.options.seed)),
            false => self.pairs(request, corpus),
        }
    }

    /// Every text is equally likely.
    fn picks(&self, seed: u64) -> Drawn {
        let mut texts = self.scope.texts.clone();
        let draw = Draw {
            model: self.scope.texts_fingerprint.clone(),
            within: false,
            weight: texts.len() as u64,
        };
        texts.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        texts.retain(|&text| !self.asked.contains(&(text, text)));
        let pick = move |text| AnswerRow {
            test: true,
            draw: Some(draw.clone().into()),
            ..AnswerRow::pick(text)
        };
        Box::new(texts.into_iter().map(pick))
    }

    fn pairs(&mut self, request: &AskRequest, corpus: &Corpus) -> Result<Drawn> {
        let AskRequest {
            client, context, ..
        } = request;
        let mut sampler = (self.scope).sampler(
            &self.classifier,
            corpus,
            client,
            context,
            &mut self.job_inputs,
            request.options.seed,
        )?;
        let (
            AuditScope {
                fingerprint, texts, ..
            },
            mut asked,
        ) = (self.scope.clone(), self.asked.clone());
        let next = move || {
            let drawn = sampler
                .by_ref()
                .take(EXHAUSTED)
                .map(|(a, b, chance)| AnswerRow {
                    test: true,
                    draw: Some(Box::new(Draw {
                        model: fingerprint.clone(),
                        within: chance.within,
                        weight: chance.weight.round() as u64,
                    })),
                    ..AnswerRow::pair(texts[a], texts[b], None)
                });
            { drawn }.find(|pair| asked.insert(pair.ends()))
        };
        Ok(Box::new(std::iter::from_fn(next).fuse()))
    }
}
