//! Finds picks that the vectors speak against.

use ndarray::{ArrayView2, Axis};

use crate::constraints::answers::Pick;
use crate::linalg::{dot_rows, group_count, group_sums, normalize_rows};

/// For each pick, by how much its text is nearer to the centre of another class than to that of the other texts of
/// its own. It is 0 for a class's only pick.
pub fn margins_against(vectors: ArrayView2<f32>, picks: &[Pick]) -> Vec<f32> {
    let (rows, classes): (Vec<_>, Vec<_>) = picks.iter().map(|pick| (pick.row, pick.class)).unzip();
    let texts = vectors.select(Axis(0), &rows);
    let mut centres = group_sums(texts.view(), &classes, group_count(&classes), |_| 1.0);
    let mut others = centres.select(Axis(0), &classes) - &texts;
    normalize_rows(&mut centres);
    normalize_rows(&mut others);
    let cosines = dot_rows(texts.view(), centres.view());
    let margin = |(pick, &class): (usize, &usize)| {
        let own = texts.row(pick).dot(&others.row(pick));
        let rivals = cosines
            .row(pick)
            .into_iter()
            .enumerate()
            .filter(|&(other, _)| other != class);
        if own == 0.0 {
            0.0
        } else {
            rivals.fold(-1.0, |best, (_, &cosine)| cosine.max(best)) - own
        }
    };
    classes.iter().enumerate().map(margin).collect()
}
