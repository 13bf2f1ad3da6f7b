//! Attention over packed texts on the CPU, for which libtorch has no kernel that avoids padding.
//!
//! Each head of each text is a piece of work for one thread, so the thread count changes no result.
//! The backward pass computes the weights again instead of keeping them.

use std::sync::atomic::{AtomicUsize, Ordering};

use tch::{Device, Kind, Tensor};

use super::small_matrix::{LANES, Matrix, exp_negative, lanes, reduce};
use crate::bridge::on_every_thread;

pub struct Shape<'a> {
    pub starts: &'a [usize],
    pub heads: usize,
    pub dropout: f64,
    pub dropout_seed: u64,
}

impl Shape<'_> {
    /// [tokens, 3 × width] to [tokens, width].
    pub fn forward(&self, query_key_value: &Tensor) -> Tensor {
        self.run(query_key_value, None)
    }

    /// The gradient of `query_key_value`, given that of the forward result.
    pub fn backward(&self, query_key_value: &Tensor, gradient: &Tensor) -> Tensor {
        self.run(query_key_value, Some(gradient))
    }

    fn run(&self, query_key_value: &Tensor, gradient: Option<&Tensor>) -> Tensor {
        let tokens = self.starts[self.starts.len() - 1];
        let width = query_key_value.size()[1] as usize / 3;
        assert!(
            self.starts[0] == 0
                && self.starts.is_sorted_by(|a, b| a < b)
                && width.is_multiple_of(self.heads)
        );
        let out_width = if gradient.is_some() { 3 * width } else { width };
        let out = Tensor::empty(
            [tokens as i64, out_width as i64],
            (Kind::Float, Device::Cpu),
        );
        let work = Work {
            shape: self,
            width,
            query_key_value: values(query_key_value, tokens * 3 * width),
            gradient: gradient.map(|gradient| values(gradient, tokens * width)),
            out: out.data_ptr().cast(),
            out_width,
            next_piece: AtomicUsize::new(0),
        };
        on_every_thread(|| work.share());
        out
    }
}

fn values(tensor: &Tensor, count: usize) -> &[f32] {
    assert!(
        tensor.is_contiguous()
            && tensor.kind() == Kind::Float
            && tensor.device() == Device::Cpu
            && tensor.numel() == count
    );
    // SAFETY: just checked, and the slice borrows the tensor.
    unsafe { std::slice::from_raw_parts(tensor.data_ptr().cast(), count) }
}

struct Work<'a> {
    shape: &'a Shape<'a>,
    width: usize,
    query_key_value: &'a [f32],
    gradient: Option<&'a [f32]>,
    out: *mut f32,
    out_width: usize,
    next_piece: AtomicUsize,
}

// SAFETY: a piece is taken by one thread, and writes only its own rows and columns of `out`.
unsafe impl Sync for Work<'_> {}

/// One head of one text.
#[derive(Clone, Copy)]
struct Piece {
    number: usize,
    first_token: usize,
    tokens: usize,
    first_column: usize,
    columns: usize,
}

#[derive(Default)]
struct Scratch {
    query: Matrix,
    operand: Matrix,
    weights: Matrix,
    of_mixed: Matrix,
    of_weights: Matrix,
    result: Matrix,
}

const QUERY: usize = 0;
const KEY: usize = 1;
const VALUE: usize = 2;

impl Work<'_> {
    fn share(&self) {
        #[cfg(target_arch = "x86_64")]
        {
            #[target_feature(enable = "avx512f")]
            fn with_avx512(work: &Work) {
                work.take_pieces();
            }
            #[target_feature(enable = "avx2")]
            fn with_avx2(work: &Work) {
                work.take_pieces();
            }
            // SAFETY: each runs only on a CPU that has its instructions.
            if is_x86_feature_detected!("avx512f") {
                return unsafe { with_avx512(self) };
            } else if is_x86_feature_detected!("avx2") {
                return unsafe { with_avx2(self) };
            }
        }
        self.take_pieces();
    }

    #[inline(always)]
    fn take_pieces(&self) {
        let Shape { starts, heads, .. } = *self.shape;
        let (columns, mut scratch) = (self.width / heads, Scratch::default());
        loop {
            let number = self.next_piece.fetch_add(1, Ordering::Relaxed);
            let Some(&[first_token, end]) = starts.get(number / heads..number / heads + 2) else {
                return;
            };
            let piece = Piece {
                number,
                first_token,
                tokens: end - first_token,
                first_column: number % heads * columns,
                columns,
            };
            self.weigh(piece, &mut scratch);
            match self.gradient {
                None => self.mix(piece, &mut scratch),
                Some(gradient) => self.differentiate(piece, gradient, &mut scratch),
            }
        }
    }

    /// weights = softmax(query · keyᵀ / √columns)
    #[inline(always)]
    fn weigh(&self, piece: Piece, scratch: &mut Scratch) {
        self.load(piece, QUERY, &mut scratch.query);
        self.load_transposed(piece, KEY, &mut scratch.operand);
        scratch.weights.product(&scratch.query, &scratch.operand);
        let scale = piece.scale();
        let larger = |a: f32, b: f32| if a > b { a } else { b };
        for row in scratch.weights.rows_mut() {
            let (last, real) = (row.len() - 1, (piece.tokens - 1) % LANES);
            row[last] = lanes(|lane| {
                if lane <= real {
                    row[last][lane]
                } else {
                    f32::NEG_INFINITY
                }
            });
            let mut tops = [f32::NEG_INFINITY; LANES];
            for scores in &*row {
                tops = lanes(|lane| larger(tops[lane], scores[lane]));
            }
            let (top, mut sums) = (reduce(tops, larger), [0.0; LANES]);
            for scores in &mut *row {
                *scores = lanes(|lane| exp_negative((scores[lane] - top) * scale));
                sums = lanes(|lane| sums[lane] + scores[lane]);
            }
            let inverse = 1.0 / reduce(sums, |a, b| a + b);
            for weights in row {
                *weights = lanes(|lane| weights[lane] * inverse);
            }
        }
    }

    #[inline(always)]
    fn mix(&self, piece: Piece, scratch: &mut Scratch) {
        self.drop_out(piece, &mut scratch.weights);
        self.load(piece, VALUE, &mut scratch.operand);
        scratch.result.product(&scratch.weights, &scratch.operand);
        self.store(piece, 0, &scratch.result);
    }

    #[inline(always)]
    fn differentiate(&self, piece: Piece, gradient: &[f32], scratch: &mut Scratch) {
        let Scratch {
            query,
            operand,
            weights,
            of_mixed,
            of_weights,
            result,
        } = scratch;
        of_mixed.load(
            &gradient[piece.first_token * self.width + piece.first_column..],
            self.width,
            piece.tokens,
            piece.columns,
        );
        self.load_transposed(piece, VALUE, operand);
        of_weights.product(of_mixed, operand);
        self.drop_out(piece, of_weights);

        // Back through the softmax, after which `of_weights` is the gradient of query · keyᵀ.
        let scale = piece.scale();
        for (gradients, weights) in of_weights.rows_mut().zip(weights.rows_mut()) {
            let mut sums = [0.0; LANES];
            for (gradient, weight) in gradients.iter().zip(&*weights) {
                sums = lanes(|lane| sums[lane] + gradient[lane] * weight[lane]);
            }
            let mean = reduce(sums, |a, b| a + b);
            for (gradient, weight) in gradients.iter_mut().zip(&*weights) {
                *gradient = lanes(|lane| (gradient[lane] - mean) * weight[lane] * scale);
            }
        }

        self.load(piece, KEY, operand);
        result.product(of_weights, operand);
        self.store(piece, QUERY, result);
        result.transposed_product(of_weights, query);
        self.store(piece, KEY, result);
        self.drop_out(piece, weights);
        result.transposed_product(weights, of_mixed);
        self.store(piece, VALUE, result);
    }

    /// The mask is a hash of the seed and the place, so the backward pass finds it again.
    #[inline(always)]
    fn drop_out(&self, piece: Piece, matrix: &mut Matrix) {
        let Shape {
            dropout,
            dropout_seed,
            ..
        } = *self.shape;
        if dropout == 0.0 {
            return;
        }
        let (threshold, scale) = (
            (dropout * f64::from(u32::MAX)) as u32,
            (1.0 / (1.0 - dropout)) as f32,
        );
        let mut place = scramble(
            scramble(dropout_seed as u32 ^ piece.number as u32) ^ (dropout_seed >> 32) as u32,
        );
        for row in matrix.rows_mut() {
            for values in row {
                *values = lanes(|lane| {
                    if scramble(place.wrapping_add(lane as u32)) < threshold {
                        0.0
                    } else {
                        values[lane] * scale
                    }
                });
                place = place.wrapping_add(LANES as u32);
            }
        }
    }

    #[inline(always)]
    fn part(&self, piece: Piece, part: usize) -> &[f32] {
        &self.query_key_value[(3 * piece.first_token + part) * self.width + piece.first_column..]
    }

    #[inline(always)]
    fn load(&self, piece: Piece, part: usize, matrix: &mut Matrix) {
        matrix.load(
            self.part(piece, part),
            3 * self.width,
            piece.tokens,
            piece.columns,
        );
    }

    #[inline(always)]
    fn load_transposed(&self, piece: Piece, part: usize, matrix: &mut Matrix) {
        matrix.load_transposed(
            self.part(piece, part),
            3 * self.width,
            piece.tokens,
            piece.columns,
        );
    }

    #[inline(always)]
    fn store(&self, piece: Piece, part: usize, matrix: &Matrix) {
        for row in 0..piece.tokens {
            let start =
                (piece.first_token + row) * self.out_width + part * self.width + piece.first_column;
            // SAFETY: these values lie within `out`, and belong to this piece alone.
            unsafe { std::slice::from_raw_parts_mut(self.out.add(start), piece.columns) }
                .copy_from_slice(matrix.row(row));
        }
    }
}

impl Piece {
    #[inline(always)]
    fn scale(self) -> f32 {
        (self.columns as f32).sqrt().recip()
    }
}

/// MurmurHash3's final mix.
#[inline(always)]
fn scramble(x: u32) -> u32 {
    let x = (x ^ x >> 16).wrapping_mul(0x85eb_ca6b);
    let x = (x ^ x >> 13).wrapping_mul(0xc2b2_ae35);
    x ^ x >> 16
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADS: i64 = 3;
    const FLOAT: (Kind, Device) = (Kind::Float, Device::Cpu);

    /// Values that look random, with no generator for tests to share.
    fn noise(rows: usize, columns: i64) -> Tensor {
        (Tensor::arange(rows as i64 * columns, (Kind::Double, Device::Cpu)).square() * 0.37)
            .sin()
            .to_kind(Kind::Float)
            .view([-1, columns])
    }

    #[test]
    fn both_passes_match_libtorch_on_each_text_alone() {
        let starts = [0, 1, 4, 20, 37, 101];
        for columns in [4, 20, 32] {
            let shape = Shape {
                starts: &starts,
                heads: HEADS as usize,
                dropout: 0.0,
                dropout_seed: 0,
            };
            let input = (noise(101, 3 * HEADS * columns) * 2.0).set_requires_grad(true);
            let gradient = noise(101, HEADS * columns);
            let alone = starts.windows(2).map(|text| {
                let parts = input
                    .slice(0, text[0] as i64, text[1] as i64, 1)
                    .view([-1, 3, HEADS, columns])
                    .permute([1, 2, 0, 3]);
                let scores =
                    parts.get(0).matmul(&parts.get(1).transpose(1, 2)) / (columns as f64).sqrt();
                scores
                    .softmax(-1, None)
                    .matmul(&parts.get(2))
                    .transpose(0, 1)
                    .flatten(1, 2)
            });
            let expected = Tensor::cat(&alone.collect::<Vec<_>>(), 0);
            (&expected * &gradient).sum(None).backward();
            assert!(shape.forward(&input).allclose(&expected, 1e-5, 1e-5, false));
            assert!(
                shape
                    .backward(&input, &gradient)
                    .allclose(&input.grad(), 1e-4, 1e-5, false)
            );
        }
    }

    #[test]
    fn dropout_drops_its_share() {
        // Equal scores and one-hot values make the result the mask itself.
        let shape = Shape {
            starts: &[0, 200],
            heads: 1,
            dropout: 0.1,
            dropout_seed: 7,
        };
        let mask = shape.forward(&Tensor::cat(
            &[Tensor::zeros([200, 400], FLOAT), Tensor::eye(200, FLOAT)],
            1,
        ));
        assert!((mask.eq(0).mean(Kind::Float).double_value(&[]) - 0.1).abs() < 0.005);
        assert!((mask.sum(None).double_value(&[]) / 200.0 - 1.0).abs() < 0.01);
    }

    #[test]
    fn the_backward_pass_uses_the_forward_mask() {
        let shape = Shape {
            starts: &[0, 5, 23],
            heads: HEADS as usize,
            dropout: 0.3,
            dropout_seed: 7,
        };
        let (input, gradient) = (noise(23, 3 * HEADS * 8), noise(23, HEADS * 8));
        let slope = shape.backward(&input, &gradient);
        let value = |step: f64| {
            (shape.forward(&(&input + &slope * step)) * &gradient)
                .sum(Kind::Double)
                .double_value(&[])
        };
        let measured = (value(1e-3) - value(-1e-3)) / 2e-3;
        assert!((measured / slope.square().sum(None).double_value(&[]) - 1.0).abs() < 1e-3);
    }
}
