//! From vectors to logits, and from logits to topics.

use anyhow::{Result, ensure};
use cctop_clustering::classify::word_head::WordHead;
use cctop_common::model::{self, HeadKind, Prediction};
use cctop_common::word_counts::WordCounts;
use ndarray::{Array2, ArrayView1};
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;
use tch::{Device, Tensor};

use super::embedder::Dense;
use super::word_tensors;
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
const CENTRES: &str = "centres";

/// What a head is given of some texts.
pub struct HeadInput {
    /// The encoder's vectors.
    pub unmapped: Tensor,
    /// The same after the linear map, if there is one.
    pub vectors: Tensor,
    pub words: WordCounts,
}

impl HeadInput {
    pub fn new(unmapped: Tensor, dense: Option<&Dense>, words: WordCounts) -> Self {
        let vectors =
            dense.map_or_else(|| unmapped.shallow_clone(), |dense| dense.apply(&unmapped));
        Self {
            unmapped,
            vectors,
            words,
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
}

impl Head {
    pub fn prototypes(rows: Tensor, scale: f32) -> Self {
        Self {
            tensors: vec![rows],
            scale: Some(scale),
            words: None,
            centres: None,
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
        }
    }

    pub fn read(file: &[u8], kind: HeadKind, width: usize) -> Result<Self> {
        let (mut named, width) = (NamedTensors::read(file)?, Some(width));
        match kind {
            HeadKind::Prototypes => {
                let scale = named.take(SCALE, &[Some(1)])?.double_value(&[0]) as f32;
                let mut head = Self::prototypes(named.take(PROTOTYPES[0], &[None, width])?, scale);
                head.words = word_tensors::take(&mut named, head.rows())?;
                if named.0.contains_key(CENTRES) {
                    head.centres = Some(named.take(CENTRES, &[None, width])?);
                }
                Ok(head)
            }
            HeadKind::Perceptron => {
                let shapes: [&[_]; 4] = [&[width, width], &[width], &[None, width], &[None]];
                let tensors = PERCEPTRON
                    .iter()
                    .zip(shapes)
                    .map(|(name, shape)| named.take(name, shape));
                Ok(Self {
                    tensors: tensors.collect::<Result<_>>()?,
                    scale: None,
                    words: None,
                    centres: None,
                })
            }
        }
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
        let mut named =
            NamedTensors::from_iter(tensors.chain(self.words.iter().flat_map(word_tensors::of)));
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

    pub fn predict(
        &self,
        input: &HeadInput,
        topics: &model::HeadConfig,
    ) -> Result<Vec<Prediction>> {
        let rows = &topics.topic_of_row;
        ensure!(
            self.rows() == rows.len() && rows.iter().any(|id| !topics.retired.contains(id)),
            "the model's head does not match its topics"
        );
        Ok(self.each(input, |logits| prediction(logits, topics)))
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

fn prediction(logits: ArrayView1<f32>, head: &model::HeadConfig) -> Prediction {
    let rows = || logits.iter().copied().enumerate();
    let topic_of = |row: usize| head.topic_of_row[row];
    let live = || rows().filter(|&(row, _)| !head.retired.contains(&topic_of(row)));
    let (best, fit) = best_row(live()).expect("a head has a topic");
    let (_, top) = best_row(rows()).expect("a head has rows");
    let topic = topic_of(best);
    let is_own = |&(row, _): &(usize, f32)| topic_of(row) == topic;
    let (temperature, no_topic) = (
        head.calibration.temperature,
        head.calibration.no_topic_logit,
    );
    let odds = |logit: f32| ((logit - top) / temperature).exp();
    let own: f32 = rows().filter(is_own).map(|(_, logit)| odds(logit)).sum();
    let all: f32 = rows().map(|(_, logit)| odds(logit)).sum();
    Prediction {
        topic,
        confidence: own / (all + odds(no_topic)),
        unknown: fit < head.unknown_below || fit < top,
        second_topic: best_row(live().filter(|row| !is_own(row))).map(|(row, _)| topic_of(row)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_one_topic_share_its_confidence_and_are_never_its_runner_up() {
        let head = model::HeadConfig {
            kind: HeadKind::Prototypes,
            topic_of_row: vec![7, 7, 2, 5],
            unknown_below: 1.5,
            retired: Vec::new(),
            pinned_rows: 0,
            calibration: model::Calibration {
                temperature: 1.0,
                no_topic_logit: f32::NEG_INFINITY,
                fits: Vec::new(),
            },
        };
        let found = prediction(
            ndarray::arr1(&[4.0f32, 3.0, 1.0, 2.0])
                .map(|odds| odds.ln())
                .view(),
            &head,
        );
        assert_eq!(
            (found.topic, found.second_topic, found.unknown),
            (7, Some(5), true)
        );
        assert!((found.confidence - 0.7).abs() < 1e-6);
    }
}
