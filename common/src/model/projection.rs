//! A Dense module of sentence-transformers.

use serde::{Deserialize, Serialize};

use crate::Digest;

/// A Dense module that an encoder was published with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Projection {
    pub config: DenseConfig,
    pub weights: Digest,
    /// Whether a Normalize module comes before it.
    pub normalizes_input: bool,
}

/// The module's `config.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DenseConfig {
    pub in_features: usize,
    pub out_features: usize,
    #[serde(default = "yes")]
    pub bias: bool,
    #[serde(default)]
    pub activation_function: Activation,
    /// Older releases of sentence-transformers refuse this key.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub use_residual: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Activation {
    #[serde(rename = "torch.nn.modules.linear.Identity")]
    Identity,
    #[default]
    #[serde(rename = "torch.nn.modules.activation.Tanh")]
    Tanh,
    #[serde(rename = "torch.nn.modules.activation.ReLU")]
    Relu,
    #[serde(rename = "torch.nn.modules.activation.GELU")]
    Gelu,
    #[serde(rename = "torch.nn.modules.activation.SiLU")]
    Silu,
    #[serde(rename = "torch.nn.modules.activation.Sigmoid")]
    Sigmoid,
}

impl DenseConfig {
    /// That of the linear map which a frozen model learns.
    pub fn linear_map(width: usize) -> Self {
        Self {
            in_features: width,
            out_features: width,
            bias: true,
            activation_function: Activation::Identity,
            use_residual: false,
        }
    }
}

fn yes() -> bool {
    true
}
