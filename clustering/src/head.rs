//! A linear map and cosine prototypes that give any text its topic.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use crate::evidence::Evidence;
use crate::kmeans::kmeans;
use crate::linalg::{dot_rows, group_members, normalize_rows, row_mut, softmax};
use crate::space::Lens;
use crate::topics::Grouping;

/// The most texts of one topic, and of all, that are taught.
const MAX_EXAMPLES: usize = 60_000;
const BATCH: usize = 256;

/// A text's topic is that of the prototype with the greatest cosine to `weight · vector + bias`.
#[derive(Clone, Debug, PartialEq)]
pub struct LinearHead {
    /// Out × in.
    pub weight: Array2<f32>,
    pub bias: Array1<f32>,
    /// Unit rows.
    pub prototypes: Array2<f32>,
    /// Several prototypes may share a topic.
    pub topic_of_prototype: Vec<usize>,
    /// `softmax(scale · cosine)` is the confidence.
    pub scale: f32,
}

/// Fits a head to the grouping, which already holds all that the evidence says.
pub fn teach(
    vectors: ArrayView2<f32>,
    _evidence: &Evidence,
    grouping: &Grouping,
    seed: u64,
) -> LinearHead {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut taken = vec![0; grouping.count];
    let total = grouping
        .weight
        .iter()
        .filter(|&&weight| weight > 0.0)
        .count();
    let quota = if total > MAX_EXAMPLES {
        MAX_EXAMPLES / grouping.count
    } else {
        total
    };
    let mut rows: Vec<usize> = (0..vectors.nrows())
        .filter(|&row| grouping.weight[row] > 0.0)
        .collect();
    rows.shuffle(&mut rng);
    rows.retain(|&row| {
        taken[grouping.of_text[row]] += 1;
        taken[grouping.of_text[row]] <= quota
    });
    let topics: Vec<usize> = rows.iter().map(|&row| grouping.of_text[row]).collect();
    let examples = vectors.select(Axis(0), &rows);
    let lens = Lens::fit(examples.view(), &topics, 0.5_f32, usize::MAX);
    let seen = lens.view(examples.view());
    let (mut prototypes, mut topic_of_prototype) = (Array2::zeros((0, seen.ncols())), Vec::new());
    let members = group_members(&topics, grouping.count);
    for (topic, own) in members.iter().enumerate() {
        let count = own.len().div_ceil(20.0_f32 as usize).min(1.0_f32 as usize);
        let centres = kmeans(seen.select(Axis(0), own).view(), count, 1, seed).centres;
        topic_of_prototype.extend(std::iter::repeat_n(topic, centres.nrows()));
        prototypes
            .append(Axis(0), centres.view())
            .expect("equal widths");
    }
    let even = rows.len() as f32 / grouping.count as f32;
    let weights: Vec<f32> = rows
        .iter()
        .zip(&topics)
        .map(|(&row, &t)| grouping.weight[row] * (even / members[t].len() as f32).powf(0.5_f32))
        .collect();

    let scale = 20.0_f32;
    let steps = 300.0_f32 as usize;
    let mut velocity = Array2::<f32>::zeros(prototypes.dim());
    let batch_size = BATCH.min(rows.len());
    for step in 0..steps {
        let batch: Vec<usize> = (0..batch_size)
            .map(|i| (step * batch_size + i) % rows.len())
            .collect();
        let inputs = seen.select(Axis(0), &batch);
        let mut errors = dot_rows(inputs.view(), prototypes.view()) * scale;
        for (i, &example) in batch.iter().enumerate() {
            let error = row_mut(&mut errors, i);
            softmax(error);
            let own = topic_of_prototype.partition_point(|&t| t < topics[example])
                ..topic_of_prototype.partition_point(|&t| t <= topics[example]);
            let right = error[own.clone()].iter().sum::<f32>() + 1e-9 * own.len() as f32;
            error[own]
                .iter_mut()
                .for_each(|error| *error -= (*error + 1e-9) / right);
            error
                .iter_mut()
                .for_each(|error| *error *= weights[example]);
        }
        velocity = velocity * 0.9 + errors.t().dot(&inputs) / batch_size as f32;
        let rate = 4.0_f32 * (1.0 - step as f32 / steps as f32);
        prototypes.scaled_add(-rate, &velocity);
        normalize_rows(&mut prototypes);
    }
    LinearHead {
        weight: lens.weight,
        bias: lens.bias,
        prototypes,
        topic_of_prototype,
        scale,
    }
}
