//! A linear layer's three matrix products.
//!
//! libtorch's float32 products reach under half of an AMD processor's rate. Its bfloat16 ones compile
//! a kernel for every new number of tokens, and cannot add to a float32 gradient.

use std::ops::Range;

use tch::{Kind, Tensor};

use super::lanes::replace;
use super::panels::{Panels, lines};
use super::tile::{self, HEIGHT, Line, Multiply, WIDTH};
use super::{Number, Rows, cut, each_piece, empty, for_kind, prefetch};

/// Two panels of bfloat16 results are whole cache lines, so threads share none.
const PIECE_COLUMNS: usize = 2 * WIDTH;
const PIECES_FOR_A_THREAD: usize = 8;
/// Fewer rows do not repay fetching the panels.
const LEAST_PIECE_ROWS: usize = 8 * HEIGHT;
/// Keeps a weight gradient's panels in the second cache.
const MOST_LINES: usize = 512;

#[derive(Clone, Copy)]
pub struct Products(Multiply);

impl Products {
    /// `None` where libtorch is to multiply by this weight.
    pub fn suiting(weight: &Tensor) -> Option<Self> {
        let fills_words = weight.size().iter().all(|side| side % 2 == 0);
        let multiply = tile::for_this_cpu(weight.kind()).next();
        multiply.filter(|_| fills_words).map(Self)
    }

    /// `input · weightᵀ + bias`
    pub fn linear(self, input: &Tensor, weight: &Tensor, bias: &Tensor) -> Tensor {
        for_kind!(input.kind(), linear(self.0, input, weight, bias))
    }

    /// `gradient · weight`
    pub fn input_gradient(self, gradient: &Tensor, weight: &Tensor) -> Tensor {
        for_kind!(gradient.kind(), input_gradient(self.0, gradient, weight))
    }

    /// `sums += gradientᵀ · input`
    pub fn add_weight_gradient(self, gradient: &Tensor, input: &Tensor, sums: &mut Tensor) {
        for_kind!(
            input.kind(),
            add_weight_gradient(self.0, gradient, input, sums)
        )
    }
}

fn linear<T: Number>(multiply: Multiply, input: &Tensor, weight: &Tensor, bias: &Tensor) -> Tensor {
    assert_eq!(T::KIND, weight.kind());
    let (words, bias) = (weight.view_dtype(Kind::Float), bias.to_kind(Kind::Float));
    let right = Panels::across(&Rows::of(&words));
    product::<T>(multiply, input, &right, Rows::of(&bias).row(0))
}

fn input_gradient<T: Number>(multiply: Multiply, gradient: &Tensor, weight: &Tensor) -> Tensor {
    let weight = Rows::<T>::of(weight);
    let right = Panels::down(&weight, 0..weight.count);
    product::<T>(multiply, gradient, &right, &vec![0.0; weight.width])
}

fn product<T: Number>(multiply: Multiply, left: &Tensor, right: &Panels, bias: &[f32]) -> Tensor {
    let words = left.view_dtype(Kind::Float);
    let left = &Rows::<f32>::of(&words);
    let result = empty(left.count, right.columns, T::KIND);
    each_tile(
        multiply,
        (|row| left.row(row.min(left.count - 1)), 1),
        right,
        &Rows::<T>::of(&result),
        #[inline(always)]
        |out, first_column, sums| {
            let bias = &bias[first_column..][..out.len()];
            replace::<WIDTH, T>(
                out,
                #[inline(always)]
                |column, _| T::narrow(sums.0[column] + bias[column]),
            );
        },
    );
    result
}

fn add_weight_gradient<T: Number>(
    multiply: Multiply,
    gradient: &Tensor,
    input: &Tensor,
    sums: &mut Tensor,
) {
    let (gradient, input) = (Rows::<T>::of(gradient), Rows::<T>::of(input));
    let (sums, tokens) = (Rows::<f32>::of(sums), input.count);
    assert_eq!((gradient.count, gradient.width), (tokens, sums.count));
    let passes = tokens.div_ceil(MOST_LINES * T::IN_WORD);
    for tokens in cut(&(0..tokens), tokens.div_ceil(passes)) {
        let [left, right] = [&gradient, &input].map(|side| Panels::down(side, tokens.clone()));
        let left = &left.words();
        each_tile(
            multiply,
            (|row| &left.row(row / WIDTH)[row % WIDTH..], WIDTH),
            &right,
            &sums,
            #[inline(always)]
            |sums, _, more| {
                replace::<WIDTH, f32>(
                    sums,
                    #[inline(always)]
                    |column, sum| sum + more.0[column],
                );
            },
        );
    }
}

/// Multiplies the `left` rows, whose words lie `step` apart, by `right`. Each line of each tile goes to
/// `finish` with its place in `out` and its first column. `left` must also give rows to fill the last tile.
fn each_tile<'a, T: Number>(
    multiply: Multiply,
    (left, step): (impl Fn(usize) -> &'a [f32] + Sync, usize),
    right: &Panels,
    out: &Rows<T>,
    finish: impl Fn(&mut [T], usize, &Line) + Sync,
) {
    assert_eq!(right.columns, out.width);
    let (right, grid) = (&right.words(), Grid::new(out.count, out.width));
    let words = right.width / WIDTH;
    let span = (words - 1) * step + 1;
    each_piece(
        grid.pieces(),
        #[inline(always)]
        |piece, (), _| {
            let (rows, columns) = grid.piece(piece);
            let mut tile = [Line::ZERO; HEIGHT];
            for rows in cut(&rows, HEIGHT) {
                let starts = std::array::from_fn(|row| left(rows.start + row)[..span].as_ptr());
                // The next tile's rows, or this tile's share of the next panel.
                let ahead =
                    (left(0).as_ptr()).wrapping_add((rows.start + step.max(HEIGHT)) * words);
                for columns in cut(&columns, WIDTH) {
                    let place = |row| out.place(row, columns.start, columns.len());
                    rows.clone().for_each(|row| prefetch(place(row)));
                    let panel = lines(right.row(columns.start / WIDTH));
                    // SAFETY: each row spans the panel's lines.
                    unsafe { multiply(starts, step, ahead, panel, &mut tile) };
                    for (row, sums) in rows.clone().zip(&tile) {
                        // SAFETY: pieces do not overlap.
                        finish(unsafe { &mut *place(row) }, columns.start, sums);
                    }
                }
            }
        },
    );
}

/// A result cut into pieces for the threads.
#[derive(Clone, Copy)]
struct Grid {
    rows: usize,
    columns: usize,
    piece_rows: usize,
}

impl Grid {
    fn new(rows: usize, columns: usize) -> Self {
        let wanted = PIECES_FOR_A_THREAD * tch::get_num_threads() as usize;
        let down = wanted.div_ceil(columns.div_ceil(PIECE_COLUMNS));
        Self {
            rows,
            columns,
            piece_rows: (rows.div_ceil(down).next_multiple_of(HEIGHT)).max(LEAST_PIECE_ROWS),
        }
    }

    fn pieces(self) -> usize {
        self.rows.div_ceil(self.piece_rows) * self.columns.div_ceil(PIECE_COLUMNS)
    }

    fn piece(self, number: usize) -> (Range<usize>, Range<usize>) {
        let across = self.columns.div_ceil(PIECE_COLUMNS);
        let (row, column) = (
            number / across * self.piece_rows,
            number % across * PIECE_COLUMNS,
        );
        (
            row..self.rows.min(row + self.piece_rows),
            column..self.columns.min(column + PIECE_COLUMNS),
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::noise;
    use super::*;

    fn assert_close(found: &Tensor, exact: &Tensor) {
        // One rounding of the result.
        let share = if found.kind() == Kind::Float {
            1e-5
        } else {
            4e-3
        };
        assert!(
            found
                .to_kind(Kind::Double)
                .allclose(exact, share, 2e-4, false)
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: prop::test_runner::RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn every_kernel_of_this_cpu_matches_libtorch(
            tokens in prop_oneof![1..20usize, 90..1200usize], inputs in 1..70i64, outputs in 1..110usize,
        ) {
            let (inputs, outputs) = (2 * inputs, 2 * outputs);
            for kind in [Kind::Float, Kind::BFloat16] {
                let [input, gradient, weight, bias] =
                    [(tokens, inputs), (tokens, outputs as i64), (outputs, inputs), (1, outputs as i64)]
                        .map(|(rows, columns)| noise(rows, columns).to_kind(kind));
                let [x, g, w, b] = [&input, &gradient, &weight, &bias].map(|own| own.to_kind(Kind::Double));
                for products in tile::for_this_cpu(kind).map(Products) {
                    assert_close(&products.linear(&input, &weight, &bias), &(x.mm(&w.tr()) + &b));
                    assert_close(&products.input_gradient(&gradient, &weight), &g.mm(&w));
                    let mut sums = weight.to_kind(Kind::Float).copy();
                    products.add_weight_gradient(&gradient, &input, &mut sums);
                    assert_close(&sums, &(g.tr().mm(&x) + &w));
                }
            }
        }
    }
}
