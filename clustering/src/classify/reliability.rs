//! How far to trust each annotator's picks, and the regression's scores.
//!
//! As in Dawid and Skene's model, an annotator either gives the true topic or, at a rate of their own, any topic at
//! random. What stands for the truth is the softmax of the scores that a text gets from all the other answers.

use ndarray::Array2;

use crate::classify::observation::Observation;
use crate::linalg::{row, softmax};
use crate::params::kernel::{RANDOM_RATE_PRIOR, SHARPNESS_RANGE, USUAL_SHARPNESS};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reliability {
    /// The factor that turns scores into logits.
    pub sharpness: f32,
    /// For each annotator, the share of picks that are as good as random.
    random_rates: Vec<f32>,
}

impl Default for Reliability {
    fn default() -> Self {
        Self {
            sharpness: USUAL_SHARPNESS,
            random_rates: Vec::new(),
        }
    }
}

impl Reliability {
    /// Fits both to the leave-one-out `scores` of the `observations`, by EM at each of a range of sharpnesses.
    pub fn fit(observations: &[Observation], scores: &Array2<f32>) -> Self {
        let mut sizes = vec![0; scores.ncols()];
        observations.iter().for_each(|one| sizes[one.topic] += 1);
        // Nothing else could have foretold a topic's only observation.
        let checked = Vec::from_iter(
            (0..observations.len()).filter(|&one| sizes[observations[one].topic] > 1),
        );
        let chance = 1.0 / scores.ncols() as f32;
        let annotators = observations
            .iter()
            .filter_map(|one| one.annotator)
            .max()
            .map_or(0, |last| last + 1);
        let source = |one: usize| observations[one].annotator.unwrap_or(annotators);
        let (usual_rate, prior_picks) = RANDOM_RATE_PRIOR;
        let fit_at = |sharpness: f32| {
            let foretold = Vec::from_iter(checked.iter().map(|&one| {
                let mut chances =
                    Vec::from_iter(row(scores, one).iter().map(|score| sharpness * score));
                softmax(&mut chances);
                chances[observations[one].topic]
            }));
            let mut rates = vec![0.1; annotators + 1];
            let mut log_likelihood = 0.0;
            for _ in 0..40 {
                let mut tallies = vec![(usual_rate * prior_picks, prior_picks); rates.len()];
                log_likelihood = -0.5 * (sharpness / USUAL_SHARPNESS).ln().powi(2) / 0.25;
                for (&one, foretold) in checked.iter().zip(&foretold) {
                    let rate = rates[source(one)];
                    let likelihood = (1.0 - rate) * foretold + rate * chance;
                    tallies[source(one)].0 += rate * chance / likelihood;
                    tallies[source(one)].1 += 1.0;
                    log_likelihood += likelihood.ln();
                }
                rates = tallies.iter().map(|(random, all)| random / all).collect();
            }
            log_likelihood += rates
                .iter()
                .map(|rate| {
                    prior_picks * (usual_rate * rate.ln() + (1.0 - usual_rate) * (1.0 - rate).ln())
                })
                .sum::<f32>();
            let has_picks = |annotator| {
                observations
                    .iter()
                    .any(|one| one.annotator == Some(annotator))
            };
            // Where people disagree with a language model, it is the model that is wrong.
            let is_model = |annotator| {
                observations
                    .iter()
                    .any(|one| one.annotator == Some(annotator) && one.by_model)
            };
            if (0..annotators).any(is_model) {
                let people =
                    Vec::from_iter((0..annotators).filter(|&one| has_picks(one) && !is_model(one)));
                let best = people.iter().map(|&one| rates[one]).fold(1.0, f32::min);
                people
                    .into_iter()
                    .for_each(|one| rates[one] += usual_rate - best);
                rates
                    .iter_mut()
                    .for_each(|rate| *rate = rate.max(usual_rate));
            }
            let random_rates = (0..annotators)
                .map(|one| if has_picks(one) { rates[one] } else { f32::NAN })
                .collect();
            (
                log_likelihood,
                Self {
                    sharpness,
                    random_rates,
                },
            )
        };
        let (least, most) = SHARPNESS_RANGE;
        let grid = std::iter::successors(Some(least), |&sharpness| {
            (sharpness < most).then_some(1.1 * sharpness)
        });
        grid.map(fit_at)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .expect("the range is not empty")
            .1
    }

    /// The share of an annotator's picks that are as good as random.
    pub fn random_rate(&self, annotator: usize) -> f32 {
        let fitted = self
            .random_rates
            .get(annotator)
            .filter(|rate| rate.is_finite());
        fitted.copied().unwrap_or(RANDOM_RATE_PRIOR.0)
    }

    /// From 0 to 1, beside the best annotator. The regression's own errors count against all alike, and so cancel.
    pub fn of(&self, annotator: usize) -> f32 {
        let best = self
            .random_rates
            .iter()
            .copied()
            .fold(self.random_rate(annotator), f32::min);
        (1.0 - self.random_rate(annotator)) / (1.0 - best)
    }

    /// The variance that an annotator's picks have beyond the best one's, once they are scaled to be unbiased.
    pub fn extra_noise(&self, annotator: Option<usize>) -> f32 {
        annotator.map_or(0.0, |annotator| self.of(annotator).powi(-2) - 1.0)
    }

    /// The factor by which a pick raises the odds of its topic, among so many `topics`.
    pub fn odds(&self, annotator: usize, topics: usize) -> f32 {
        let rate = self.random_rate(annotator);
        1.0 + (1.0 - rate) * topics as f32 / rate
    }
}
