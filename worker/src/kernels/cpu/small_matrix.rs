//! Matrices that fit a core's L1 cache, where a library call costs more than the product.
//!
//! Everything here is inlined, so that it takes on the caller's vector instructions.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::dispatch::Target;
use super::element::Float;
use super::rows::{Rows, RowsMut};
use super::simd::{LANES, Lanes, fill_with, lanes, transposed};

/// The rows of a product that are summed at once, in registers.
const BLOCK: usize = 4;

/// A vector that lies within one cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Aligned(Lanes);

/// A float32 matrix, padded to whole blocks of rows and whole vectors of columns. The padding holds zeros or earlier
/// values, and none of it reaches a result.
#[derive(Default)]
pub struct Matrix {
    storage: Vec<Aligned>,
    rows: usize,
    columns: usize,
}

/// A rectangle of a larger matrix.
#[derive(Clone, Copy)]
pub struct Window {
    pub first_row: usize,
    pub rows: usize,
    pub first_column: usize,
    pub columns: usize,
}

impl Window {
    /// Some of its rows, counted from its first.
    #[inline(always)]
    pub fn rows(self, rows: &Range<usize>) -> Self {
        Self {
            first_row: self.first_row + rows.start,
            rows: rows.len(),
            ..self
        }
    }
}

impl Matrix {
    #[inline(always)]
    fn vectors_in_row(&self) -> usize {
        self.columns.div_ceil(LANES)
    }

    #[inline(always)]
    fn vectors(&self) -> &[Lanes] {
        // SAFETY: an `Aligned` is its lanes and nothing more.
        unsafe { std::slice::from_raw_parts(self.storage.as_ptr().cast(), self.storage.len()) }
    }

    #[inline(always)]
    fn vectors_mut(&mut self) -> &mut [Lanes] {
        // SAFETY: as above.
        unsafe {
            std::slice::from_raw_parts_mut(self.storage.as_mut_ptr().cast(), self.storage.len())
        }
    }

    #[inline(always)]
    fn reshape(&mut self, rows: usize, columns: usize) {
        (self.rows, self.columns) = (rows, columns);
        let needed = rows.next_multiple_of(LANES) * self.vectors_in_row();
        if self.storage.len() < needed {
            self.storage.resize(needed, Aligned([0.0; LANES]));
        }
    }

    /// Iterates over the rows, each with its padding.
    #[inline(always)]
    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [Lanes]> {
        let (length, rows) = (self.vectors_in_row(), self.rows);
        self.vectors_mut().chunks_exact_mut(length).take(rows)
    }

    /// Becomes a copy of a window of `source`.
    #[inline(always)]
    pub fn load<T: Float>(&mut self, source: &Rows<T>, window: Window) {
        self.reshape(window.rows, window.columns);
        for (row, vectors) in self.rows_mut().enumerate() {
            let values = &source.row(window.first_row + row)[window.first_column..];
            let (whole, rest) = values[..window.columns].as_chunks::<LANES>();
            for (vector, values) in vectors.iter_mut().zip(whole) {
                *vector = lanes(|lane| values[lane].to_f32());
            }
            if let Some(vector) = vectors.get_mut(whole.len()) {
                *vector = lanes(|lane| rest.get(lane).map_or(0.0, |value| value.to_f32()));
            }
        }
    }

    /// Writes all of a window of `destination`, which must have this matrix's shape.
    ///
    /// # Safety
    /// Nothing else may use the window meanwhile.
    #[inline(always)]
    pub unsafe fn store<T: Float>(
        &mut self,
        destination: &RowsMut<MaybeUninit<T>>,
        window: Window,
    ) {
        for (row, vectors) in self.rows_mut().enumerate() {
            // SAFETY: the caller has the window to itself.
            let values = unsafe {
                destination.part(window.first_row + row, window.first_column, window.columns)
            };
            for (values, vector) in values.chunks_mut(LANES).zip(&*vectors) {
                fill_with::<LANES, T>(
                    values,
                    #[inline(always)]
                    |lane| T::from_f32(vector[lane]),
                );
            }
        }
    }

    /// Sets `self = aᵀ`.
    #[inline(always)]
    pub fn transpose(&mut self, a: &Self, target: Target) {
        self.reshape(a.columns, a.rows);
        let (across, down) = (a.vectors_in_row(), self.vectors_in_row());
        for row in 0..down {
            for column in 0..across {
                let mut square = [[0.0; LANES]; LANES];
                for (line, values) in square.iter_mut().enumerate() {
                    *values = a.vectors()[(row * LANES + line) * across + column];
                }
                for (line, values) in transposed(square, target).into_iter().enumerate() {
                    self.vectors_mut()[(column * LANES + line) * down + row] = values;
                }
            }
        }
    }

    /// Sets `self = a · b`.
    #[inline(always)]
    pub fn product(&mut self, a: &Self, b: &Self, target: Target) {
        assert_eq!(a.columns, b.rows);
        self.strided_product(a.rows, a, [a.vectors_in_row() * LANES, 1], b, target);
    }

    /// Sets `self = aᵀ · b`.
    #[inline(always)]
    pub fn transposed_product(&mut self, a: &Self, b: &Self, target: Target) {
        assert_eq!(a.rows, b.rows);
        self.strided_product(a.columns, a, [1, a.vectors_in_row() * LANES], b, target);
    }

    #[inline(always)]
    fn strided_product(
        &mut self,
        rows: usize,
        a: &Self,
        strides: [usize; 2],
        b: &Self,
        target: Target,
    ) {
        self.reshape(rows, b.columns);
        let (a, length) = (a.vectors().as_flattened(), b.vectors_in_row());
        let paired = match target.has_avx512() {
            true => length / 2 * 2,
            false => 0,
        };
        for first in (0..rows).step_by(BLOCK) {
            let a = &a[first * strides[0]..];
            for column in (0..paired).step_by(2) {
                self.block::<2>(first, column, a, strides, b);
            }
            for column in paired..length {
                self.block::<1>(first, column, a, strides, b);
            }
        }
    }

    #[inline(always)]
    fn block<const VECTORS: usize>(
        &mut self,
        first: usize,
        column: usize,
        a: &[f32],
        [row_stride, inner_stride]: [usize; 2],
        b: &Self,
    ) {
        let (length, right) = (b.vectors_in_row(), &b.vectors()[column..]);
        assert!((BLOCK - 1) * row_stride + (b.rows - 1) * inner_stride < a.len());
        assert!((b.rows - 1) * length + VECTORS <= right.len());
        let mut sums = [[[0.0; LANES]; VECTORS]; BLOCK];
        for inner in 0..b.rows {
            for (row, sums) in sums.iter_mut().enumerate() {
                // SAFETY: the first assertion bounds the index.
                let left = unsafe { *a.get_unchecked(row * row_stride + inner * inner_stride) };
                for (vector, sum) in sums.iter_mut().enumerate() {
                    // SAFETY: the second assertion bounds the index.
                    let right = unsafe { right.get_unchecked(inner * length + vector) };
                    *sum = lanes(|lane| left.mul_add(right[lane], sum[lane]));
                }
            }
        }
        for (row, sums) in sums.into_iter().enumerate() {
            self.vectors_mut()[(first + row) * length + column..][..VECTORS].copy_from_slice(&sums);
        }
    }
}
