//! The forward and backward passes of BERT, RoBERTa, DistilBERT and MPNet, over packed tokens.
//!
//! The backward pass is written out, so that gradients go straight into one float32 buffer and the
//! table of word embeddings never gets a dense gradient of its own. Activations are [tokens, width].

use cctop_common::model::{Architecture, EncoderSpec, Family, Pooling};
use tch::{Device, Kind, Tensor};

use super::encoder::{BackwardPass, Encoder, TrainableEncoder};
use super::pooling::{pool, unpool};
use crate::batch::PackedBatch;
use crate::kernels::attention::{Attention, distances};
use crate::kernels::operators::{
    Affine, Dropout, Hidden, HiddenGrad, Linear, SavedGelu, SavedNorm,
};
use crate::kernels::precision::PrecisionPolicy;

/// BERT's weights. A second one, of the same shape, holds their gradients.
pub struct Bert {
    architecture: Architecture,
    policy: PrecisionPolicy,
    pooling: Pooling,
    word_embeddings: Tensor,
    position_embeddings: Tensor,
    /// Every token has the first type.
    token_type: Option<Tensor>,
    /// MPNet's bias of the attention scores, for each bucket of distances and each head. All layers share it.
    relative_bias: Option<Tensor>,
    norm: Affine,
    layers: Vec<Layer>,
}

struct Layer {
    qkv: Linear,
    out_proj: Linear,
    attention_norm: Affine,
    ffn_up: Linear,
    ffn_down: Linear,
    output_norm: Affine,
}

/// What the backward pass needs of the forward one.
struct Tape {
    norm: SavedNorm,
    dropout: Dropout,
    /// Those that the backward pass has yet to go through.
    layers: Vec<LayerTape>,
    /// The gradient of the last of their outputs, once the backward pass has begun.
    gradient: Option<HiddenGrad>,
    /// The sum over the layers so far.
    grad_attention_bias: Option<Tensor>,
}

struct LayerTape(AttentionTape, FeedForwardTape);

struct AttentionTape {
    input: Tensor,
    attention: Attention,
    norm: SavedNorm,
}

struct FeedForwardTape {
    input: Tensor,
    gelu: SavedGelu,
    activated: Tensor,
    norm: SavedNorm,
}

pub struct TrainableBert {
    pub weights: Bert,
    pub grads: Bert,
}

struct BertBackward<'a> {
    model: &'a mut TrainableBert,
    batch: &'a PackedBatch,
    tape: Tape,
}

impl Encoder for Bert {
    fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    fn device(&self) -> Device {
        self.policy.device
    }

    fn encode(&self, batch: &PackedBatch) -> Tensor {
        let policy = self.policy;
        let (mut x, _) = self.embed(batch);
        let bias = self.attention_bias(batch);
        for layer in &self.layers {
            let (attended, _) = self.attend(layer, x, batch, bias.as_ref(), 0.0);
            let ffn_output = policy.feed_forward(&layer.ffn_up, &layer.ffn_down, &attended.branch);
            (x, _) =
                self.add_and_norm(&layer.output_norm, Some(ffn_output), attended.residual, 0.0);
        }
        pool(self.pooling, &x.residual, batch)
    }
}

impl TrainableEncoder for TrainableBert {
    fn as_encoder(&self) -> &dyn Encoder {
        &self.weights
    }

    fn forward<'a>(
        &'a mut self,
        batch: &'a PackedBatch,
        dropout: f64,
    ) -> (Tensor, Box<dyn BackwardPass + 'a>) {
        let (pooled, tape) = self.weights.forward(batch, dropout);
        (
            pooled,
            Box::new(BertBackward {
                model: self,
                batch,
                tape,
            }),
        )
    }
}

impl BackwardPass for BertBackward<'_> {
    fn run_down_to(&mut self, lowest_layer: usize, grad_pooled: &Tensor) {
        let TrainableBert { weights, grads } = self.model;
        weights.backward(self.batch, &mut self.tape, grad_pooled, lowest_layer, grads);
    }
}

impl Bert {
    /// `tensors` come in the order of [`Weights`](super::weights::Weights).
    pub fn new(
        encoder: &EncoderSpec,
        policy: PrecisionPolicy,
        tensors: impl IntoIterator<Item = Tensor>,
    ) -> Self {
        let architecture = encoder.architecture.clone();
        let mut tensors = tensors.into_iter();
        let mut next = || {
            tensors
                .next()
                .expect("the checkpoint fits the architecture")
        };
        let (word_embeddings, position_embeddings) = (next(), next());
        let token_type = architecture.family.has_token_types().then(|| next().get(0));
        let relative_bias = (architecture.family == Family::Mpnet).then(&mut next);
        let linear = |Affine { weight, bias }| Linear::new(weight, Some(bias));
        let mut affine = || Affine {
            weight: next(),
            bias: next(),
        };
        let norm = affine();
        let layer = |_| Layer {
            qkv: linear(affine()),
            out_proj: linear(affine()),
            attention_norm: affine(),
            ffn_up: linear(affine()),
            ffn_down: linear(affine()),
            output_norm: affine(),
        };
        let layers = (0..architecture.layers).map(layer).collect();
        Self {
            architecture,
            policy,
            pooling: encoder.pooling,
            word_embeddings,
            position_embeddings,
            token_type,
            relative_bias,
            norm,
            layers,
        }
    }

    /// Encodes, and keeps what the backward pass needs.
    fn forward(&self, batch: &PackedBatch, dropout_share: f64) -> (Tensor, Tape) {
        let (mut x, norm) = self.embed(batch);
        let (kept, dropout) = Dropout::apply(x.residual.shallow_clone(), dropout_share);
        if dropout.dropped_any() {
            x = self.policy.hidden_of(kept);
        }
        let (mut layers, bias) = (Vec::new(), self.attention_bias(batch));
        for layer in &self.layers {
            let (attended, attention) = self.attend(layer, x, batch, bias.as_ref(), dropout_share);
            let (output, feed_forward) = self.feed_forward(layer, attended, dropout_share);
            x = output;
            layers.push(LayerTape(attention, feed_forward));
        }
        let tape = Tape {
            norm,
            dropout,
            layers,
            gradient: None,
            grad_attention_bias: bias.as_ref().map(Tensor::zeros_like),
        };
        (pool(self.pooling, &x.residual, batch), tape)
    }

    /// Adds to `grads` the weights' gradients, given that of the pooled vectors. It goes on from where the last
    /// call stopped, down to the layer `lowest`. The embeddings go with layer 0.
    fn backward(
        &self,
        batch: &PackedBatch,
        tape: &mut Tape,
        grad_pooled: &Tensor,
        lowest: usize,
        grads: &mut Self,
    ) {
        let policy = self.policy;
        let mut gradient = (tape.gradient.take()).unwrap_or_else(|| {
            (
                None,
                unpool(self.pooling, grad_pooled, batch, policy.residual_kind),
            )
        });
        let tapes = (self.layers.iter().zip(&mut grads.layers))
            .skip(lowest)
            .zip(tape.layers.split_off(lowest));
        for ((layer, grads), LayerTape(attention, feed_forward)) in tapes.rev() {
            gradient = self.feed_forward_backward(layer, feed_forward, gradient, grads);
            let of_bias = tape.grad_attention_bias.as_mut();
            gradient = self.attend_backward(layer, attention, batch, gradient, grads, of_bias);
        }
        if lowest > 0 {
            tape.gradient = Some(gradient);
            return;
        }
        if let Some((table, grad)) = grads
            .relative_bias
            .as_mut()
            .zip(tape.grad_attention_bias.as_ref())
        {
            let _ = table.index_add_(0, &distance_buckets(batch), &grad.tr());
        }
        if tape.dropout.dropped_any() {
            let sum = policy.residual_sum(gradient.0, gradient.1);
            gradient = (None, tape.dropout.backward(sum));
        }
        let gradient =
            policy.add_and_norm_backward(&self.norm, &tape.norm, gradient, &mut grads.norm, None);
        let gradient = gradient.residual.to_kind(Kind::Float);
        let _ = grads
            .word_embeddings
            .index_add_(0, &batch.input_ids, &gradient);
        let _ = grads
            .position_embeddings
            .index_add_(0, &batch.position_ids, &gradient);
        if let Some(token_type) = &mut grads.token_type {
            *token_type += gradient.sum_dim_intlist(0, false, None);
        }
    }

    fn embed(&self, batch: &PackedBatch) -> (Hidden, SavedNorm) {
        let mut sum = self.word_embeddings.index_select(0, &batch.input_ids);
        if let Some(token_type) = &self.token_type {
            sum += token_type;
        }
        sum += self
            .position_embeddings
            .index_select(0, &batch.position_ids);
        self.add_and_norm(&self.norm, None, sum, 0.0)
    }

    fn attention_bias(&self, batch: &PackedBatch) -> Option<Tensor> {
        let by_distance = self
            .relative_bias
            .as_ref()?
            .index_select(0, &distance_buckets(batch));
        Some(by_distance.tr().to_kind(Kind::Float).contiguous())
    }

    fn attend(
        &self,
        layer: &Layer,
        x: Hidden,
        batch: &PackedBatch,
        bias: Option<&Tensor>,
        dropout: f64,
    ) -> (Hidden, AttentionTape) {
        let (policy, heads) = (self.policy, self.architecture.heads);
        let qkv = policy.linear(&layer.qkv, &x.branch);
        let attention = Attention::forward(qkv, batch, heads, dropout, bias, policy);
        let projected = Some(policy.linear(&layer.out_proj, &attention.context));
        let (output, norm) =
            self.add_and_norm(&layer.attention_norm, projected, x.residual, dropout);
        let tape = AttentionTape {
            input: x.branch,
            attention,
            norm,
        };
        (output, tape)
    }

    fn attend_backward(
        &self,
        layer: &Layer,
        tape: AttentionTape,
        batch: &PackedBatch,
        gradient: HiddenGrad,
        grads: &mut Layer,
        grad_attention_bias: Option<&mut Tensor>,
    ) -> HiddenGrad {
        let (policy, norm, out_proj) = (self.policy, &layer.attention_norm, &mut grads.out_proj);
        let (of_norm, of_bias) = (&mut grads.attention_norm, out_proj.bias.as_mut());
        let sum = policy.add_and_norm_backward(norm, &tape.norm, gradient, of_norm, of_bias);
        let context = &tape.attention.context;
        let branch =
            policy.linear_backward(&layer.out_proj, context, &sum.branch, &mut out_proj.weight);
        let branch = tape.attention.backward(batch, &branch, grad_attention_bias);
        let Linear { weight, bias, .. } = &mut grads.qkv;
        policy.add_grad_bias(&branch, bias.as_mut());
        let branch = policy.linear_backward(&layer.qkv, &tape.input, &branch, weight);
        (Some(branch), sum.residual)
    }

    fn feed_forward(&self, layer: &Layer, x: Hidden, dropout: f64) -> (Hidden, FeedForwardTape) {
        let policy = self.policy;
        let (activated, gelu) = policy.gelu_for_training(policy.linear(&layer.ffn_up, &x.branch));
        let ffn_output = Some(policy.linear(&layer.ffn_down, &activated));
        let (output, norm) = self.add_and_norm(&layer.output_norm, ffn_output, x.residual, dropout);
        let tape = FeedForwardTape {
            input: x.branch,
            gelu,
            activated,
            norm,
        };
        (output, tape)
    }

    fn feed_forward_backward(
        &self,
        layer: &Layer,
        tape: FeedForwardTape,
        gradient: HiddenGrad,
        grads: &mut Layer,
    ) -> HiddenGrad {
        let (policy, norm) = (self.policy, &layer.output_norm);
        let Linear { weight, bias, .. } = &mut grads.ffn_down;
        let sum = policy.add_and_norm_backward(
            norm,
            &tape.norm,
            gradient,
            &mut grads.output_norm,
            bias.as_mut(),
        );
        let branch = policy.linear_backward(&layer.ffn_down, &tape.activated, &sum.branch, weight);
        let Linear { weight, bias, .. } = &mut grads.ffn_up;
        let branch = policy.gelu_backward(&tape.gelu, branch, bias.as_mut());
        let branch = policy.linear_backward(&layer.ffn_up, &tape.input, &branch, weight);
        (Some(branch), sum.residual)
    }

    fn add_and_norm(
        &self,
        norm: &Affine,
        branch: Option<Tensor>,
        stream: Tensor,
        dropout: f64,
    ) -> (Hidden, SavedNorm) {
        let epsilon = self.architecture.norm_epsilon;
        (self.policy).add_and_norm(norm, branch, stream, epsilon, dropout)
    }
}

/// MPNet's bucket for each of a batch's [`distances`]: one for each below 8, and then one for each doubling of the
/// square, up to 16 in each direction.
fn distance_buckets(batch: &PackedBatch) -> Tensor {
    let distances = distances(batch);
    let squares = distances.square();
    let near = distances.abs().clamp_max(8) + distances.lt(0) * 16;
    (7..14).fold(near, |bucket, power| bucket + squares.ge(1 << power))
}
