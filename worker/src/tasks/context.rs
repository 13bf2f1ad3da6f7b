//! What every task works with: the store, the device, and loaders for the blobs that tasks share.

use anyhow::Result;
use bytes::Bytes;
use cctop_common::digest::json;
use cctop_common::job::Shard;
use cctop_common::model::{EncoderSpec, HeadKind};
use cctop_common::options::Precision;
use cctop_common::store::Store;
use cctop_common::word_counts::WordCounts;
use cctop_common::{Digest, arrays};
use cctop_proto::Progress;
use ndarray::Array2;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;

use crate::batch::{Tokenizer, Tokens};
use crate::device::Hardware;
use crate::inference;
use crate::models::embedder::Embedder;
use crate::models::head::{Head, HeadInput};
use crate::models::projections::Projections;
use crate::models::weights::Weights;
use crate::tensors::{damaged, from_array};

/// The callback through which a task reports its progress.
pub type OnProgress<'a> = &'a dyn Fn(Progress);

/// A task's access to the store and the device. Calls to the store block the computing thread.
pub struct TaskContext {
    pub store: Store,
    pub runtime: Handle,
    pub hardware: Hardware,
}

impl TaskContext {
    pub fn get(&self, blob: Digest) -> Result<Bytes> {
        self.runtime.block_on(self.store.get(blob))
    }

    pub fn get_json<T: DeserializeOwned>(&self, blob: Digest) -> Result<T> {
        Ok(serde_json::from_slice(&self.get(blob)?)?)
    }

    pub fn put(&self, blob: impl Into<Bytes>) -> Result<Digest> {
        self.runtime.block_on(self.store.put(blob.into()))
    }

    pub fn put_json(&self, value: &impl Serialize) -> Result<Digest> {
        self.put(json(value))
    }

    pub fn texts(&self, shard: Shard) -> Result<Vec<String>> {
        self.get_json(shard.blob)
    }

    pub fn tokens(&self, tokenizer: &Tokenizer, shards: &[Shard]) -> Result<Tokens> {
        let mut tokens = Tokens::default();
        for &shard in shards {
            tokenizer.append(&self.texts(shard)?, &mut tokens)?;
        }
        Ok(tokens)
    }

    /// Reads blobs of vectors, and stacks their rows.
    pub fn vectors(&self, blobs: &[Digest], width: usize) -> Result<Array2<f32>> {
        let mut values = Vec::new();
        for &blob in blobs {
            values.extend(arrays::from_bytes(&self.get(blob)?));
        }
        Ok(Array2::from_shape_vec(
            (values.len() / width, width),
            values,
        )?)
    }

    pub fn weights_and_tokenizer(&self, encoder: &EncoderSpec) -> Result<(Weights, Tokenizer)> {
        inference::read_encoder(encoder, &|blob| self.get(blob))
    }

    pub fn projections(&self, encoder: &EncoderSpec) -> Result<Projections> {
        Projections::read(encoder, self.hardware.device, &|blob| self.get(blob))
    }

    pub fn embedder(&self, encoder: &EncoderSpec, precision: Precision) -> Result<Embedder> {
        inference::load_embedder(encoder, precision, &self.hardware, &|blob| self.get(blob))
    }

    pub fn head(&self, blob: Digest, kind: HeadKind, encoder: &EncoderSpec) -> Result<Head> {
        Ok(Head::read(&self.get(blob)?, kind, encoder.width()).map_err(damaged)?)
    }

    /// Reads blobs of word counts, and joins their texts.
    pub fn words(&self, blobs: &[Digest]) -> Result<WordCounts> {
        let mut counts = WordCounts::default();
        for &blob in blobs {
            counts.append_bytes(&self.get(blob)?)?;
        }
        Ok(counts)
    }

    /// Reads stored vectors and words, and applies the encoder's linear layer if it has one.
    pub fn head_input(
        &self,
        encoder: &EncoderSpec,
        vectors: &[Digest],
        words: &[Digest],
    ) -> Result<HeadInput> {
        let vectors = from_array(self.vectors(vectors, encoder.width())?.view());
        let dense = inference::read_dense(encoder, &|blob| self.get(blob))?;
        Ok(HeadInput::new(vectors, dense.as_ref(), self.words(words)?))
    }
}
