//! A model that is loaded on its device: texts in, vectors or topics out. Tasks and serving both use it.

use std::collections::HashMap;

use anyhow::Result;
use bytes::Bytes;
use cctop_common::model::{self, Classifier, EncoderSpec, GivenVectors, Prediction};
use cctop_common::options::Precision;
use cctop_common::store::{Store, VectorCache};
use cctop_common::{Digest, InputError};
use tch::Tensor;

use crate::batch::{Tokenizer, Tokens};
use crate::device::Hardware;
use crate::models::embedder::{Dense, Embedder};
use crate::models::head::{Head, HeadInput};
use crate::models::projections::Projections;
use crate::models::weights::Weights;
use crate::tensors::{damaged, to_vec};

/// Bounds the predictions that are remembered, to a few megabytes.
const MAX_CACHED: usize = 50_000;

/// Calls with fewer texts would crowd the kept vectors out with tiny files.
const MIN_KEPT_TEXTS: usize = 8;

/// Reads a blob, from the store or from a model's folder.
pub type Blobs<'a> = &'a dyn Fn(Digest) -> Result<Bytes>;

/// An encoder with its linear map, if it has one.
pub struct Vectorizer {
    source: VectorSource,
    dense: Option<Dense>,
    cache: Option<VectorCache>,
}

enum VectorSource {
    Encoder(Box<Embedder>),
    Given(GivenVectors),
}

pub struct Predictor {
    pub vectorizer: Vectorizer,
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
        let source = match encoder.is_given() {
            true => {
                VectorSource::Given(GivenVectors::read(&blobs(encoder.weights)?).map_err(damaged)?)
            }
            false => {
                VectorSource::Encoder(load_embedder(encoder, precision, hardware, blobs)?.into())
            }
        };
        Ok(Self {
            source,
            dense,
            cache: None,
        })
    }

    /// Takes vectors from the `store` from now on, and keeps new ones there. A GPU encodes faster than that.
    pub fn cache_in(
        &mut self,
        store: &Store,
        encoder: &EncoderSpec,
        precision: Precision,
        hardware: &Hardware,
    ) -> Result<()> {
        let policy = format!("{:?}", hardware.prediction_policy(precision));
        let EncoderSpec {
            architecture,
            weights,
            shards,
            pooling,
            projections,
            normalize,
            ..
        } = encoder;
        let network = (
            architecture,
            weights,
            shards,
            pooling,
            projections,
            normalize,
        );
        let name = Digest::of_work(&(Digest::of_program()?, policy, network));
        self.cache = store
            .vector_cache(name, encoder.width())
            .filter(|_| !hardware.is_gpu());
        Ok(())
    }

    /// Given vectors are looked up by the text's hash, which therefore stands for its tokens.
    fn tokens(&self, texts: &[String]) -> Result<Tokens> {
        if let VectorSource::Encoder(embedder) = &self.source {
            return embedder.tokenizer.tokens(texts);
        }
        let mut tokens = Tokens::default();
        for hash in texts.iter().map(Digest::of) {
            tokens.push(&bytemuck::cast::<[u8; 32], [u32; 8]>(hash.into()));
            tokens.words.push_counted([]);
        }
        Ok(tokens)
    }

    /// A row for each text, before the linear map. Only texts of a `shard` go through the cache.
    fn embed(&mut self, tokens: &Tokens, shard: Option<Digest>) -> Result<Tensor> {
        let embedder = match &self.source {
            VectorSource::Encoder(embedder) => embedder,
            VectorSource::Given(given) => return look_up(given, tokens),
        };
        let Some((cache, shard)) = self.cache.as_mut().zip(shard) else {
            return embedder.embed(tokens);
        };
        let keys = Vec::from_iter((0..tokens.len()).map(|text| VectorCache::key(tokens.of(text))));
        let mut vectors = cache.get(&keys);
        let missing = Vec::from_iter((0..keys.len()).filter(|&text| vectors[text].is_none()));
        if !missing.is_empty() {
            let mut new = Tokens::default();
            missing.iter().for_each(|&text| new.push(tokens.of(text)));
            let values = to_vec(&embedder.embed(&new)?);
            let new_keys = Vec::from_iter(missing.iter().map(|&text| keys[text]));
            if keys.len() >= MIN_KEPT_TEXTS
                && let Err(error) = cache.put(shard, &new_keys, &values)
            {
                tracing::warn!(%error, "could not keep the vectors");
            }
            for (&text, vector) in missing
                .iter()
                .zip(values.chunks(values.len() / missing.len()))
            {
                vectors[text] = Some(vector.into());
            }
        }
        let values = Vec::from_iter(vectors.into_iter().flatten().flatten());
        Ok(Tensor::from_slice(&values).view([keys.len() as i64, -1]))
    }

    /// A row for each text, and the texts' tokens.
    pub fn vectors(&mut self, texts: &[String], shard: Digest) -> Result<(Tensor, Tokens)> {
        let tokens = self.tokens(texts)?;
        let input = HeadInput::new(
            self.embed(&tokens, Some(shard))?,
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
        let mut head = Head::read(&weights, topics.kind, encoder.width()).map_err(damaged)?;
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
    pub fn predict(
        &mut self,
        texts: &[String],
        shard: Option<Digest>,
    ) -> Result<(Vec<Prediction>, usize)> {
        if self.cache.len() + texts.len() > MAX_CACHED {
            self.cache.clear();
        }
        let tokens = self.vectorizer.tokens(texts)?;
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
            let vectors = self.vectorizer.embed(&new, shard)?;
            let input = HeadInput {
                hashes,
                ..HeadInput::new(vectors, self.vectorizer.dense.as_ref(), new.words)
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

fn look_up(given: &GivenVectors, tokens: &Tokens) -> Result<Tensor> {
    let mut values = Vec::new();
    for text in 0..tokens.len() {
        let hash = Digest::from(<[u8; 32]>::try_from(bytemuck::cast_slice(tokens.of(text)))?);
        let hint = "put each text of the answers in TEXTS, and its vector in --vectors";
        values.extend_from_slice(
            given
                .of_text
                .get(&hash)
                .ok_or_else(|| InputError::new("a text has no vector", hint))?,
        );
    }
    Ok(Tensor::from_slice(&values).view([-1, given.width as i64]))
}

pub fn read_encoder(encoder: &EncoderSpec, blobs: Blobs) -> Result<(Weights, Tokenizer)> {
    let weights = Weights::read(encoder.weight_files().map(blobs), &encoder.architecture)?;
    let tokenizer = blobs(encoder.tokenizer)?;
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
        Projections::read(encoder, hardware.device, blobs)?,
        hardware.prediction_policy(precision),
        hardware.token_budget(&encoder.architecture, precision),
    ))
}

pub fn read_dense(encoder: &EncoderSpec, blobs: Blobs) -> Result<Option<Dense>> {
    let read = |blob| Ok(Dense::read(&blobs(blob)?, encoder.width()).map_err(damaged)?);
    encoder.dense.map(read).transpose()
}
