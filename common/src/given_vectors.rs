//! The vectors that a user brings in place of an encoder, looked up by the hash of their text.

use std::collections::{BTreeMap, HashSet};
use std::io::BufReader;

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;

use crate::text::normalize_text;
use crate::{Digest, arrays};

/// What a model calls its encoder if it has none.
pub const GIVEN_VECTORS: &str = "given vectors";

const HASHES: &str = "text_hashes";
const VECTORS: &str = "vectors";
const HASH_BYTES: usize = size_of::<Digest>();

/// It is stored as a safetensors file, whose two tensors have a row for each text.
#[derive(Debug, PartialEq)]
pub struct GivenVectors {
    pub width: usize,
    pub of_text: BTreeMap<Digest, Box<[f32]>>,
}

impl GivenVectors {
    pub fn read(file: &[u8]) -> Result<Self> {
        let tensors = SafeTensors::deserialize(file)?;
        let (hashes, vectors) = (tensors.tensor(HASHES)?, tensors.tensor(VECTORS)?);
        let (hashes, width) = (
            hashes.data().as_chunks::<HASH_BYTES>().0,
            *vectors.shape().last().context("no shape")?,
        );
        let fits =
            vectors.dtype() == Dtype::F32 && width > 0 && vectors.shape() == [hashes.len(), width];
        ensure!(fits, "the vectors do not match their texts");
        let rows = vectors.data().chunks(width * size_of::<f32>());
        let rows = rows.map(|row| arrays::from_bytes(row).collect());
        Ok(Self {
            width,
            of_text: hashes.iter().map(|&hash| hash.into()).zip(rows).collect(),
        })
    }

    pub fn write(&self) -> Result<Vec<u8>> {
        let hashes = Vec::from_iter(
            self.of_text
                .keys()
                .flat_map(|&hash| <[u8; HASH_BYTES]>::from(hash)),
        );
        let vectors = Vec::from_iter(self.of_text.values().flat_map(|row| arrays::to_bytes(row)));
        let rows = self.of_text.len();
        let tensors = [
            (
                HASHES,
                TensorView::new(Dtype::U8, vec![rows, HASH_BYTES], &hashes)?,
            ),
            (
                VECTORS,
                TensorView::new(Dtype::F32, vec![rows, self.width], &vectors)?,
            ),
        ];
        Ok(safetensors::serialize(tensors, None)?)
    }

    /// Keeps only the vectors of the texts in a model's `tables`, which are gzipped JSON Lines.
    pub fn keep_texts_of(&mut self, tables: &[impl AsRef<[u8]>]) -> Result<()> {
        let mut held = HashSet::new();
        for table in tables {
            let lines = BufReader::new(MultiGzDecoder::new(table.as_ref()));
            for row in serde_json::Deserializer::from_reader(lines).into_iter::<Value>() {
                let row = row?;
                let texts = ["text", "text_a", "text_b"]
                    .into_iter()
                    .filter_map(|column| row[column].as_str());
                held.extend(texts.map(|text| Digest::of(normalize_text(text))));
            }
        }
        self.of_text.retain(|hash, _| held.contains(hash));
        Ok(())
    }
}
