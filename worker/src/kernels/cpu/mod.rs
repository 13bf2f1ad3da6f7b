//! Our own CPU kernels, for what libtorch lacks, does slowly, or does in several passes over memory.
//!
//! Most are plain loops that the compiler vectorises, once for each instruction set. Every sum has a fixed order, so
//! the number of threads changes no result.

#![allow(unsafe_code)]

pub mod attention;
mod dispatch;
mod element;
pub mod gemm;
mod int16;
pub mod int8;
mod microkernel;
mod panels;
mod rows;
pub mod rowwise;
mod simd;
mod small_matrix;
#[cfg(test)]
mod testing;
mod tiling;
