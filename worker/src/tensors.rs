//! Tensors to and from safetensors bytes and plain arrays.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use cctop_common::InputError;
use ndarray::{Array2, ArrayView, Dimension};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tch::{Device, Kind, Tensor};

use crate::ffi::operators::upload;

/// Float32 tensors by name.
#[derive(Default)]
pub struct NamedTensors(pub BTreeMap<String, Tensor>);

impl NamedTensors {
    /// The file's floating-point tensors.
    pub fn read(file: &[u8]) -> Result<Self> {
        let mut named = Self::default();
        for (name, view) in SafeTensors::deserialize(file)?.iter() {
            let kind = match view.dtype() {
                Dtype::F32 => Kind::Float,
                Dtype::F16 => Kind::Half,
                Dtype::BF16 => Kind::BFloat16,
                Dtype::F64 => Kind::Double,
                _ => continue,
            };
            let shape: Vec<i64> = view.shape().iter().map(|&side| side as i64).collect();
            let tensor = Tensor::f_from_data_size(view.data(), &shape, kind)?;
            named.0.insert(name.into(), tensor.to_kind(Kind::Float));
        }
        Ok(named)
    }

    pub fn write(&self) -> Result<Vec<u8>> {
        let values: Vec<Vec<f32>> = self.0.values().map(to_vec).collect();
        let views = self.0.iter().zip(&values).map(|((name, tensor), values)| {
            let shape = tensor.size().iter().map(|&side| side as usize).collect();
            Ok((
                name,
                TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(values))?,
            ))
        });
        // transformers refuses a file that does not name its framework.
        let metadata = [("format".into(), "pt".into())].into();
        Ok(safetensors::serialize(
            views.collect::<Result<Vec<_>>>()?,
            Some(metadata),
        )?)
    }

    /// Removes a tensor, whose sides must be `shape`'s wherever that gives one.
    pub fn take(&mut self, name: &str, shape: &[Option<usize>]) -> Result<Tensor> {
        let tensor = self
            .0
            .remove(name)
            .with_context(|| format!("there is no tensor `{name}`"))?;
        let size = tensor.size();
        let fits = |(wanted, &side): (&Option<usize>, &i64)| {
            wanted.is_none_or(|wanted| wanted as i64 == side)
        };
        if size.len() != shape.len() || !shape.iter().zip(&size).all(fits) {
            bail!("the tensor `{name}` has the unexpected shape {size:?}");
        }
        Ok(tensor)
    }
}

impl<S: Into<String>> FromIterator<(S, Tensor)> for NamedTensors {
    fn from_iter<I: IntoIterator<Item = (S, Tensor)>>(tensors: I) -> Self {
        Self(
            tensors
                .into_iter()
                .map(|(name, tensor)| (name.into(), tensor))
                .collect(),
        )
    }
}

pub fn to_vec(tensor: &Tensor) -> Vec<f32> {
    let flat = tensor
        .to_device(Device::Cpu)
        .to_kind(Kind::Float)
        .reshape(-1);
    Vec::try_from(flat).expect("a flat float32 tensor is a vector")
}

pub fn to_array(matrix: &Tensor) -> Array2<f32> {
    let (rows, columns) = matrix.size2().expect("a matrix has two sides");
    Array2::from_shape_vec((rows as usize, columns as usize), to_vec(matrix))
        .expect("the sides match the values")
}

pub fn from_array<D: Dimension>(array: ArrayView<f32, D>) -> Tensor {
    let shape: Vec<i64> = array.shape().iter().map(|&side| side as i64).collect();
    Tensor::from_slice(
        array
            .as_standard_layout()
            .as_slice()
            .expect("the layout is standard"),
    )
    .view(&shape[..])
}

pub fn indices(values: impl IntoIterator<Item = usize>, device: Device) -> Tensor {
    let values: Vec<i64> = values.into_iter().map(|value| value as i64).collect();
    upload(Tensor::from_slice(&values), device)
}

/// Each row at length one.
pub fn l2_normalize(rows: &Tensor) -> Tensor {
    rows / rows.norm_scalaropt_dim(2, [1], true).clamp_min(1e-12)
}

pub fn damaged(error: anyhow::Error) -> InputError {
    InputError::new(
        format!("cannot load the encoder or model: {error:#}"),
        "its files are damaged, or do not belong together; get them again",
    )
}
