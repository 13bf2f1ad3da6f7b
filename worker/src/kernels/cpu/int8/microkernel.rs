//! The innermost loop of a product of unsigned inputs and signed weights, written for each instruction set.
//!
//! A word is four bytes that follow each other in the sum.

use super::quantize::{BLOCK, Block, Limits, Quantize};

pub const PANEL_COLUMNS: usize = 16;
pub const TILE_COLUMNS: usize = 64;
pub const MAX_TILE_ROWS: usize = 6;
const PANELS: usize = TILE_COLUMNS / PANEL_COLUMNS;
const BLOCK_WORDS: usize = BLOCK / 4;
/// Without VNNI, a block is summed in this many runs of 16-bit sums. Each takes every fourth word.
const RUNS: usize = 4;

/// One word for each column of a panel.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Line(pub [i32; PANEL_COLUMNS]);

/// One row of a tile's result.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Sums(pub [i32; TILE_COLUMNS]);

impl Line {
    pub const ZERO: Self = Self([0; PANEL_COLUMNS]);
}

impl Sums {
    pub const ZERO: Self = Self([0; TILE_COLUMNS]);
}

type Multiply = unsafe fn(&[u8], usize, &[Line], &[Line], &mut [Sums]);

/// A micro-kernel that this CPU can run, with the integers that it takes.
#[derive(Clone, Copy, Debug)]
pub struct Int8Kernel {
    run: Multiply,
    quantize: Quantize,
    pub(super) inputs: Limits,
    pub(super) weights: Limits,
}

impl Int8Kernel {
    /// Lists them, fastest first.
    #[cfg(target_arch = "x86_64")]
    pub fn available() -> impl Iterator<Item = Self> {
        use super::quantize::x86 as quantize;
        use crate::kernels::cpu::dispatch::{INSTRUCTION_SET, InstructionSet};

        let limits = |entry, offset, pair_and_group| Limits {
            entry,
            offset,
            pair_and_group,
        };
        let with_vnni = |run, quantize| Self {
            run,
            quantize,
            inputs: limits(127.0, 128.0, None),
            weights: limits(127.0, 0.0, None),
        };
        // Two products must not saturate: 180 × 182 < 2¹⁵. A run's sum must fit 16 bits, which it does by the
        // Cauchy–Schwarz inequality: 162 × 202 < 2¹⁵.
        let without_vnni = Self {
            run: x86::avx2,
            quantize: quantize::avx2,
            inputs: limits(90.0, 90.0, Some((180.0, 160.0))),
            weights: limits(127.0, 0.0, Some((181.0, 200.0))),
        };
        let has_avx2 = *INSTRUCTION_SET >= InstructionSet::Avx2;
        let has_avx512 = *INSTRUCTION_SET == InstructionSet::Avx512;
        // The variable that asks for AVX2 means none of its extensions.
        let is_limited = !has_avx512 && is_x86_feature_detected!("avx512bw");
        [
            (
                has_avx512 && is_x86_feature_detected!("avx512vnni"),
                with_vnni(x86::avx512_vnni, quantize::avx512),
            ),
            (
                has_avx2 && !is_limited && is_x86_feature_detected!("avxvnni"),
                with_vnni(x86::avx_vnni, quantize::avx2),
            ),
            (has_avx2, without_vnni),
        ]
        .into_iter()
        .filter_map(|(is_usable, kernel)| is_usable.then_some(kernel))
    }

    /// Other architectures have none, and predict in float32.
    #[cfg(not(target_arch = "x86_64"))]
    pub fn available() -> impl Iterator<Item = Self> {
        std::iter::empty()
    }

    /// See [`Quantize`].
    #[inline(always)]
    pub(super) fn quantize(
        self,
        values: &[f32],
        factors: &[f32],
        limits: Limits,
        blocks: &mut Vec<Block>,
        bytes: &mut [u8],
    ) -> f32 {
        // SAFETY: only `available` makes a kernel.
        unsafe { (self.quantize)(values, factors, limits, blocks, bytes) }
    }

    /// Multiplies the first `rows` of `inputs` by a tile's `lines`. Both `inputs` and `sums` must have
    /// [`MAX_TILE_ROWS`] more rows, which may hold anything.
    #[inline(always)]
    pub(super) fn multiply(
        self,
        inputs: &[u8],
        rows: usize,
        lines: &[Line],
        starts: &[Line],
        sums: &mut [Sums],
    ) {
        let (words, room) = (lines.len() / PANELS, rows + MAX_TILE_ROWS);
        assert!(inputs.len() >= room * words * 4 && sums.len() >= room && words % BLOCK_WORDS == 0);
        // SAFETY: only `available` makes a kernel, and the assertion bounds what it reads and writes.
        unsafe { (self.run)(inputs, rows, lines, starts, sums) }
    }

    /// What the inputs' offset adds to each sum, negated: a line for each panel, or for each run of 16-bit sums.
    #[inline(always)]
    pub(super) fn starts(self, lines: &[Line]) -> Vec<Line> {
        let offset = self.inputs.offset as i32;
        let pair = |word: i32, first: u32| {
            i32::from((word >> first) as i8) + i32::from((word >> (first + 8)) as i8)
        };
        let start = |lines: &[Line], stride: usize| {
            let mut halves = [[0; PANEL_COLUMNS]; 2];
            for line in lines.iter().step_by(stride) {
                for (column, &word) in line.0.iter().enumerate() {
                    halves[0][column] -= offset * pair(word, 0);
                    halves[1][column] -= offset * pair(word, 16);
                }
            }
            Line(std::array::from_fn(|column| match stride {
                1 => halves[0][column] + halves[1][column],
                _ => halves[0][column] & 0xffff | halves[1][column] << 16,
            }))
        };
        if self.inputs.pair_and_group.is_none() {
            return Vec::from_iter(
                lines
                    .chunks(lines.len() / PANELS)
                    .map(|panel| start(panel, 1)),
            );
        }
        let runs = lines
            .chunks(BLOCK_WORDS)
            .flat_map(|block| (0..RUNS).map(|run| &block[run..]));
        runs.map(|run| start(run, RUNS)).collect()
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::*;

    /// Views a line, or a row of sums, as vectors.
    #[inline(always)]
    fn vector<V, T>(aligned: *const T, index: usize) -> *mut V {
        aligned.cast::<V>().wrapping_add(index).cast_mut()
    }

    /// Defines a kernel that sums six rows by `$panels` panels of `$in_line` vectors in the registers.
    macro_rules! with_vnni {
        ($name:ident: $features:literal, $panels:literal by $in_line:literal $vector:ty, $splat:ident, $add_products:ident) => {
            #[target_feature(enable = $features)]
            pub unsafe fn $name(
                inputs: &[u8],
                rows: usize,
                lines: &[Line],
                starts: &[Line],
                out: &mut [Sums],
            ) {
                const VECTORS: usize = $panels * $in_line;
                let (words, inputs) = (lines.len() / PANELS, inputs.as_ptr().cast::<i32>());
                for panel in (0..PANELS).step_by($panels) {
                    let (lines, starts) = (
                        lines[panel * words..].as_ptr(),
                        starts[panel..][..$panels].as_ptr(),
                    );
                    for first in (0..rows).step_by(MAX_TILE_ROWS) {
                        // SAFETY: the caller vouches for the rows, and lines and sums are aligned.
                        unsafe {
                            let mut sums = [[$splat(0); VECTORS]; MAX_TILE_ROWS];
                            for sums in &mut sums {
                                for (at, sum) in sums.iter_mut().enumerate() {
                                    *sum = *vector::<$vector, _>(starts, at);
                                }
                            }
                            for word in 0..words {
                                let mut right = [$splat(0); VECTORS];
                                for (at, right) in right.iter_mut().enumerate() {
                                    *right = *vector(
                                        lines.add(at / $in_line * words + word),
                                        at & ($in_line - 1),
                                    );
                                }
                                for (row, sums) in sums.iter_mut().enumerate() {
                                    let left = $splat(
                                        inputs.add((first + row) * words + word).read_unaligned(),
                                    );
                                    for (sum, right) in sums.iter_mut().zip(right) {
                                        *sum = $add_products(*sum, left, right);
                                    }
                                }
                            }
                            for (row, sums) in sums.into_iter().enumerate() {
                                *vector(out.as_mut_ptr().add(first + row), panel / $panels) = sums;
                            }
                        }
                    }
                }
            }
        };
    }

    with_vnni!(avx512_vnni: "avx512f,avx512vnni", 4 by 1 __m512i, _mm512_set1_epi32, _mm512_dpbusd_epi32);
    with_vnni!(avx_vnni: "avx2,avxvnni", 1 by 2 __m256i, _mm256_set1_epi32, _mm256_dpbusd_avx_epi32);

    /// Sums in 16 bits for as long as that is safe, which saves one instruction in three. The sums may wrap on the way.
    #[target_feature(enable = "avx2")]
    pub unsafe fn avx2(
        inputs: &[u8],
        rows: usize,
        lines: &[Line],
        starts: &[Line],
        out: &mut [Sums],
    ) {
        const HEIGHT: usize = 5;
        type Vectors = [__m256i; 2];
        let (words, inputs) = (lines.len() / PANELS, inputs.as_ptr().cast::<i32>());
        let panels = lines
            .chunks(words)
            .zip(starts.chunks(starts.len() / PANELS));
        out.fill(Sums::ZERO);
        for (panel, (lines, starts)) in panels.enumerate() {
            for first in (0..rows).step_by(HEIGHT) {
                for (run, start) in starts.iter().enumerate() {
                    let first_word = run / RUNS * BLOCK_WORDS + run % RUNS;
                    // SAFETY: the caller vouches for the rows, and lines and sums are aligned.
                    unsafe {
                        let mut sums = [*vector::<Vectors, _>(start, 0); HEIGHT];
                        // Unrolled, the compiler would reorder the sums and run out of registers.
                        for step in 0..std::hint::black_box(BLOCK_WORDS / RUNS) {
                            let word = first_word + step * RUNS;
                            let right = *vector::<Vectors, _>(lines.as_ptr().add(word), 0);
                            for (row, sums) in sums.iter_mut().enumerate() {
                                let left = _mm256_set1_epi32(
                                    inputs.add((first + row) * words + word).read_unaligned(),
                                );
                                for (sum, right) in sums.iter_mut().zip(right) {
                                    *sum =
                                        _mm256_add_epi16(*sum, _mm256_maddubs_epi16(left, right));
                                }
                            }
                        }
                        for (row, sums) in sums.into_iter().enumerate() {
                            let totals = &mut *vector::<Vectors, _>(
                                out.as_mut_ptr().add(first + row),
                                panel,
                            );
                            for (total, sum) in totals.iter_mut().zip(sums) {
                                *total = _mm256_add_epi32(
                                    *total,
                                    _mm256_madd_epi16(sum, _mm256_set1_epi16(1)),
                                );
                            }
                        }
                    }
                }
            }
        }
    }
}
