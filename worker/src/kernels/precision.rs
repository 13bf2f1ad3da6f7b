//! The number types and the kernels that a task computes with.

use std::fmt;

use cctop_common::model::Architecture;
use cctop_common::options::Precision;
use serde::{Deserialize, Serialize};
use tch::{Device, Kind};

use super::cpu::gemm::Gemm;
use super::cpu::int8::Int8Kernel;

/// How a model computes: on which device, in which number types, and by which kernels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PrecisionPolicy {
    pub device: Device,
    /// The type of matrix products and of the activations between them.
    pub matmul_kind: Kind,
    /// The type of the embeddings, LayerNorm and the residual stream. A GPU is bound by memory there. A CPU is not, and
    /// its LayerNorm sums gradients in the input's own type.
    pub residual_kind: Kind,
    /// Whether our own CPU kernels stand in for libtorch's operators.
    pub custom_kernels: bool,
    /// The integers to which those kernels quantise the float32 operands of matrix products. Int8 cannot train.
    pub quantized_kind: Option<Kind>,
    /// The kernels that a GPU may use, or `None` on a CPU.
    pub gpu: Option<GpuKernels>,
}

/// The features of a GPU that are to be used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuKernels {
    /// Whether small micro-batches are replayed as CUDA graphs.
    pub graphs: bool,
    pub attention: AttentionKernels,
    /// Whether 16-bit numbers are used.
    #[serde(rename = "narrow")]
    pub half_precision: bool,
    /// Ampere brought both bfloat16 and flash attention.
    pub is_ampere_or_later: bool,
}

/// The choice of a GPU's attention kernel. One that cannot take a batch leaves it to the memory-efficient kernel.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum AttentionKernels {
    /// Flash attention from this mean length of a batch's texts, and the memory-efficient kernel below it.
    FlashFrom(usize),
    /// Only the memory-efficient kernel, and only on padded texts.
    Padded,
}

impl PrecisionPolicy {
    pub fn on_cpu(precision: Precision) -> Self {
        #[cfg(target_arch = "x86_64")]
        let has_bfloat16 = is_x86_feature_detected!("avx512bf16");
        #[cfg(not(target_arch = "x86_64"))]
        let has_bfloat16 = false;
        let (wants_bfloat16, wants_int16) = match precision {
            Precision::Fast | Precision::Int8 => {
                (has_bfloat16, !has_bfloat16 && Gemm::is_fastest_in_int16())
            }
            Precision::Bfloat16 => (true, false),
            Precision::Int16 => (false, true),
            Precision::Auto | Precision::Float32 | Precision::Float16 => (false, false),
        };
        Self {
            device: Device::Cpu,
            matmul_kind: if wants_bfloat16 {
                Kind::BFloat16
            } else {
                Kind::Float
            },
            residual_kind: Kind::Float,
            custom_kernels: true,
            quantized_kind: (wants_int16 && Gemm::available(Kind::Int16).count() > 0)
                .then_some(Kind::Int16),
            gpu: None,
        }
    }

    /// As [`on_cpu`](Self::on_cpu), for a model that is not being trained.
    pub fn predicting_on_cpu(precision: Precision) -> Self {
        let wants_int8 = matches!(
            precision,
            Precision::Fast | Precision::Auto | Precision::Int8
        );
        match wants_int8 && Int8Kernel::available().count() > 0 {
            true => Self {
                quantized_kind: Some(Kind::Int8),
                ..Self::on_cpu(Precision::Float32)
            },
            false => Self::on_cpu(precision),
        }
    }

    pub fn on_gpu(device: Device, kernels: GpuKernels, precision: Precision) -> Self {
        let kind = match precision {
            Precision::Float32 | Precision::Int16 => Kind::Float,
            _ if !kernels.half_precision => Kind::Float,
            _ if !kernels.is_ampere_or_later => Kind::Half,
            Precision::Float16 => Kind::Half,
            Precision::Fast | Precision::Auto | Precision::Int8 | Precision::Bfloat16 => {
                Kind::BFloat16
            }
        };
        Self {
            device,
            matmul_kind: kind,
            residual_kind: kind,
            custom_kernels: false,
            quantized_kind: None,
            gpu: Some(kernels),
        }
    }

    pub fn with_attention(mut self, attention: AttentionKernels) -> Self {
        self.gpu
            .iter_mut()
            .for_each(|gpu| gpu.attention = attention);
        self
    }

    /// Estimates the memory that the forward pass keeps for the backward pass, for each token.
    pub fn activation_bytes_per_token(self, architecture: &Architecture) -> usize {
        // A layer keeps nine vectors of the hidden size, and one of the intermediate size for each of its matrices.
        let wide = architecture.feed_forward_matrices() * architecture.feed_forward;
        let numbers = architecture.layers * (9 * architecture.width + wide);
        numbers * self.matmul_kind.elt_size_in_bytes()
    }

    pub fn uses_graphs(self) -> bool {
        self.gpu.is_some_and(|kernels| kernels.graphs)
    }

    /// Names the precision that is really used, which need not be the one that was asked for.
    pub fn precision(self) -> Precision {
        match self.matmul_kind {
            _ if self.quantized_kind == Some(Kind::Int8) => Precision::Int8,
            _ if self.quantized_kind.is_some() => Precision::Int16,
            Kind::Float => Precision::Float32,
            Kind::Half => Precision::Float16,
            _ => Precision::Bfloat16,
        }
    }
}

impl fmt::Display for GpuKernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let precision = PrecisionPolicy::on_gpu(Device::Cpu, *self, Precision::Fast).precision();
        let attention = match self.attention {
            AttentionKernels::Padded => "padded attention".into(),
            _ if precision != Precision::Bfloat16 => "memory-efficient attention".into(),
            AttentionKernels::FlashFrom(0) => "flash attention".into(),
            AttentionKernels::FlashFrom(length) => {
                format!("flash attention from {length} tokens a text")
            }
        };
        let no = if self.graphs { "" } else { "no " };
        write!(f, "{precision}, {attention}, {no}CUDA graphs")
    }
}
