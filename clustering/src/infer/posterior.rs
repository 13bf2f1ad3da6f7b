//! Each text's likeliest topics, and how its own answers change them.

use crate::constraints::answers::Constraints;
use crate::infer::noise::noise_rate_from;
use crate::linalg::{argmax, greatest, scale_to_sum_one, softmax};
use crate::params::inference::{BELIEF_PROPAGATION_SWEEPS, SHORTLIST, TARGET_SHARPNESS};

/// A text's chance of each of its likeliest topics.
#[derive(Clone, Copy, Default)]
pub(crate) struct Posterior {
    topics: [u16; SHORTLIST],
    chances: [f32; SHORTLIST],
}

impl Posterior {
    /// The shortlist from a logit for every topic.
    pub fn from_logits(logits: &[f32]) -> Self {
        let mut posterior = Self::default();
        let best = greatest(logits, SHORTLIST);
        for (place, &topic) in best.iter().enumerate() {
            posterior.topics[place] = topic as u16;
            // The floor lets a few answers overrule any vector.
            posterior.chances[place] = (logits[topic] - logits[best[0]]).exp().max(1e-4);
        }
        scale_to_sum_one(&mut posterior.chances);
        posterior
    }

    /// The shortlist from positive odds for every topic.
    pub fn from_odds(odds: &[f32]) -> Self {
        let mut posterior = Self::default();
        for (place, topic) in greatest(odds, SHORTLIST).into_iter().enumerate() {
            (posterior.topics[place], posterior.chances[place]) = (topic as u16, odds[topic]);
        }
        scale_to_sum_one(&mut posterior.chances);
        posterior
    }

    pub fn topic(&self) -> usize {
        usize::from(self.topics[argmax(&self.chances)])
    }

    /// The chance of the likeliest topic.
    pub fn certainty(&self) -> f32 {
        self.chances[argmax(&self.chances)]
    }

    /// The second likeliest topic, and its share of the two best.
    pub fn runner_up(&self) -> (usize, f32) {
        let [best, second] = greatest(&self.chances, 2)[..] else {
            unreachable!("the shortlist is longer")
        };
        let [own, other] = [best, second].map(|place| self.chances[place].powf(TARGET_SHARPNESS));
        (self.topics[second].into(), other / (own + other))
    }

    fn chance(&self, topic: u16) -> f32 {
        (self.topics.iter().zip(&self.chances))
            .map(|(&t, &chance)| if t == topic { chance } else { 0.0 })
            .sum()
    }

    /// Multiplies the odds of `topic`, which joins the shortlist if it is not there.
    pub fn favour(&mut self, topic: usize, factor: f32) {
        let listed = (0..SHORTLIST).find(|&place| usize::from(self.topics[place]) == topic);
        let place = listed.unwrap_or(SHORTLIST - 1);
        self.topics[place] = topic as u16;
        self.chances[place] = self.chances[place].max(1e-3) * factor;
        scale_to_sum_one(&mut self.chances);
    }
}

/// Updates the posteriors of the answered texts, except the `held` ones, by their partners' posteriors.
/// Returns the share of wrong answers, starting from the guess `noise_rate`.
pub(crate) fn propagate_answers(
    posteriors: &mut [Posterior],
    held: &[bool],
    constraints: &Constraints,
    mut noise_rate: f32,
) -> f32 {
    let priors = posteriors.to_vec();
    for _ in 0..BELIEF_PROPAGATION_SWEEPS {
        let mut logits: Vec<_> = priors
            .iter()
            .map(|prior| prior.chances.map(f32::ln))
            .collect();
        let (mut wrong, mut total) = (0.0f64, 0);
        for answer in constraints.comparisons() {
            let likelihood = |together: f32| {
                let right = if answer.same {
                    together
                } else {
                    1.0 - together
                }
                .clamp(0.0, 1.0);
                (right * (1.0 - noise_rate), (1.0 - right) * noise_rate)
            };
            let mut together = 0.0;
            for (text, partner) in [(answer.a, answer.b), (answer.b, answer.a)] {
                let apart = likelihood(0.0);
                for (place, &topic) in priors[text].topics.iter().enumerate() {
                    let shared = posteriors[partner].chance(topic);
                    if shared > 1e-3 {
                        together += 0.5 * shared * posteriors[text].chances[place];
                        let here = likelihood(shared);
                        logits[text][place] += ((here.0 + here.1) / (apart.0 + apart.1)).ln();
                    }
                }
            }
            let (if_right, if_wrong) = likelihood(together);
            wrong += f64::from(if_wrong / (if_right + if_wrong));
            total += 1;
        }
        for ((posterior, logits), _) in posteriors
            .iter_mut()
            .zip(&mut logits)
            .zip(held)
            .filter(|(_, held)| !**held)
        {
            softmax(logits);
            // Half steps stop two texts from swapping topics back and forth.
            for (chance, new) in posterior.chances.iter_mut().zip(logits) {
                *chance = 0.5 * (*chance + *new);
            }
        }
        noise_rate = noise_rate_from(wrong as f32, total);
    }
    noise_rate
}
