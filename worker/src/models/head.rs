//! From vectors to logits, and from logits to topics.

use anyhow::{Result, ensure};
use cctop_clustering::classify::decision::ScoredTexts;
use cctop_clustering::classify::multi_label::MultiLabelHead;
use cctop_clustering::classify::word_head::WordHead;
use cctop_common::Digest;
use cctop_common::model::{self, HeadKind, Prediction};
use cctop_common::word_counts::WordCounts;
use ndarray::{Array2, ArrayView1, Axis, concatenate};
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;
use tch::{Device, Tensor};

use super::embedder::Dense;
use super::{multi_label_tensors, word_tensors};
use crate::tensors::{NamedTensors, from_array, l2_normalize, to_array, to_vec};

/// A logit for one unit of cosine, unless a linear map has chosen its own.
pub const COSINE_SCALE: f32 = 16.0;

const TEMPERATURES: (f32, f32) = (0.25, 8.0);
/// Bounds the logits that are held at once.
const CHUNK_TEXTS: usize = 4096;

const PROTOTYPES: [&str; 1] = ["prototypes"];
const PERCEPTRON: [&str; 4] = [
    "hidden.weight",
    "hidden.bias",
    "output.weight",
    "output.bias",
];
const SCALE: &str = "scale";
const WORDS: &str = "words";
const CENTRES: &str = "centres";

/// What a head is given of some texts.
pub struct HeadInput {
    /// The encoder's vectors.
    pub unmapped: Tensor,
    /// The same after the linear map, if there is one.
    pub vectors: Tensor,
    pub words: WordCounts,
    /// The texts' hashes, by which moved texts are known. Without them, no text is.
    pub hashes: Vec<Digest>,
}

impl HeadInput {
    pub fn new(unmapped: Tensor, dense: Option<&Dense>, words: WordCounts) -> Self {
        let vectors =
            dense.map_or_else(|| unmapped.shallow_clone(), |dense| dense.apply(&unmapped));
        Self {
            unmapped,
            vectors,
            words,
            hashes: Vec::new(),
        }
    }

    fn texts(&self) -> usize {
        self.vectors.size()[0] as usize
    }
}

pub struct Head {
    /// What training changes, in the order of the names above.
    pub tensors: Vec<Tensor>,
    /// Only prototypes have one.
    pub scale: Option<f32>,
    pub words: Option<WordHead>,
    /// Where the training texts lie among the unmapped vectors.
    pub centres: Option<Tensor>,
    pub multi_label: Option<MultiLabelHead>,
}

impl Head {
    pub fn prototypes(rows: Tensor, scale: f32) -> Self {
        Self {
            tensors: vec![rows],
            scale: Some(scale),
            words: None,
            centres: None,
            multi_label: None,
        }
    }

    /// Starts as PyTorch's linear layers do, and the same on every device.
    pub fn perceptron(width: usize, outputs: usize, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let bound = (width as f32).sqrt().recip();
        let shapes: [&[i64]; 4] = [
            &[width as i64; 2],
            &[width as i64],
            &[outputs as i64, width as i64],
            &[outputs as i64],
        ];
        let tensors = shapes.map(|shape| {
            let values: Vec<f32> = (0..shape.iter().product())
                .map(|_: i64| rng.random_range(-bound..bound))
                .collect();
            Tensor::from_slice(&values).view(shape)
        });
        Self {
            tensors: tensors.into(),
            scale: None,
            words: None,
            centres: None,
            multi_label: None,
        }
    }

    pub fn read(file: &[u8], kind: HeadKind, width: usize) -> Result<Self> {
        let (mut named, width) = (NamedTensors::read(file)?, Some(width));
        let multi_label = multi_label_tensors::take(&mut named, width)?;
        let head = match kind {
            HeadKind::Prototypes => {
                let scale = named.take(SCALE, &[Some(1)])?.double_value(&[0]) as f32;
                let mut head = Self::prototypes(named.take(PROTOTYPES[0], &[None, width])?, scale);
                head.words = word_tensors::take(&mut named, WORDS, head.rows())?;
                if named.0.contains_key(CENTRES) {
                    head.centres = Some(named.take(CENTRES, &[None, width])?);
                }
                head
            }
            HeadKind::Perceptron => {
                let shapes: [&[_]; 4] = [&[width, width], &[width], &[None, width], &[None]];
                let tensors = PERCEPTRON
                    .iter()
                    .zip(shapes)
                    .map(|(name, shape)| named.take(name, shape));
                Self {
                    tensors: tensors.collect::<Result<_>>()?,
                    scale: None,
                    words: None,
                    centres: None,
                    multi_label: None,
                }
            }
        };
        Ok(Self {
            multi_label,
            ..head
        })
    }

    pub fn write(&self) -> Result<Vec<u8>> {
        let names = if self.scale.is_some() {
            &PROTOTYPES[..]
        } else {
            &PERCEPTRON
        };
        let tensors = names
            .iter()
            .copied()
            .zip(self.tensors.iter().map(Tensor::detach));
        let mut named = NamedTensors::from_iter(tensors);
        named.0.extend(
            self.words
                .iter()
                .flat_map(|words| word_tensors::of(words, WORDS)),
        );
        named
            .0
            .extend(self.multi_label.iter().flat_map(multi_label_tensors::of));
        named.0.extend(
            self.scale
                .map(|scale| (SCALE.into(), Tensor::from_slice(&[scale]))),
        );
        named.0.extend(
            self.centres
                .as_ref()
                .map(|centres| (CENTRES.into(), centres.detach())),
        );
        named.write()
    }

    pub fn rows(&self) -> usize {
        self.tensors[self.tensors.len() - 1].size()[0] as usize
    }

    pub fn move_to(&mut self, device: Device) {
        self.tensors
            .iter_mut()
            .chain(&mut self.centres)
            .for_each(|tensor| *tensor = tensor.to_device(device));
    }

    /// [texts, width] to [texts, rows], from the vectors alone.
    pub fn logits(&self, vectors: &Tensor, dropout: f64) -> Tensor {
        match (self.scale, &self.tensors[..]) {
            (Some(scale), [prototypes]) => {
                l2_normalize(vectors).mm(&l2_normalize(prototypes).tr()) * f64::from(scale)
            }
            (None, [hidden, hidden_bias, output, output_bias]) => vectors
                .linear(hidden, Some(hidden_bias))
                .relu()
                .dropout(dropout, true)
                .linear(output, Some(output_bias)),
            _ => unreachable!("a head is one of the two kinds"),
        }
    }

    /// Each prediction ranks so many topics.
    pub fn predict(
        &self,
        input: &HeadInput,
        topics: &model::HeadConfig,
        ranks: usize,
    ) -> Result<Vec<Prediction>> {
        let rows = &topics.topic_of_row;
        ensure!(
            self.rows() == rows.len() && rows.iter().any(|id| !topics.retired.contains(id)),
            "the model's head does not match its topics"
        );
        let chunks = (0..input.texts()).step_by(CHUNK_TEXTS);
        Ok(chunks
            .flat_map(|first| {
                self.scored(input, first, CHUNK_TEXTS)
                    .predict(topics, ranks)
            })
            .collect())
    }

    /// Up to `count` texts with their logits, from the `first` on.
    pub fn scored(&self, input: &HeadInput, first: usize, count: usize) -> ScoredTexts {
        let count = count.min(input.texts() - first);
        let vectors = to_array(&l2_normalize(&input.unmapped.narrow(
            0,
            first as i64,
            count as i64,
        )));
        let mut logits = self.full_logits(input, first, count);
        if let Some(head) = &self.multi_label {
            let scores = head.scores(vectors.view(), &input.words, first);
            logits = concatenate![Axis(1), logits, scores]
                .as_standard_layout()
                .into_owned();
        }
        let hashes = input
            .hashes
            .iter()
            .skip(first)
            .take(count)
            .copied()
            .collect();
        ScoredTexts {
            logits,
            vectors,
            hashes,
        }
    }

    /// Each text's best row, with its logit.
    pub fn best_rows(&self, input: &HeadInput) -> Vec<(usize, f32)> {
        self.each(input, |logits| {
            best_row(logits.iter().copied().enumerate()).expect("a head has rows")
        })
    }

    /// The temperature at which the texts' best rows have a mean softmax of `mean_confidence`.
    pub fn temperature(&self, input: &HeadInput, mean_confidence: f32) -> f32 {
        let logits = self.all_logits(input, CHUNK_TEXTS);
        let (mut low, mut high) = TEMPERATURES;
        for _ in 0..12 {
            let middle = (low * high).sqrt();
            let best = (&logits / f64::from(middle))
                .softmax(1, None)
                .amax(1, false);
            match best.mean(None).double_value(&[]) > f64::from(mean_confidence) {
                true => low = middle,
                false => high = middle,
            }
        }
        low
    }

    /// The logits of up to `limit` texts, with their words and centres.
    pub fn all_logits(&self, input: &HeadInput, limit: usize) -> Tensor {
        from_array(self.full_logits(input, 0, input.texts().min(limit)).view())
    }

    /// Words choose among the rows, but leave the best logit as it is: that tells how well a text fits, and the
    /// words of a training text fit better than any new text's.
    fn full_logits(&self, input: &HeadInput, first: usize, count: usize) -> Array2<f32> {
        let part = |vectors: &Tensor| vectors.narrow(0, first as i64, count as i64);
        let mut logits = to_array(&self.logits(&part(&input.vectors), 0.0));
        let best = |row: ArrayView1<f32>| row.fold(f32::MIN, |best, &logit| best.max(logit));
        if let Some(words) = &self.words {
            for (mut row, text) in logits.outer_iter_mut().zip(first..) {
                let fit = best(row.view());
                row += &words.logits(input.words.of(text));
                row += fit - best(row.view());
            }
        }
        if let Some(centres) = &self.centres {
            let nearest = l2_normalize(&part(&input.unmapped))
                .mm(&centres.tr())
                .amax(1, false);
            (logits.outer_iter_mut().zip(to_vec(&nearest))).for_each(|(mut row, more)| row += more);
        }
        logits
    }

    fn each<T>(&self, input: &HeadInput, read: impl Fn(ArrayView1<f32>) -> T) -> Vec<T> {
        let mut results = Vec::new();
        for first in (0..input.texts()).step_by(CHUNK_TEXTS) {
            let logits = self.full_logits(input, first, CHUNK_TEXTS.min(input.texts() - first));
            results.extend(logits.outer_iter().map(&read));
        }
        results
    }
}

/// The first of the largest, with its logit.
fn best_row(logits: impl IntoIterator<Item = (usize, f32)>) -> Option<(usize, f32)> {
    logits
        .into_iter()
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
}
