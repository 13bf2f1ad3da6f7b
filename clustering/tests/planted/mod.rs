//! Synthetic corpora with known topics.

use cctop_clustering::active::strategy::{QueryStrategy, Question, StrategyInput};
use cctop_clustering::constraints::answers::Answer;
use cctop_clustering::features::OwnedFeatures;
use cctop_clustering::linalg::normalize_rows;
use cctop_common::options::Questions;
use ndarray::Array2;
use pathfinding::prelude::{Matrix, kuhn_munkres};
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

const WIDTH: usize = 32;

pub struct Corpus {
    pub vectors: Array2<f32>,
    pub topics: Vec<usize>,
    rng: ChaCha8Rng,
}

impl Corpus {
    /// Blobs of the given sizes in a narrow cone, as an encoder's vectors are. Blob `i` is of topic
    /// `i % topics`, so with fewer topics than blobs only answers can tell which belong together.
    pub fn new(sizes: &[usize], topics: usize, noise: f32, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let centres =
            Array2::from_shape_simple_fn((sizes.len(), WIDTH), || rng.random_range(0.0..2.0f32));
        let mut blobs: Vec<usize> = (0..sizes.len())
            .flat_map(|blob| vec![blob; sizes[blob]])
            .collect();
        blobs.shuffle(&mut rng);
        let mut vectors = Array2::from_shape_fn((blobs.len(), WIDTH), |(row, column)| {
            centres[[blobs[row], column]] + noise * rng.random_range(-1.0..1.0f32)
        });
        normalize_rows(&mut vectors);
        Self {
            vectors,
            topics: blobs.iter().map(|blob| blob % topics).collect(),
            rng,
        }
    }

    pub fn strategy_input(&self, questions: Questions, seed: u64) -> StrategyInput {
        let texts = OwnedFeatures {
            vectors: self.vectors.clone(),
            ..OwnedFeatures::default()
        };
        StrategyInput {
            texts: texts.into(),
            questions,
            seed,
            words_per_text: 20.0,
            ..StrategyInput::default()
        }
    }

    /// The truth, flipped with chance `wrong`.
    pub fn answer(&mut self, (a, b): (usize, usize), wrong: f64) -> Answer {
        Answer::new(
            a,
            b,
            (self.topics[a] == self.topics[b]) ^ self.rng.random_bool(wrong),
        )
    }

    pub fn random_answers(&mut self, count: usize, wrong: f64) -> Vec<Answer> {
        let rows = self.topics.len();
        (0..count)
            .map(|_| {
                let pair = (
                    self.rng.random_range(0..rows),
                    self.rng.random_range(0..rows),
                );
                self.answer(pair, wrong)
            })
            .collect()
    }

    /// One-to-one accuracy.
    pub fn accuracy(&self, found: &[usize]) -> f64 {
        let size = 1 + found.iter().chain(&self.topics).max().expect("some rows");
        let mut table = Matrix::new(size, size, 0i32);
        found
            .iter()
            .zip(&self.topics)
            .for_each(|(&a, &b)| table[(a, b)] += 1);
        f64::from(kuhn_munkres(&table).0) / found.len() as f64
    }
}

/// The next questions of a strategy that asks only pairs.
pub fn next_pairs(strategy: &mut QueryStrategy, count: usize) -> Vec<(usize, usize)> {
    let pair = |question| match question {
        Question::Pair(a, b) => (a, b),
        Question::Pick(_) => panic!("a pick was asked"),
    };
    strategy.next(count).into_iter().map(pair).collect()
}
