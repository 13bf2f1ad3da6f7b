//! The operators between the matrix products, each in one pass over memory: LayerNorm, GELU and sums of columns.

use tch::Tensor;

use super::dispatch::{CHUNK_ROWS, parallel_rows};
use super::element::{Float, for_kind};
use super::rows::{Rows, RowsMut, Uninit};
use super::simd::{exp_negative, sum};

/// Allocates a row for each chunk's own sums, which are then added in a fixed order.
fn partial_sums(rows: usize, width: usize) -> Uninit<f32> {
    Uninit::new(rows.div_ceil(CHUNK_ROWS), width)
}

/// Computes LayerNorm of `branch + residual`, and writes it to both: to `branch` rounded to its type. Returns what
/// the backward pass needs: the rows before weight and bias were applied, and their inverse standard deviations.
pub fn add_and_norm(
    branch: &mut Tensor,
    residual: &mut Tensor,
    weight_and_bias: [&Tensor; 2],
    epsilon: f64,
) -> [Tensor; 2] {
    fn run<T: Float>(
        branch: &mut Tensor,
        residual: &mut Tensor,
        affine: [&Tensor; 2],
        epsilon: f32,
    ) -> [Tensor; 2] {
        let [weight, bias] = &affine.map(Rows::<f32>::of);
        let branch = &RowsMut::<T>::of(branch, &[weight.addresses(), bias.addresses()]);
        let others = [weight.addresses(), bias.addresses(), branch.addresses()];
        let residual = &RowsMut::<f32>::of(residual, &others);
        let &RowsMut { count, width, .. } = branch;
        let mut saved = (Uninit::<T>::new(count, width), Uninit::<f32>::new(count, 1));
        let (normalized, rstds) = (&saved.0.rows(), &saved.1.rows());
        parallel_rows(
            count,
            #[inline(always)]
            |_, rows| {
                let (weight, bias) = (&weight.row(0)[..width], &bias.row(0)[..width]);
                for row in rows {
                    // SAFETY: the row belongs to this chunk, and the four tensors do not overlap.
                    let (branch, x, normalized, saved_rstd) = unsafe {
                        let x = &mut residual.row(row)[..width];
                        (branch.row(row), x, normalized.row(row), rstds.row(row))
                    };
                    for (x, branch) in x.iter_mut().zip(&*branch) {
                        *x += branch.to_f32();
                    }
                    let mean = sum(x, x, |x, _| x) / width as f32;
                    let variance = sum(x, x, |x, _| (x - mean) * (x - mean)) / width as f32;
                    let rstd = (variance + epsilon).sqrt().recip();
                    saved_rstd[0].write(rstd);
                    for (x, normalized) in x.iter_mut().zip(normalized) {
                        *x = (*x - mean) * rstd;
                        normalized.write(T::from_f32(*x));
                    }
                    for (((x, branch), weight), bias) in
                        x.iter_mut().zip(branch).zip(weight).zip(bias)
                    {
                        *x = x.mul_add(*weight, *bias);
                        *branch = T::from_f32(*x);
                    }
                }
            },
        );
        // SAFETY: the loop has written every row of both in full.
        unsafe { [saved.0.assume_init(), saved.1.assume_init()] }
    }
    for_kind!(
        branch.kind(),
        run(branch, residual, weight_and_bias, epsilon as f32)
    )
}

/// Takes the gradient `branch + residual` back through [`add_and_norm`], and writes the result to both. Returns the
/// gradients of the weight and the bias.
pub fn add_and_norm_backward(
    branch: &mut Tensor,
    residual: &mut Tensor,
    saved: [&Tensor; 2],
    weight: &Tensor,
) -> [Tensor; 2] {
    fn run<T: Float>(
        branch: &mut Tensor,
        residual: &mut Tensor,
        saved: [&Tensor; 2],
        weight: &Tensor,
    ) -> [Tensor; 2] {
        let (normalized, rstds) = (&Rows::<T>::of(saved[0]), &Rows::<f32>::of(saved[1]));
        let weight = &Rows::<f32>::of(weight);
        let mut others = vec![
            normalized.addresses(),
            rstds.addresses(),
            weight.addresses(),
        ];
        let branch = &RowsMut::<T>::of(branch, &others);
        others.push(branch.addresses());
        let residual = &RowsMut::<f32>::of(residual, &others);
        let &RowsMut { count, width, .. } = branch;
        let mut partial = [(); 2].map(|()| partial_sums(count, width));
        let [grad_weight, grad_bias] = &partial.each_mut().map(Uninit::rows);
        parallel_rows(
            count,
            #[inline(always)]
            |chunk, rows| {
                // SAFETY: these rows belong to this chunk.
                let (grad_weight, grad_bias) =
                    unsafe { (grad_weight.zeroed_row(chunk), grad_bias.zeroed_row(chunk)) };
                let mut x = vec![0.0; width];
                for row in rows {
                    // SAFETY: the row belongs to this chunk, and the two tensors do not overlap.
                    let (branch, grad) =
                        unsafe { (branch.row(row), &mut residual.row(row)[..width]) };
                    for (x, normalized) in x.iter_mut().zip(normalized.row(row)) {
                        *x = normalized.to_f32();
                    }
                    for ((grad, branch), sum) in grad.iter_mut().zip(&*branch).zip(&mut *grad_bias)
                    {
                        *grad += branch.to_f32();
                        *sum += *grad;
                    }
                    for (((grad, x), weight), sum) in grad
                        .iter_mut()
                        .zip(&x)
                        .zip(weight.row(0))
                        .zip(&mut *grad_weight)
                    {
                        *sum = grad.mul_add(*x, *sum);
                        *grad *= weight;
                    }
                    let mean = sum(grad, &x, |grad, _| grad) / width as f32;
                    let along_x = sum(grad, &x, |grad, x| grad * x) / width as f32;
                    let rstd = rstds.row(row)[0];
                    for ((grad, branch), x) in grad.iter_mut().zip(branch).zip(&x) {
                        *grad = x.mul_add(-along_x, *grad - mean) * rstd;
                        *branch = T::from_f32(*grad);
                    }
                }
            },
        );
        // SAFETY: each chunk has filled its row of both.
        partial.map(|sums| unsafe { sums.assume_init() }.sum_dim_intlist(0, false, None))
    }
    for_kind!(branch.kind(), run(branch, residual, saved, weight))
}

/// Returns the standard normal distribution function and density at `x`, by Abramowitz and Stegun's formula 26.2.17,
/// which is right to 7.5e-8.
#[inline(always)]
fn normal(x: f32) -> (f32, f32) {
    let density = exp_negative(-0.5 * x * x) * 0.398_942_3;
    let t = x.abs().mul_add(0.231_641_9, 1.0).recip();
    let mut series = 1.330_274_5_f32;
    for coefficient in [-1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_53] {
        series = series.mul_add(t, coefficient);
    }
    let tail = density * series * t;
    (if x < 0.0 { tail } else { 1.0 - tail }, density)
}

/// The exact GELU, not its tanh approximation.
#[inline(always)]
fn gelu_of(x: f32) -> f32 {
    x * normal(x).0
}

/// Applies GELU in place.
pub fn gelu(x: &mut Tensor) {
    fn run<T: Float>(x: &mut Tensor) {
        let x = &RowsMut::<T>::of(x, &[]);
        parallel_rows(
            x.count,
            #[inline(always)]
            |_, rows| {
                for row in rows {
                    // SAFETY: the row belongs to this chunk.
                    for x in unsafe { x.row(row) } {
                        *x = T::from_f32(gelu_of(x.to_f32()));
                    }
                }
            },
        );
    }
    for_kind!(x.kind(), run(x))
}

/// Applies [`gelu`] to a matrix in place, and returns the derivative at each element.
pub fn gelu_with_derivatives(x: &mut Tensor) -> Tensor {
    fn run<T: Float>(x: &mut Tensor) -> Tensor {
        let x = &RowsMut::<T>::of(x, &[]);
        let mut result = Uninit::<T>::new(x.count, x.width);
        let derivatives = &result.rows();
        parallel_rows(
            x.count,
            #[inline(always)]
            |_, rows| {
                for row in rows {
                    // SAFETY: the row belongs to this chunk.
                    let (x, derivatives) = unsafe { (x.row(row), derivatives.row(row)) };
                    for (x, derivative) in x.iter_mut().zip(derivatives) {
                        let (cdf, density) = normal(x.to_f32());
                        derivative.write(T::from_f32(x.to_f32().mul_add(density, cdf)));
                        *x = T::from_f32(x.to_f32() * cdf);
                    }
                }
            },
        );
        // SAFETY: the loop has written every row in full.
        unsafe { result.assume_init() }
    }
    for_kind!(x.kind(), run(x))
}

/// Sums each column of a matrix, in float32.
pub fn column_sums(matrix: &Tensor) -> Tensor {
    fn run<T: Float>(matrix: &Tensor) -> Tensor {
        let matrix = &Rows::<T>::of(matrix);
        let mut partial = partial_sums(matrix.count, matrix.width);
        let sums = &partial.rows();
        parallel_rows(
            matrix.count,
            #[inline(always)]
            |chunk, rows| {
                // SAFETY: the row belongs to this chunk.
                let sums = unsafe { sums.zeroed_row(chunk) };
                for row in rows {
                    for (sum, value) in sums.iter_mut().zip(matrix.row(row)) {
                        *sum += value.to_f32();
                    }
                }
            },
        );
        // SAFETY: each chunk has filled its row.
        unsafe { partial.assume_init() }.sum_dim_intlist(0, false, None)
    }
    for_kind!(matrix.kind(), run(matrix))
}

#[cfg(test)]
mod tests {
    use tch::{Device, Kind};

    use super::super::testing::noise;
    use super::*;
    use crate::ffi::catch_panic;

    #[test]
    fn gelu_and_its_derivative_are_libtorchs_to_float32_rounding() {
        let x = Tensor::linspace(-30, 30, 60_000, (Kind::Double, Device::Cpu)).view([100, -1]);
        let [mut alone, mut with_derivatives] = [(); 2].map(|()| x.to_kind(Kind::Float));
        gelu(&mut alone);
        let derivatives = gelu_with_derivatives(&mut with_derivatives);
        assert!(alone.equal(&with_derivatives));
        let exact_derivatives = x.gelu_backward(&x.ones_like(), "none");
        for (found, exact) in [(alone, x.gelu("none")), (derivatives, exact_derivatives)] {
            assert!(
                found
                    .to_kind(Kind::Double)
                    .allclose(&exact, 3e-7, 5e-7, false)
            );
        }
    }

    #[test]
    fn operands_may_touch_but_not_overlap() {
        let memory = noise(10, 8);
        // Two rows each for the branch and the residual, and one for the weight.
        let with_first_rows = |[branch, residual, weight]: [i64; 3]| {
            let [mut branch, mut residual] = [branch, residual].map(|at| memory.narrow(0, at, 2));
            let (weight, saved) = (memory.get(weight), [&noise(2, 8), &noise(2, 1)]);
            let (branch, residual) = (&mut branch, &mut residual);
            [
                catch_panic(|| add_and_norm(branch, residual, [&weight; 2], 1e-5)).err(),
                catch_panic(|| add_and_norm_backward(branch, residual, saved, &weight)).err(),
            ]
        };
        assert_eq!(with_first_rows([0, 2, 4]), [None, None]);
        for first_rows in [[0, 0, 9], [0, 1, 9], [1, 0, 9], [0, 2, 1], [0, 2, 3]] {
            for error in with_first_rows(first_rows) {
                assert!(error.unwrap().contains("overlaps"), "{first_rows:?}");
            }
        }
    }
}
