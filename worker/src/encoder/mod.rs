//! Texts to vectors: one encoder for every family and device, on packed batches.

mod attention;
mod bert;
mod cpu;
mod operators;
mod packed;
mod tokens;
mod weights;

use std::collections::HashMap;

use anyhow::Result;
use cctop_common::model::Encoder;
use tch::Tensor;

pub use bert::Bert;
pub use cpu::products::Products;
pub use packed::{Packed, Size, runs_within};
pub use tokens::{Tokenizer, Tokens};
pub use weights::{Checkpoint, WORDS};

use crate::device::Arithmetic;
use crate::tensors::{Named, indices, unit};

/// An encoder that is ready to embed.
pub struct Embedder {
    pub tokenizer: Tokenizer,
    bert: Bert,
    encoder: Encoder,
    token_budget: usize,
}

impl Embedder {
    pub fn new(
        encoder: &Encoder,
        tokenizer: Tokenizer,
        checkpoint: &Checkpoint,
        arithmetic: Arithmetic,
        token_budget: usize,
    ) -> Self {
        let tensors = checkpoint.tensors.iter().zip(checkpoint.kinds(arithmetic));
        let tensors =
            tensors.map(|(tensor, kind)| tensor.to_device(arithmetic.device).to_kind(kind));
        Self {
            tokenizer,
            bert: Bert::new(encoder, arithmetic, tensors),
            encoder: encoder.clone(),
            token_budget,
        }
    }

    /// One float32 row for each text, on the device, before any linear map.
    pub fn embed(&self, tokens: &Tokens) -> Tensor {
        let (mut texts, mut row_of) = (Vec::new(), HashMap::new());
        let rows: Vec<usize> = (0..tokens.len())
            .map(|text| {
                *row_of.entry(tokens.of(text)).or_insert_with(|| {
                    texts.push(text);
                    texts.len() - 1
                })
            })
            .collect();
        let runs = runs_within(&texts, self.token_budget, |&text| tokens.of(text).len());
        let pooled: Vec<Tensor> = runs
            .map(|run| self.bert.pooled(&self.bert.pack(tokens, run)))
            .collect();
        let pooled = Tensor::cat(&pooled, 0);
        let pooled = pooled.index_select(0, &indices(rows, pooled.device()));
        if self.encoder.normalize {
            unit(&pooled)
        } else {
            pooled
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
        let (mut named, width) = (Named::read(file)?, Some(width));
        Ok(Self {
            weight: named.take(Self::NAMES[0], &[width, width])?,
            bias: named.take(Self::NAMES[1], &[width])?,
        })
    }

    pub fn write(self) -> Result<Vec<u8>> {
        Named::from_iter(Self::NAMES.into_iter().zip([self.weight, self.bias])).write()
    }

    pub fn apply(&self, vectors: &Tensor) -> Tensor {
        let device = vectors.device();
        unit(&vectors.linear(
            &self.weight.to_device(device),
            Some(self.bias.to_device(device)),
        ))
    }
}
