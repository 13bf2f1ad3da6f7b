//! Packed self-attention, by whichever kernel suits the device, the number type and the batch.

use tch::{Device, Kind, Tensor};

use super::cpu::attention::CpuAttention;
use crate::batch::PackedBatch;
use crate::ffi::attention::{AttentionOptions, efficient, flash};
use crate::kernels::precision::{AttentionKernels, PrecisionPolicy};

/// A GPU's kernels load this many numbers at once, from heads and from the rows of a bias.
const ALIGNMENT: i64 = 8;
/// Flash attention takes wider heads only on some GPUs.
const MAX_FLASH_HEAD_DIM: i64 = 128;

/// The result of self-attention's forward pass, with what its backward pass needs.
pub struct Attention {
    /// The output, as [tokens, hidden size].
    pub context: Tensor,
    /// The queries, keys and values, as [tokens, 3 × hidden size].
    qkv: Tensor,
    heads: usize,
    dropout: f64,
    bias: Option<Tensor>,
    saved: Saved,
}

/// Each distance from a key to a query in a batch, from the lowest. A relative bias has a float32 for each head
/// and distance, which is added to the scores.
pub fn distances(batch: &PackedBatch) -> Tensor {
    let longest = aligned(batch.max_seqlen as i64);
    Tensor::arange_start(
        1 - longest,
        longest,
        (Kind::Int64, batch.input_ids.device()),
    )
}

/// What a kernel keeps for its backward pass.
enum Saved {
    Cpu {
        dropout_seed: u64,
    },
    /// The tensors are the log-sum-exp of each softmax, and the seed and offset of the dropout.
    Gpu(Kernel, [Tensor; 3]),
}

/// One of libtorch's attention kernels for a GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kernel {
    Flash,
    Efficient,
    /// The memory-efficient kernel on padded texts. Given offsets and dropout, its two passes would drop
    /// different weights.
    Padded,
}

impl Attention {
    pub fn forward(
        qkv: Tensor,
        batch: &PackedBatch,
        heads: usize,
        dropout: f64,
        bias: Option<&Tensor>,
        policy: PrecisionPolicy,
    ) -> Self {
        let kernel = Kernel::select(&qkv, batch, heads, dropout, policy);
        // Only padded texts can take a bias.
        let (context, saved) = match kernel.map(|kernel| bias.map_or(kernel, |_| Kernel::Padded)) {
            Some(kernel) => {
                let layout = Layout::new(kernel, &qkv, batch, heads, dropout, bias);
                let [context, saved @ ..] = layout.forward(&qkv);
                (context, Saved::Gpu(kernel, saved))
            }
            None => {
                let draw = || Tensor::randint(i64::MAX, [1], (Kind::Int64, Device::Cpu));
                let dropout_seed = match dropout > 0.0 {
                    true => draw().int64_value(&[0]) as u64,
                    false => 0,
                };
                let shape = cpu_attention(batch, heads, dropout, dropout_seed, bias);
                (shape.forward(&qkv), Saved::Cpu { dropout_seed })
            }
        };
        Self {
            context,
            qkv,
            heads,
            dropout,
            bias: bias.map(Tensor::shallow_clone),
            saved,
        }
    }

    /// Returns the gradient of the queries, keys and values, given that of the context. Adds the bias's to `grad_bias`.
    pub fn backward(
        &self,
        batch: &PackedBatch,
        grad_context: &Tensor,
        grad_bias: Option<&mut Tensor>,
    ) -> Tensor {
        let (input, heads, dropout) = (&self.qkv, self.heads, self.dropout);
        let (bias, of_bias) = (self.bias.as_ref(), grad_bias.is_some());
        let (grad, added) = match self.saved {
            Saved::Gpu(kernel, ref saved) => Layout::new(
                kernel, input, batch, heads, dropout, bias,
            )
            .backward(input, &self.context, grad_context, saved, of_bias),
            Saved::Cpu { dropout_seed } => cpu_attention(batch, heads, dropout, dropout_seed, bias)
                .backward(input, grad_context, of_bias),
        };
        if let Some((sum, added)) = grad_bias.zip(added) {
            *sum += added;
        }
        grad
    }
}

fn cpu_attention<'a>(
    batch: &'a PackedBatch,
    heads: usize,
    dropout: f64,
    dropout_seed: u64,
    bias: Option<&'a Tensor>,
) -> CpuAttention<'a> {
    CpuAttention {
        cu_seqlens: &batch.cu_seqlens,
        heads,
        dropout,
        dropout_seed,
        bias,
    }
}

/// For each query and each key of a padded text, the place of their distance in a relative bias.
fn distance_places(length: i64, device: Device) -> Tensor {
    let positions = Tensor::arange(length, (Kind::Int64, device));
    (positions.unsqueeze(1) - &positions + (length - 1)).view(-1)
}

fn head_dim(qkv: &Tensor, heads: usize) -> i64 {
    qkv.size()[1] / (3 * heads as i64)
}

fn aligned(count: i64) -> i64 {
    (count + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT
}

impl Kernel {
    /// Picks the kernel for a batch, or `None` on a CPU.
    fn select(
        qkv: &Tensor,
        batch: &PackedBatch,
        heads: usize,
        dropout: f64,
        policy: PrecisionPolicy,
    ) -> Option<Self> {
        let kernels = policy.gpu?;
        let AttentionKernels::FlashFrom(length) = kernels.attention else {
            return Some(Self::Padded);
        };
        let has_flash = kernels.is_ampere_or_later
            && policy.matmul_kind != Kind::Float
            && head_dim(qkv, heads) <= MAX_FLASH_HEAD_DIM;
        let is_long = batch.tokens() / batch.texts() >= length.min(batch.max_seqlen + 1) as i64;
        Some(match (has_flash, dropout > 0.0) {
            (true, has_dropout) if has_dropout || is_long => Self::Flash,
            (_, true) => Self::Padded,
            (_, false) => Self::Efficient,
        })
    }
}

/// How a batch's rows are laid out for one of the GPU's kernels.
struct Layout<'a> {
    kernel: Kernel,
    batch: &'a PackedBatch,
    heads: i64,
    head_dim: i64,
    options: AttentionOptions,
    /// For padded texts, this is each token's row in the padded tensor, and the bias that masks the other rows.
    padding: Option<(Tensor, Tensor)>,
}

impl<'a> Layout<'a> {
    fn new(
        kernel: Kernel,
        input: &Tensor,
        batch: &'a PackedBatch,
        heads: usize,
        dropout: f64,
        relative_bias: Option<&Tensor>,
    ) -> Self {
        let (head_dim, heads) = (head_dim(input, heads), heads as i64);
        let max_seqlen = aligned(batch.max_seqlen as i64);
        let padding = (kernel == Kernel::Padded).then(|| {
            let count = |end| Tensor::arange(end, (Kind::Int64, input.device()));
            let positions =
                count(batch.tokens()) - batch.first_tokens().index_select(0, &batch.segment_ids);
            let mut bias =
                Tensor::zeros([batch.texts(), max_seqlen], (input.kind(), input.device()))
                    .masked_fill_(
                        &count(max_seqlen).ge_tensor(&batch.lengths()),
                        f64::NEG_INFINITY,
                    )
                    .view([-1, 1, 1, max_seqlen]);
            if let Some(relative) = relative_bias {
                let spread = relative.index_select(1, &distance_places(max_seqlen, input.device()));
                // The sum is larger than either, so it cannot be taken in place.
                bias = spread
                    .to_kind(input.kind())
                    .view([1, heads, max_seqlen, max_seqlen])
                    + bias;
            }
            let bias = bias.expand([-1, heads, max_seqlen, -1], false);
            (positions + &batch.segment_ids * max_seqlen, bias)
        });
        Self {
            kernel,
            batch,
            heads,
            head_dim,
            options: AttentionOptions {
                max_seqlen,
                dropout,
                scale: (head_dim as f64).sqrt().recip(),
            },
            padding,
        }
    }

    /// Returns the context, and the three tensors that the backward pass needs.
    fn forward(&self, qkv: &Tensor) -> [Tensor; 4] {
        let parts = self.parts(qkv);
        let [context, logsumexp, seed, offset] = match self.kernel {
            Kernel::Flash => flash(&parts, &self.batch.device_cu_seqlens, self.options),
            _ => efficient(&parts, self.bias(), self.cu_seqlens(), self.options),
        };
        [self.packed(&context.unsqueeze(-3)), logsumexp, seed, offset]
    }

    fn backward(
        &self,
        qkv: &Tensor,
        context: &Tensor,
        grad_context: &Tensor,
        [logsumexp, seed, offset]: &[Tensor; 3],
        of_bias: bool,
    ) -> (Tensor, Option<Tensor>) {
        let [query, key, value] = &self.parts(qkv);
        let ([context], [grad]) = (&self.parts(context), &self.parts(grad_context));
        let AttentionOptions {
            max_seqlen,
            dropout,
            scale,
        } = self.options;
        let mut grad_bias = None;
        let stacked = if self.kernel == Kernel::Flash {
            let cu_seqlens = &self.batch.device_cu_seqlens;
            let (grad_query, grad_key, grad_value) = Tensor::internal_flash_attention_backward(
                grad, query, key, value, context, logsumexp, cu_seqlens, cu_seqlens, max_seqlen,
                max_seqlen, dropout, false, seed, offset, scale, None, None,
            );
            Tensor::stack(&[grad_query, grad_key, grad_value], 1)
        } else {
            let (bias, cu_seqlens) = (self.bias(), self.cu_seqlens());
            let (grad_query, _, _, grad_scores) = Tensor::internal_efficient_attention_backward(
                grad, query, key, value, bias, context, cu_seqlens, cu_seqlens, max_seqlen,
                max_seqlen, logsumexp, dropout, seed, offset, 0, of_bias, scale, None, None, true,
            );
            grad_bias = of_bias.then(|| {
                // The kernel may leave anything where a key is masked.
                let is_masked = bias.expect("only padded texts have a bias").isinf();
                let sums =
                    grad_scores
                        .masked_fill(&is_masked, 0)
                        .sum_dim_intlist(0, false, Kind::Float);
                let places = distance_places(max_seqlen, qkv.device());
                Tensor::zeros(
                    [self.heads, 2 * max_seqlen - 1],
                    (Kind::Float, qkv.device()),
                )
                .index_add_(1, &places, &sums.flatten(1, 2))
            });
            // The last argument makes the three gradients views of one stacked tensor.
            let (mut sizes, mut strides) = (grad_query.size(), grad_query.stride());
            sizes.insert(2, 3);
            strides.insert(2, sizes[3] * sizes[4]);
            grad_query.as_strided(sizes, strides, None)
        };
        (self.packed(&stacked), grad_bias)
    }

    fn bias(&self) -> Option<&Tensor> {
        self.padding.as_ref().map(|(_, bias)| bias)
    }

    fn cu_seqlens(&self) -> Option<&Tensor> {
        self.padding
            .is_none()
            .then_some(&self.batch.device_cu_seqlens)
    }

    /// Splits [tokens, N × hidden size] into N views of one tensor, each ending in [heads, aligned head size].
    fn parts<const N: usize>(&self, rows: &Tensor) -> [Tensor; N] {
        let mut rows = rows.unflatten(1, [N as i64, self.heads, self.head_dim]);
        if self.head_dim % ALIGNMENT != 0 {
            rows = rows.constant_pad_nd([0, aligned(self.head_dim) - self.head_dim]);
        }
        if let Some((padded_rows, _)) = &self.padding {
            let mut shape = rows.size();
            shape[0] = self.batch.texts() * self.options.max_seqlen;
            rows = (Tensor::zeros(shape, (rows.kind(), rows.device())).index_copy_(
                0,
                padded_rows,
                &rows,
            ))
            .unflatten(0, [-1, self.options.max_seqlen]);
        } else if self.kernel == Kernel::Efficient {
            rows = rows.unsqueeze(0);
        }
        std::array::from_fn(|part| rows.select(-3, part as i64))
    }

    /// Undoes [`Self::parts`], given the tensor that the parts are views of.
    fn packed(&self, stacked: &Tensor) -> Tensor {
        let mut rows = stacked.flatten(0, -4);
        if let Some((padded_rows, _)) = &self.padding {
            rows = rows.index_select(0, padded_rows);
        }
        rows.narrow(3, 0, self.head_dim).flatten(1, 3)
    }
}
