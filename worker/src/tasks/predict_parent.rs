//! Predicts the texts of an update with the parent model.

use anyhow::Result;
use cctop_common::Digest;
use cctop_common::job::Shard;
use cctop_common::job::output::PredictParentOutput;
use cctop_common::job::update::{Parent, ParentPrediction};
use cctop_common::model::Model;

use super::context::TaskContext;
use crate::tensors::damaged;

/// Predicts each text's topic with the parent model, both with its edits and without.
pub fn run(
    context: &TaskContext,
    parent: &Parent,
    vectors: &[Digest],
    words: &[Digest],
    shards: &[Shard],
) -> Result<PredictParentOutput> {
    let model: Model = context.get_json(parent.topics)?;
    let head = context.head(parent.head, model.head.kind, &parent.encoder)?;
    let mut input = context.head_input(&parent.encoder, vectors, words)?;
    for &shard in shards.iter().filter(|_| !model.head.rules.is_empty()) {
        input
            .hashes
            .extend(context.texts(shard)?.iter().map(Digest::of));
    }
    let shown = head.predict(&input, &model.head, 0).map_err(damaged)?;
    let learnt = head.predict(&input, &model.unedited().0.head, 0)?;
    let parent_predictions: Vec<ParentPrediction> = (learnt.iter().zip(shown))
        .map(|(learnt, shown)| ParentPrediction {
            learnt: learnt.topic,
            shown: shown.topic,
        })
        .collect();
    Ok(PredictParentOutput {
        predictions: context.put_json(&parent_predictions)?,
    })
}
