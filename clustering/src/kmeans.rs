//! Spherical k-means.

use crate::params::kmeans::{MAX_ROUNDS, SEEDING_TRIALS};
use ndarray::{Array2, ArrayView2, Axis};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::linalg::{argmax, dot_rows, group_sums, nearest, normalize_rows, row};

#[derive(Clone, Debug, PartialEq)]
pub struct KMeans {
    pub of_row: Vec<usize>,
    /// Unit rows.
    pub centres: Array2<f32>,
}

/// Cuts unit `rows` into `count` clusters, or one a row if there are fewer. Keeps the best of `starts` runs.
pub fn kmeans(rows: ArrayView2<f32>, count: usize, starts: usize, seed: u64) -> KMeans {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let weights = vec![1.0; rows.nrows()];
    let none = Array2::zeros((0, rows.ncols()));
    let fit = |clusters: &KMeans| -> f64 {
        let cosines = rows.outer_iter().zip(&clusters.of_row);
        cosines
            .map(|(row, &c)| f64::from(row.dot(&clusters.centres.row(c))))
            .sum()
    };
    let count = count.max(1).min(rows.nrows());
    (0..starts.max(1))
        .map(|_| grow(rows, &weights, none.view(), count, MAX_ROUNDS, &mut rng))
        .map(|clusters| (fit(&clusters), clusters))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .expect("at least one start")
        .1
}

/// One short run, for when the clusters need only cover the rows.
pub(crate) fn quick_kmeans(rows: ArrayView2<f32>, count: usize, seed: u64) -> KMeans {
    const ROUNDS: usize = 6;
    let (weights, none) = (vec![1.0; rows.nrows()], Array2::zeros((0, rows.ncols())));
    grow(
        rows,
        &weights,
        none.view(),
        count,
        ROUNDS,
        &mut ChaCha8Rng::seed_from_u64(seed),
    )
}

/// Weighted k-means that adds `count` centres after the `fixed` ones, which do not move.
pub(crate) fn grow(
    rows: ArrayView2<f32>,
    weights: &[f32],
    fixed: ArrayView2<f32>,
    count: usize,
    rounds: usize,
    rng: &mut ChaCha8Rng,
) -> KMeans {
    let held = match fixed.nrows() {
        0 => vec![(0, -2.0); rows.nrows()],
        _ => nearest(rows, fixed),
    };
    let mut of_row: Vec<usize> = held.iter().map(|held| held.0).collect();
    let gaps = held.iter().map(|held| 1.0 - held.1).collect();
    let mut centres = fixed.to_owned();
    let mut free = rows.select(Axis(0), &seeds(rows, weights, gaps, count, rng));
    let first_free = fixed.nrows();
    for round in 0..if count > 0 { rounds } else { 0 } {
        if round > 0 {
            let sums = group_sums(rows, &of_row, first_free + count, |i| weights[i]);
            for (mut centre, sum) in free
                .outer_iter_mut()
                .zip(sums.outer_iter().skip(first_free))
            {
                if sum.dot(&sum) > 0.0 {
                    centre.assign(&sum);
                }
            }
            normalize_rows(&mut free);
        }
        let closer = |(free, held): (&(usize, f32), &(usize, f32))| {
            if free.1 > held.1 {
                first_free + free.0
            } else {
                held.0
            }
        };
        let next: Vec<usize> = nearest(rows, free.view())
            .iter()
            .zip(&held)
            .map(closer)
            .collect();
        if round > 0 && next == of_row {
            break;
        }
        of_row = next;
    }
    centres.append(Axis(0), free.view()).expect("equal widths");
    KMeans { of_row, centres }
}

/// Greedy k-means++: rows drawn by their gap to the nearest centre so far.
fn seeds(
    rows: ArrayView2<f32>,
    weights: &[f32],
    mut gaps: Vec<f32>,
    count: usize,
    rng: &mut ChaCha8Rng,
) -> Vec<usize> {
    let mut chosen = Vec::with_capacity(count);
    while chosen.len() < count {
        // One product serves several seeds, since a thin one is bound by memory.
        let batch = (1 + chosen.len() / 4).min(8).min(count - chosen.len());
        let mut total = 0.0;
        let cumulative: Vec<f64> = (gaps.iter().zip(weights))
            .map(|(gap, weight)| {
                total += f64::from((gap * weight).max(1e-12));
                total
            })
            .collect();
        let tried: Vec<usize> = (0..batch * SEEDING_TRIALS)
            .map(|_| rng.random::<f64>() * total)
            .map(|at| cumulative.partition_point(|&sum| sum < at))
            .collect();
        let cosines = dot_rows(rows.select(Axis(0), &tried).view(), rows);
        for first in (0..tried.len()).step_by(SEEDING_TRIALS) {
            let gain = |attempt: usize| -> f32 {
                (row(&cosines, attempt).iter().zip(&gaps).zip(weights))
                    .map(|((cosine, gap), weight)| weight * (gap + cosine - 1.0).max(0.0))
                    .sum()
            };
            let best = first
                + argmax(
                    &(first..first + SEEDING_TRIALS)
                        .map(gain)
                        .collect::<Vec<_>>(),
                );
            for (gap, cosine) in gaps.iter_mut().zip(row(&cosines, best)) {
                *gap = gap.min(1.0 - cosine);
            }
            chosen.push(tried[best]);
        }
    }
    chosen
}
