//! Lloyd's k-means with scikit-learn's rules for stopping and for empty clusters.

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::panels::{LANES, Lanes, least, measure, numbered, vectorised};
use super::starts::Start;
use super::table::{Patched, Table};

pub const MAX_ITERATIONS: usize = 300;
/// Centres have settled when their squared shift is this share of the columns' mean variance.
pub const TOLERANCE: f64 = 1e-4;
const UNASSIGNED: u32 = u32::MAX;

/// Patches, and the runs to make on the table with them appended.
pub struct Candidate {
    pub patches: Array2<f32>,
    pub starts: Vec<Start>,
}

/// The end of one run.
#[derive(Clone)]
pub struct Fit {
    /// For the table's rows, and then the patches.
    pub labels: Vec<u32>,
    pub centres: Array2<f32>,
    pub inertia: f64,
}

/// Makes many runs on one table.
pub trait Solver: Sync {
    /// A fit for each start of each candidate, in order. All have equally many patches.
    fn fit(&self, candidates: &[Candidate], clusters: usize) -> Vec<Fit>;
}

impl Solver for Table {
    fn fit(&self, candidates: &[Candidate], clusters: usize) -> Vec<Fit> {
        let runs = |candidate: &Candidate| -> Vec<Fit> {
            let rows = self.with(candidate.patches.view());
            let tolerance = TOLERANCE * self.variance_with(candidate.patches.view());
            let run = |start: &Start| settle(&rows, start.centres(&rows, clusters), tolerance);
            candidate.starts.par_iter().map(run).collect()
        };
        candidates.par_iter().flat_map_iter(runs).collect()
    }
}

/// Each cluster's size and sum, which only the rows that change sides have to touch.
#[derive(Clone)]
struct Totals {
    sizes: Vec<f64>,
    sums: Vec<f64>,
}

struct Run<'a, 'b> {
    rows: &'a Patched<'b>,
    /// For each panel, its gaps to each centre. Late in a run few centres move, and the rest hold.
    gaps: Vec<Lanes>,
    closest: Vec<Lanes>,
    labels: Vec<[u32; LANES]>,
    totals: Totals,
}

fn settle(rows: &Patched, mut centres: Array2<f32>, tolerance: f64) -> Fit {
    let (clusters, panels) = (centres.nrows(), rows.count().div_ceil(LANES));
    let mut run = Run {
        rows,
        gaps: vec![Lanes::ZERO; panels * clusters],
        closest: vec![Lanes::ZERO; panels],
        labels: vec![[UNASSIGNED; LANES]; panels],
        totals: Totals {
            sizes: vec![0.0; clusters],
            sums: vec![0.0; centres.len()],
        },
    };
    assign(&mut run, &numbered(centres.view()));
    for _ in 0..MAX_ITERATIONS {
        let next = run.means();
        let shifts = shifts(centres.view(), next.view());
        centres = next;
        let mut moved = numbered(centres.view());
        moved.retain(|&(cluster, _)| shifts[cluster] > 0.0);
        if !assign(&mut run, &moved) || shifts.iter().sum::<f64>() <= tolerance {
            break;
        }
    }
    Fit {
        labels: run.labels.as_flattened()[..rows.count()].to_vec(),
        inertia: run.closest.iter().map(Lanes::sum).sum(),
        centres,
    }
}

vectorised! {
    /// Gives each row to its nearest centre, and says whether any changed sides.
    fn assign(run: &mut Run, moved: &[(usize, &[f32])]) -> bool {
        let (clusters, mut changed) = (run.totals.sizes.len(), false);
        let gaps = run.gaps.chunks_mut(clusters);
        for (place, (panel, gaps)) in run.rows.panels().zip(gaps).enumerate() {
            measure(panel, moved, gaps);
            let (mut closest, labels) = least(gaps);
            let filled = (run.rows.count() - place * LANES).min(LANES);
            closest.0[filled..].fill(0.0);
            run.closest[place] = closest;
            let old = std::mem::replace(&mut run.labels[place], labels);
            let differs = |lane: usize| u64::from(old[lane] != labels[lane]) << lane;
            let mut movers = (0..LANES).fold(0, |mask, lane| mask | differs(lane)) & ((1 << filled) - 1);
            changed |= movers != 0;
            while movers != 0 {
                let lane = movers.trailing_zeros() as usize;
                run.totals.transfer(run.rows.row(place * LANES + lane), old[lane], labels[lane]);
                movers &= movers - 1;
            }
        }
        changed
    }
}

impl Run<'_, '_> {
    /// An empty cluster takes the row that is farthest from its own centre.
    fn means(&self) -> Array2<f32> {
        if !self.totals.sizes.contains(&0.0) {
            return self.totals.means();
        }
        let gap = |row: usize| self.closest[row / LANES].0[row % LANES];
        let mut farthest: Vec<usize> = (0..self.rows.count()).collect();
        farthest.sort_by(|&a, &b| gap(b).total_cmp(&gap(a)));
        let mut totals = self.totals.clone();
        if gap(farthest[0]) > 0.0 {
            let empty = (0..).zip(&self.totals.sizes).filter(|&(_, &n)| n == 0.0);
            for ((cluster, _), row) in empty.zip(farthest) {
                totals.transfer(self.rows.row(row), self.labels.as_flattened()[row], cluster);
            }
        }
        totals.means()
    }
}

impl Totals {
    #[inline(always)]
    fn transfer(&mut self, row: &[f32], from: u32, to: u32) {
        for (cluster, sign) in [(from, -1.0), (to, 1.0)] {
            if cluster != UNASSIGNED {
                self.sizes[cluster as usize] += sign;
                let sums = &mut self.sums[cluster as usize * row.len()..];
                for (sum, &value) in sums.iter_mut().zip(row) {
                    *sum += sign * f64::from(value);
                }
            }
        }
    }

    /// A cluster that is still empty sits on the largest.
    fn means(&self) -> Array2<f32> {
        let (clusters, sizes) = (self.sizes.len(), &self.sizes);
        let width = self.sums.len() / clusters;
        let largest = (0..clusters).rev().max_by_key(|&c| sizes[c] as u64);
        let mut means = Vec::with_capacity(self.sums.len());
        for own in 0..clusters {
            let cluster = largest.filter(|_| sizes[own] == 0.0).unwrap_or(own);
            let share = sizes[cluster].recip();
            let sums = &self.sums[cluster * width..][..width];
            means.extend(sums.iter().map(|sum| (sum * share) as f32));
        }
        Array2::from_shape_vec((clusters, width), means).expect("a mean for each sum")
    }
}

/// The squared distance that each centre moves.
fn shifts(old: ArrayView2<f32>, new: ArrayView2<f32>) -> Vec<f64> {
    let steps = &new - &old;
    let lengths = steps.outer_iter().map(|step| f64::from(step.dot(&step)));
    lengths.collect()
}
