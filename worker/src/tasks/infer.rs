//! A shard's vectors, or its topics.

use anyhow::Result;
use cctop_common::arrays;
use cctop_common::job::Shard;
use cctop_common::model::{Classifier, Encoder};
use cctop_common::options::Precision;
use cctop_common::task::{CUT, Output, PREDICTIONS, VECTORS};
use tch::Tensor;

use super::{Workshop, damaged};
use crate::tensors::to_vec;

impl Workshop {
    pub(super) fn embed(
        &mut self,
        encoder: &Encoder,
        shard: Shard,
        precision: Precision,
    ) -> Result<Output> {
        let (vectors, output) = self.encode(encoder, shard, precision)?;
        Ok(output.with_file(VECTORS, self.put(arrays::to_bytes(&to_vec(&vectors)))?))
    }

    pub(super) fn predict(
        &mut self,
        classifier: &Classifier,
        shard: Shard,
        precision: Precision,
    ) -> Result<Output> {
        let (weights, kind) = (classifier.head_weights, classifier.head.kind);
        let mut head = self.head(weights, kind, &classifier.encoder)?;
        head.move_to(self.hardware.device);
        let (vectors, output) = self.encode(&classifier.encoder, shard, precision)?;
        let predictions = head.predict(&vectors, &classifier.head).map_err(damaged)?;
        Ok(output.with_file(PREDICTIONS, self.put_json(&predictions)?))
    }

    fn encode(
        &mut self,
        encoder: &Encoder,
        shard: Shard,
        precision: Precision,
    ) -> Result<(Tensor, Output)> {
        let embedder = match self
            .loaded
            .take()
            .filter(|loaded| (&loaded.0, loaded.1) == (encoder, precision))
        {
            Some((_, _, embedder)) => embedder,
            None => self.embedder(encoder, precision)?,
        };
        let tokens = self.tokens(&embedder.tokenizer, &[shard])?;
        let vectors = self.mapped(encoder, embedder.embed(&tokens))?;
        self.loaded = Some((encoder.clone(), precision, embedder));
        Ok((vectors, Output::default().with_count(CUT, tokens.cut)))
    }
}
