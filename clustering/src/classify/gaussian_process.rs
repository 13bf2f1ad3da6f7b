//! Gaussian process regression from texts to one-hot topics, which is kernel ridge regression with variances.

use crate::classify::observation::Observation;
use ndarray::{Array2, ArrayView2, Axis};

use crate::classify::reliability::Reliability;
use crate::graph::kernel::{Kernel, KernelWeights};
use crate::linalg::{dot_rows, group_sums, inverse};
use crate::params::kernel::{MAX_LEARNT_FROM, MODEL_BIASES};

/// Bounds the rows of a kernel matrix that are held at once.
const CHUNK_TEXTS: usize = 4096;

pub(crate) struct GaussianProcess<'a> {
    kernel: Kernel<'a>,
    pub observations: Vec<Observation>,
    precision: Array2<f32>,
    /// Topics × observations.
    coefficients: Array2<f32>,
}

fn texts_of(observations: &[Observation]) -> Vec<usize> {
    observations.iter().map(|one| one.text).collect()
}

impl<'a> GaussianProcess<'a> {
    pub fn fit(
        kernel: Kernel<'a>,
        observations: Vec<Observation>,
        topics: usize,
        reliability: &Reliability,
    ) -> Self {
        let texts = texts_of(&observations);
        let gram = kernel.between(&texts, &texts);
        let topic_of = Vec::from_iter(observations.iter().map(|one| one.topic));
        let solve = |bias: f32| {
            let mut gram = gram.clone();
            if bias > 0.0 {
                for ((a, b), covariance) in gram.indexed_iter_mut() {
                    let (a, b) = (observations[a], observations[b]);
                    *covariance *= 1.0 + bias * f32::from(a.by_model && a.annotator == b.annotator);
                }
            }
            for (variance, one) in gram.diag_mut().iter_mut().zip(&observations) {
                *variance += kernel.weights.noise() + reliability.extra_noise(one.annotator);
            }
            let precision = inverse(gram.view());
            (
                group_sums(precision.view(), &topic_of, topics, |_| 1.0),
                precision,
            )
        };
        // A language model may err alike on texts that are alike. It then has a smooth bias of its own, which lets one
        // person's pick outweigh many of its picks nearby. People's picks, each left out in turn, show how large that is.
        let is_persons =
            |one: &usize| observations[*one].annotator.is_some() && !observations[*one].by_model;
        let of_people = Vec::from_iter((0..observations.len()).filter(is_persons));
        let is_mixed = !of_people.is_empty() && observations.iter().any(|one| one.by_model);
        let error = |(coefficients, precision): &(Array2<f32>, Array2<f32>)| {
            let squared = |&one: &usize| {
                coefficients.column(one).dot(&coefficients.column(one))
                    / precision[[one, one]].powi(2)
            };
            of_people.iter().map(squared).sum::<f32>()
        };
        let biases = if is_mixed { &MODEL_BIASES[..] } else { &[0.0] };
        let solutions = biases.iter().map(|&bias| solve(bias));
        let (coefficients, precision) = solutions
            .min_by(|a, b| error(a).total_cmp(&error(b)))
            .expect("there is a bias");
        Self {
            coefficients,
            kernel,
            observations,
            precision,
        }
    }

    /// For each text, a score near 1 for its topic and near 0 for the others.
    pub fn predict(&self, texts: &[usize]) -> Array2<f32> {
        let observed = texts_of(&self.observations);
        let mut scores = Array2::zeros((0, self.coefficients.nrows()));
        for chunk in texts.chunks(CHUNK_TEXTS) {
            let part = dot_rows(
                self.kernel.between(chunk, &observed).view(),
                self.coefficients.view(),
            );
            scores.append(Axis(0), part.view()).expect("equal widths");
        }
        scores
    }

    /// The scores that each observation's text would have, had that observation been left out.
    pub fn leave_one_out(&self) -> Array2<f32> {
        Array2::from_shape_fn(
            (self.observations.len(), self.coefficients.nrows()),
            |(one, topic)| {
                f32::from(self.observations[one].topic == topic)
                    - self.coefficients[[topic, one]] / self.precision[[one, one]]
            },
        )
    }

    /// The posterior covariance of these texts' scores, which is the same for every topic.
    pub fn covariance(&self, texts: &[usize]) -> Array2<f32> {
        let cross = self.kernel.between(texts, &texts_of(&self.observations));
        let weighted = dot_rows(cross.view(), self.precision.view());
        self.kernel.between(texts, texts) - dot_rows(weighted.view(), cross.view())
    }
}

/// The kernel's weights, fitted further to the most reliable of the `observations`.
pub(crate) fn fit_kernel(
    kernel: &Kernel,
    observations: &[Observation],
    reliability: &Reliability,
) -> KernelWeights {
    let noise = |one: &Observation| reliability.extra_noise(one.annotator);
    let mut best = observations.to_vec();
    best.sort_by(|a, b| noise(a).total_cmp(&noise(b)));
    best.truncate(MAX_LEARNT_FROM);
    let mut topics = Vec::from_iter(best.iter().map(|one| one.topic));
    topics.sort_unstable();
    topics.dedup();
    if topics.len() < 2 {
        return kernel.weights;
    }
    let targets = Array2::from_shape_fn((best.len(), topics.len()), |(one, topic)| {
        f32::from(best[one].topic == topics[topic])
    });
    kernel.fitted_weights(
        &texts_of(&best),
        &targets,
        &Vec::from_iter(best.iter().map(noise)),
    )
}

/// The scores of a text that has none above zero say nothing, so that is the least that a runner-up counts as.
pub(crate) fn margin(scores: impl IntoIterator<Item = f32>) -> f32 {
    let (mut best, mut second) = (0.0f32, 0.0f32);
    for score in scores {
        (best, second) = (best.max(score), second.max(best.min(score)));
    }
    best - second
}

pub(crate) fn margins(scores: ArrayView2<f32>) -> Vec<f32> {
    scores
        .outer_iter()
        .map(|row| margin(row.iter().copied()))
        .collect()
}
