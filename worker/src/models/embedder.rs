//! Texts to vectors: one encoder for every family and device, on packed batches.

use std::cell::Cell;
use std::collections::HashMap;

use anyhow::{Result, ensure};
use cctop_common::InputError;
use cctop_common::model::EncoderSpec;
use tch::{Kind, Tensor};

use super::projections::Projections;
use super::weights::Weights;
use super::{Encoder, build_encoder};
use crate::batch::{Tokenizer, Tokens, split_by_budget};
use crate::ffi::{catch_panic, is_out_of_memory};
use crate::kernels::precision::PrecisionPolicy;
use crate::tensors::{NamedTensors, indices, l2_normalize};

/// An encoder that is ready to embed.
pub struct Embedder {
    pub tokenizer: Tokenizer,
    encoder: Box<dyn Encoder>,
    projections: Projections,
    normalizes: bool,
    can_overflow: bool,
    /// It falls when memory runs out.
    token_budget: Cell<usize>,
}

impl Embedder {
    pub fn new(
        spec: &EncoderSpec,
        tokenizer: Tokenizer,
        weights: &Weights,
        projections: Projections,
        policy: PrecisionPolicy,
        token_budget: usize,
    ) -> Self {
        let tensors = weights.tensors.iter().zip(weights.kinds(policy));
        let tensors = tensors.map(|(tensor, kind)| tensor.to_device(policy.device).to_kind(kind));
        Self {
            tokenizer,
            encoder: build_encoder(spec, policy, tensors.collect()),
            projections,
            normalizes: spec.normalize,
            can_overflow: policy.matmul_kind == Kind::Half,
            token_budget: token_budget.into(),
        }
    }

    /// One float32 row for each text, on the device, before any linear map.
    pub fn embed(&self, tokens: &Tokens) -> Result<Tensor> {
        let (mut texts, mut row_of) = (Vec::new(), HashMap::new());
        let rows: Vec<usize> = (0..tokens.len())
            .map(|text| {
                *row_of.entry(tokens.of(text)).or_insert_with(|| {
                    texts.push(text);
                    texts.len() - 1
                })
            })
            .collect();
        let pooled = self.pooled(tokens, &texts)?;
        if self.can_overflow && pooled.isfinite().logical_not().any().int64_value(&[]) != 0 {
            let message = "this encoder's numbers are too large for float16";
            return Err(InputError::new(message, "pass --precision float32").into());
        }
        let pooled = self
            .projections
            .apply(&pooled)
            .index_select(0, &indices(rows, pooled.device()));
        Ok(match self.normalizes {
            true => l2_normalize(&pooled),
            false => pooled,
        })
    }

    fn pooled(&self, tokens: &Tokens, texts: &[usize]) -> Result<Tensor> {
        let length = |&text: &usize| tokens.of(text).len();
        loop {
            let runs = split_by_budget(texts, self.token_budget.get(), length);
            let parts = runs.map(|run| self.encoder.encode(&self.encoder.pack(tokens, run)));
            let error = match catch_panic(|| Tensor::cat(&parts.collect::<Vec<_>>(), 0)) {
                Ok(pooled) => return Ok(pooled),
                Err(error) => error,
            };
            let used = (self.token_budget.get()).min(texts.iter().map(length).sum());
            ensure!(is_out_of_memory(&error), "encoding failed: {error}");
            ensure!(
                Some(used) > texts.iter().map(length).min(),
                "there is no memory for even one text: {error}"
            );
            self.token_budget.set(used / 2);
        }
    }
}

/// A frozen model's linear map, under the names of sentence-transformers' Dense module.
pub struct Dense {
    pub weight: Tensor,
    pub bias: Tensor,
}

impl Dense {
    const NAMES: [&str; 2] = ["linear.weight", "linear.bias"];

    pub fn read(file: &[u8], width: usize) -> Result<Self> {
        let (mut named, width) = (NamedTensors::read(file)?, Some(width));
        Ok(Self {
            weight: named.take(Self::NAMES[0], &[width, width])?,
            bias: named.take(Self::NAMES[1], &[width])?,
        })
    }

    pub fn write(self) -> Result<Vec<u8>> {
        NamedTensors::from_iter(Self::NAMES.into_iter().zip([self.weight, self.bias])).write()
    }

    pub fn apply(&self, vectors: &Tensor) -> Tensor {
        let device = vectors.device();
        l2_normalize(&vectors.linear(
            &self.weight.to_device(device),
            Some(self.bias.to_device(device)),
        ))
    }
}
