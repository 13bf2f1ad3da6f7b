//! How pairs were drawn whose files do not record it, and what that says about the answers.

use std::collections::HashSet;

use ndarray::ArrayView2;

use crate::constraints::answers::{Answer, Constraints};
use crate::params::micro_clusters::{ENOUGH_DIFFERENT, FEW_ROWS, MAX_CONSTRAINED_POINTS};
use crate::params::sampling::{
    CLOSEST_SAME, MAX_SHARE_BY_PRECISION, MIN_PRECISION, MIN_Z_SCORE, PROBES,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SamplingScheme {
    /// They return to the same rows, or compare close ones.
    Chosen,
    /// Their rows are too untypical and too seldom asked about to represent others.
    Random,
    /// At random but with a surplus of "same", so many are close and the "different" ones are not.
    Balanced(Balance),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Balance {
    /// The chance that two random texts share a topic.
    pub same_share: f32,
    /// How many random pairs it takes to find the "different" answers.
    pub pairs: f32,
    /// How many times as many it takes to find the "same" ones.
    pub oversampling: f32,
}

impl SamplingScheme {
    pub fn of(vectors: ArrayView2<f32>, constraints: &Constraints) -> Self {
        let answers = (constraints.comparisons()).filter(|answer| !answer.origin.is_chosen);
        let (rows, answers) = (vectors.nrows(), Vec::from_iter(answers));
        let ends = answers.iter().flat_map(|answer| [answer.a, answer.b]);
        let answered_rows = HashSet::<usize>::from_iter(ends).len();
        let by_chance = rows as f64 * (1.0 - (-2.0 * answers.len() as f64 / rows as f64).exp());
        // Random pairs within a small part of the corpus also return to the same rows, but too many of them.
        let returns =
            (answered_rows as f64) < 0.75 * by_chance && answered_rows <= MAX_CONSTRAINED_POINTS;
        if returns || answered_rows <= FEW_ROWS {
            return Self::Chosen;
        }
        let cosine = |a: usize, b: usize| vectors.row(a).dot(&vectors.row(b));
        let sorted = |mut cosines: Vec<f32>| {
            cosines.sort_by(f32::total_cmp);
            cosines
        };
        // The rows' order is arbitrary, so any stride gives random pairs.
        let probe = |pair: usize| cosine(pair % rows, (pair + rows / 4 + pair / rows) % rows);
        let usual = sorted((0..PROBES.min(rows * (rows / 2))).map(probe).collect());
        let [same, different] = [true, false].map(|kind| {
            let of_kind = answers.iter().filter(|answer| answer.same == kind);
            sorted(Vec::from_iter(
                of_kind.map(|&&Answer { a, b, .. }| cosine(a, b)),
            ))
        });
        let top_tenth = usual[usual.len() * 9 / 10];
        let [close_same, close_different] = [&same, &different].map(|all| above(all, top_tenth));
        // A tenth of random pairs are close, and wrong answers add to those.
        let are_different_random =
            different.len() >= ENOUGH_DIFFERENT && 4 * close_different < different.len();
        let mean_rank = |cosines: &[f32]| {
            let ranks = cosines
                .iter()
                .map(|&cosine| usual.len() - above(&usual, cosine));
            ranks.sum::<usize>() as f32 / (usual.len() * cosines.len()) as f32
        };
        // A random pair's rank is uniform, with a variance of a twelfth, and so is that of each probe.
        let error = ((1.0 / answers.len() as f32 + 1.0 / usual.len() as f32) / 12.0).sqrt();
        let is_closer = mean_rank(&[&same[..], &different].concat()) > 0.5 + MIN_Z_SCORE * error;
        if are_different_random && is_closer && 4 * same.len() > answers.len() {
            Self::Balanced(Balance::estimate(&usual, &same, &different))
        } else if 3 * (close_same + close_different) < answers.len() {
            Self::Random
        } else {
            Self::Chosen
        }
    }

    pub fn balance(self) -> Option<Balance> {
        match self {
            Self::Balanced(balance) => Some(balance),
            Self::Chosen | Self::Random => None,
        }
    }
}

impl Balance {
    /// Random pairs are a mixture of "same" and "different" ones. Its proportion follows from how many of each of the
    /// three kinds are very close. Each list holds cosines, in ascending order.
    fn estimate(usual: &[f32], same: &[f32], different: &[f32]) -> Self {
        let limit = same[((1.0 - CLOSEST_SAME) * same.len() as f32) as usize];
        let [of_usual, of_same, of_different] =
            [usual, same, different].map(|all| above(all, limit) as f32 / all.len() as f32);
        let mixed = (of_usual - of_different) / (of_same - of_different).max(1e-3);
        // A few wrong answers would make the "different" pairs seem closer than random ones.
        let least =
            (MIN_PRECISION * of_usual / of_same.max(1e-3)).clamp(1e-4, MAX_SHARE_BY_PRECISION);
        let same_share = mixed.clamp(least, 0.5);
        let pairs = different.len() as f32 / (1.0 - same_share);
        Self {
            same_share,
            pairs,
            oversampling: (same.len() as f32 / same_share / pairs).max(1.0),
        }
    }
}

fn above(ascending: &[f32], limit: f32) -> usize {
    ascending.len() - ascending.partition_point(|&cosine| cosine <= limit)
}
