//! A score for each topic on its own, for texts that may have several. It is ridge regression on vectors and words.

use cctop_common::word_counts::WordCounts;
use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate, s};
use rayon::prelude::*;

use crate::classify::prototypes::add_word_logits;
use crate::classify::word_head::WordHead;
use crate::linalg::{argmax, dot_rows, row};
use crate::params::multi_label::*;
use crate::words::WordVectors;

#[derive(Clone, Debug, PartialEq)]
pub struct MultiLabelHead {
    /// Topics × the width of the encoder's unit vectors.
    pub weight: Array2<f32>,
    pub bias: Array1<f32>,
    pub words: Option<WordHead>,
}

impl MultiLabelHead {
    /// Each of the `sets` is a row with all of its topics, which are numbered from 0. The other rows are self-trained on.
    pub fn fit(
        vectors: ArrayView2<f32>,
        counts: &WordCounts,
        sets: &[(usize, Vec<usize>)],
        topics: usize,
    ) -> Self {
        let (mean, words) = (
            vectors.mean_axis(Axis(0)).expect("there is a text"),
            WordVectors::new(counts),
        );
        let scale = (VECTOR_WEIGHT / (1.0 - mean.dot(&mean)).max(1e-3)).sqrt();
        let design = |rows: &[usize]| Design {
            dense: (vectors.select(Axis(0), rows) - &mean) * scale,
            words: words.select(rows),
        };
        let mut rows = Vec::from_iter(sets.iter().map(|set| set.0));
        let mut targets = Array2::from_shape_fn((sets.len(), topics), |(set, topic)| {
            f32::from(sets[set].1.contains(&topic))
        });
        let mut weights = vec![1.0; sets.len()];
        let mut solution = design(&rows).solve(&targets, &weights);

        let mut is_answered = vec![false; vectors.nrows()];
        rows.iter().for_each(|&row| is_answered[row] = true);
        let others = Vec::from_iter(
            (0..vectors.nrows())
                .filter(|&row| !is_answered[row])
                .take(MAX_UNANSWERED),
        );
        if !others.is_empty() {
            let scores = design(&others).times(&solution);
            let mut guesses = scores.mapv(|score| f32::from(score > PSEUDO_THRESHOLD));
            (0..others.len()).for_each(|text| guesses[[text, argmax(row(&scores, text))]] = 1.0);
            targets
                .append(Axis(0), guesses.view())
                .expect("equal widths");
            rows.extend(others);
            weights.resize(rows.len(), PSEUDO_WEIGHT);
            solution = design(&rows).solve(&targets, &weights);
        }
        let (of_vectors, of_words) = solution.view().split_at(Axis(0), vectors.ncols());
        let weight = of_vectors
            .t()
            .as_standard_layout()
            .mapv(|weight| weight * scale);
        Self {
            bias: -weight.dot(&mean),
            weight,
            words: (!of_words.is_empty()).then(|| WordHead {
                vocabulary: words.vocabulary,
                weights: of_words.to_owned(),
                column_of_row: (0..topics).collect(),
            }),
        }
    }

    /// The scores of the texts with these unit `vectors`, whose `counts` start at the text `first`.
    pub fn scores(
        &self,
        vectors: ArrayView2<f32>,
        counts: &WordCounts,
        first: usize,
    ) -> Array2<f32> {
        let mut scores = dot_rows(vectors, self.weight.view()) + &self.bias;
        for (mut scores, text) in scores.outer_iter_mut().zip(first..) {
            self.words
                .iter()
                .for_each(|words| scores += &words.logits(counts.of(text)));
        }
        scores
    }
}

/// A design matrix whose first columns are dense, and whose others are words.
struct Design {
    dense: Array2<f32>,
    words: WordVectors,
}

impl Design {
    fn times(&self, solution: &Array2<f32>) -> Array2<f32> {
        let width = self.dense.ncols();
        let mut product = dot_rows(self.dense.view(), solution.slice(s![..width, ..]).t());
        let (of_words, topics) = (solution.slice(s![width.., ..]).to_owned(), solution.ncols());
        let rows = product
            .as_slice_mut()
            .expect("standard layout")
            .par_chunks_mut(topics);
        rows.enumerate()
            .for_each(|(text, sums)| add_word_logits(self.words.row(text), &of_words, sums));
        product
    }

    fn transposed_times(&self, values: &Array2<f32>) -> Array2<f32> {
        let of_words = || {
            let mut sums = Array2::zeros((self.words.vocabulary.ids.len(), values.ncols()));
            for (text, values) in values.outer_iter().enumerate() {
                (self.words.row(text).iter()).for_each(|&(word, weight)| {
                    sums.row_mut(word as usize).scaled_add(weight, &values)
                });
            }
            sums
        };
        let (dense, words) = rayon::join(|| self.dense.t().dot(values), of_words);
        concatenate![Axis(0), dense, words]
            .as_standard_layout()
            .into_owned()
    }

    /// Weighted ridge regression by conjugate gradients, for all columns of the `targets` at once.
    fn solve(&self, targets: &Array2<f32>, weights: &[f32]) -> Array2<f32> {
        let weights = ndarray::aview1(weights).insert_axis(Axis(1));
        let dots = |a: &Array2<f32>, b: &Array2<f32>| (a * b).sum_axis(Axis(0)) + 1e-20;
        let mut residual = self.transposed_times(&(targets * &weights));
        let (mut solution, mut direction) = (Array2::zeros(residual.dim()), residual.clone());
        let mut error = dots(&residual, &residual);
        for _ in 0..STEPS {
            let image =
                self.transposed_times(&(self.times(&direction) * weights)) + &direction * RIDGE;
            let step = &error / dots(&direction, &image);
            solution += &(&direction * &step);
            residual -= &(image * &step);
            let next = dots(&residual, &residual);
            direction = direction * (&next / &error) + &residual;
            error = next;
        }
        solution
    }
}

#[test]
fn conjugate_gradients_agree_with_the_closed_form() {
    use rand::{RngExt, SeedableRng};
    let mut rng = rand::rngs::ChaCha8Rng::seed_from_u64(0);
    let [dense, targets] = [6, 3]
        .map(|width| Array2::from_shape_simple_fn((40, width), || rng.random_range(-1.0..1.0f32)));
    let gram = dense.t().dot(&dense) * 0.5 + Array2::<f32>::eye(6) * RIDGE;
    let expected = crate::linalg::inverse(gram.view()).dot(&dense.t().dot(&targets)) * 0.5;
    let found = Design {
        dense,
        words: WordVectors::default(),
    }
    .solve(&targets, &[0.5; 40]);
    assert!((found - expected).iter().all(|gap| gap.abs() < 1e-4));
}
