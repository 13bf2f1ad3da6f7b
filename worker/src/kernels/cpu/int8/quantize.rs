//! Rotates a vector by a block-diagonal Hadamard matrix, and rounds it to bytes.

use crate::kernels::cpu::simd::{LANES, Lanes, ROUNDER, lanes};

/// The side of the Hadamard matrix. Vectors are padded with zeros to a multiple of it.
pub const BLOCK: usize = 128;
const VECTORS: usize = BLOCK / LANES;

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

#[derive(Default)]
pub struct Quantizer {
    rotated: Vec<[Lanes; VECTORS]>,
}

/// A fixed pattern that looks random. Without it, a vector's mean would all go to one entry.
pub fn sign(index: usize) -> f32 {
    let mixed = (index as u32 + 1).wrapping_mul(0x9e37_79b9);
    match (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b) >> 31 {
        0 => 1.0,
        _ => -1.0,
    }
}

impl Quantizer {
    /// Multiplies `values` by `factors`, rotates them and writes them to `bytes`. Returns what the integer 1 stands
    /// for, which is not finite if a value is not.
    #[inline(always)]
    pub fn quantize(
        &mut self,
        values: &[f32],
        factors: &[f32],
        limits: Limits,
        bytes: &mut [u8],
    ) -> f32 {
        self.rotated
            .resize(bytes.len() / BLOCK, [[0.0; LANES]; VECTORS]);
        let (values, last_values) = values.as_chunks::<BLOCK>();
        let (factors, last_factors) = factors.as_chunks::<BLOCK>();
        for ((rotated, values), factors) in self.rotated.iter_mut().zip(values).zip(factors) {
            rotate(values, factors, rotated);
        }
        if let Some(rotated) = self.rotated.get_mut(values.len()) {
            rotate(&padded(last_values), &padded(last_factors), rotated);
        }

        let all = self.rotated.as_flattened().as_flattened();
        let mut scale = largest(all.iter().copied()) / limits.entry + f32::MIN_POSITIVE;
        if let Some((pair, group)) = limits.pair_and_group {
            let pairs = all.as_chunks::<2>().0.iter().map(|[a, b]| a + b);
            scale =
                largest([scale, largest(pairs) / pair, self.largest_group() / group].into_iter());
        }
        let (inverse, shift) = (scale.recip(), ROUNDER + limits.offset);
        for (byte, value) in bytes.iter_mut().zip(all) {
            *byte = value.mul_add(inverse, shift).to_bits() as u8;
        }
        scale
    }

    #[inline(always)]
    fn largest_group(&self) -> f32 {
        let mut most = [0.0; LANES];
        for block in &self.rotated {
            let mut squares = [0.0; LANES];
            for vector in block {
                squares = lanes(|lane| vector[lane].mul_add(vector[lane], squares[lane]));
            }
            most = lanes(|lane| (squares[lane] + squares[lane ^ 1]).max(most[lane]));
        }
        largest(most.into_iter()).sqrt()
    }
}

/// The largest magnitude. It compares bits, so that NaN wins and the loop is vectorised.
#[inline(always)]
fn largest(values: impl Iterator<Item = f32>) -> f32 {
    f32::from_bits(values.fold(0, |most, value| value.abs().to_bits().max(most)))
}

fn padded(values: &[f32]) -> [f32; BLOCK] {
    std::array::from_fn(|at| values.get(at).copied().unwrap_or(0.0))
}

/// The fast Walsh–Hadamard transform of `values` times `factors`.
#[inline(always)]
fn rotate(values: &[f32; BLOCK], factors: &[f32; BLOCK], rotated: &mut [Lanes; VECTORS]) {
    let mut vectors = [[0.0; LANES]; VECTORS];
    for (at, vector) in vectors.iter_mut().enumerate() {
        let scaled = lanes(|lane| values[at * LANES + lane] * factors[at * LANES + lane]);
        *vector = within::<8>(within::<4>(within::<2>(within::<1>(scaled))));
    }
    *rotated = across::<4>(across::<2>(across::<1>(vectors)));
}

/// The sums and differences of the lanes that lie `APART`.
#[inline(always)]
fn within<const APART: usize>(vector: Lanes) -> Lanes {
    let signs = lanes(|lane| if lane & APART == 0 { 1.0 } else { -1.0 });
    lanes(|lane| vector[lane].mul_add(signs[lane], vector[lane ^ APART]))
}

/// The sums and differences of the vectors that lie `APART`.
#[inline(always)]
fn across<const APART: usize>(vectors: [Lanes; VECTORS]) -> [Lanes; VECTORS] {
    let mut result = vectors;
    for (at, vector) in result.iter_mut().enumerate() {
        let (own, other) = (vectors[at], vectors[at ^ APART]);
        *vector = match at & APART {
            0 => lanes(|lane| other[lane] + own[lane]),
            _ => lanes(|lane| other[lane] - own[lane]),
        };
    }
    result
}
