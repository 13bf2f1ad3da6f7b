//! Topics against answers that the model never trained on.

use crate::data::pick_accuracy::PickAccuracy;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;
use cctop_clustering::eval::audit::{self, Estimate};
use cctop_common::job::output::truncated_texts;
use cctop_common::model::Model;
use cctop_common::{Context, InputError};
use cctop_tables::pairs::AnswerRow;
use cctop_tables::texts::Corpus;
use serde_json::{Value, json};

use super::options::EvalOptions;
use crate::client::{Client, JobInputs};
use crate::data::audit_scope::{AuditScope, by_pair, describe_precision, same_share, trained_on};
use crate::data::corpus::{read_answers, report_corpus, report_truncated};
use crate::data::predictions::{Predictions, prediction_job};
use crate::data::replay_buffer::ReplayBuffer;
use crate::encoders::load_model;

const NAMED_TOPICS: usize = 5;

/// What people said of a pair, and what the model says.
struct Judged {
    topics: (u32, u32),
    /// The share of its answers that say so.
    same: f64,
    /// Whether an audit of these topics on these texts drew it.
    is_audited: bool,
}

/// How well a model's topics agree with answers that it never trained on.
pub struct AnswerScores {
    pub model: Model,
    /// The pairs that were scored, and the answers that were left out because the model trained on them.
    pub pairs: usize,
    pub trained_on: usize,
    /// The pairs that an audit drew, if the figures come from one.
    pub audited: usize,
    pub accuracy: Option<Estimate>,
    /// How often two texts that share a topic belong together.
    pub precision: Option<Estimate>,
    /// How often two texts that belong together share a topic. An audit cannot tell.
    pub recall: Option<Estimate>,
    /// The score against picks, if there are any.
    pub picks: Option<PickAccuracy>,
    /// Whether an audit of these texts drew those picks.
    pub picks_are_audited: bool,
    pub weakest: Vec<audit::TopicPrecision>,
    /// Two topics, and how many pairs across them belong together.
    pub overlapping: Vec<((u32, u32), usize)>,
}

pub fn score(
    client: &Client,
    options: &EvalOptions,
    folder: &Path,
    context: &Context,
) -> Result<AnswerScores> {
    let mut corpus = Corpus::read(&options.texts, context)?;
    report_corpus(&corpus, context);
    let mut job_inputs = JobInputs::new(context)?;
    let (model, classifier) = load_model(folder, &options.texts, &mut job_inputs, context)?;
    corpus.forgotten.extend(&model.forgotten);
    let mut answers = read_answers(
        &options.answers,
        options.texts.encoding,
        &mut corpus,
        context,
    )?;
    ReplayBuffer::default().withdraw_forgotten(&mut corpus);
    answers.retain(|pair| !corpus.is_forgotten(pair.a) && !corpus.is_forgotten(pair.b));
    if let by_models @ 1.. = answers.extract_if(.., |answer| answer.by_model).count() {
        context.info(format!("Left out {by_models} answers by language models, since only people's can measure a model."));
    }
    let (given, trained_on) = (answers.len(), trained_on(folder, &mut corpus, context)?);
    answers.retain(|pair| !trained_on.contains(&pair.ends()));
    let left_out = given - answers.len();
    let refusal = |why: String| {
        let hint = "answer an audit first: cctop ask TEXTS --pairs PAIRS --model MODEL --audit 300";
        Err(InputError::new(why, hint).into())
    };
    if answers.is_empty() {
        return refusal(format!("of the {given} answers, none is new to the model"));
    }
    let is_present = |text: usize| corpus.texts[text].repeats > 0;
    answers.retain(|pair| pair.draw.is_none() || (is_present(pair.a) && is_present(pair.b)));
    if answers.is_empty() {
        let texts = options.texts.name();
        return refusal(format!(
            "the audit in PAIRS is of other texts than those in {texts}"
        ));
    }
    if let elsewhere @ 1.. = given - left_out - answers.len() {
        context.info(format!(
            "Left out {elsewhere} answers from audits of other texts."
        ));
    }

    let scope = AuditScope::new(
        &classifier,
        &corpus,
        &answers,
        client,
        context,
        &mut job_inputs,
    )?;
    let texts: BTreeSet<usize> = answers.iter().flat_map(|pair| [pair.a, pair.b]).collect();
    let shards =
        job_inputs.add_texts(texts.iter().map(|&text| corpus.texts[text].text.as_str()))?;
    let job = prediction_job(&classifier, &shards, options.precision);
    let mut predictions = Predictions::compute(client, &job, &job_inputs, context)?;
    let truncated = truncated_texts(&predictions.outputs);
    report_truncated(
        truncated,
        texts.len(),
        classifier.encoder.max_tokens,
        context,
    );
    let topics = texts
        .iter()
        .map(|&text| Ok((text, predictions.take()?.topic)))
        .collect::<Result<HashMap<_, _>>>()?;

    let report = AnswerScores::new(model, &answers, left_out, &topics, &scope);
    if report.audited == 0
        && !report.picks_are_audited
        && answers.iter().any(|pair| pair.draw.is_some())
    {
        context.warn("the audit in PAIRS was drawn for other topics or other texts, so it does not measure these");
    }
    Ok(report)
}

impl AnswerScores {
    fn new(
        model: Model,
        answers: &[AnswerRow],
        trained_on: usize,
        topics: &HashMap<usize, u32>,
        scope: &AuditScope,
    ) -> Self {
        let (mut picks, answers): (Vec<_>, Vec<_>) =
            answers.iter().cloned().partition(AnswerRow::is_pick);
        let (answers, picks_are_audited) = (&answers, picks.iter().any(|pick| scope.drew(pick)));
        picks.retain(|pick| !picks_are_audited || scope.drew(pick));
        let mut picks = PickAccuracy::measure(&model, &picks, topics);
        if let Some(PickAccuracy { confusions, .. }) = &mut picks {
            confusions.retain(|&(_, _, count)| count > 1);
            confusions.truncate(NAMED_TOPICS);
        }
        let judged = by_pair(answers)
            .into_iter()
            .map(|((a, b), answers)| Judged {
                topics: (topics[&a].min(topics[&b]), topics[&a].max(topics[&b])),
                same: same_share(&answers),
                is_audited: answers.iter().any(|pair| scope.drew(pair)),
            });
        let mut pairs = Vec::from_iter(judged);
        let audited = pairs.iter().filter(|pair| pair.is_audited).count();
        // Other answers beside an audit would bias it.
        pairs.retain(|pair| audited == 0 || pair.is_audited);
        let (within, across): (Vec<_>, Vec<_>) =
            (pairs.iter()).partition(|pair| pair.topics.0 == pair.topics.1);
        let same = |pairs: &[&Judged]| pairs.iter().fold(0.0, |sum, pair| sum + pair.same);
        let (kept, lost) = (same(&within), same(&across));
        let precision = match audited {
            0 => Estimate::of_share(kept, within.len() as f64),
            _ => scope.precision(answers),
        };
        // Any audit draws mostly within topics, so recall on its pairs would be far too high.
        let recall = Estimate::of_share(kept, kept + lost)
            .filter(|_| answers.iter().all(|pair| pair.draw.is_none()));

        let mut weakest =
            audit::weakest_topics(within.iter().map(|p| (p.topics.0 as usize, p.same)));
        weakest.truncate(NAMED_TOPICS);
        let mut overlaps = BTreeMap::new();
        for pair in across.iter().filter(|pair| pair.same > 0.5) {
            *overlaps.entry(pair.topics).or_insert(0) += 1;
        }
        // One such pair may be one stray text.
        let mut overlapping = Vec::from_iter(overlaps.into_iter().filter(|&(_, count)| count > 1));
        overlapping.sort_by_key(|&(_, count)| Reverse(count));
        overlapping.truncate(NAMED_TOPICS);
        Self {
            model,
            pairs: answers.len(),
            trained_on,
            audited,
            accuracy: Estimate::of_share(kept + across.len() as f64 - lost, pairs.len() as f64),
            precision,
            recall,
            picks,
            picks_are_audited,
            weakest,
            overlapping,
        }
    }

    /// The three scores, each with its name.
    pub fn scores(&self) -> [(&'static str, Option<Estimate>); 3] {
        [
            ("pair_accuracy", self.accuracy),
            ("precision", self.precision),
            ("recall", self.recall),
        ]
    }

    /// Says in plain words what the precision means.
    pub fn describe_precision(&self) -> String {
        describe_precision(self.precision)
    }

    /// The name of the main score, its value, and whether an audit measured it.
    pub fn headline(&self) -> Option<(&'static str, Estimate, bool)> {
        let of_picks = self
            .picks
            .as_ref()
            .map(|picks| ("accuracy", picks.accuracy, self.picks_are_audited));
        let of_pairs = self
            .precision
            .map(|precision| ("precision", precision, self.audited > 0));
        [of_pairs, of_picks]
            .into_iter()
            .flatten()
            .max_by_key(|score| score.2)
    }

    /// Returns what `cctop eval --json` prints.
    pub fn to_json(&self) -> Value {
        let (model, mut result) = (
            &self.model,
            json!({"pairs": self.pairs, "trained_on": self.trained_on}),
        );
        let interval = |score: Option<Estimate>| json!(score.map(|score| [score.low, score.high]));
        result["audited"] = json!(self.audited);
        for (name, score) in self.scores() {
            result[name] = json!(score.map(|score| score.value));
            result[format!("{name}_interval")] = interval(score);
        }
        if let Some(picks) = &self.picks {
            let confusion = |(picked, id, count): &(String, u32, usize)| json!({"picked": picked, "id": id, "name": model.name_of(*id), "picks": count});
            result["picks"] = json!(picks.texts);
            result["audited_picks"] = json!(if self.picks_are_audited {
                picks.texts
            } else {
                0
            });
            result["accuracy"] = json!(picks.accuracy.value);
            result["accuracy_interval"] = interval(Some(picks.accuracy));
            if let Some(parents) = picks.parent_accuracy {
                (
                    result["parent_accuracy"],
                    result["parent_accuracy_interval"],
                ) = (json!(parents.value), interval(Some(parents)));
            }
            result["confusions"] = picks.confusions.iter().map(confusion).collect();
        }
        let weak = |score: &audit::TopicPrecision| {
            json!({
                "id": score.topic,
                "name": model.name_of(score.topic as u32),
                "pairs": score.pairs as usize,
                "precision": score.same / score.pairs,
                "precision_interval": interval(Estimate::of_share(score.same, score.pairs)),
            })
        };
        result["weakest_topics"] = self.weakest.iter().map(weak).collect();
        let overlap = |&((a, b), same): &((u32, u32), usize)| json!({"ids": [a, b], "names": [model.name_of(a), model.name_of(b)], "same": same});
        result["overlapping_topics"] = self.overlapping.iter().map(overlap).collect();
        result
    }
}
