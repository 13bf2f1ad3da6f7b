//! Learns from the answers how far to trust the vectors, and how far to trust the answers.

use std::collections::BTreeMap;

use crate::constraints::cross_checks::links_in_cycles;
use crate::params::constraints::{MAX_CANDIDATES, NOISE_PRIOR_ANSWERS, USUAL_NOISE_RATE};
use ndarray::{Array1, Array2, aview1};

use crate::constraints::answers::{Answer, ordered};
use crate::infer::partition::{Candidate, Partition};
use crate::infer::prior::{Features, Prior};
use crate::linalg::{inverse, softmax};
use crate::params::prior::FEATURES;

/// The prior under which each micro-cluster's answers are likeliest, given the groups of all the others.
/// This holds however the questions were chosen, and counts candidates that nobody asked about as open.
pub(crate) fn fit_prior(partition: &Partition) -> Prior {
    let cases: Vec<Vec<(Features, f32)>> = (0..partition.judged.len())
        .filter(|&micro_cluster| partition.judged[micro_cluster])
        .map(|micro_cluster| {
            let mut candidates = partition.candidates(&[micro_cluster]);
            candidates.retain(|candidate| partition.is_judged(candidate.group));
            let rank = |candidate: &Candidate| {
                candidate.log_odds - candidate.linkage.constraint_log_odds.min(0.0)
            };
            candidates.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
            candidates.truncate(MAX_CANDIDATES);
            let alone = ([0.0; FEATURES], 0.0);
            candidates
                .iter()
                .map(|candidate| (candidate.features(), candidate.linkage.constraint_log_odds))
                .chain([alone])
                .collect()
        })
        .collect();
    let usual = Prior::default();
    let standard_deviations = Prior::standard_deviations();
    let stiffness =
        aview1(&standard_deviations).mapv(|standard_deviations| standard_deviations.powi(-2));
    let mut prior = partition.prior;
    for _ in 0..12 {
        let mut slope = (&aview1(&usual.0) - &aview1(&prior.0)) * &stiffness;
        let mut curvature = Array2::from_diag(&stiffness);
        for candidates in &cases {
            add_case(candidates, &prior, &mut slope, &mut curvature);
        }
        let step = inverse(curvature.view()).dot(&slope);
        let reach = (&step / &aview1(&standard_deviations))
            .fold(1.0, |most: f32, step| most.max(step.abs()));
        prior
            .0
            .iter_mut()
            .zip(&step)
            .for_each(|(weight, step)| *weight += step / reach);
    }
    prior
}

/// One micro-cluster's share of the gradient, and of the Fisher information that bounds the curvature.
/// Each candidate is its features, and what was said for it.
fn add_case(
    candidates: &[(Features, f32)],
    prior: &Prior,
    slope: &mut Array1<f32>,
    curvature: &mut Array2<f32>,
) {
    let mut before: Vec<f32> = candidates
        .iter()
        .map(|(features, _)| prior.log_odds(features))
        .collect();
    let mut after: Vec<f32> = candidates
        .iter()
        .zip(&before)
        .map(|((_, constraint_log_odds), odds)| odds + constraint_log_odds)
        .collect();
    softmax(&mut before);
    softmax(&mut after);
    let mut mean = [0.0; FEATURES];
    for (((features, _), before), after) in candidates.iter().zip(&before).zip(&after) {
        for i in 0..FEATURES {
            mean[i] += before * features[i];
            slope[i] += (after - before) * features[i];
        }
    }
    for ((features, _), &chance) in candidates
        .iter()
        .zip(&before)
        .filter(|(_, chance)| **chance > 1e-4)
    {
        for ((i, j), sum) in curvature.indexed_iter_mut() {
            *sum += chance * (features[i] - mean[i]) * (features[j] - mean[j]);
        }
    }
}

/// The share of wrong `answers`, which compare the representatives of two micro-clusters: those that even the
/// most obedient `partition` contradicts, among those that other answers could have contradicted.
/// The vectors get no say, or a person whose view is not the encoder's would seem careless.
pub(crate) fn fit_noise_rates(partition: &Partition, answers: &[Answer]) -> NoiseRates {
    let group_of = &partition.group_of;
    let mut links = vec![Vec::new(); group_of.len()];
    let mut partings = BTreeMap::new();
    // For each annotator, the wrong answers and all of them.
    let mut tallies: BTreeMap<usize, (f32, f32)> = BTreeMap::new();
    let mut wrong = 0;
    for answer in answers {
        let (left, right) = (group_of[answer.a], group_of[answer.b]);
        let tally = tallies.entry(answer.origin.annotator).or_default();
        tally.1 += 1.0;
        if answer.same != (left == right) {
            wrong += 1;
            tally.0 += 1.0;
        } else if answer.same {
            links[answer.a].push(answer.b);
            links[answer.b].push(answer.a);
        } else {
            *partings.entry(ordered(left, right)).or_insert(0) += 1;
        }
    }
    let repeated: usize = partings.values().filter(|&&count| count > 1).sum();
    let checked = wrong + repeated + links_in_cycles(&links);
    // Surprising answers are checked first, so the unchecked ones are more often right. Some count as such.
    let counted = checked + (answers.len() - checked) / 3;
    let share_counted = counted as f32 / answers.len() as f32;
    let rate =
        |(wrong, all): (f32, f32)| noise_rate_from(wrong, (all * share_counted).round() as usize);
    NoiseRates {
        overall: noise_rate_from(wrong as f32, counted),
        of_annotator: tallies
            .into_iter()
            .map(|(annotator, tally)| (annotator, rate(tally)))
            .collect(),
    }
}

/// The share of wrong answers to pairs.
#[derive(Clone, Debug)]
pub(crate) struct NoiseRates {
    pub overall: f32,
    of_annotator: BTreeMap<usize, f32>,
}

impl Default for NoiseRates {
    fn default() -> Self {
        Self {
            overall: USUAL_NOISE_RATE,
            of_annotator: BTreeMap::new(),
        }
    }
}

impl NoiseRates {
    pub fn of(&self, annotator: usize) -> f32 {
        *self.of_annotator.get(&annotator).unwrap_or(&self.overall)
    }

    /// From 0 to 1, beside the best annotator, if this one answered any pair.
    pub fn reliability(&self, annotator: usize) -> Option<f32> {
        let own = *self.of_annotator.get(&annotator)?;
        let best = self.of_annotator.values().copied().fold(own, f32::min);
        Some((0.5 - own) / (0.5 - best))
    }
}

/// The share of wrong answers, if `wrong` of `total` seem to be.
pub(crate) fn noise_rate_from(wrong: f32, total: usize) -> f32 {
    ((wrong + USUAL_NOISE_RATE * NOISE_PRIOR_ANSWERS) / (total as f32 + NOISE_PRIOR_ANSWERS))
        .clamp(1e-3, 0.4)
}
