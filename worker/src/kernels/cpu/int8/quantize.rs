//! Rotates a vector by a block-diagonal Hadamard matrix, and rounds it to bytes.

/// The side of the Hadamard matrix. Vectors are padded with zeros to a multiple of it.
pub const BLOCK: usize = 128;

/// The integers that a micro-kernel can take on one side of its product.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The largest magnitude.
    pub entry: f32,
    /// It is added to each.
    pub offset: f32,
    /// For sums in 16 bits: the largest sum of two neighbours, and the largest norm of the same two in each 16 of a
    /// block. Rounding may add 1 to the first and 2 to the second.
    pub pair_and_group: Option<(f32, f32)>,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Block([f32; BLOCK]);

/// Multiplies values by factors, rotates them in the blocks, and writes them to the bytes. Returns what the integer 1
/// stands for, which is not finite if a value is not.
pub type Quantize = unsafe fn(&[f32], &[f32], Limits, &mut Vec<Block>, &mut [u8]) -> f32;

/// A fixed pattern that looks random. Without it, a vector's mean would all go to one entry.
pub fn sign(index: usize) -> f32 {
    let mixed = (index as u32 + 1).wrapping_mul(0x9e37_79b9);
    match (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b) >> 31 {
        0 => 1.0,
        _ => -1.0,
    }
}

#[cfg(target_arch = "x86_64")]
pub mod x86 {
    use std::arch::x86_64::*;

    use super::*;
    use crate::kernels::cpu::simd::ROUNDER;

    /// Between a vector and the numbers in it.
    #[inline(always)]
    fn cast<A: Copy, B: Copy>(from: A) -> B {
        const { assert!(size_of::<A>() == size_of::<B>()) };
        // SAFETY: this module casts only types that consist of `f32`s.
        unsafe { std::mem::transmute_copy(&from) }
    }

    /// The largest magnitude. It compares bits, so that NaN wins and the loop is vectorised.
    #[inline(always)]
    fn largest(values: &[f32]) -> f32 {
        f32::from_bits(
            values
                .iter()
                .fold(0, |most, value| value.abs().to_bits().max(most)),
        )
    }

    /// 1 in the lower of two lanes that lie `apart`, and -1 in the higher.
    const fn signs<const LANES: usize>(apart: usize) -> [f32; LANES] {
        let (mut signs, mut lane) = ([1.0; LANES], 0);
        while lane < LANES {
            signs[lane] = if lane & apart == 0 { 1.0 } else { -1.0 };
            lane += 1;
        }
        signs
    }

    /// The compiler does not vectorise the transform by itself. Each swap exchanges the lanes that lie so far apart.
    macro_rules! quantize {
        ($name:ident: $features:literal, $lanes:literal in $vector:ty, $add:ident, $sub:ident, $mul:ident, $fma:ident, $max:ident,
         $($apart:literal => $swap:expr),+) => {
            #[target_feature(enable = $features)]
            pub fn $name(values: &[f32], factors: &[f32], limits: Limits, blocks: &mut Vec<Block>, bytes: &mut [u8]) -> f32 {
                const VECTORS: usize = BLOCK / $lanes;
                let load = |block: &[f32; BLOCK], at: usize| -> $vector { cast(block.as_chunks::<$lanes>().0[at]) };
                // The fast Walsh–Hadamard transform: first within each vector, and then across them.
                let rotate = |values: &[f32; BLOCK], factors: &[f32; BLOCK], block: &mut Block| {
                    let mut vectors: [$vector; VECTORS] = cast([0f32; BLOCK]);
                    for (at, vector) in vectors.iter_mut().enumerate() {
                        *vector = $mul(load(values, at), load(factors, at));
                        $(*vector = $fma(*vector, cast(const { signs::<$lanes>($apart) }), $swap(*vector));)+
                    }
                    for apart in [1, 2, 4, 8] {
                        for at in 0..VECTORS {
                            if apart < VECTORS && at & apart == 0 {
                                let (low, high) = (vectors[at], vectors[at + apart]);
                                (vectors[at], vectors[at + apart]) = ($add(low, high), $sub(low, high));
                            }
                        }
                    }
                    block.0 = cast(vectors);
                };
                blocks.resize(bytes.len() / BLOCK, Block([0.0; BLOCK]));
                let ((values, last_values), (factors, last_factors)) = (values.as_chunks(), factors.as_chunks());
                let last = (!last_values.is_empty()).then(|| [last_values, last_factors].map(padded));
                for (at, block) in blocks.iter_mut().enumerate() {
                    let (values, factors) = match &last {
                        Some([last_values, last_factors]) if at == values.len() => (last_values, last_factors),
                        _ => (&values[at], &factors[at]),
                    };
                    rotate(values, factors, block);
                }

                // SAFETY: a block is nothing but its numbers.
                let all: &[f32] = unsafe { std::slice::from_raw_parts(blocks.as_ptr().cast(), blocks.len() * BLOCK) };
                let mut scale = largest(all) / limits.entry + f32::MIN_POSITIVE;
                if let Some((pair, group)) = limits.pair_and_group {
                    let with_neighbour = |vector: $vector| $add(vector, [$($swap(vector)),+][0]);
                    let zeros: $vector = cast([0f32; $lanes]);
                    let (mut pairs, mut groups) = (zeros, zeros);
                    for block in blocks.iter() {
                        let mut squares = [zeros; 16 / $lanes];
                        for at in 0..VECTORS {
                            let (vector, squares) = (load(&block.0, at), &mut squares[at * $lanes % 16 / $lanes]);
                            let sums = with_neighbour(vector);
                            (pairs, *squares) = ($max(pairs, $mul(sums, sums)), $fma(vector, vector, *squares));
                        }
                        groups = squares.into_iter().fold(groups, |most, squares| $max(most, with_neighbour(squares)));
                    }
                    let root = |squares: $vector| largest(&cast::<_, [f32; $lanes]>(squares)).sqrt();
                    scale = largest(&[scale, root(pairs) / pair, root(groups) / group]);
                }
                let (inverse, shift) = (scale.recip(), ROUNDER + limits.offset);
                for (byte, value) in bytes.iter_mut().zip(all) {
                    *byte = value.mul_add(inverse, shift).to_bits() as u8;
                }
                scale
            }
        };
    }

    fn padded(values: &[f32]) -> [f32; BLOCK] {
        std::array::from_fn(|at| values.get(at).copied().unwrap_or(0.0))
    }

    quantize!(
        avx512: "avx512f,avx512bw,avx512vl", 16 in __m512, _mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps, _mm512_fmadd_ps, _mm512_max_ps,
        1 => _mm512_permute_ps::<0b10_11_00_01>,
        2 => _mm512_permute_ps::<0b01_00_11_10>,
        4 => |vector| _mm512_shuffle_f32x4::<0b10_11_00_01>(vector, vector),
        8 => |vector| _mm512_shuffle_f32x4::<0b01_00_11_10>(vector, vector)
    );
    quantize!(
        avx2: "avx2,fma", 8 in __m256, _mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps, _mm256_fmadd_ps, _mm256_max_ps,
        1 => _mm256_permute_ps::<0b10_11_00_01>,
        2 => _mm256_permute_ps::<0b01_00_11_10>,
        4 => |vector| _mm256_permute2f128_ps::<1>(vector, vector)
    );
}
