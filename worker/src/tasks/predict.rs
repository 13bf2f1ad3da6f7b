//! Predicts the topics of a shard of texts.

use anyhow::Result;
use cctop_common::job::Shard;
use cctop_common::job::output::PredictOutput;
use cctop_common::model::Classifier;
use cctop_common::options::Precision;

use super::context::TaskContext;
use crate::inference::Predictor;

/// The model that classified the last shard, kept loaded for the next.
pub struct CachedPredictor {
    classifier: Classifier,
    precision: Precision,
    predictor: Predictor,
}

pub fn run(
    context: &TaskContext,
    cache: &mut Option<CachedPredictor>,
    classifier: &Classifier,
    shard: Shard,
    precision: Precision,
) -> Result<PredictOutput> {
    let is_same = |it: &CachedPredictor| it.classifier == *classifier && it.precision == precision;
    let blobs = &|blob| context.get(blob);
    let mut cached = match cache.take().filter(is_same) {
        Some(cached) => cached,
        None => {
            let mut predictor = Predictor::load(classifier, precision, &context.hardware, blobs)?;
            (predictor.vectorizer).cache_in(
                &context.store,
                &classifier.encoder,
                precision,
                &context.hardware,
            )?;
            CachedPredictor {
                classifier: classifier.clone(),
                precision,
                predictor,
            }
        }
    };
    let (predictions, truncated) = cached
        .predictor
        .predict(&context.texts(shard)?, Some(shard.blob))?;
    *cache = Some(cached);
    Ok(PredictOutput {
        predictions: context.put_json(&predictions)?,
        truncated: truncated as u64,
    })
}
