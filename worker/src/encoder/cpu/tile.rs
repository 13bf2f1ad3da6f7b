//! The innermost loop of a matrix product, for each instruction set that we have one for.
//!
//! It works on 32-bit words: one float32, or two bfloat16 that follow each other in the sum.

use tch::Kind;

pub const HEIGHT: usize = 8;
pub const WIDTH: usize = 48;

/// A word for each column of a tile.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Line(pub [f32; WIDTH]);

impl Line {
    pub const ZERO: Self = Self([0.0; WIDTH]);
}

pub type Tile = [Line; HEIGHT];

/// Multiplies rows, whose words lie `step` apart, by a panel. Meanwhile it fetches as many words
/// from `ahead` into the second cache.
///
/// # Safety
/// Each row must have a word for each line of the panel.
pub type Multiply = unsafe fn(
    rows: [*const f32; HEIGHT],
    step: usize,
    ahead: *const f32,
    panel: &[Line],
    &mut Tile,
);

/// Those that this CPU can run, fastest first.
#[cfg(target_arch = "x86_64")]
pub fn for_this_cpu(kind: Kind) -> impl Iterator<Item = Multiply> {
    use std::sync::LazyLock;

    use super::{INSTRUCTIONS, Instructions};
    // libtorch reaches Intel's matrix unit, which is faster than any vectors.
    static HAS_AMX: LazyLock<bool> = LazyLock::new(|| {
        is_x86_feature_detected!("avx512bf16")
            && std::arch::x86_64::__cpuid_count(7, 0).edx >> 22 & 1 == 1
    });
    let has_avx512 = *INSTRUCTIONS == Instructions::Avx512;
    let has_pairs = has_avx512 && is_x86_feature_detected!("avx512bf16") && !*HAS_AMX;
    let all: [(Kind, bool, Multiply); 3] = [
        (Kind::BFloat16, has_pairs, x86::avx512_bfloat16),
        (Kind::Float, has_avx512, x86::avx512),
        (Kind::Float, *INSTRUCTIONS >= Instructions::Avx2, x86::avx2),
    ];
    all.into_iter()
        .filter_map(move |(own, runs, multiply)| (own == kind && runs).then_some(multiply))
}

#[cfg(not(target_arch = "x86_64"))]
pub fn for_this_cpu(_: Kind) -> impl Iterator<Item = Multiply> {
    std::iter::empty()
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::*;

    /// Sums `$height` rows by three vectors at a time, which fills the registers.
    macro_rules! multiply {
        ($name:ident, $features:literal, $vector:ty, $height:literal, $splat:ident, $add_product:expr) => {
            #[target_feature(enable = $features)]
            pub unsafe fn $name(
                rows: [*const f32; HEIGHT],
                step: usize,
                ahead: *const f32,
                panel: &[Line],
                tile: &mut Tile,
            ) {
                type Vectors = [$vector; 3];
                for (rows, tile) in rows
                    .chunks_exact($height)
                    .zip(tile.chunks_exact_mut($height))
                {
                    for part in 0..size_of::<Line>() / size_of::<Vectors>() {
                        let mut sums = [[$splat(0.0); 3]; $height];
                        // SAFETY: a line is aligned and holds this part, and the caller vouches for the rows.
                        unsafe {
                            for (inner, line) in panel.iter().enumerate() {
                                _mm_prefetch::<_MM_HINT_T1>(
                                    ahead.wrapping_add(inner * HEIGHT).cast(),
                                );
                                let right = *line.0.as_ptr().cast::<Vectors>().add(part);
                                for row in 0..$height {
                                    let left = $splat(*rows[row].add(inner * step));
                                    for vector in 0..3 {
                                        let sum = &mut sums[row][vector];
                                        *sum = $add_product(left, right[vector], *sum);
                                    }
                                }
                            }
                            for (line, sums) in tile.iter_mut().zip(sums) {
                                *line.0.as_mut_ptr().cast::<Vectors>().add(part) = sums;
                            }
                        }
                    }
                }
            }
        };
    }

    multiply!(avx2, "avx2,fma", __m256, 4, _mm256_set1_ps, _mm256_fmadd_ps);
    multiply!(
        avx512,
        "avx512f",
        __m512,
        8,
        _mm512_set1_ps,
        _mm512_fmadd_ps
    );
    multiply!(
        avx512_bfloat16,
        "avx512bf16",
        __m512,
        8,
        _mm512_set1_ps,
        add_pairs
    );

    #[inline]
    #[target_feature(enable = "avx512bf16")]
    fn add_pairs(left: __m512, right: __m512, sum: __m512) -> __m512 {
        // SAFETY: both are 512 bits of any value.
        let pairs = |words| unsafe { transmute::<__m512, __m512bh>(words) };
        _mm512_dpbf16_ps(sum, pairs(left), pairs(right))
    }
}
