//! What two models do differently on the same texts.

use cctop_common::model::GIVEN_VECTORS;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use cctop_clustering::eval::metrics::ConfusionMatrix;
use cctop_common::error::excerpt;
use cctop_common::model::{Classifier, EXAMPLE_CHARACTERS, Model, TopicResolver};
use cctop_common::options::Precision;
use cctop_common::{Context, Digest};
use cctop_tables::TableInput;
use cctop_tables::texts::Source;
use serde::Serialize;

use super::eval::{AnswerScores, EvalOptions, score_answers};
use crate::client::{Client, JobInputs};
use crate::data::predictions::{Predictions, prediction_job};
use crate::data::rows::SpooledRows;
use crate::encoders::load_model;

const EXAMPLES: usize = 3;

/// Which models to compare, and on what.
#[derive(Clone, Debug, Default)]
pub struct DiffOptions {
    pub old: PathBuf,
    pub new: PathBuf,
    pub texts: Source,
    /// The answers of an audit, on which both models are scored.
    pub answers: Vec<TableInput>,
    pub precision: Precision,
}

/// How the new model's predictions differ from the old one's.
#[derive(Serialize)]
pub struct Difference {
    pub old: Digest,
    pub new: Digest,
    /// The rows that have a text, and how many of them have another topic now.
    pub texts: usize,
    pub moved: usize,
    pub moved_share: f64,
    /// Whether the models' ids mean other things, so that topics were matched by their texts.
    pub matched: bool,
    /// The unknown texts under the old model, and under the new.
    pub unknown: [usize; 2],
    pub added: Vec<NamedTopic>,
    pub removed: Vec<NamedTopic>,
    /// Each under its old name, and under its new.
    pub renamed: Vec<[NamedTopic; 2]>,
    /// The largest first.
    pub flows: Vec<TextFlow>,
    /// The old model's scores, and the new one's.
    #[serde(serialize_with = "as_json")]
    pub audit: Option<[AnswerScores; 2]>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NamedTopic {
    pub id: u32,
    pub name: String,
}

/// The texts that went from one topic to another.
#[derive(Clone, Debug, Serialize)]
pub struct TextFlow {
    pub from: NamedTopic,
    pub to: NamedTopic,
    pub texts: usize,
    pub examples: Vec<Example>,
}

/// A text's id and its start.
#[derive(Clone, Debug, Serialize)]
pub struct Example {
    pub id: String,
    pub text: String,
}

fn as_json<S: serde::Serializer>(
    audit: &Option<[AnswerScores; 2]>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    (audit
        .as_ref()
        .map(|[old, new]| serde_json::json!({"old": old.to_json(), "new": new.to_json()})))
    .serialize(serializer)
}

/// Predicts the texts with both models, and compares the results.
pub fn diff(client: &Client, mut options: DiffOptions, context: &Context) -> Result<Difference> {
    let mut inputs = JobInputs::new(context)?;
    // One of the two may have an encoder, and the other take the vectors.
    let mut load = |folder| {
        let mut texts = options.texts.clone();
        let has_encoder = Model::read(folder, &context.files)?.origin.encoder != GIVEN_VECTORS;
        texts.vectors.take_if(|_| has_encoder);
        load_model(folder, &texts, &mut inputs, context)
    };
    let (old, old_classifier) = load(&options.old)?;
    let (new, new_classifier) = load(&options.new)?;
    options.texts.inherit_columns(&new.columns, context);
    let rows = SpooledRows::read_unforgotten(&options.texts, &[], &mut inputs, context)?;
    let texts = (rows.count - rows.empty) as usize;
    if texts == 0 {
        return Err(options.texts.no_texts(context).into());
    }
    let scoring = EvalOptions {
        texts: options.texts.clone(),
        answers: options.answers.clone(),
        precision: options.precision,
        ..EvalOptions::default()
    };
    let score = |model| score_answers(client, &scoring, model, context);
    let audit = match options.answers.is_empty() {
        true => None,
        false => Some([score(&options.old)?, score(&options.new)?]),
    };
    let predict = |classifier: &Classifier| {
        let job = prediction_job(classifier, &rows.shards, options.precision);
        let mut predictions = Predictions::compute(client, &job, &inputs, context)?;
        (0..texts)
            .map(|_| predictions.take().map(|one| (one.topic, one.unknown)))
            .collect::<Result<Vec<_>>>()
    };
    let (before, after) = (predict(&old_classifier)?, predict(&new_classifier)?);
    let pairs = Vec::from_iter(before.iter().zip(&after).map(|(old, new)| (old.0, new.0)));
    let (matched, successor) = successors(&old, &new, &pairs);

    let named = |model: &Model, id: u32| NamedTopic {
        id,
        name: model.name_of(id).into(),
    };
    let (mut flows, mut metadata, mut pairs) =
        (BTreeMap::new(), rows.metadata()?, pairs.into_iter());
    for shard in inputs.texts(&rows.shards) {
        for (text, (from, to)) in shard?.into_iter().zip(&mut pairs) {
            let row = metadata
                .find(|row| !row.as_ref().is_ok_and(|row| !row.has_text))
                .context("a row is missing")??;
            if successor.get(&from) != Some(&to) {
                let empty = || TextFlow {
                    from: named(&old, from),
                    to: named(&new, to),
                    texts: 0,
                    examples: Vec::new(),
                };
                let flow = flows.entry((from, to)).or_insert_with(empty);
                flow.texts += 1;
                flow.examples
                    .extend((flow.texts <= EXAMPLES).then(|| Example {
                        id: row.id,
                        text: excerpt(&text, EXAMPLE_CHARACTERS),
                    }));
            }
        }
    }
    let mut flows = Vec::from_iter(flows.into_values());
    flows.sort_by_key(|flow| Reverse(flow.texts));
    let moved = flows.iter().map(|flow| flow.texts).sum();
    let all =
        |model: &Model| Vec::from_iter(model.topics.iter().map(|topic| named(model, topic.id)));
    let renamed = all(&old)
        .into_iter()
        .filter_map(|topic| Some([topic.clone(), named(&new, *successor.get(&topic.id)?)]));
    Ok(Difference {
        old: old.id,
        new: new.id,
        texts,
        moved,
        moved_share: moved as f64 / texts as f64,
        matched,
        unknown: [before, after].map(|predictions| predictions.iter().filter(|one| one.1).count()),
        added: all(&new)
            .into_iter()
            .filter(|topic| !successor.values().any(|&id| id == topic.id))
            .collect(),
        removed: all(&old)
            .into_iter()
            .filter(|topic| !successor.contains_key(&topic.id))
            .collect(),
        renamed: renamed.filter(|[old, new]| old.name != new.name).collect(),
        flows,
        audit,
    })
}

/// The new topic that each old one is, and whether their texts had to tell. Models of one lineage share their ids.
fn successors(old: &Model, new: &Model, pairs: &[(u32, u32)]) -> (bool, HashMap<u32, u32>) {
    let shares_names = |a: &Model, b: &Model| {
        let resolver = TopicResolver::new(b);
        10 * a
            .topics
            .iter()
            .filter(|topic| resolver.named(&topic.name) == Some(topic.id))
            .count()
            >= 9 * a.topics.len()
    };
    let is_parent = |a: &Model, b: &Model| {
        b.changes
            .as_ref()
            .is_some_and(|changes| changes.parent == a.id)
    };
    let descends = |a, b| is_parent(a, b) || shares_names(a, b);
    if old.id == new.id || descends(old, new) || descends(new, old) {
        return (
            false,
            old.topics
                .iter()
                .filter_map(|topic| Some((topic.id, new.topic(topic.id)?.id)))
                .collect(),
        );
    }
    let places = |model: &Model| {
        HashMap::<u32, usize>::from_iter(model.topics.iter().map(|topic| topic.id).zip(0..))
    };
    let (from, to) = (places(old), places(new));
    let matching =
        ConfusionMatrix::new(&Vec::from_iter(pairs.iter().map(|(a, b)| (from[a], to[b]))))
            .matching();
    (
        true,
        matching
            .into_iter()
            .map(|(a, b)| (old.topics[a].id, new.topics[b].id))
            .collect(),
    )
}
