//! A table's rows, alone and with patches appended.

use ndarray::{Array2, ArrayView2, Axis, s};

use super::panels::{LANES, Lanes, Nearest, Panels, numbered, two_nearest};

/// A table, ready to be measured with any patches.
pub struct Table {
    pub rows: Array2<f32>,
    panels: Panels,
    moments: Moments,
}

/// A table with patches appended.
pub(super) struct Patched<'a> {
    table: &'a Table,
    patches: ArrayView2<'a, f32>,
    /// The rows after the table's last full panel, and the patches.
    tail: Panels,
}

struct Moments {
    sums: Vec<f64>,
    squares: f64,
}

impl Moments {
    fn of(rows: ArrayView2<f32>) -> Self {
        let (mut sums, mut squares) = (vec![0.0; rows.ncols()], vec![0.0; rows.ncols()]);
        for (_, row) in numbered(rows) {
            for ((sum, square), &value) in sums.iter_mut().zip(&mut squares).zip(row) {
                *sum += f64::from(value);
                *square += f64::from(value).powi(2);
            }
        }
        let squares = squares.iter().sum();
        Self { sums, squares }
    }
}

impl Table {
    pub fn new(rows: Array2<f32>) -> Self {
        Self {
            panels: Panels::new(rows.view()),
            moments: Moments::of(rows.view()),
            rows,
        }
    }

    pub(super) fn with<'a>(&'a self, patches: ArrayView2<'a, f32>) -> Patched<'a> {
        let whole = self.rows.nrows() / LANES * LANES;
        let mut tail = self.rows.slice(s![whole.., ..]).to_owned();
        tail.append(Axis(0), patches).expect("equal widths");
        Patched {
            table: self,
            patches,
            tail: Panels::new(tail.view()),
        }
    }

    pub(super) fn nearest(&self, centres: ArrayView2<f32>) -> Vec<Nearest> {
        two_nearest(self.panels.iter(), self.rows.nrows(), centres)
    }

    /// The mean of the columns' variances, with the patches appended.
    pub fn variance_with(&self, patches: ArrayView2<f32>) -> f64 {
        let (own, added) = (&self.moments, Moments::of(patches));
        let count = (self.rows.nrows() + patches.nrows()) as f64;
        let sums = own.sums.iter().zip(&added.sums);
        let squared_mean: f64 = sums.map(|(a, b)| ((a + b) / count).powi(2)).sum();
        ((own.squares + added.squares) / count - squared_mean) / self.rows.ncols() as f64
    }
}

impl Patched<'_> {
    pub fn count(&self) -> usize {
        self.table.rows.nrows() + self.patches.nrows()
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        let width = self.patches.ncols();
        let (values, row) = match row.checked_sub(self.table.rows.nrows()) {
            Some(patch) => (self.patches.to_slice(), patch),
            None => (self.table.rows.as_slice(), row),
        };
        &values.expect("standard layout")[row * width..][..width]
    }

    pub fn panels(&self) -> impl Iterator<Item = &[Lanes]> {
        let whole = self.table.rows.nrows() / LANES;
        self.table.panels.iter().take(whole).chain(self.tail.iter())
    }
}
