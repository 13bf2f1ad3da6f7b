//! A bounded sample of the rows, in the space that has been learnt for it so far.

use crate::params::kernel::OWN_WEIGHT;
use ndarray::{Array2, Axis};
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use crate::classify::gaussian_process::{GaussianProcess, fit_kernel};
use crate::classify::observation::Observation;
use crate::classify::reliability::Reliability;
use crate::features::Features;
use crate::graph::kernel::{Kernel, KernelWeights};
use crate::graph::space::{Neighbours, Whitening};
use crate::linalg::normalize_rows;
use crate::params::inference::{GUESSED_SHRINKAGE, MAX_SAMPLE, WIDTH};
use crate::words::WordVectors;

pub(crate) struct Sample {
    /// The sampled rows. A *text* is a place in this list.
    pub rows: Vec<usize>,
    pub text_of_row: Vec<Option<usize>>,
    vectors: Array2<f32>,
    words: WordVectors,
    /// Centred unit vectors, on which no answer has had an effect.
    pub plain: Array2<f32>,
    pub whitening: Whitening,
    /// The sample through the whitening.
    pub seen: Array2<f32>,
    pub neighbours: Neighbours,
    /// `seen`, drawn towards the neighbours.
    pub smooth: Array2<f32>,
    /// The words' latent vectors, if answers have called for them.
    latent: Array2<f32>,
    /// `seen` and `latent` as the kernel takes them, halfway between each text and its neighbourhood.
    blended: [Array2<f32>; 2],
    /// `None` until there is something to learn them from.
    kernel_weights: Option<KernelWeights>,
    pub reliability: Reliability,
}

impl Sample {
    /// Takes the `needed` rows, which are in ascending order, and others: the first, or random ones with a `shuffle`.
    pub fn new(features: Features, needed: &[usize], shuffle: Option<&mut ChaCha8Rng>) -> Self {
        let count = features.vectors.nrows();
        let mut others =
            Vec::from_iter((0..count).filter(|row| needed.binary_search(row).is_err()));
        if let Some(rng) = shuffle {
            others.shuffle(rng);
        }
        let mut rows = Vec::from_iter(needed.iter().copied().chain(others).take(MAX_SAMPLE));
        rows.sort_unstable();
        let mut text_of_row = vec![None; count];
        for (text, &row) in rows.iter().enumerate() {
            text_of_row[row] = Some(text);
        }
        let (vectors, words) = (
            features.vectors.select(Axis(0), &rows),
            features.words.select(&rows),
        );
        let mut plain = &vectors - &vectors.mean_axis(Axis(0)).expect("at least one text");
        normalize_rows(&mut plain);
        let whitening = Whitening::fit(
            vectors.view(),
            &vec![0; rows.len()],
            GUESSED_SHRINKAGE,
            WIDTH,
        );
        let seen = whitening.view(vectors.view());
        let neighbours = Neighbours::find(seen.view(), &words, 1.0);
        Self {
            smooth: neighbours.smooth(&seen),
            latent: Array2::zeros((rows.len(), 0)),
            blended: Default::default(),
            kernel_weights: None,
            reliability: Reliability::default(),
            rows,
            text_of_row,
            vectors,
            words,
            plain,
            whitening,
            seen,
            neighbours,
        }
    }

    /// How much the words count beside the vectors, where 1 is as usual.
    pub fn word_weight(&self) -> f32 {
        self.kernel_weights.unwrap_or_default().words()
    }

    pub fn kernel(&self) -> Kernel<'_> {
        let [smooth, latent] = &self.blended;
        Kernel {
            plain: &self.plain,
            smooth,
            latent,
            words: &self.words,
            weights: self.kernel_weights.unwrap_or_default(),
        }
    }

    /// Fits the kernel's weights further to the `observations`. The kernel is of no use before this.
    pub fn learn_kernel(&mut self, observations: &[Observation]) {
        if self.kernel_weights.is_none() {
            self.latent = self.words.latent();
        }
        self.blended = [
            (&self.seen, self.smooth.clone()),
            (&self.latent, self.neighbours.smooth(&self.latent)),
        ]
        .map(|(own, mut blend)| {
            blend.scaled_add(OWN_WEIGHT, own);
            normalize_rows(&mut blend);
            blend
        });
        self.kernel_weights = Some(fit_kernel(&self.kernel(), observations, &self.reliability));
    }

    pub fn regression(&self, observations: Vec<Observation>, topics: usize) -> GaussianProcess<'_> {
        GaussianProcess::fit(self.kernel(), observations, topics, &self.reliability)
    }

    /// Shrinks the directions in which texts of one topic differ.
    pub fn whiten(&mut self, topic_of_text: &[usize], shrinkage: f32) {
        self.whitening = Whitening::fit(self.vectors.view(), topic_of_text, shrinkage, WIDTH);
        self.seen = self.whitening.view(self.vectors.view());
        self.smooth = self.neighbours.smooth(&self.seen);
    }

    /// Finds the neighbours again in the present space. This is the slowest step.
    pub fn relink(&mut self) {
        let word_weight = self.word_weight().sqrt();
        self.neighbours = Neighbours::find(self.seen.view(), &self.words, word_weight);
        self.smooth = self.neighbours.smooth(&self.seen);
    }
}
