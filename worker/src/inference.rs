//! A model that is loaded on its device: texts in, vectors or topics out. Tasks and serving both use it.

use std::collections::HashMap;

use anyhow::Result;
use bytes::Bytes;
use cctop_common::model::{self, Classifier, EncoderSpec, Prediction};
use cctop_common::options::Precision;
use cctop_common::{Digest, InputError};
use tch::Tensor;

use crate::batch::{Tokenizer, Tokens};
use crate::device::Hardware;
use crate::models::embedder::{Dense, Embedder};
use crate::models::head::{Head, HeadInput};
use crate::models::weights::Weights;

/// Bounds the predictions that are remembered, to a few megabytes.
const MAX_CACHED: usize = 50_000;

/// Reads a blob, from the store or from a model's folder.
pub type Blobs<'a> = &'a dyn Fn(Digest) -> Result<Bytes>;

/// An encoder with its linear map, if it has one.
pub struct Vectorizer {
    embedder: Embedder,
    dense: Option<Dense>,
}

pub struct Predictor {
    vectorizer: Vectorizer,
    head: Head,
    topics: model::HeadConfig,
    ranks: usize,
    /// By a hash of the tokens, so that a text which comes again is not encoded again.
    cache: HashMap<Digest, Prediction>,
}

impl Vectorizer {
    pub fn load(
        encoder: &EncoderSpec,
        precision: Precision,
        hardware: &Hardware,
        blobs: Blobs,
    ) -> Result<Self> {
        let dense = read_dense(encoder, blobs)?.map(|dense| Dense {
            weight: dense.weight.to_device(hardware.device),
            bias: dense.bias.to_device(hardware.device),
        });
        let embedder = load_embedder(encoder, precision, hardware, blobs)?;
        Ok(Self { embedder, dense })
    }

    /// A row for each text, and the texts' tokens.
    pub fn vectors(&self, texts: &[String]) -> Result<(Tensor, Tokens)> {
        let tokens = self.embedder.tokenizer.tokens(texts)?;
        let input = HeadInput::new(
            self.embedder.embed(&tokens)?,
            self.dense.as_ref(),
            Default::default(),
        );
        Ok((input.vectors, tokens))
    }
}

impl Predictor {
    pub fn load(
        classifier: &Classifier,
        precision: Precision,
        hardware: &Hardware,
        blobs: Blobs,
    ) -> Result<Self> {
        let (encoder, topics) = (&classifier.encoder, classifier.head.clone());
        let weights = blobs(classifier.head_weights)?;
        let mut head =
            Head::read(&weights, topics.kind, encoder.architecture.width).map_err(damaged)?;
        head.move_to(hardware.device);
        Ok(Self {
            vectorizer: Vectorizer::load(encoder, precision, hardware, blobs)?,
            head,
            topics,
            ranks: classifier.ranks.unwrap_or(0),
            cache: HashMap::with_capacity(MAX_CACHED),
        })
    }

    /// The topics of one or more texts, none of them empty, and how many were cut.
    pub fn predict(&mut self, texts: &[String]) -> Result<(Vec<Prediction>, usize)> {
        if self.cache.len() + texts.len() > MAX_CACHED {
            self.cache.clear();
        }
        let tokens = self.vectorizer.embedder.tokenizer.tokens(texts)?;
        let (mut keys, mut new_keys, mut new) = (Vec::new(), Vec::new(), Tokens::default());
        let mut hashes = Vec::new();
        for (text, hash) in texts.iter().map(Digest::of).enumerate() {
            let (ids, words) = (tokens.of(text), tokens.words.of(text));
            let mut key = vec![ids.len() as u32];
            key.extend(
                ids.iter()
                    .copied()
                    .chain(words.iter().flat_map(|&(id, count)| [id, count])),
            );
            let is_moved = self
                .topics
                .rules
                .iter()
                .any(|rule| rule.texts.contains(&hash));
            let key = if is_moved {
                hash
            } else {
                Digest::of(bytemuck::cast_slice::<_, u8>(&key))
            };
            keys.push(key);
            if !self.cache.contains_key(&key) {
                new_keys.push(key);
                hashes.push(hash);
                new.push(ids);
                new.words.push_counted(words.iter().copied());
            }
        }
        if !new_keys.is_empty() {
            let Vectorizer { embedder, dense } = &self.vectorizer;
            let input = HeadInput {
                hashes,
                ..HeadInput::new(embedder.embed(&new)?, dense.as_ref(), new.words)
            };
            let found = self.head.predict(&input, &self.topics, self.ranks);
            self.cache
                .extend(new_keys.into_iter().zip(found.map_err(damaged)?));
        }
        Ok((
            keys.iter().map(|key| self.cache[key].clone()).collect(),
            tokens.cut,
        ))
    }
}

pub fn read_encoder(encoder: &EncoderSpec, blobs: Blobs) -> Result<(Weights, Tokenizer)> {
    let (weights, tokenizer) = (blobs(encoder.weights)?, blobs(encoder.tokenizer)?);
    let weights = Weights::read(&weights, &encoder.architecture).map_err(damaged)?;
    let tokenizer = Tokenizer::new(&tokenizer, encoder, weights.vocabulary()).map_err(damaged)?;
    Ok((weights, tokenizer))
}

pub fn load_embedder(
    encoder: &EncoderSpec,
    precision: Precision,
    hardware: &Hardware,
    blobs: Blobs,
) -> Result<Embedder> {
    let (weights, tokenizer) = read_encoder(encoder, blobs)?;
    Ok(Embedder::new(
        encoder,
        tokenizer,
        &weights,
        hardware.precision_policy(precision),
        hardware.token_budget(&encoder.architecture, precision),
    ))
}

pub fn read_dense(encoder: &EncoderSpec, blobs: Blobs) -> Result<Option<Dense>> {
    let read = |blob| Ok(Dense::read(&blobs(blob)?, encoder.architecture.width).map_err(damaged)?);
    encoder.dense.map(read).transpose()
}

pub fn damaged(error: anyhow::Error) -> InputError {
    InputError::new(
        format!("cannot load the encoder or model: {error:#}"),
        "its files are damaged, or do not belong together; get them again",
    )
}
