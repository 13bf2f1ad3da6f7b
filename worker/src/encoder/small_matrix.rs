//! Matrices that fit a core's first cache, where a library call costs more than the product.
//!
//! Everything here is inlined, so that it takes on the caller's vector instructions.

pub const LANES: usize = 16;
/// Rows of a product that are summed at once, in registers.
const BLOCK: usize = 4;

pub type Lanes = [f32; LANES];

/// Padded with zeros to whole blocks of rows and whole vectors of columns.
#[derive(Default)]
pub struct Matrix {
    vectors: Vec<Lanes>,
    rows: usize,
    columns: usize,
}

impl Matrix {
    #[inline(always)]
    fn vectors_in_row(&self) -> usize {
        self.columns.div_ceil(LANES)
    }

    #[inline(always)]
    fn reset(&mut self, rows: usize, columns: usize) {
        (self.rows, self.columns) = (rows, columns);
        self.vectors.clear();
        self.vectors.resize(
            rows.next_multiple_of(BLOCK) * self.vectors_in_row(),
            [0.0; LANES],
        );
    }

    /// Each row with its padding.
    #[inline(always)]
    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [Lanes]> {
        let length = self.vectors_in_row();
        self.vectors.chunks_exact_mut(length).take(self.rows)
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.vectors[row * self.vectors_in_row()..].as_flattened()[..self.columns]
    }

    /// Copies `rows` × `columns` values from `source`, whose rows start `stride` apart.
    #[inline(always)]
    pub fn load(&mut self, source: &[f32], stride: usize, rows: usize, columns: usize) {
        self.reset(rows, columns);
        for (row, values) in self.rows_mut().zip(source.chunks(stride)) {
            row.as_flattened_mut()[..columns].copy_from_slice(&values[..columns]);
        }
    }

    #[inline(always)]
    pub fn load_transposed(&mut self, source: &[f32], stride: usize, rows: usize, columns: usize) {
        self.reset(columns, rows);
        for (column, own) in self.rows_mut().enumerate() {
            for (value, values) in own.as_flattened_mut()[..rows]
                .iter_mut()
                .zip(source.chunks(stride))
            {
                *value = values[column];
            }
        }
    }

    /// `self = a · b`
    #[inline(always)]
    pub fn product(&mut self, a: &Self, b: &Self) {
        assert_eq!(a.columns, b.rows);
        self.strided_product(
            a.rows,
            a.vectors.as_flattened(),
            [a.vectors_in_row() * LANES, 1],
            b,
        );
    }

    /// `self = aᵀ · b`
    #[inline(always)]
    pub fn transposed_product(&mut self, a: &Self, b: &Self) {
        assert_eq!(a.rows, b.rows);
        self.strided_product(
            a.columns,
            a.vectors.as_flattened(),
            [1, a.vectors_in_row() * LANES],
            b,
        );
    }

    #[inline(always)]
    fn strided_product(
        &mut self,
        rows: usize,
        a: &[f32],
        [row_stride, inner_stride]: [usize; 2],
        b: &Self,
    ) {
        self.reset(rows, b.columns);
        let length = b.vectors_in_row();
        assert!(
            (rows.next_multiple_of(BLOCK) - 1) * row_stride + (b.rows - 1) * inner_stride < a.len()
        );
        assert!(b.rows * length <= b.vectors.len());
        for first in (0..rows).step_by(BLOCK) {
            for column in 0..length {
                let mut sums = [[0.0; LANES]; BLOCK];
                for inner in 0..b.rows {
                    // SAFETY: the assertions above bound both indices.
                    let right = unsafe { b.vectors.get_unchecked(inner * length + column) };
                    for (row, sum) in sums.iter_mut().enumerate() {
                        let left = unsafe {
                            *a.get_unchecked((first + row) * row_stride + inner * inner_stride)
                        };
                        *sum = lanes(|lane| sum[lane] + left * right[lane]);
                    }
                }
                for (row, sum) in sums.into_iter().enumerate() {
                    self.vectors[(first + row) * length + column] = sum;
                }
            }
        }
    }
}

#[inline(always)]
pub fn lanes(value: impl Fn(usize) -> f32) -> Lanes {
    let mut values = [0.0; LANES];
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
    values
}

/// Combines the lanes by halves, an order that vector instructions can follow.
#[inline(always)]
pub fn reduce(mut values: Lanes, combine: impl Fn(f32, f32) -> f32) -> f32 {
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            values[lane] = combine(values[lane], values[lane + half]);
        }
    }
    values[0]
}

/// eˣ for x ≤ 0, to float32's precision and without a branch. Below -60 it gives 0.
#[inline(always)]
pub fn exp_negative(x: f32) -> f32 {
    // Adding this leaves the nearest whole number in the low bits.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - 355.0 / 512.0) as f32;
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let power = shifted - ROUNDER;
    let rest = x - power * LN_2_HIGH - power * LN_2_LOW;
    let mut series = 1.0 / 720.0;
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series * rest + coefficient;
    }
    let two_to_power = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    if x < -60.0 {
        0.0
    } else {
        series * two_to_power
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_is_within_float32_rounding() {
        for x in (0..60_000).map(|step| step as f32 / -1000.0) {
            let exact = f64::from(x).exp();
            assert!(
                (f64::from(exp_negative(x)) / exact - 1.0).abs() < 4e-7,
                "{x}"
            );
        }
        assert_eq!(exp_negative(f32::NEG_INFINITY), 0.0);
        assert!(exp_negative(f32::NAN).is_nan());
    }
}
