//! Attention over packed texts, for which libtorch has no CPU kernel that avoids padding.
//!
//! The attention weights are held as [keys, queries], so that a softmax runs down the lanes and never across them. The
//! backward pass computes them again instead of keeping them.

#[cfg(test)]
mod tests;

use std::mem::MaybeUninit;
use std::ops::Range;

use tch::Tensor;

use super::dispatch::{Target, parallel_for, split_range};
use super::element::{Float, for_kind};
use super::rows::{Rows, RowsMut, Uninit};
use super::simd::{LANES, Lanes, exp_negative, lanes, prefetch};
use super::small_matrix::{Matrix, Window};

/// A thread takes this many heads at once, and prefetches each while it works on the one before.
const CHUNK_HEADS: usize = 12;

/// The weights of so many queries stay in the L1 cache.
const FORWARD_QUERIES: usize = 2 * LANES;

const QUERY: usize = 0;
const KEY: usize = 1;
const VALUE: usize = 2;

/// Multi-head self-attention over one packed batch. Both passes must use the same `dropout_seed`.
pub struct CpuAttention<'a> {
    pub cu_seqlens: &'a [usize],
    pub heads: usize,
    pub dropout: f64,
    pub dropout_seed: u64,
    /// What is added to the scores, as float32 [heads, 2 × longest − 1], by the query's position less the key's.
    pub bias: Option<&'a Tensor>,
}

impl CpuAttention<'_> {
    /// Maps queries, keys and values, as [tokens, 3 × hidden size], to the context, as [tokens, hidden size].
    pub fn forward(&self, qkv: &Tensor) -> Tensor {
        for_kind!(qkv.kind(), run(self, qkv, None, false)).0
    }

    /// Returns the gradient of `qkv`, given that of the context, and the bias's if that is wanted.
    pub fn backward(&self, qkv: &Tensor, grad: &Tensor, of_bias: bool) -> (Tensor, Option<Tensor>) {
        for_kind!(grad.kind(), run(self, qkv, Some(grad), of_bias))
    }
}

fn run<T: Float>(
    attention: &CpuAttention,
    qkv: &Tensor,
    grad: Option<&Tensor>,
    of_bias: bool,
) -> (Tensor, Option<Tensor>) {
    let (qkv, grad) = (&Rows::<T>::of(qkv), &grad.map(Rows::of));
    let &CpuAttention {
        cu_seqlens,
        heads,
        dropout,
        dropout_seed,
        bias,
    } = attention;
    let width = qkv.width / 3;
    assert!(
        cu_seqlens[0] == 0
            && cu_seqlens.is_sorted_by(|a, b| a < b)
            && cu_seqlens.last() == Some(&qkv.count)
            && width.is_multiple_of(heads)
    );
    let parts = if grad.is_some() { 3 } else { 1 };
    let mut result = Uninit::<T>::new(qkv.count, parts * width);
    let (out, all_heads) = (&result.rows(), (cu_seqlens.len() - 1) * heads);
    // The padding lets a row of scores read whole vectors of it.
    let padded_bias = bias.map(|bias| bias.constant_pad_nd([0, LANES as i64]));
    let mut bias_sums = bias
        .filter(|_| of_bias)
        .map(|bias| Uninit::<f32>::new(all_heads, bias.size()[1] as usize));
    let pass = &Pass {
        cu_seqlens,
        heads,
        dropout,
        dropout_seed,
        bias: padded_bias.as_ref().map(Rows::of),
        grad_bias: bias_sums.as_mut().map(Uninit::rows),
    };
    parallel_for(
        all_heads.div_ceil(CHUNK_HEADS),
        #[inline(always)]
        |chunk, scratch, target| {
            for number in chunk * CHUNK_HEADS..all_heads.min((chunk + 1) * CHUNK_HEADS) {
                let head = TextHead {
                    pass,
                    qkv,
                    out,
                    number,
                    target,
                };
                head.load_keys_and_values(scratch);
                let length = head.window(0).rows;
                // The backward pass takes all queries at once, and the dropout mask follows its layout.
                let at_once = if grad.is_none() && dropout == 0.0 {
                    FORWARD_QUERIES
                } else {
                    length
                };
                for queries in split_range(&(0..length), at_once) {
                    head.softmax_weights(&queries, scratch);
                    if queries.start == 0 && number + 1 < all_heads {
                        let number = number + 1;
                        TextHead { number, ..head }.prefetch(grad.as_ref());
                    }
                    match grad {
                        None => head.forward(&queries, scratch),
                        Some(grad) => head.backward(grad, scratch),
                    }
                }
            }
        },
    );
    // SAFETY: by the assertion above, the heads' windows cover the result, and each has been written in full.
    let (result, bias_sums) = unsafe {
        (
            result.assume_init(),
            bias_sums.map(|sums| sums.assume_init()),
        )
    };
    let over_texts = |sums: Tensor| {
        sums.unflatten(0, [-1, heads as i64])
            .sum_dim_intlist(0, false, None)
    };
    (result, bias_sums.map(over_texts))
}

/// What all heads of a pass share.
struct Pass<'a> {
    cu_seqlens: &'a [usize],
    heads: usize,
    dropout: f64,
    dropout_seed: u64,
    bias: Option<Rows<'a, f32>>,
    /// A row for each head of each text.
    grad_bias: Option<RowsMut<'a, MaybeUninit<f32>>>,
}

/// One head of one text.
struct TextHead<'a, T> {
    pass: &'a Pass<'a>,
    qkv: &'a Rows<'a, T>,
    out: &'a RowsMut<'a, MaybeUninit<T>>,
    number: usize,
    target: Target,
}

/// A thread's working memory, which it keeps from head to head.
#[derive(Default)]
struct Scratch {
    query: Matrix,
    key: Matrix,
    value: Matrix,
    transposed: Matrix,
    weights: Matrix,
    grad_context: Matrix,
    grad_weights: Matrix,
    result: Matrix,
    /// One number for each query.
    sums: Vec<Lanes>,
}

impl<T: Float> TextHead<'_, T> {
    #[inline(always)]
    fn load_keys_and_values(&self, scratch: &mut Scratch) {
        scratch.key.load(self.qkv, self.window(KEY));
        scratch.value.load(self.qkv, self.window(VALUE));
    }

    /// Sets `weights = softmax(key · queryᵀ / √columns)`, down each column.
    #[inline(always)]
    fn softmax_weights(&self, queries: &Range<usize>, scratch: &mut Scratch) {
        let Scratch {
            query,
            key,
            transposed,
            weights,
            ..
        } = scratch;
        query.load(self.qkv, self.window(QUERY).rows(queries));
        transposed.transpose(query, self.target);
        weights.product(key, transposed, self.target);

        let scale = self.scale();
        if let Some(bias) = &self.pass.bias {
            let (bias, centre) = (
                bias.row(self.number % self.pass.heads),
                (bias.width - LANES) / 2,
            );
            let inverse = scale.recip();
            for (key, row) in weights.rows_mut().enumerate() {
                for (scores, bias) in row
                    .iter_mut()
                    .zip(bias[centre + queries.start - key..].as_chunks::<LANES>().0)
                {
                    *scores = lanes(|lane| bias[lane].mul_add(inverse, scores[lane]));
                }
            }
        }
        // Two vectors of queries at a time keep their maxima and sums in registers.
        for columns in split_range(&(0..queries.len().div_ceil(LANES)), 2) {
            match columns.len() {
                2 => softmax::<2>(weights, columns.start, scale),
                _ => softmax::<1>(weights, columns.start, scale),
            }
        }
    }

    #[inline(always)]
    fn forward(&self, queries: &Range<usize>, scratch: &mut Scratch) {
        self.drop_out(&mut scratch.weights);
        (scratch.result).transposed_product(&scratch.weights, &scratch.value, self.target);
        // SAFETY: no two heads' windows overlap.
        unsafe { scratch.result.store(self.out, self.window(0).rows(queries)) }
    }

    #[inline(always)]
    fn backward(&self, grad: &Rows<T>, scratch: &mut Scratch) {
        let Scratch {
            query,
            key,
            value,
            transposed,
            weights,
            grad_context,
            grad_weights,
            result,
            sums,
            ..
        } = scratch;
        grad_context.load(grad, self.window(0));
        transposed.transpose(grad_context, self.target);
        grad_weights.product(value, transposed, self.target);
        self.drop_out(grad_weights);

        // Back through the softmax, after which `grad_weights` is the gradient of key · queryᵀ.
        let scale = self.scale();
        sums.clear();
        sums.resize(self.window(0).rows.div_ceil(LANES), [0.0; LANES]);
        for (gradients, weights) in grad_weights.rows_mut().zip(weights.rows_mut()) {
            for ((grad, weight), sum) in gradients.iter().zip(&*weights).zip(&mut *sums) {
                *sum = lanes(|lane| grad[lane].mul_add(weight[lane], sum[lane]));
            }
        }
        for (gradients, weights) in grad_weights.rows_mut().zip(weights.rows_mut()) {
            for ((grad, weight), mean) in gradients.iter_mut().zip(&*weights).zip(&*sums) {
                *grad = lanes(|lane| (grad[lane] - mean[lane]) * weight[lane] * scale);
            }
        }

        if let Some(grad_bias) = &self.pass.grad_bias {
            // SAFETY: the row belongs to this head.
            let sums = unsafe { grad_bias.zeroed_row(self.number) };
            let (centre, queries) = (sums.len() / 2, self.window(0).rows);
            for (key, row) in grad_weights.rows_mut().enumerate() {
                for (sum, grad) in sums[centre - key..][..queries]
                    .iter_mut()
                    .zip(row.as_flattened())
                {
                    *sum += grad / scale;
                }
            }
        }
        result.transposed_product(grad_weights, key, self.target);
        self.store(QUERY, result);
        result.product(grad_weights, query, self.target);
        self.store(KEY, result);
        self.drop_out(weights);
        result.product(weights, grad_context, self.target);
        self.store(VALUE, result);
    }

    #[inline(always)]
    fn prefetch(&self, grad: Option<&Rows<T>>) {
        let (qkv, out) = (self.qkv, self.out);
        self.prefetch_windows(3, |row, first, columns| qkv.part_ptr(row, first, columns));
        let out_parts = if grad.is_some() { 3 } else { 1 };
        self.prefetch_windows(out_parts, |row, first, columns| {
            out.part_ptr(row, first, columns)
        });
        if let Some(grad) = grad {
            self.prefetch_windows(1, |row, first, columns| grad.part_ptr(row, first, columns));
        }
    }

    #[inline(always)]
    fn prefetch_windows<E>(
        &self,
        parts: usize,
        part_ptr: impl Fn(usize, usize, usize) -> *const [E],
    ) {
        for part in 0..parts {
            let window = self.window(part);
            for row in window.first_row..window.first_row + window.rows {
                prefetch(part_ptr(row, window.first_column, window.columns));
            }
        }
    }

    /// Applies dropout. The mask is a hash of the seed and the index, so the backward pass finds it again.
    #[inline(always)]
    fn drop_out(&self, matrix: &mut Matrix) {
        let Pass {
            dropout,
            dropout_seed,
            ..
        } = *self.pass;
        if dropout == 0.0 {
            return;
        }
        let (threshold, scale) = (
            (dropout * f64::from(u32::MAX)) as u32,
            (1.0 / (1.0 - dropout)) as f32,
        );
        let mut counter =
            hash(hash(dropout_seed as u32 ^ self.number as u32) ^ (dropout_seed >> 32) as u32);
        for row in matrix.rows_mut() {
            for values in row {
                *values = lanes(|lane| {
                    if hash(counter.wrapping_add(lane as u32)) < threshold {
                        0.0
                    } else {
                        values[lane] * scale
                    }
                });
                counter = counter.wrapping_add(LANES as u32);
            }
        }
    }

    /// Returns this head's window in the queries, the keys or the values.
    #[inline(always)]
    fn window(&self, part: usize) -> Window {
        let Pass {
            cu_seqlens, heads, ..
        } = *self.pass;
        let (text, width) = (self.number / heads, self.qkv.width / 3);
        Window {
            first_row: cu_seqlens[text],
            rows: cu_seqlens[text + 1] - cu_seqlens[text],
            first_column: part * width + self.number % heads * (width / heads),
            columns: width / heads,
        }
    }

    #[inline(always)]
    fn store(&self, part: usize, matrix: &mut Matrix) {
        // SAFETY: no two heads' windows overlap.
        unsafe { matrix.store(self.out, self.window(part)) }
    }

    #[inline(always)]
    fn scale(&self) -> f32 {
        (self.window(0).columns as f32).sqrt().recip()
    }
}

/// Takes the softmax of `scale` times the scores, down some vectors of columns from the `first`.
#[inline(always)]
fn softmax<const VECTORS: usize>(scores: &mut Matrix, first: usize, scale: f32) {
    let (mut maxima, mut sums) = (
        [[f32::NEG_INFINITY; LANES]; VECTORS],
        [[0.0; LANES]; VECTORS],
    );
    for row in scores.rows_mut() {
        for (scores, max) in row[first..][..VECTORS].iter().zip(&mut maxima) {
            *max = lanes(|lane| larger(max[lane], scores[lane]));
        }
    }
    for row in scores.rows_mut() {
        for ((scores, max), sum) in row[first..][..VECTORS]
            .iter_mut()
            .zip(&maxima)
            .zip(&mut sums)
        {
            let odds = lanes(|lane| exp_negative((scores[lane] - max[lane]) * scale));
            (*scores, *sum) = (odds, lanes(|lane| sum[lane] + odds[lane]));
        }
    }
    for sum in &mut sums {
        *sum = lanes(|lane| sum[lane].recip());
    }
    for row in scores.rows_mut() {
        for (weights, inverse) in row[first..][..VECTORS].iter_mut().zip(&sums) {
            *weights = lanes(|lane| weights[lane] * inverse[lane]);
        }
    }
}

/// Compiles to one instruction, which `f32::max` does not.
#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// Applies MurmurHash3's final mix.
#[inline(always)]
fn hash(x: u32) -> u32 {
    let x = (x ^ x >> 16).wrapping_mul(0x85eb_ca6b);
    let x = (x ^ x >> 13).wrapping_mul(0xc2b2_ae35);
    x ^ x >> 16
}
