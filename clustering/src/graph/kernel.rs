//! How alike two texts are: a weighted sum of four kernels, whose weights the answers decide.

use ndarray::{Array2, Axis};
use rayon::prelude::*;

use crate::linalg::{dot_rows, inverse, row};
use crate::params::kernel::{GAMMA, LEARNING_STEPS, PRIOR_STRENGTH, USUAL_WEIGHTS};
use crate::words::{WordIndex, WordVectors};

/// The weights of the plain vectors, the averaged vectors, the latent words, the words, and noise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct KernelWeights([f32; 5]);

impl Default for KernelWeights {
    fn default() -> Self {
        Self(USUAL_WEIGHTS)
    }
}

impl KernelWeights {
    pub fn noise(&self) -> f32 {
        self.0[4]
    }

    /// How much words count beside the vectors, where 1 is as usual.
    pub fn words(&self) -> f32 {
        let ratio =
            |[plain, smooth, latent, words, _]: [f32; 5]| (latent + words) / (plain + smooth);
        ratio(self.0) / ratio(USUAL_WEIGHTS)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Kernel<'a> {
    /// Centred unit vectors.
    pub plain: &'a Array2<f32>,
    /// Unit vectors that were drawn towards their neighbours.
    pub smooth: &'a Array2<f32>,
    /// The same of the words' latent vectors.
    pub latent: &'a Array2<f32>,
    pub words: &'a WordVectors,
    pub weights: KernelWeights,
}

impl Kernel<'_> {
    /// A row for each of the `texts`, and a column for each of the `others`.
    pub fn between(&self, texts: &[usize], others: &[usize]) -> Array2<f32> {
        let [parts @ .., _] = self.weights.0;
        self.mixture(parts, texts, others)
    }

    fn mixture(&self, weights: [f32; 4], texts: &[usize], others: &[usize]) -> Array2<f32> {
        let mut sum = Array2::zeros((texts.len(), others.len()));
        if others.is_empty() {
            return sum;
        }
        let sums = sum.as_slice_mut().expect("standard layout");
        for (vectors, weight) in [self.plain, self.smooth, self.latent]
            .into_iter()
            .zip(weights)
            .filter(|(vectors, weight)| vectors.ncols() > 0 && *weight > 0.0)
        {
            let [left, right] = [texts, others].map(|rows| vectors.select(Axis(0), rows));
            let cosines = dot_rows(left.view(), right.view());
            (sums.par_chunks_mut(others.len()).enumerate()).for_each(|(place, sums)| {
                for (sum, cosine) in sums.iter_mut().zip(row(&cosines, place)) {
                    *sum += weight * (GAMMA * (cosine - 1.0)).exp();
                }
            });
        }
        if weights[3] > 0.0 {
            let index = WordIndex::new(self.words, others.iter().copied(), usize::MAX);
            (sums.par_chunks_mut(others.len()).zip(texts)).for_each(|(sums, &text)| {
                index.add_cosines(self.words.row(text), weights[3], sums)
            });
        }
        sum
    }

    /// The weights under which these one-hot `targets` are likelier, as a Gaussian process sees them. Each text has
    /// its `extra_noise` as well.
    ///
    /// These are MacKay's fixed-point updates for the marginal likelihood, drawn towards the usual weights.
    pub fn fitted_weights(
        &self,
        texts: &[usize],
        targets: &Array2<f32>,
        extra_noise: &[f32],
    ) -> KernelWeights {
        let alone = |part: usize| std::array::from_fn(|other| f32::from(other == part));
        let mut parts = Vec::from_iter((0..4).map(|part| self.mixture(alone(part), texts, texts)));
        parts.push(Array2::eye(texts.len()));
        let classes = targets.ncols() as f32;
        let prior = PRIOR_STRENGTH / classes.sqrt();
        let mut weights = self.weights.0;
        for _ in 0..LEARNING_STEPS {
            let mut gram = Array2::from_diag(&ndarray::aview1(extra_noise));
            (parts.iter().zip(weights)).for_each(|(part, weight)| gram.scaled_add(weight, part));
            let precision = inverse(gram.view());
            let coefficients = precision.dot(targets);
            let scale = (&coefficients * targets).sum() / texts.len() as f32;
            for ((weight, part), usual) in weights.iter_mut().zip(&parts).zip(USUAL_WEIGHTS) {
                let explained = (part.dot(&coefficients) * &coefficients).sum() / scale;
                let expected = (part * &precision).sum();
                *weight *=
                    (*weight * explained + prior * usual / *weight) / (*weight * expected + prior);
            }
            let excess = weights.iter().sum::<f32>() / USUAL_WEIGHTS.iter().sum::<f32>();
            weights = weights.map(|weight| weight / excess);
        }
        KernelWeights(weights)
    }
}
