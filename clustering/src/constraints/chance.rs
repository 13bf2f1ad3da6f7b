//! Finds annotators whose answers are no better than chance, by whether they put alike texts together.

use std::collections::BTreeSet;

use ndarray::{ArrayView2, Axis};

use crate::constraints::answers::{Answer, Pick};
use crate::linalg::{dot_rows, normalize_rows};
use crate::params::constraints::{
    CHANCE_LIMIT, MAX_PICKS_JUDGED, PAIRS_TO_JUDGE, PICKED_PAIRS_TO_JUDGE,
};

/// Removes their answers, and returns them. The encoder may just not see what people mean, so this spares a person
/// unless somebody else's answers of that kind do fit the vectors.
pub fn drop_chance_answers(
    vectors: ArrayView2<f32>,
    answers: &mut Vec<Answer>,
    picks: &mut Vec<Pick>,
) -> BTreeSet<usize> {
    let of_picks = BTreeSet::from_iter(picks.iter().map(|pick| (pick.annotator, pick.by_model)));
    let of_picks = at_chance(of_picks, |annotator| {
        let own = Vec::from_iter(
            picks
                .iter()
                .filter(|pick| pick.annotator == annotator)
                .take(MAX_PICKS_JUDGED),
        );
        let mut texts = vectors.select(Axis(0), &Vec::from_iter(own.iter().map(|pick| pick.row)));
        texts -= &texts.mean_axis(Axis(0)).expect("each has a pick");
        normalize_rows(&mut texts);
        let cosines = dot_rows(texts.view(), texts.view());
        let pairs = (0..own.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        let (same, gap) =
            standard_gap(pairs.map(|(a, b)| (cosines[[a, b]], own[a].class == own[b].class)));
        (gap, same >= PICKED_PAIRS_TO_JUDGE)
    });
    let of_pairs = BTreeSet::from_iter(
        answers
            .iter()
            .map(|answer| (answer.origin.annotator, answer.origin.by_model)),
    );
    let of_pairs = at_chance(of_pairs, |annotator| {
        let own = || {
            answers
                .iter()
                .filter(|answer| answer.origin.annotator == annotator)
        };
        let (_, gap) = standard_gap(own().map(|answer| {
            (
                vectors.row(answer.a).dot(&vectors.row(answer.b)),
                answer.same,
            )
        }));
        (gap, own().count() >= PAIRS_TO_JUDGE)
    });
    // Whoever picks at random answers pairs at random too.
    answers.retain(|answer| {
        !of_picks.contains(&answer.origin.annotator) && !of_pairs.contains(&answer.origin.annotator)
    });
    picks.retain(|pick| !of_picks.contains(&pick.annotator));
    &of_picks | &of_pairs
}

/// `judge` gives an annotator's gap, and whether they have given enough answers for a small one to count.
fn at_chance(
    annotators: BTreeSet<(usize, bool)>,
    judge: impl Fn(usize) -> (f64, bool),
) -> BTreeSet<usize> {
    if annotators.len() < 2 && !annotators.iter().any(|&(_, is_model)| is_model) {
        return BTreeSet::new();
    }
    let judged = Vec::from_iter(
        annotators
            .iter()
            .map(|&(annotator, is_model)| (annotator, is_model, judge(annotator))),
    );
    let somebody_fits = judged
        .iter()
        .any(|&(_, is_model, (gap, _))| !is_model && gap >= CHANCE_LIMIT);
    let failed = judged
        .into_iter()
        .filter(|&(_, is_model, (gap, is_enough))| {
            is_enough && gap < CHANCE_LIMIT && (is_model || somebody_fits)
        });
    failed.map(|(annotator, ..)| annotator).collect()
}

/// How many pairs are together, and by how many standard errors their cosines exceed those of all the pairs.
fn standard_gap(pairs: impl Iterator<Item = (f32, bool)>) -> (usize, f64) {
    let [
        mut count,
        mut sum,
        mut squares,
        mut together,
        mut together_sum,
    ] = [0.0f64; 5];
    for (cosine, is_together) in pairs {
        let (cosine, is_together) = (f64::from(cosine), f64::from(is_together));
        (count, sum, squares) = (count + 1.0, sum + cosine, squares + cosine * cosine);
        (together, together_sum) = (together + is_together, together_sum + is_together * cosine);
    }
    let variance = squares / count - (sum / count).powi(2);
    let gap = (together_sum - together * sum / count)
        / (variance * together * (1.0 - together / count)).sqrt();
    (together as usize, if gap.is_finite() { gap } else { 0.0 })
}
