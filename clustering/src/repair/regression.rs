//! The linear classifiers of rules.

use crate::classify::decision::logit;
use ndarray::{Array2, ArrayView2, Axis, aview1};

use crate::linalg::{inverse, scatter};
use crate::params::repair::{EXAMPLE_WEIGHT, LOGIT_SCALE, RIDGE};

/// A rule's weights for parts 1 and up, where part 0 stays. The first rows are the `examples`.
pub(super) fn fit_parts(
    vectors: ArrayView2<f32>,
    part_of: &[usize],
    parts: usize,
    examples: usize,
) -> Vec<Vec<f32>> {
    let mut sizes = vec![0.0f32; parts];
    part_of.iter().for_each(|&part| sizes[part] += 1.0);
    let even = part_of.len() as f32 / parts as f32;
    let weight = |(text, &part): (usize, &usize)| {
        (even / sizes[part]).sqrt() * if text < examples { EXAMPLE_WEIGHT } else { 1.0 }
    };
    let targets = Array2::from_shape_fn((part_of.len(), parts - 1), |(text, output)| {
        LOGIT_SCALE * (f32::from(part_of[text] == output + 1) - f32::from(part_of[text] == 0))
    });
    ridge(
        vectors,
        &targets,
        &Vec::from_iter(part_of.iter().enumerate().map(weight)),
        RIDGE,
    )
}

/// The weights that give `new` vectors the logits that `weights` give the same texts' `old` ones.
pub(super) fn distil(
    weights: &[Vec<f32>],
    old: ArrayView2<f32>,
    new: ArrayView2<f32>,
) -> Vec<Vec<f32>> {
    let logits = Array2::from_shape_fn((old.nrows(), weights.len()), |(text, output)| {
        logit(&weights[output], old.row(text))
    });
    // The targets are smooth already.
    ridge(new, &logits, &vec![1.0; new.nrows()], 0.05 * RIDGE)
}

/// Weighted ridge regression. Each column of the `targets` gets its weights, and then its bias.
fn ridge(
    vectors: ArrayView2<f32>,
    targets: &Array2<f32>,
    weights: &[f32],
    ridge: f32,
) -> Vec<Vec<f32>> {
    let shares = &aview1(weights) / weights.iter().sum::<f32>();
    let (mean, mean_targets) = (shares.dot(&vectors), shares.dot(targets));
    let roots = aview1(weights).mapv(f32::sqrt).insert_axis(Axis(1));
    let centred = (&vectors - &mean) * &roots;
    let gram = scatter(centred.view()) + Array2::<f32>::eye(vectors.ncols()) * ridge;
    let solution = inverse(gram.view()).dot(&centred.t().dot(&(targets * &roots)));
    let outputs = solution.columns().into_iter().zip(mean_targets);
    outputs
        .map(|(own, target)| {
            own.iter()
                .copied()
                .chain([target - own.dot(&mean)])
                .collect()
        })
        .collect()
}
