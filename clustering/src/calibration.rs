//! Learns from the answers how far to trust the vectors, and how far to trust the answers.

use ndarray::{Array1, Array2, aview1};

use crate::evidence::Answer;
use crate::linalg::{inverse, softmax};
use crate::partition::{Home, Partition};
use crate::ties::{CLUES, Clues, Prior};

/// The share of wrong answers that is assumed until the answers show another.
pub(crate) const USUAL_SLIP: f32 = 0.03;
/// How many answers that assumption is worth.
const USUAL_SLIP_WEIGHT: f32 = 30.0;
/// A piece's homes beyond this many likeliest hardly affect the fit.
const RIVALS: usize = 40;

/// The prior under which each piece's answers are likeliest, given the groups of all the others.
/// This holds however the questions were chosen, and counts homes that nobody asked about as open.
pub(crate) fn fit_prior(partition: &Partition) -> Prior {
    let cases: Vec<Vec<Home>> = (0..partition.sizes.len())
        .filter(|&piece| partition.judged[piece])
        .map(|piece| {
            let mut homes = partition.homes(&[piece]);
            homes.retain(|home| partition.is_judged(home.group));
            let rank = |home: &Home| home.log_odds - home.said.min(0.0);
            homes.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
            homes.truncate(RIVALS);
            homes.push(Home {
                group: piece,
                clues: [0.0; CLUES],
                said: 0.0,
                log_odds: 0.0,
            });
            homes
        })
        .collect();
    let usual = Prior::default();
    let leeway: Clues = [1.0_f32, 3.0_f32, 3.0_f32, 2.0_f32, 0.4_f32, 1.0];
    let stiffness = aview1(&leeway).mapv(|leeway| leeway.powi(-2));
    let mut prior = partition.prior;
    for _ in 0..12 {
        let mut slope = (&aview1(&usual.0) - &aview1(&prior.0)) * &stiffness;
        let mut curvature = Array2::from_diag(&stiffness);
        for homes in &cases {
            add_case(homes, &prior, &mut slope, &mut curvature);
        }
        let step = inverse(curvature.view()).dot(&slope);
        let reach = (&step / &aview1(&leeway)).fold(1.0, |most: f32, step| most.max(step.abs()));
        prior
            .0
            .iter_mut()
            .zip(&step)
            .for_each(|(weight, step)| *weight += step / reach);
    }
    prior
}

/// One piece's share of the gradient, and of the Fisher information that bounds the curvature.
fn add_case(homes: &[Home], prior: &Prior, slope: &mut Array1<f32>, curvature: &mut Array2<f32>) {
    let mut before: Vec<f32> = homes
        .iter()
        .map(|home| prior.log_odds(&home.clues))
        .collect();
    let mut after: Vec<f32> = homes
        .iter()
        .zip(&before)
        .map(|(home, odds)| odds + home.said)
        .collect();
    softmax(&mut before);
    softmax(&mut after);
    let mut mean = [0.0; CLUES];
    for ((home, before), after) in homes.iter().zip(&before).zip(&after) {
        for i in 0..CLUES {
            mean[i] += before * home.clues[i];
            slope[i] += (after - before) * home.clues[i];
        }
    }
    for (home, &chance) in homes
        .iter()
        .zip(&before)
        .filter(|(_, chance)| **chance > 1e-4)
    {
        for ((i, j), sum) in curvature.indexed_iter_mut() {
            *sum += chance * (home.clues[i] - mean[i]) * (home.clues[j] - mean[j]);
        }
    }
}

/// The expected share of wrong answers among `answers`, which compare the speakers of two pieces.
/// An answer is as doubtful as the least certain part that holds one of its ends.
pub(crate) fn fit_slip(partition: &Partition, answers: &[Answer]) -> f32 {
    let mut of_piece = vec![Vec::new(); partition.sizes.len()];
    for (index, answer) in answers.iter().enumerate() {
        of_piece[answer.a].push((index, answer.b));
        of_piece[answer.b].push((index, answer.a));
    }
    let mut overturned = vec![0.0f32; answers.len()];
    for group in partition
        .groups()
        .into_iter()
        .filter(|&group| partition.is_judged(group))
    {
        for part in partition.parts(group) {
            let homes = partition.homes(&part);
            let chances = partition.chances(&homes);
            for &(index, other) in part.iter().flat_map(|&piece| &of_piece[piece]) {
                if !part.contains(&other) {
                    let there = partition.group_of[other];
                    let together = chances[homes.partition_point(|home| home.group < there)];
                    let doubt = if there == group {
                        1.0 - together
                    } else {
                        together
                    };
                    overturned[index] = overturned[index].max(doubt);
                }
            }
        }
    }
    let wrong = answers.iter().zip(overturned).map(|(answer, doubt)| {
        let obeyed = answer.same == (partition.group_of[answer.a] == partition.group_of[answer.b]);
        if obeyed { doubt } else { 1.0 - doubt }
    });
    slip_from(wrong.sum(), answers.len())
}

/// The share of wrong answers, if `wrong` of `total` seem to be.
pub(crate) fn slip_from(wrong: f32, total: usize) -> f32 {
    ((wrong + USUAL_SLIP * USUAL_SLIP_WEIGHT) / (total as f32 + USUAL_SLIP_WEIGHT)).clamp(1e-3, 0.4)
}
