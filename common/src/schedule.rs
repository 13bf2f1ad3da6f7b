//! How long and how hard each training stage pulls.

use serde::{Deserialize, Serialize};

use crate::model::Architecture;
use crate::options::Tuning;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub epochs: f64,
    /// Few examples get more passes than `epochs`, and very many get fewer.
    pub least_steps: u64,
    pub most_steps: u64,
    pub batch: usize,
    pub learning_rate: f64,
    /// The head's learning rate over the encoder's.
    pub head_speed: f64,
    /// Warm up over a tenth of the steps and then fall to zero, or else hold the rate.
    pub ramps: bool,
    pub weight_decay: f64,
    pub adam_epsilon: f64,
    pub clip_norm: Option<f64>,
    pub dropout: f64,
    pub token_budget: Option<usize>,
}

/// However few the examples, `least_steps` stops at this many passes.
const MOST_EPOCHS: u64 = 12;

impl Schedule {
    /// The default recipe's first stage, on pairs.
    pub fn shape(architecture: &Architecture) -> Self {
        Self {
            epochs: 1.0,
            least_steps: 100,
            most_steps: 4000,
            batch: 64,
            // 1e-4 for MiniLM and 5e-5 for BERT-base: wider layers take smaller steps.
            learning_rate: 0.0384 / architecture.width as f64,
            head_speed: 5.0,
            ramps: true,
            weight_decay: 0.01,
            adam_epsilon: 1e-8,
            clip_norm: Some(1.0),
            dropout: 0.0,
            token_budget: None,
        }
    }

    /// The default recipe's last stage, on texts with topics.
    pub fn teach(architecture: &Architecture) -> Self {
        Self {
            epochs: 4.0,
            most_steps: 2000,
            batch: 32,
            ..Self::shape(architecture)
        }
    }

    /// The paper's Table 5, with the weight decay and the constant rate of its authors' code.
    pub fn paper() -> Self {
        Self {
            epochs: 200.0,
            least_steps: 1,
            most_steps: u64::MAX,
            batch: 256,
            learning_rate: 1e-5,
            head_speed: 1.0,
            ramps: false,
            weight_decay: 1e-4,
            adam_epsilon: 1e-8,
            clip_norm: None,
            dropout: 0.1,
            token_budget: None,
        }
    }

    /// Ordinary fine-tuning of a classifier.
    pub fn supervised(architecture: &Architecture) -> Self {
        Self {
            epochs: 3.0,
            most_steps: u64::MAX,
            batch: 32,
            ..Self::shape(architecture)
        }
    }

    pub fn changed_by(mut self, tuning: &Tuning) -> Self {
        if let Some(epochs) = tuning.epochs {
            (self.epochs, self.least_steps, self.most_steps) = (epochs, 1, u64::MAX);
        }
        Self {
            batch: tuning.batch.unwrap_or(self.batch),
            learning_rate: tuning.learning_rate.unwrap_or(self.learning_rate),
            weight_decay: tuning.weight_decay.unwrap_or(self.weight_decay),
            adam_epsilon: tuning.adam_epsilon.unwrap_or(self.adam_epsilon),
            dropout: tuning.dropout.unwrap_or(self.dropout),
            token_budget: tuning.token_budget,
            ..self
        }
    }

    /// One of `rounds` equal parts.
    pub fn round(self, rounds: u64) -> Self {
        Self {
            epochs: self.epochs / rounds as f64,
            least_steps: self.least_steps.div_ceil(rounds),
            most_steps: self.most_steps.div_ceil(rounds),
            ..self
        }
    }

    pub fn steps(&self, examples: usize) -> u64 {
        let per_epoch = examples.div_ceil(self.batch) as u64;
        let least = self.least_steps.min(MOST_EPOCHS * per_epoch);
        ((self.epochs * per_epoch as f64).ceil() as u64).clamp(least, self.most_steps)
    }

    /// The encoder's learning rate at `step`, counting from 0.
    pub fn rate(&self, step: u64, steps: u64) -> f64 {
        if !self.ramps {
            return self.learning_rate;
        }
        let (step, steps) = (step as f64, steps as f64);
        let rising = (step + 1.0) / (0.1 * steps + 1.0);
        let falling = (steps - step) / (0.9 * steps);
        self.learning_rate * rising.min(falling)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_papers_run_is_15800_steps_at_one_rate() {
        let paper = Schedule::paper();
        assert_eq!(paper.steps(20_000), 15_800);
        assert_eq!(paper.rate(0, 15_800), paper.rate(15_799, 15_800));
    }

    #[test]
    fn a_ramp_peaks_after_a_tenth_and_never_stalls() {
        let ramp = Schedule {
            ramps: true,
            ..Schedule::paper()
        };
        let rates: Vec<f64> = (0..100).map(|step| ramp.rate(step, 100)).collect();
        assert!(rates[..=10].is_sorted() && rates[10..].iter().rev().is_sorted());
        assert!((rates[10] - 1e-5).abs() < 1e-12 && rates[99] > 0.0);
    }
}
