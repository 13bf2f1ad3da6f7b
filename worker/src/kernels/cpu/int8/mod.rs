//! A linear layer for prediction, with its product in 8-bit integers.
//!
//! A transformer's activations have a few large entries, which would leave few bits for the others. So inputs and
//! weights are first rotated by the same Hadamard matrix, which spreads those entries out and keeps every dot product
//! (QuaRot, Ashkboos et al., 2024). Each token has its own scale, so no result depends on the rest of its batch.

mod microkernel;
mod quantize;
#[cfg(test)]
mod tests;

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Mutex;

use tch::{Kind, Tensor};

pub use microkernel::Int8Kernel;
use microkernel::{Line, MAX_TILE_ROWS, PANEL_COLUMNS, Sums, TILE_COLUMNS};
use quantize::{BLOCK, Block, sign};

use super::dispatch::{parallel_for, split_range};
use super::rows::{Rows, Uninit};
use super::simd::fill_with;
use crate::tensors::to_vec;

/// The tokens that a thread takes through a layer at once. Their activations stay in its L2 cache.
const CHUNK_ROWS: usize = 60;

/// A linear layer whose weights are quantised and packed.
pub struct Int8Linear {
    kernel: Int8Kernel,
    /// What each input is multiplied by before the rotation. The weights are divided by it.
    factors: Vec<f32>,
    tiles: Vec<Tile>,
    outputs: usize,
}

/// The weights of [`TILE_COLUMNS`] outputs.
struct Tile {
    /// One panel after another.
    lines: Vec<Line>,
    /// What the sums start from, which cancels the offset that makes the inputs unsigned.
    starts: Vec<Line>,
    scales: [f32; TILE_COLUMNS],
    bias: [f32; TILE_COLUMNS],
}

/// A thread's working memory.
#[derive(Default)]
struct Scratch {
    blocks: Vec<Block>,
    bytes: Vec<u8>,
    scales: Vec<f32>,
    sums: Vec<Sums>,
}

impl Int8Linear {
    /// Returns `None` for a layer that is too narrow to gain.
    pub fn new(kernel: Int8Kernel, weight: &Tensor, bias: Option<&Tensor>) -> Option<Self> {
        let rows = &Rows::<f32>::of(weight);
        if rows.width < BLOCK {
            return None;
        }
        // Inputs and weights share the unevenness of the columns (SmoothQuant, Xiao et al., 2023).
        let norms = weight
            .square()
            .sum_dim_intlist(0, false, Kind::Float)
            .sqrt();
        let smoothing = to_vec(&(&norms + norms.mean(None) * 1e-3 + 1e-20).sqrt());
        let factors = Vec::from_iter(smoothing.iter().enumerate().map(|(at, it)| it * sign(at)));
        let inverses = &Vec::from_iter(factors.iter().map(|factor| factor.recip()));
        let bias = &bias.map_or_else(|| vec![0.0; rows.count], to_vec);

        let columns = Vec::from_iter(split_range(&(0..rows.count), TILE_COLUMNS));
        let tiles = Vec::from_iter(columns.iter().map(|_| Mutex::new(None)));
        parallel_for(
            columns.len(),
            #[inline(always)]
            |tile, blocks, _| {
                let packed = Tile::new(kernel, rows, columns[tile].clone(), inverses, bias, blocks);
                *tiles[tile].lock().expect("only this thread takes it") = Some(packed);
            },
        );
        Some(Self {
            kernel,
            factors,
            tiles: (tiles.into_iter().map(|tile| tile.into_inner().ok()?))
                .collect::<Option<_>>()?,
            outputs: rows.count,
        })
    }

    /// Computes `input · weightᵀ + bias`.
    pub fn apply(&self, input: &Tensor) -> Tensor {
        by_chunks(
            input,
            self.outputs,
            #[inline(always)]
            |input, output, scratch| self.multiply(input, output, scratch, |value| value),
        )
    }

    /// Computes `down(gelu(self(input)))`, whose wide middle never leaves the cache.
    pub fn feed_forward(&self, down: &Self, input: &Tensor) -> Tensor {
        by_chunks(
            input,
            down.outputs,
            #[inline(always)]
            |input, output, (scratch, middle): &mut (Scratch, Vec<MaybeUninit<f32>>)| {
                let rows = input.len() / self.factors.len();
                middle.resize(rows * self.outputs, MaybeUninit::uninit());
                self.multiply(input, middle, scratch, rough_gelu);
                // SAFETY: `multiply` writes all of its output.
                let middle = unsafe { middle.assume_init_ref() };
                down.multiply(middle, output, scratch, |value| value);
            },
        )
    }

    /// Writes all of `output`, which must have as many rows as `input`.
    #[inline(always)]
    fn multiply(
        &self,
        input: &[f32],
        output: &mut [MaybeUninit<f32>],
        scratch: &mut Scratch,
        activation: impl Fn(f32) -> f32,
    ) {
        let (width, rows) = (self.factors.len(), output.len() / self.outputs);
        assert_eq!(
            (input.len(), output.len()),
            (rows * width, rows * self.outputs)
        );
        let Scratch {
            blocks,
            bytes,
            scales,
            sums,
        } = scratch;
        let depth = width.next_multiple_of(BLOCK);
        bytes.resize((rows + MAX_TILE_ROWS) * depth, 0);
        sums.resize(rows + MAX_TILE_ROWS, Sums::ZERO);
        scales.clear();
        for (values, bytes) in input.chunks_exact(width).zip(bytes.chunks_exact_mut(depth)) {
            scales.push(self.kernel.quantize(
                values,
                &self.factors,
                self.kernel.inputs,
                blocks,
                bytes,
            ));
        }
        for (tile, columns) in self
            .tiles
            .iter()
            .zip(split_range(&(0..self.outputs), TILE_COLUMNS))
        {
            self.kernel
                .multiply(bytes, rows, &tile.lines, &tile.starts, sums);
            for ((output, sums), &scale) in output
                .chunks_exact_mut(self.outputs)
                .zip(&*sums)
                .zip(&*scales)
            {
                fill_with::<TILE_COLUMNS, f32>(
                    &mut output[columns.clone()],
                    #[inline(always)]
                    |at| {
                        activation(
                            (sums.0[at] as f32 * scale).mul_add(tile.scales[at], tile.bias[at]),
                        )
                    },
                );
            }
        }
    }
}

impl Tile {
    #[inline(always)]
    fn new(
        kernel: Int8Kernel,
        weight: &Rows<f32>,
        outputs: Range<usize>,
        factors: &[f32],
        bias: &[f32],
        blocks: &mut Vec<Block>,
    ) -> Self {
        let mut bytes = vec![0; weight.width.next_multiple_of(BLOCK)];
        let words = bytes.len() / 4;
        let mut lines = vec![Line::ZERO; words * TILE_COLUMNS / PANEL_COLUMNS];
        let (mut scales, mut own_bias) = ([0.0; TILE_COLUMNS], [0.0; TILE_COLUMNS]);
        for (column, output) in outputs.enumerate() {
            let scale = kernel.quantize(
                weight.row(output),
                factors,
                kernel.weights,
                blocks,
                &mut bytes,
            );
            // The rotation is left unnormalised on both sides.
            (scales[column], own_bias[column]) = (scale / BLOCK as f32, bias[output]);
            let panel = &mut lines[column / PANEL_COLUMNS * words..][..words];
            for (line, word) in panel.iter_mut().zip(bytes.as_chunks().0) {
                line.0[column % PANEL_COLUMNS] = i32::from_le_bytes(*word);
            }
        }
        Self {
            starts: kernel.starts(&lines),
            lines,
            scales,
            bias: own_bias,
        }
    }
}

/// GELU to within 0.0004, which is far below what 8 bits hold. The polynomial is a minimax fit that reaches 0 and 1.
#[inline(always)]
fn rough_gelu(x: f32) -> f32 {
    const REACH: f32 = 3.75;
    const COEFFICIENTS: [f32; 6] = [
        -1.155_053_2e-6,
        3.914_373_5e-5,
        -7.284_417_5e-4,
        8.355_849e-3,
        -6.365_213e-2,
        0.397_217,
    ];
    let near = x.clamp(-REACH, REACH);
    let mut series = 1.409_247_5e-8f32;
    for coefficient in COEFFICIENTS {
        series = series.mul_add(near * near, coefficient);
    }
    x * near.mul_add(series, 0.5)
}

/// Maps the rows of `input` to rows of `outputs` numbers, a chunk at a time. `body` must write all of its output.
fn by_chunks<S: Default>(
    input: &Tensor,
    outputs: usize,
    body: impl Fn(&[f32], &mut [MaybeUninit<f32>], &mut S) + Sync,
) -> Tensor {
    let input = &Rows::<f32>::of(input);
    let mut result = Uninit::<f32>::new(input.count, outputs);
    let output = &result.rows();
    let share = input.count.div_ceil(tch::get_num_threads() as usize);
    let chunk_rows = share.next_multiple_of(MAX_TILE_ROWS).min(CHUNK_ROWS);
    parallel_for(
        input.count.div_ceil(chunk_rows),
        #[inline(always)]
        |chunk, scratch, _| {
            let rows = chunk * chunk_rows..input.count.min((chunk + 1) * chunk_rows);
            // SAFETY: the rows belong to this chunk.
            body(
                input.rows(rows.clone()),
                unsafe { output.rows(rows) },
                scratch,
            );
        },
    );
    // SAFETY: the chunks cover the result, and each has been written in full.
    unsafe { result.assume_init() }
}
