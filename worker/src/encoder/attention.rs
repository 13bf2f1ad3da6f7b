//! Packed self-attention: the one call that differs between a GPU and a CPU.

use tch::{Device, Kind, Tensor};

use super::Packed;
use super::cpu::attention::Shape;
use crate::bridge::cuda::flash_attention;

pub struct Attention {
    /// [tokens, width]
    pub mixed: Tensor,
    /// [tokens, 3 × width]
    query_key_value: Tensor,
    heads: usize,
    dropout: f64,
    kernel: Kernel,
}

enum Kernel {
    Flash {
        log_sums: Tensor,
        random_state: Tensor,
        unused: Tensor,
    },
    /// Also serves float32 on a GPU, which flash attention does not take.
    Cpu { dropout_seed: u64 },
}

impl Attention {
    pub fn forward(query_key_value: Tensor, batch: &Packed, heads: usize, dropout: f64) -> Self {
        let (mixed, kernel) = if query_key_value.device().is_cuda()
            && query_key_value.kind() != Kind::Float
        {
            let [mixed, log_sums, random_state, unused] = flash_attention(
                &by_head(&query_key_value, heads),
                &batch.device_starts,
                batch.longest as i64,
                dropout,
            );
            (
                mixed.flatten(1, 2),
                Kernel::Flash {
                    log_sums,
                    random_state,
                    unused,
                },
            )
        } else {
            let draw = || {
                Tensor::randint(i64::MAX, [1], (Kind::Int64, Device::Cpu)).int64_value(&[0]) as u64
            };
            let dropout_seed = if dropout > 0.0 { draw() } else { 0 };
            let shape = Shape {
                starts: &batch.starts,
                heads,
                dropout,
                dropout_seed,
            };
            (
                like(&shape.forward(&on_host(&query_key_value)), &query_key_value),
                Kernel::Cpu { dropout_seed },
            )
        };
        Self {
            mixed,
            query_key_value,
            heads,
            dropout,
            kernel,
        }
    }

    /// The gradient of the queries, keys and values, given that of `mixed`.
    pub fn backward(&self, batch: &Packed, gradient: &Tensor) -> Tensor {
        match &self.kernel {
            Kernel::Flash {
                log_sums,
                random_state,
                unused,
            } => {
                let [query, key, value] = by_head(&self.query_key_value, self.heads);
                let (starts, longest) = (&batch.device_starts, batch.longest as i64);
                let (gradient, mixed) = (
                    gradient.view(&query.size()[..]),
                    self.mixed.view(&query.size()[..]),
                );
                let (of_query, of_key, of_value) = Tensor::internal_flash_attention_backward(
                    &gradient,
                    &query,
                    &key,
                    &value,
                    &mixed,
                    log_sums,
                    starts,
                    starts,
                    longest,
                    longest,
                    self.dropout,
                    false,
                    random_state,
                    unused,
                    None,
                    None,
                    None,
                );
                Tensor::stack(&[of_query, of_key, of_value], 1).flatten(1, 3)
            }
            &Kernel::Cpu { dropout_seed } => {
                let shape = Shape {
                    starts: &batch.starts,
                    heads: self.heads,
                    dropout: self.dropout,
                    dropout_seed,
                };
                like(
                    &shape.backward(&on_host(&self.query_key_value), &on_host(gradient)),
                    gradient,
                )
            }
        }
    }
}

/// Three views of [tokens, heads, head width].
fn by_head(query_key_value: &Tensor, heads: usize) -> [Tensor; 3] {
    let parts = query_key_value.unflatten(1, [3, heads as i64, -1]);
    [0, 1, 2].map(|part| parts.select(1, part))
}

fn on_host(tensor: &Tensor) -> Tensor {
    tensor.to_device(Device::Cpu).contiguous()
}

fn like(tensor: &Tensor, other: &Tensor) -> Tensor {
    tensor.to_device(other.device())
}
