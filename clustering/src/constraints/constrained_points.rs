//! Picks the judged rows that get a micro-cluster each. The rest count through the micro-cluster they fall in.

use crate::constraints::sampling::SamplingScheme;
use std::collections::BTreeMap;

use crate::constraints::votes::as_given;
use crate::params::micro_clusters::{FIRST_OF_A_CLASS, MAX_CONSTRAINED_POINTS};
use ndarray::ArrayView2;

use crate::constraints::answers::Constraints;

/// The constrained points, in ascending order.
pub fn constrained_points(vectors: ArrayView2<f32>, constraints: &Constraints) -> Vec<usize> {
    let mut taken = vec![false; vectors.nrows()];
    let takes_all = SamplingScheme::of(vectors, constraints) == SamplingScheme::Chosen;
    let ends = (constraints
        .comparisons()
        .filter(|answer| takes_all || answer.origin.is_chosen))
    .flat_map(|answer| [answer.a, answer.b]);
    let mut constrained_rows: Vec<usize> = ends
        .filter(|&row| !std::mem::replace(&mut taken[row], true))
        .collect();

    // Each class's first few rows come first, so that rare classes are never cut off. So do each annotator's.
    let (mut of_class, mut of_annotator) = (BTreeMap::new(), BTreeMap::new());
    let rank = |counts: &mut BTreeMap<usize, usize>, key| {
        *counts.entry(key).and_modify(|rank| *rank += 1).or_insert(0)
    };
    let mut labelled = Vec::from_iter(as_given(constraints).into_iter().map(|vote| {
        let in_class = rank(&mut of_class, vote.class).min(FIRST_OF_A_CLASS);
        (
            (in_class, rank(&mut of_annotator, vote.annotator)),
            vote.row,
        )
    }));
    labelled.sort_unstable();
    constrained_rows
        .truncate(MAX_CONSTRAINED_POINTS - labelled.len().min(MAX_CONSTRAINED_POINTS / 2));
    constrained_rows.extend(
        labelled
            .iter()
            .map(|&(_, row)| row)
            .take(MAX_CONSTRAINED_POINTS - constrained_rows.len()),
    );
    constrained_rows.sort_unstable();
    constrained_rows.dedup();
    constrained_rows
}
