//! ModernBERT's forward and backward passes over packed tokens.
//!
//! It differs from BERT in that LayerNorm stands before each branch and leaves the residual stream alone, positions
//! rotate the queries and keys (RoPE), most layers attend within a window, GELU is gated, and nothing has a bias.

use cctop_common::model::{Architecture, EncoderSpec, Pooling};
use tch::{Device, Kind, Tensor};

use super::encoder::{BackwardPass, Encoder, TrainableEncoder};
use super::pooling::{pool, unpool};
use crate::batch::PackedBatch;
use crate::kernels::attention::{Attention, distances};
use crate::kernels::operators::{Dropout, Linear};
use crate::kernels::precision::PrecisionPolicy;

/// The bias of a key outside the window. It is finite, since a padded query may have no other key.
const OUT_OF_WINDOW: f64 = -3e4;

/// ModernBERT's weights. A second one, of the same shape, holds their gradients.
pub struct ModernBert {
    architecture: Architecture,
    policy: PrecisionPolicy,
    pooling: Pooling,
    word_embeddings: Tensor,
    norm: Tensor,
    layers: Vec<Layer>,
}

struct Layer {
    qkv: Linear,
    out_proj: Linear,
    ffn_norm: Tensor,
    ffn_up: Linear,
    ffn_down: Linear,
    /// The norm before the next layer's attention, or the model's last.
    next_norm: Tensor,
}

/// What the layers of one kind need of a batch's positions.
struct Positions {
    /// The cosine and the sine of each token's angles, as [tokens, 1, 1, head size / 2].
    cos: Tensor,
    sin: Tensor,
    window: Option<Tensor>,
}

/// LayerNorm's input, and each token's mean and inverse standard deviation.
type SavedNorm = [Tensor; 3];

/// What the backward pass needs of a layer.
struct LayerTape {
    attention_input: Tensor,
    attention: Attention,
    attention_dropout: Dropout,
    ffn_norm: SavedNorm,
    ffn_input: Tensor,
    input_and_gate: Tensor,
    gated: Tensor,
    ffn_dropout: Dropout,
    next_norm: SavedNorm,
}

pub struct TrainableModernBert {
    pub weights: ModernBert,
    pub grads: ModernBert,
}

struct Backward<'a> {
    model: &'a mut TrainableModernBert,
    batch: &'a PackedBatch,
    positions: Vec<Positions>,
    norm: SavedNorm,
    dropout: Dropout,
    /// Those that the pass has yet to go through.
    layers: Vec<LayerTape>,
    /// The gradients of the last one's residual stream and of its normalised output, once the pass has begun.
    gradient: Option<(Tensor, Tensor)>,
}

impl Encoder for ModernBert {
    fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    fn device(&self) -> Device {
        self.policy.device
    }

    fn encode(&self, batch: &PackedBatch) -> Tensor {
        let (embedded, _) = self.embed(batch);
        let output = self.run_layers(embedded, batch, &self.positions(batch), 0.0, drop);
        pool(self.pooling, &output, batch)
    }
}

impl TrainableEncoder for TrainableModernBert {
    fn as_encoder(&self) -> &dyn Encoder {
        &self.weights
    }

    fn forward<'a>(
        &'a mut self,
        batch: &'a PackedBatch,
        share: f64,
    ) -> (Tensor, Box<dyn BackwardPass + 'a>) {
        let (weights, mut layers) = (&self.weights, Vec::new());
        let ((embedded, norm), positions) = (weights.embed(batch), weights.positions(batch));
        let (embedded, dropout) = Dropout::apply(embedded, share);
        let output =
            weights.run_layers(embedded, batch, &positions, share, |tape| layers.push(tape));
        let pooled = pool(weights.pooling, &output, batch);
        let backward = Backward {
            model: self,
            batch,
            positions,
            norm,
            dropout,
            layers,
            gradient: None,
        };
        (pooled, Box::new(backward))
    }
}

impl BackwardPass for Backward<'_> {
    fn run_down_to(&mut self, lowest_layer: usize, grad_pooled: &Tensor) {
        let (TrainableModernBert { weights, grads }, batch) = (&mut *self.model, self.batch);
        let mut gradient = self.gradient.take().unwrap_or_else(|| {
            let output = unpool(
                weights.pooling,
                grad_pooled,
                batch,
                weights.policy.residual_kind,
            );
            (output.zeros_like(), output)
        });
        for (place, tape) in self
            .layers
            .split_off(lowest_layer)
            .into_iter()
            .enumerate()
            .rev()
        {
            let layer = lowest_layer + place;
            let positions = weights.positions_of(layer, &self.positions);
            gradient = weights.layer_backward(
                layer,
                tape,
                batch,
                positions,
                gradient,
                &mut grads.layers[layer],
            );
        }
        if lowest_layer > 0 {
            self.gradient = Some(gradient);
            return;
        }
        let embedded = self
            .dropout
            .backward(weights.policy.residual_sum(Some(gradient.1), gradient.0));
        let words = weights.norm_backward(&weights.norm, &self.norm, &embedded, &mut grads.norm);
        let _ = grads
            .word_embeddings
            .index_add_(0, &batch.input_ids, &words.to_kind(Kind::Float));
    }
}

impl ModernBert {
    /// `tensors` come in the order of [`Weights`](super::weights::Weights).
    pub fn new(encoder: &EncoderSpec, policy: PrecisionPolicy, tensors: Vec<Tensor>) -> Self {
        let mut tensors = tensors.into_iter();
        let mut next = || {
            tensors
                .next()
                .expect("the checkpoint fits the architecture")
        };
        let (word_embeddings, norm) = (next(), next());
        let layer = |_| Layer {
            qkv: Linear::new(next(), None),
            out_proj: Linear::new(next(), None),
            ffn_norm: next(),
            ffn_up: Linear::new(next(), None),
            ffn_down: Linear::new(next(), None),
            next_norm: next(),
        };
        Self {
            layers: (0..encoder.architecture.layers).map(layer).collect(),
            architecture: encoder.architecture.clone(),
            policy,
            pooling: encoder.pooling,
            word_embeddings,
            norm,
        }
    }

    fn embed(&self, batch: &PackedBatch) -> (Tensor, SavedNorm) {
        self.norm(
            &self.norm,
            self.word_embeddings.index_select(0, &batch.input_ids),
        )
    }

    /// One for each of the architecture's kinds of layer.
    fn positions(&self, batch: &PackedBatch) -> Vec<Positions> {
        let Architecture { width, heads, .. } = self.architecture;
        let head_size = (width / heads) as i64;
        let exponents =
            Tensor::arange_start_step(0, head_size, 2, (Kind::Float, self.device())) / head_size;
        let kinds = self
            .architecture
            .rotary
            .iter()
            .flat_map(|rotary| &rotary.kinds);
        kinds
            .map(|kind| {
                let frequencies = exponents.full_like(kind.theta).pow(&exponents).reciprocal();
                let angles = batch.position_ids.view([-1, 1, 1, 1]) * frequencies;
                // Texts that fit the window need no bias, and so no padding on a GPU.
                let window = kind
                    .reach
                    .filter(|reach| reach + 1 < batch.max_seqlen)
                    .map(|reach| {
                        let is_outside =
                            distances(batch).abs().gt(reach as i64).to_kind(Kind::Float);
                        (is_outside * OUT_OF_WINDOW).repeat([heads as i64, 1])
                    });
                Positions {
                    cos: angles.cos(),
                    sin: angles.sin(),
                    window,
                }
            })
            .collect()
    }

    fn positions_of<'a>(&self, layer: usize, all: &'a [Positions]) -> &'a Positions {
        let rotary = self
            .architecture
            .rotary
            .as_ref()
            .expect("ModernBERT has rotary positions");
        &all[rotary.kind_of_layer[layer]]
    }

    /// Returns the normalised output, and hands each layer's tape to `keep`.
    fn run_layers(
        &self,
        embedded: Tensor,
        batch: &PackedBatch,
        positions: &[Positions],
        dropout: f64,
        mut keep: impl FnMut(LayerTape),
    ) -> Tensor {
        let (policy, heads) = (self.policy, self.architecture.heads);
        let (mut stream, mut normalized) = (embedded.shallow_clone(), embedded);
        for (number, layer) in self.layers.iter().enumerate() {
            let positions = self.positions_of(number, positions);
            let attention_input = normalized.to_kind(policy.matmul_kind);
            let qkv = self.rotate(policy.linear(&layer.qkv, &attention_input), positions, 1.0);
            let attention = Attention::forward(
                qkv,
                batch,
                heads,
                dropout,
                positions.window.as_ref(),
                policy,
            );
            let (branch, attention_dropout) =
                Dropout::apply(policy.linear(&layer.out_proj, &attention.context), dropout);
            stream = policy.residual_sum(Some(branch), stream);

            let (ffn_input, ffn_norm) = self.norm(&layer.ffn_norm, stream.shallow_clone());
            let ffn_input = ffn_input.to_kind(policy.matmul_kind);
            let input_and_gate = policy.linear(&layer.ffn_up, &ffn_input);
            let [input, gate] = halves(&input_and_gate);
            let (gated, ffn_dropout) = Dropout::apply(input.gelu("none") * gate, dropout);
            stream = policy.residual_sum(Some(policy.linear(&layer.ffn_down, &gated)), stream);

            let next_norm;
            (normalized, next_norm) = self.norm(&layer.next_norm, stream.shallow_clone());
            keep(LayerTape {
                attention_input,
                attention,
                attention_dropout,
                ffn_norm,
                ffn_input,
                input_and_gate,
                gated,
                ffn_dropout,
                next_norm,
            });
        }
        normalized
    }

    /// Takes the gradients of a layer's residual stream and normalised output back to those of the layer before.
    fn layer_backward(
        &self,
        number: usize,
        tape: LayerTape,
        batch: &PackedBatch,
        positions: &Positions,
        (mut stream, normalized): (Tensor, Tensor),
        grads: &mut Layer,
    ) -> (Tensor, Tensor) {
        let (policy, layer) = (self.policy, &self.layers[number]);
        stream += self.norm_backward(
            &layer.next_norm,
            &tape.next_norm,
            &normalized,
            &mut grads.next_norm,
        );

        let branch = stream.to_kind(policy.matmul_kind);
        let branch = policy.linear_backward(
            &layer.ffn_down,
            &tape.gated,
            &branch,
            &mut grads.ffn_down.weight,
        );
        let (branch, [input, gate]) = (
            tape.ffn_dropout.backward(branch),
            halves(&tape.input_and_gate),
        );
        let both = [
            input.gelu_backward(&(&branch * gate), "none"),
            branch * input.gelu("none"),
        ];
        let branch = policy.linear_backward(
            &layer.ffn_up,
            &tape.ffn_input,
            &Tensor::cat(&both, 1),
            &mut grads.ffn_up.weight,
        );
        stream += self.norm_backward(
            &layer.ffn_norm,
            &tape.ffn_norm,
            &branch,
            &mut grads.ffn_norm,
        );

        let branch = tape
            .attention_dropout
            .backward(stream.to_kind(policy.matmul_kind));
        let branch = policy.linear_backward(
            &layer.out_proj,
            &tape.attention.context,
            &branch,
            &mut grads.out_proj.weight,
        );
        let branch = self.rotate(
            tape.attention.backward(batch, &branch, None),
            positions,
            -1.0,
        );
        let branch = policy.linear_backward(
            &layer.qkv,
            &tape.attention_input,
            &branch,
            &mut grads.qkv.weight,
        );
        (stream, branch)
    }

    /// Rotates the queries and keys in place. The other `direction` takes their gradient back.
    fn rotate(
        &self,
        qkv: Tensor,
        Positions { cos, sin, .. }: &Positions,
        direction: f64,
    ) -> Tensor {
        let by_head = qkv.unflatten(1, [3, self.architecture.heads as i64, -1]);
        let ([mut first, mut second], sin) = (halves(&by_head.narrow(1, 0, 2)), sin * direction);
        let rotated = [
            (&first * cos).addcmul_(&second, &-&sin),
            (&second * cos).addcmul_(&first, &sin),
        ];
        first.copy_(&rotated[0]);
        second.copy_(&rotated[1]);
        qkv
    }

    fn norm(&self, weight: &Tensor, input: Tensor) -> (Tensor, SavedNorm) {
        let (output, mean, rstd) = input.native_layer_norm(
            weight.size(),
            Some(weight),
            None,
            self.architecture.norm_epsilon,
        );
        (output, [input, mean, rstd])
    }

    fn norm_backward(
        &self,
        weight: &Tensor,
        saved: &SavedNorm,
        grad: &Tensor,
        grad_weight: &mut Tensor,
    ) -> Tensor {
        // libtorch reads only the shape of the bias.
        let [grad_input, added, _] = self.policy.layer_norm_backward(grad, saved, weight, weight);
        *grad_weight += added;
        grad_input
    }
}

/// Views of the two halves of the last dimension.
fn halves(x: &Tensor) -> [Tensor; 2] {
    let halves = x.unflatten(-1, [2, -1]);
    [0, 1].map(|half| halves.select(-2, half))
}
