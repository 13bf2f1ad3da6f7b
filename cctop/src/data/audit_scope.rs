//! Which questions can measure a model. `ask --audit` draws them, and `eval` scores them.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::Result;
use cctop_clustering::eval::audit::{self, Assignment, Estimate, PairSampler};
use cctop_common::digest::json;
use cctop_common::model::{ANSWERS_FILE, Classifier};
use cctop_common::options::Precision;
use cctop_common::{Context, Digest};
use cctop_tables::pairs::{AnswerRow, AnswerRows};
use cctop_tables::texts::Corpus;

use super::predictions::{Predictions, prediction_job};
use crate::client::{Client, JobInputs};

/// Pairs are drawn among this many texts. Sampling them adds little to the error of a few hundred answers.
const AUDITED_TEXTS: usize = 8192;
/// The share by which another device's rounding may change the number of pairs within topics.
const ROUNDING: f64 = 0.01;

/// What an audit measures: one model's topics on one set of texts.
#[derive(Clone)]
pub struct AuditScope {
    /// Changes with the texts, and whenever a text's topic could; so not when a topic is renamed.
    pub fingerprint: String,
    /// Changes with the texts alone. Picks are drawn without the model, so they measure any model of these texts.
    pub texts_fingerprint: String,
    /// The texts that questions are drawn among.
    pub texts: Vec<usize>,
    /// Version 0.1.0's fingerprint names the head alone.
    head_fingerprint: String,
    /// The pairs with that fingerprint which were drawn for these texts and topics.
    recognised: HashSet<(usize, usize)>,
}

impl AuditScope {
    /// Starts a worker only if some of the `answers` have version 0.1.0's fingerprint for this head.
    pub fn new(
        classifier: &Classifier,
        corpus: &Corpus,
        answers: &[AnswerRow],
        client: &Client,
        context: &Context,
        job_inputs: &mut JobInputs,
    ) -> Result<Self> {
        let texts = corpus.sample(AUDITED_TEXTS);
        let hashes = Vec::from_iter(texts.iter().map(|&text| corpus.texts[text].hash));
        let (head, retired) = (
            (classifier.head_weights, &classifier.head.topic_of_row),
            &classifier.head.retired,
        );
        let mut scope = Self {
            fingerprint: Digest::of(match &classifier.head.rules[..] {
                [] => json(&(head, retired, &hashes)),
                rules => json(&(head, retired, &hashes, rules)),
            })
            .short(),
            texts_fingerprint: Digest::of(json(&hashes)).short(),
            head_fingerprint: Digest::of(json(&head)).short(),
            texts,
            recognised: HashSet::new(),
        };

        let sampled: HashSet<usize> = scope.texts.iter().copied().collect();
        let candidates: Vec<_> = (answers.iter())
            .filter(|pair| sampled.contains(&pair.a) && sampled.contains(&pair.b))
            .filter_map(|pair| Some((pair.ends(), pair.draw.as_ref()?)))
            .filter(|(_, draw)| {
                draw.model == scope.head_fingerprint && classifier.head.rules.is_empty()
            })
            .collect();
        if candidates.iter().any(|(_, draw)| draw.within) {
            // Such a pair's weight is the number of pairs within topics, which other texts or a
            // retired topic would change. A small topic changes it little.
            let sampler = scope.sampler(classifier, corpus, client, context, job_inputs, 0)?;
            let slack = if retired.is_empty() { ROUNDING } else { 0.0 };
            let fits = |weight: u64| (weight as f64 / sampler.pairs_within() - 1.0).abs() <= slack;
            if (candidates.iter()).any(|(_, draw)| draw.within && fits(draw.weight)) {
                let own = (candidates.iter()).filter(|(_, draw)| !draw.within || fits(draw.weight));
                scope.recognised = own.map(|&(ends, _)| ends).collect();
            }
        }
        Ok(scope)
    }

    /// Whether an audit of these topics on these texts drew the question.
    pub fn drew(&self, pair: &AnswerRow) -> bool {
        !pair.by_model
            && pair.draw.as_ref().is_some_and(|draw| {
                &draw.model
                    == if pair.is_pick() {
                        &self.texts_fingerprint
                    } else {
                        &self.fingerprint
                    }
                    || (draw.model == self.head_fingerprint
                        && self.recognised.contains(&pair.ends()))
            })
    }

    /// Has the model place the texts. The sampler's pairs are places in [`texts`](Self::texts).
    pub fn sampler(
        &self,
        classifier: &Classifier,
        corpus: &Corpus,
        client: &Client,
        context: &Context,
        job_inputs: &mut JobInputs,
        seed: u64,
    ) -> Result<PairSampler> {
        Ok(PairSampler::new(
            self.assignments(classifier, corpus, client, context, job_inputs)?,
            seed,
        ))
    }

    /// Where the model puts each of the [`texts`](Self::texts).
    pub fn assignments(
        &self,
        classifier: &Classifier,
        corpus: &Corpus,
        client: &Client,
        context: &Context,
        job_inputs: &mut JobInputs,
    ) -> Result<Vec<Assignment>> {
        let texts = self.texts.iter();
        let shards = job_inputs.add_texts(texts.map(|&text| corpus.texts[text].text.as_str()))?;
        let job = prediction_job(classifier, &shards, Precision::Fast);
        let mut predictions = Predictions::compute(client, &job, job_inputs, context)?;
        let assignments = self.texts.iter().map(|_| {
            let prediction = predictions.take()?;
            Ok(Assignment {
                topic: prediction.topic as usize,
                second: prediction.second_topic.map(|topic| topic as usize),
                confidence: prediction.confidence,
            })
        });
        assignments.collect()
    }

    pub fn precision(&self, answers: &[AnswerRow]) -> Option<Estimate> {
        let is_within = |pair: &&AnswerRow| {
            self.drew(pair) && pair.draw.as_ref().is_some_and(|draw| draw.within)
        };
        let pairs = by_pair(answers).into_values();
        let within = pairs.filter(|answers| answers.iter().any(is_within));
        audit::precision(&Vec::from_iter(within.map(|answers| same_share(&answers))))
    }
}

/// An audit's result, as the page and `eval` say it.
pub fn describe_precision(precision: Option<Estimate>) -> String {
    let Some(Estimate { value, low, high }) = precision else {
        return "No answered pair shares a topic, so the precision is unknown.".into();
    };
    let [value, low, high] = [value, low, high].map(|share| (100.0 * share).round());
    format!(
        "Precision is {value}%: that is how often two of these texts that share a topic belong together. \
         Its 95% interval is {low}% to {high}%."
    )
}

/// A question counts once, however many people answered it.
pub fn by_pair(answers: &[AnswerRow]) -> BTreeMap<(usize, usize), Vec<&AnswerRow>> {
    let mut pairs = BTreeMap::<_, Vec<_>>::new();
    for answer in answers {
        pairs.entry(answer.ends()).or_default().push(answer);
    }
    pairs
}

pub fn same_share(answers: &[&AnswerRow]) -> f64 {
    let agreeing = answers.iter().filter(|pair| pair.same() == Some(true));
    agreeing.count() as f64 / answers.len() as f64
}

/// The questions that the model in this folder was trained on.
pub fn trained_on(
    model: &Path,
    corpus: &mut Corpus,
    context: &Context,
) -> Result<HashSet<(usize, usize)>> {
    let mut stored = AnswerRows::default();
    if !context.files.is_absent(&model.join(ANSWERS_FILE)) {
        stored.read(&model.join(ANSWERS_FILE).into(), None, corpus, context)?;
    }
    let trained = stored.rows.iter().filter(|pair| !pair.test);
    Ok(trained.map(AnswerRow::ends).collect())
}
