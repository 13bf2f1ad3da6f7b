//! The Dense modules that an encoder was published with.

use anyhow::Result;
use bytes::Bytes;
use cctop_common::Digest;
use cctop_common::model::{Activation, EncoderSpec, Projection};
use tch::{Device, Tensor};

use crate::tensors::{NamedTensors, damaged, l2_normalize};

#[derive(Default)]
pub struct Projections(Vec<Loaded>);

struct Loaded {
    spec: Projection,
    weight: Tensor,
    bias: Option<Tensor>,
    /// What fits the input to the output, where a residual connection changes the width.
    shortcut: Option<Tensor>,
}

impl Projections {
    pub fn read(
        encoder: &EncoderSpec,
        device: Device,
        blobs: &dyn Fn(Digest) -> Result<Bytes>,
    ) -> Result<Self> {
        let load = |spec: &Projection| {
            Ok(Loaded::read(spec, &blobs(spec.weights)?, device).map_err(damaged)?)
        };
        encoder
            .projections
            .iter()
            .map(load)
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn apply(&self, pooled: &Tensor) -> Tensor {
        self.0
            .iter()
            .fold(pooled.shallow_clone(), |input, layer| layer.apply(input))
    }
}

impl Loaded {
    fn read(spec: &Projection, file: &[u8], device: Device) -> Result<Self> {
        let (mut named, dense) = (NamedTensors::read(file)?, &spec.config);
        let shape = [Some(dense.out_features), Some(dense.in_features)];
        let mut take = |name, shape| {
            named
                .take(name, shape)
                .map(|tensor| tensor.to_device(device))
        };
        let has_shortcut = dense.use_residual && dense.in_features != dense.out_features;
        Ok(Self {
            spec: spec.clone(),
            weight: take("linear.weight", &shape)?,
            bias: dense
                .bias
                .then(|| take("linear.bias", &shape[..1]))
                .transpose()?,
            shortcut: has_shortcut
                .then(|| take("residual.weight", &shape))
                .transpose()?,
        })
    }

    fn apply(&self, mut input: Tensor) -> Tensor {
        if self.spec.normalizes_input {
            input = l2_normalize(&input);
        }
        let output = input.linear(&self.weight, self.bias.as_ref());
        let output = match self.spec.config.activation_function {
            Activation::Identity => output,
            Activation::Tanh => output.tanh(),
            Activation::Relu => output.relu(),
            Activation::Gelu => output.gelu("none"),
            Activation::Silu => output.silu(),
            Activation::Sigmoid => output.sigmoid(),
        };
        match &self.shortcut {
            Some(shortcut) => output + input.mm(&shortcut.tr()),
            None if self.spec.config.use_residual => output + input,
            None => output,
        }
    }
}
