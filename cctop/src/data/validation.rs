//! Holds some answers and labels out, so that a tuned encoder can be compared with the frozen one.

use anyhow::Result;
use cctop_common::digest::json;
use cctop_common::job::Validation;
use cctop_common::job::phases::Targets;
use cctop_common::job::supervision::Supervision;
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;

use crate::client::JobInputs;

/// With fewer answers and labels, the held-out ones could show nothing.
pub const MIN_TO_VALIDATE: usize = 100;
const HELD_OUT_SHARE: f64 = 0.15;
/// More would hardly sharpen the comparison.
const MAX_HELD_OUT: f64 = 3_000.0;

pub fn evidence(supervision: &Supervision) -> usize {
    supervision.answers.len()
        + supervision.picks.len()
        + supervision.labels.iter().flatten().count()
}

/// Splits the `supervision`, and adds both parts to the `inputs`. All answers to one question stay together.
pub fn hold_out(
    supervision: &Supervision,
    seed: u64,
    inputs: &mut JobInputs,
) -> Result<Validation> {
    let share = HELD_OUT_SHARE.min(MAX_HELD_OUT / evidence(supervision) as f64);
    let is_held_out = |a: usize, b: usize| {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(((a.min(b) as u64) << 32) | a.max(b) as u64);
        rng.random_bool(share)
    };
    let mut rest = supervision.clone();
    let all = std::mem::take(&mut rest.answers)
        .into_iter()
        .zip(std::mem::take(&mut rest.origins));
    let (pairs, kept): (Vec<_>, Vec<_>) = all.partition(|&((a, b, _), _)| is_held_out(a, b));
    (rest.answers, rest.origins) = kept.into_iter().unzip();
    let picks = rest
        .picks
        .extract_if(.., |pick| is_held_out(pick.row, pick.row));
    let mut classes = Vec::from_iter(picks.map(|pick| (pick.row, pick.class)));
    for (row, label) in rest.labels.iter_mut().enumerate() {
        classes.extend(
            label
                .take_if(|_| is_held_out(row, row))
                .map(|class| (row, class)),
        );
    }
    let pairs = Vec::from_iter(pairs.into_iter().map(|(pair, _)| pair));
    Ok(Validation {
        supervision: inputs.add(json(&rest))?,
        count: pairs.len() + classes.len(),
        held_out: inputs.add(json(&Targets::Answers { pairs, classes }))?,
    })
}
