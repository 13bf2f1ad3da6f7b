//! BERT's forward and backward passes over packed tokens.
//!
//! The backward pass is written out, so that gradients go straight into one float32 buffer and the
//! table of words never gets a dense gradient of its own. Activations are [tokens, width].

use cctop_common::model::{Architecture, Encoder, Family, Pooling};
use tch::{Kind, Tensor};

use super::attention::Attention;
use super::{Packed, Tokens};
use crate::bridge::layer_norm_backward;
use crate::device::Arithmetic;

/// The weights; or, in the same shape, where their gradients add up.
pub struct Bert {
    architecture: Architecture,
    arithmetic: Arithmetic,
    pooling: Pooling,
    words: Tensor,
    positions: Tensor,
    /// Every token has the first type.
    token_type: Option<Tensor>,
    norm: Affine,
    layers: Vec<Layer>,
}

struct Layer {
    query_key_value: Affine,
    merge: Affine,
    attention_norm: Affine,
    expand: Affine,
    contract: Affine,
    output_norm: Affine,
}

/// A linear layer or a LayerNorm.
struct Affine {
    weight: Tensor,
    bias: Tensor,
}

/// What the backward pass needs of the forward one.
pub struct Tape {
    norm: NormTape,
    dropout: Dropout,
    layers: Vec<LayerTape>,
}

struct LayerTape {
    input: Tensor,
    attention: Attention,
    merge_dropout: Dropout,
    attention_norm: NormTape,
    attended: Tensor,
    expanded: Tensor,
    activated: Tensor,
    contract_dropout: Dropout,
    output_norm: NormTape,
}

/// The input, and each token's mean and inverse deviation.
struct NormTape([Tensor; 3]);

/// The mask and the scale, if anything was dropped.
struct Dropout(Option<(Tensor, f64)>);

impl Bert {
    /// `tensors` come in a [`Checkpoint`](super::Checkpoint)'s order.
    pub fn new(
        encoder: &Encoder,
        arithmetic: Arithmetic,
        tensors: impl IntoIterator<Item = Tensor>,
    ) -> Self {
        let architecture = encoder.architecture.clone();
        let mut tensors = tensors.into_iter();
        let mut next = || {
            tensors
                .next()
                .expect("the checkpoint fits the architecture")
        };
        let (words, positions) = (next(), next());
        let token_type = (architecture.family != Family::Distilbert).then(|| next().get(0));
        let mut affine = || Affine {
            weight: next(),
            bias: next(),
        };
        let norm = affine();
        let layer = |_| Layer {
            query_key_value: affine(),
            merge: affine(),
            attention_norm: affine(),
            expand: affine(),
            contract: affine(),
            output_norm: affine(),
        };
        let layers = (0..architecture.layers).map(layer).collect();
        Self {
            architecture,
            arithmetic,
            pooling: encoder.pooling,
            words,
            positions,
            token_type,
            norm,
            layers,
        }
    }

    pub fn pack(&self, tokens: &Tokens, texts: &[usize]) -> Packed {
        Packed::new(
            tokens,
            texts,
            self.architecture.first_position,
            self.arithmetic.device,
        )
    }

    /// One float32 vector for each text.
    pub fn pooled(&self, batch: &Packed) -> Tensor {
        let (embedded, _) = self.embed(batch);
        self.pool(
            &self
                .layers
                .iter()
                .fold(embedded, |x, layer| self.layer(layer, &x, batch, 0.0).0),
            batch,
        )
    }

    /// [`pooled`](Self::pooled), for training.
    pub fn forward(&self, batch: &Packed, dropout_share: f64) -> (Tensor, Tape) {
        let (embedded, norm) = self.embed(batch);
        let (mut x, dropout) = Dropout::apply(embedded, dropout_share);
        let mut layers = Vec::new();
        for layer in &self.layers {
            let (output, tape) = self.layer(layer, &x, batch, dropout_share);
            x = output;
            layers.push(tape);
        }
        (
            self.pool(&x, batch),
            Tape {
                norm,
                dropout,
                layers,
            },
        )
    }

    /// Adds to `sums` the weights' gradients, given that of the pooled vectors.
    pub fn backward(&self, batch: &Packed, tape: Tape, of_pooled: &Tensor, sums: &mut Self) {
        let mut gradient = self.unpool(of_pooled, batch);
        for ((layer, tape), sums) in self
            .layers
            .iter()
            .zip(tape.layers)
            .zip(&mut sums.layers)
            .rev()
        {
            gradient = self.layer_backward(layer, tape, batch, &gradient, sums);
        }
        let gradient = self.norm.norm_backward(
            &tape.norm,
            &tape.dropout.backward(&gradient),
            &mut sums.norm,
        );
        let gradient = gradient.to_kind(Kind::Float);
        let _ = sums.words.index_add_(0, &batch.ids, &gradient);
        let _ = sums.positions.index_add_(0, &batch.positions, &gradient);
        if let Some(token_type) = &mut sums.token_type {
            *token_type += gradient.sum_dim_intlist(0, false, None);
        }
    }

    fn embed(&self, batch: &Packed) -> (Tensor, NormTape) {
        let mut sum = self.words.index_select(0, &batch.ids);
        if let Some(token_type) = &self.token_type {
            sum += token_type;
        }
        sum += self.positions.index_select(0, &batch.positions);
        self.norm.norm(sum, &self.architecture)
    }

    fn layer(
        &self,
        layer: &Layer,
        x: &Tensor,
        batch: &Packed,
        dropout: f64,
    ) -> (Tensor, LayerTape) {
        let input = x.to_kind(self.arithmetic.product);
        let attention = Attention::forward(
            layer.query_key_value.linear(&input),
            batch,
            self.architecture.heads,
            dropout,
        );
        let (merged, merge_dropout) = Dropout::apply(layer.merge.linear(&attention.mixed), dropout);
        let (x, attention_norm) = layer
            .attention_norm
            .norm(self.onto_stream(&merged, x), &self.architecture);

        let attended = x.to_kind(self.arithmetic.product);
        let expanded = layer.expand.linear(&attended);
        let activated = expanded.gelu("none");
        let (contracted, contract_dropout) =
            Dropout::apply(layer.contract.linear(&activated), dropout);
        let (x, output_norm) = layer
            .output_norm
            .norm(self.onto_stream(&contracted, &x), &self.architecture);
        (
            x,
            LayerTape {
                input,
                attention,
                merge_dropout,
                attention_norm,
                attended,
                expanded,
                activated,
                contract_dropout,
                output_norm,
            },
        )
    }

    fn layer_backward(
        &self,
        layer: &Layer,
        tape: LayerTape,
        batch: &Packed,
        gradient: &Tensor,
        sums: &mut Layer,
    ) -> Tensor {
        let stream =
            layer
                .output_norm
                .norm_backward(&tape.output_norm, gradient, &mut sums.output_norm);
        let branch = tape
            .contract_dropout
            .backward(&stream.to_kind(self.arithmetic.product));
        let branch = layer
            .contract
            .linear_backward(&tape.activated, &branch, &mut sums.contract);
        let branch = tape.expanded.gelu_backward(&branch, "none");
        let branch = layer
            .expand
            .linear_backward(&tape.attended, &branch, &mut sums.expand);

        let stream = self.onto_stream(&branch, &stream);
        let stream = layer.attention_norm.norm_backward(
            &tape.attention_norm,
            &stream,
            &mut sums.attention_norm,
        );
        let branch = tape
            .merge_dropout
            .backward(&stream.to_kind(self.arithmetic.product));
        let branch = layer
            .merge
            .linear_backward(&tape.attention.mixed, &branch, &mut sums.merge);
        let branch = tape.attention.backward(batch, &branch);
        let branch =
            layer
                .query_key_value
                .linear_backward(&tape.input, &branch, &mut sums.query_key_value);
        self.onto_stream(&branch, &stream)
    }

    /// The residual sum. It may overwrite `branch`.
    fn onto_stream(&self, branch: &Tensor, stream: &Tensor) -> Tensor {
        branch.to_kind(self.arithmetic.stream).g_add_(stream)
    }

    fn pool(&self, x: &Tensor, batch: &Packed) -> Tensor {
        match self.pooling {
            Pooling::Cls => x.index_select(0, &batch.firsts()).to_kind(Kind::Float),
            Pooling::Mean => {
                let mut sums = Tensor::zeros(
                    [batch.texts(), self.architecture.width as i64],
                    (Kind::Float, x.device()),
                );
                sums.index_add_(0, &batch.owners, &x.to_kind(Kind::Float)) / batch.lengths()
            }
        }
    }

    fn unpool(&self, gradient: &Tensor, batch: &Packed) -> Tensor {
        let kind = self.arithmetic.stream;
        match self.pooling {
            Pooling::Cls => {
                let mut spread = Tensor::zeros(
                    [batch.ids.size()[0], self.architecture.width as i64],
                    (kind, gradient.device()),
                );
                spread.index_add_(0, &batch.firsts(), &gradient.to_kind(kind))
            }
            Pooling::Mean => (gradient / batch.lengths())
                .to_kind(kind)
                .index_select(0, &batch.owners),
        }
    }
}

impl Affine {
    fn linear(&self, input: &Tensor) -> Tensor {
        input.linear(&self.weight, Some(&self.bias))
    }

    fn linear_backward(&self, input: &Tensor, gradient: &Tensor, sums: &mut Self) -> Tensor {
        if gradient.kind() == Kind::Float {
            let _ = sums.weight.addmm_(&gradient.tr(), input);
        } else {
            sums.weight += gradient.tr().mm(input);
        }
        sums.bias += gradient.sum_dim_intlist(0, false, None);
        gradient.mm(&self.weight)
    }

    fn norm(&self, input: Tensor, architecture: &Architecture) -> (Tensor, NormTape) {
        let (output, mean, inverse_deviation) = input.native_layer_norm(
            [architecture.width as i64],
            Some(&self.weight),
            Some(&self.bias),
            architecture.norm_epsilon,
        );
        (output, NormTape([input, mean, inverse_deviation]))
    }

    fn norm_backward(&self, tape: &NormTape, gradient: &Tensor, sums: &mut Self) -> Tensor {
        let [of_input, of_weight, of_bias] =
            layer_norm_backward(gradient, tape.0.each_ref(), &self.weight, &self.bias);
        sums.weight += of_weight;
        sums.bias += of_bias;
        of_input
    }
}

impl Dropout {
    fn apply(x: Tensor, share: f64) -> (Tensor, Self) {
        if share == 0.0 {
            return (x, Self(None));
        }
        let (x, mask) = x.native_dropout(share, true);
        (x, Self(Some((mask, 1.0 / (1.0 - share)))))
    }

    fn backward(&self, gradient: &Tensor) -> Tensor {
        match &self.0 {
            Some((mask, scale)) => Tensor::native_dropout_backward(gradient, mask, *scale),
            None => gradient.shallow_clone(),
        }
    }
}
