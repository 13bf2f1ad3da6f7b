//! One direction for each topic, trained to tell the topics apart.

use crate::params::head::{BATCH, LEARNING_RATE, MOMENTUM, SCALE, STEPS, TEMPERATURE};
use crate::words::{WordVectors, WordWeight};
use ndarray::{Array2, ArrayView2, Axis};

use crate::linalg::{dot_rows, group_sums, normalize_rows, row, row_mut, softmax};

/// The examples' words, and how fast their weights learn beside the prototypes.
pub(crate) struct WordExamples<'a> {
    pub vectors: &'a WordVectors,
    pub rate: f32,
}

/// What an example is trained towards.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub topic: usize,
    pub weight: f32,
    /// Another topic, with its share of the target.
    pub runner_up: Option<(usize, f32)>,
}

pub(crate) struct Prototypes {
    /// Unit rows.
    pub directions: Array2<f32>,
    /// Words × topics: what a word adds to each logit.
    pub word_weights: Array2<f32>,
    /// At each step.
    pub losses: Vec<f32>,
}

/// Minimises the weighted cross-entropy of the unit `examples`, which are in no particular order.
pub(crate) fn fit_prototypes(
    examples: ArrayView2<f32>,
    words: WordExamples,
    targets: &[Target],
    topics: usize,
) -> Prototypes {
    let topic_of = &Vec::from_iter(targets.iter().map(|target| target.topic));
    let mut word_weights = Array2::<f32>::zeros((words.vectors.vocabulary.ids.len(), topics));
    let mut prototypes = group_sums(examples, topic_of, topics, |i| targets[i].weight);
    normalize_rows(&mut prototypes);
    let mut velocity = Array2::<f32>::zeros(prototypes.dim());
    let size = BATCH.min(topic_of.len());
    let mut losses = vec![0.0; STEPS];
    for (step, loss) in losses.iter_mut().enumerate() {
        let batch: Vec<usize> = (0..size)
            .map(|i| (step * size + i) % topic_of.len())
            .collect();
        let inputs = examples.select(Axis(0), &batch);
        let mut errors = dot_rows(inputs.view(), prototypes.view()) * SCALE;
        for (i, &example) in batch.iter().enumerate() {
            let error = row_mut(&mut errors, i);
            add_word_logits(words.vectors.row(example), &word_weights, error);
            error.iter_mut().for_each(|logit| *logit /= TEMPERATURE);
            softmax(error);
            let Target {
                topic,
                weight,
                runner_up,
            } = targets[example];
            let (other, share) = runner_up.unwrap_or((topic, 0.0));
            *loss -= weight * error[topic].max(f32::EPSILON).ln() / size as f32;
            error[topic] -= 1.0 - share;
            error[other] -= share;
            error.iter_mut().for_each(|error| *error *= weight);
        }
        velocity = velocity * MOMENTUM + errors.t().dot(&inputs) / size as f32;
        let rate = LEARNING_RATE * (1.0 - step as f32 / STEPS as f32);
        prototypes.scaled_add(-rate, &velocity);
        for (error, &example) in errors.outer_iter().zip(&batch) {
            for &(word, weight) in words.vectors.row(example) {
                let step = -rate * words.rate * weight / size as f32;
                word_weights.row_mut(word as usize).scaled_add(step, &error);
            }
        }
        normalize_rows(&mut prototypes);
    }
    Prototypes {
        directions: prototypes,
        word_weights,
        losses,
    }
}

/// Adds what a text's words say for each topic to its `logits`.
pub(crate) fn add_word_logits(text: &[WordWeight], word_weights: &Array2<f32>, logits: &mut [f32]) {
    for &(word, weight) in text {
        for (logit, lean) in logits.iter_mut().zip(row(word_weights, word as usize)) {
            *logit += weight * lean;
        }
    }
}
