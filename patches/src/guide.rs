//! Classes for the gradient method to aim at, from whatever is known of the rows.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use serde::{Deserialize, Serialize};

use crate::goal::{Goal, Truth, known};
use crate::lloyd::Fit;
use crate::problem::Problem;
use cctop_clustering::constraints::answers::{Answer, Constraints};
use cctop_clustering::constraints::constrained_points::constrained_points;
use cctop_clustering::infer::topics;
use cctop_clustering::linalg::normalize_rows;
use cctop_clustering::splitmix;
use cctop_common::options::MAX_TOPICS;

/// Grouping compares every two rows, so it sees no more than this many.
const MAX_GROUPED_ROWS: usize = 5000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Guide {
    /// A class for each row, or for a sample of them.
    pub classes: Vec<Option<usize>>,
    /// Whether they are a guess from partial labels or pairs.
    is_guess: bool,
}

impl Guide {
    /// Without labels or pairs, the classes are the clusters of the best of the `unpatched` runs.
    pub fn new(problem: &Problem, unpatched: &[Fit], seed: u64) -> Self {
        let rows = problem.table.rows.view();
        let (classes, is_guess) = match problem.goal {
            Goal::Agree(_, truth) if truth.labels.iter().flatten().count() == rows.nrows() => {
                (truth.labels.clone(), false)
            }
            Goal::Agree(_, truth) => (complete(rows, truth, problem.clusters, seed), true),
            Goal::Separate(_) => {
                let score = |fit: &Fit| problem.goal.score(&fit.labels, problem.clusters);
                let scored = unpatched.iter().map(|fit| (score(fit), fit));
                let best = scored.max_by(|a, b| a.0.total_cmp(&b.0)).expect("a run").1;
                (
                    best.labels
                        .iter()
                        .map(|&label| Some(label as usize))
                        .collect(),
                    false,
                )
            }
        };
        Self { classes, is_guess }
    }

    /// A few labels or pairs give a noisy score, and a guess may be wrong, so each counts for half.
    pub(super) fn score(&self, problem: &Problem, labels: &[u32]) -> f64 {
        let given = problem.goal.score(labels, problem.clusters);
        match problem.goal {
            Goal::Agree(agreement, _) if self.is_guess => {
                (given + agreement.on_classes(&self.classes, labels)) / 2.0
            }
            _ => given,
        }
    }

    /// For each class, how many of its rows k-means gets wrong, by the F1 of its best cluster.
    pub(super) fn errors(&self, fit: &Fit) -> Array1<f32> {
        let mut counts = Array2::<f32>::zeros((self.count(), fit.centres.nrows()));
        known(&self.classes, &fit.labels)
            .into_iter()
            .for_each(|cell| counts[cell] += 1.0);
        let sizes = counts.sum_axis(Axis(0));
        counts.map_axis(Axis(1), |class| {
            let size = class.sum();
            let matches = class
                .iter()
                .zip(&sizes)
                .map(|(both, cluster)| 2.0 * both / (size + cluster));
            size * (1.0 - matches.fold(0.0, f32::max))
        })
    }

    fn count(&self) -> usize {
        self.classes
            .iter()
            .flatten()
            .max()
            .map_or(0, |last| last + 1)
    }

    pub(super) fn means(&self, rows: ArrayView2<f32>) -> Array2<f32> {
        let count = self.count();
        let (mut sums, mut sizes) = (Array2::zeros((count, rows.ncols())), vec![0; count]);
        for (row, class) in rows.outer_iter().zip(&self.classes) {
            if let &Some(class) = class {
                sums.row_mut(class).scaled_add(1.0, &row);
                sizes[class] += 1;
            }
        }
        for (mut sum, &size) in sums.outer_iter_mut().zip(&sizes) {
            sum /= size.max(1) as f32;
        }
        sums
    }
}

/// Spreads the labels and pairs to other rows, as training does for texts.
fn complete(
    rows: ArrayView2<f32>,
    truth: &Truth,
    clusters: usize,
    seed: u64,
) -> Vec<Option<usize>> {
    let label = |row: usize| truth.labels.get(row).copied().flatten();
    let shuffled = |mut rows: Vec<usize>| {
        rows.sort_by_cached_key(|&row| splitmix::bits(seed, row as u64));
        rows
    };
    let all = shuffled((0..rows.nrows()).collect());
    let labelled = all.iter().copied().filter(|&row| label(row).is_some());
    let paired = truth.pairs.iter().flat_map(|pair| [pair.0, pair.1]);
    let mut is_chosen = vec![false; rows.nrows()];
    let by_use = labelled.chain(paired).chain(all.iter().copied());
    let distinct = by_use.filter(|&row| !std::mem::replace(&mut is_chosen[row], true));
    let chosen = shuffled(distinct.take(MAX_GROUPED_ROWS).collect());
    let mut places = vec![None; rows.nrows()];
    (0..)
        .zip(&chosen)
        .for_each(|(place, &row)| places[row] = Some(place));

    let answer =
        |&(a, b, same): &(usize, usize, bool)| Some(Answer::new(places[a]?, places[b]?, same));
    let constraints = Constraints {
        answers: &truth.pairs.iter().filter_map(answer).collect::<Vec<_>>(),
        labels: &chosen.iter().map(|&row| label(row)).collect::<Vec<_>>(),
        picks: &[],
    };
    let count = truth
        .labels
        .iter()
        .flatten()
        .max()
        .map_or(clusters, |last| last + 1);
    let options = topics::InferenceOptions {
        num_topics: Some(count.min(MAX_TOPICS).min(chosen.len())),
        seed,
    };
    let vectors = on_sphere(rows.select(Axis(0), &chosen));
    // Constrained points are for rows that were chosen to be asked about, which these pairs' rows need not be.
    let constrained_rows = constrained_points(
        vectors.view(),
        &Constraints {
            answers: &[],
            ..constraints
        },
    );
    let found = topics::infer_topics_from(
        vectors.view().into(),
        &constraints,
        &constrained_rows,
        None,
        &options,
    );
    places
        .iter()
        .map(|&place| Some(found.of_text[place?]))
        .collect()
}

/// Grouping takes unit vectors. One more column, the same for all, keeps near and far rows apart.
fn on_sphere(rows: Array2<f32>) -> Array2<f32> {
    let height = (rows.iter().map(|value| value * value).sum::<f32>() / rows.nrows() as f32).sqrt();
    let mut lifted = Array2::from_elem((rows.nrows(), rows.ncols() + 1), height.max(1e-6));
    lifted.slice_mut(s![.., ..-1]).assign(&rows);
    normalize_rows(&mut lifted);
    lifted
}
