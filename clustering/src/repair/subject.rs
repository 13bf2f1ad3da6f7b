//! Finds the subject that a few examples stand for, among the texts of a topic. This is local graph clustering:
//! personalised PageRank orders the texts, and a sweep along that order finds where the subject ends.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::graph::space::Neighbours;
use crate::linalg::{dot_rows, group_sums, normalize_rows};
use crate::params::repair::*;

pub(super) struct Subject {
    pub has_text: Vec<bool>,
    /// The log-likelihood ratio against the examples being a random choice of the texts.
    pub evidence: f32,
}

/// The texts without what they all share, blended with their neighbourhoods.
pub(super) fn local_space(vectors: ArrayView2<f32>) -> (Array2<f32>, Neighbours) {
    let mut centred = &vectors - &vectors.mean_axis(Axis(0)).expect("there is a text");
    normalize_rows(&mut centred);
    let neighbours = Neighbours::nearest(centred.view(), (vectors.nrows() / 10).max(2));
    let mut blended = neighbours.smooth(&centred) + centred;
    normalize_rows(&mut blended);
    (blended, neighbours)
}

/// The first rows are the `examples`, of which there are at least two.
pub(super) fn find_subject(vectors: ArrayView2<f32>, examples: usize) -> Subject {
    let (texts, folds) = (vectors.nrows(), examples.min(FOLDS));
    let (points, neighbours) = local_space(vectors);
    let links = undirected(neighbours);
    let volume = links.iter().map(Vec::len).sum::<usize>() as f32;

    let mut centres = Array2::zeros((folds, points.ncols()));
    let mut starts = Array2::<f32>::zeros((texts, folds));
    for example in 0..examples {
        centres
            .row_mut(example % folds)
            .scaled_add(1.0, &points.row(example));
        starts[[example, example % folds]] = volume / links[example].len().max(1) as f32;
    }
    let (visits, cosines) = (
        walk(&links, &starts),
        dot_rows(points.view(), centres.view()),
    );
    let scores = |without: Option<usize>| {
        let count = (0..examples)
            .filter(|example| Some(example % folds) != without)
            .count() as f32;
        let shares = Array1::from_shape_fn(folds, |fold| f32::from(Some(fold) != without) / count);
        visits
            .dot(&shares)
            .mapv(|visits| (visits + MIN_VISITS).ln())
            + cosines.dot(&shares) * COSINE_WEIGHT
    };
    // Where an example comes when the others order the texts shows how far the subject reaches.
    let left_out = Vec::from_iter((0..folds).map(|fold| scores(Some(fold))));
    let ranks = Vec::from_iter((0..examples).map(|example| {
        let scores = &left_out[example % folds];
        examples
            + (examples..texts)
                .filter(|&text| scores[text] > scores[example])
                .count()
    }));
    let (scores, mut order) = (scores(None), Vec::from_iter(0..texts));
    order[examples..].sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));

    let mut has_text = vec![false; texts];
    let (mut cut, mut inner, mut best) = (0.0, 0.0, (f32::MIN, examples, 0.0));
    for (size, &text) in (1..=(MAX_SHARE * texts as f32) as usize).zip(&order) {
        has_text[text] = true;
        cut += links[text]
            .iter()
            .map(|&other| if has_text[other] { -1.0 } else { 1.0 })
            .sum::<f32>();
        inner += links[text].len() as f32;
        let (share, held) = (
            size as f32 / texts as f32,
            ranks.iter().filter(|&&rank| rank <= size).count() as f32,
        );
        let evidence = held * (RECALL / share).ln()
            + (examples as f32 - held) * ((1.0 - RECALL) / (1.0 - share)).ln();
        let normalised_cut: f32 = cut / inner.max(1.0) + cut / (volume - inner).max(1.0);
        let merit = evidence - CUT_WEIGHT * (normalised_cut + MIN_CUT).ln();
        if size >= examples && merit > best.0 {
            best = (merit, size, evidence);
        }
    }
    order
        .iter()
        .enumerate()
        .for_each(|(place, &text)| has_text[text] = place < best.1);
    // A few examples reach only a subject's core, so the texts that are nearer to it than to the rest join it.
    let sides = Vec::from_iter(has_text.iter().map(|&has| usize::from(has)));
    let sizes = [texts - best.1, best.1].map(|size| size.max(1) as f32);
    let means = group_sums(points.view(), &sides, 2, |text| sizes[sides[text]].recip());
    let direction = &means.row(1) - &means.row(0);
    let middle = means.dot(&direction).sum() / 2.0;
    has_text
        .iter_mut()
        .zip(points.dot(&direction))
        .for_each(|(has, along)| *has |= along > middle);
    Subject {
        has_text,
        evidence: best.2,
    }
}

fn undirected(Neighbours(mut links): Neighbours) -> Vec<Vec<usize>> {
    for (text, near) in links.clone().into_iter().enumerate() {
        near.into_iter().for_each(|other| links[other].push(text));
    }
    links
}

/// How often random walks from each column's `starts` visit each text, where 1 is the mean of a walk without end.
fn walk(links: &[Vec<usize>], starts: &Array2<f32>) -> Array2<f32> {
    let mut visits = starts.clone();
    for _ in 0..WALK_STEPS {
        let mut next = starts * (1.0 - DAMPING);
        for (mut sums, near) in next.outer_iter_mut().zip(links) {
            near.iter().for_each(|&other| {
                sums.scaled_add(DAMPING / near.len() as f32, &visits.row(other))
            });
        }
        visits = next;
    }
    visits
}
