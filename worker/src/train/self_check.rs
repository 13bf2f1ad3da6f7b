//! Compares a small step on a GPU with the same step on the CPU, which the tests compare with PyTorch.

use anyhow::{Result, ensure};
use cctop_common::Digest;
use cctop_common::device::Check;
use cctop_common::job::schedule::Schedule;
use cctop_common::model::EncoderSpec;
use cctop_common::options::Precision;
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;
use tch::{Device, Kind, Tensor};

use super::batches::MicroBatch;
use super::parameters::Parameters;
use super::passes::Passes;
use crate::batch::Tokens;
use crate::ffi::catch_panic;
use crate::kernels::attention::Attention;
use crate::kernels::precision::{AttentionKernels, PrecisionPolicy};
use crate::models::weights::Weights;

const WIDTH: i64 = 320;
const HEADS: usize = 5;
const WORDS: u32 = 200;
const LENGTHS: [usize; 8] = [1, 17, 129, 300, 290, 125, 20, 12];
const TEXTS: &[usize] = &[0, 1, 2, 3];
/// As many tokens, so that they are padded to the same size.
const OTHER_TEXTS: &[usize] = &[4, 5, 6, 7];
const DROPOUT: f64 = 0.3;

/// What the CPU made of the step.
pub struct SelfCheck {
    encoder: EncoderSpec,
    weights: Weights,
    tokens: Tokens,
    grad_pooled: Tensor,
    expected: Vec<Tensor>,
}

impl SelfCheck {
    pub fn new() -> Result<Self> {
        let json = serde_json::json!({
            "model_type": "bert", "hidden_size": WIDTH, "intermediate_size": WIDTH + 72, "num_hidden_layers": 2,
            "num_attention_heads": HEADS, "max_position_embeddings": 512,
        });
        let encoder = EncoderSpec::new(json, Digest::of("weights"), Digest::of("tokenizer"))
            .map_err(anyhow::Error::msg)?;
        let (mut rng, mut tokens) = (ChaCha8Rng::seed_from_u64(0), Tokens::default());
        for length in LENGTHS {
            let ids: Vec<u32> = (0..length).map(|_| rng.random_range(0..WORDS)).collect();
            tokens.push(&ids);
        }
        let mut reference = Self {
            weights: Weights::random(&encoder.architecture, WORDS as usize),
            encoder,
            tokens,
            grad_pooled: noise(&[TEXTS.len() as i64, WIDTH]),
            expected: Vec::new(),
        };
        reference.expected = reference.model(cpu()).run(TEXTS, 0.0, 0)?;
        Ok(reference)
    }

    /// Each computes all before it compares, so that a rehearsal with no kernels runs all of its code.
    pub fn checks(&self, policy: PrecisionPolicy) -> Vec<Check> {
        type Run = fn(&SelfCheck, PrecisionPolicy) -> Result<String>;
        let all: [(&str, Run); 4] = [
            ("step", Self::check_step),
            ("dropout", Self::check_dropout),
            ("optimiser", Self::check_optimiser),
            ("graphs", Self::check_graphs),
        ];
        let check = |(name, run): (&str, Run)| {
            let found = catch_panic(|| run(self, policy).map_err(|error| error.to_string()));
            Check::new(format!("{name} in {}", policy.precision()), found.flatten())
        };
        let count = if policy.uses_graphs() { 4 } else { 3 };
        all.into_iter().take(count).map(check).collect()
    }

    fn check_step(&self, policy: PrecisionPolicy) -> Result<String> {
        let run = |policy| self.model(policy).run(TEXTS, 0.0, 0);
        let runs = Vec::from_iter(each_attention(plainly(policy)).into_iter().map(run));
        let mut worst: f64 = 0.0;
        for found in runs {
            worst = worst.max(compare(&found?, &self.expected, bound(policy))?);
        }
        Ok(format!(
            "the vectors and each tensor's gradient are within {worst:.1e} of the CPU's"
        ))
    }

    fn check_dropout(&self, policy: PrecisionPolicy) -> Result<String> {
        let mut model = self.model(plainly(policy));
        // Attention is linear in the values, so <dV, V> equals <dOut, Out> if both passes drop the same weights.
        let batch = model.passes.encoder.as_encoder().pack(&self.tokens, TEXTS);
        let input = noise(&[batch.tokens(), 3 * WIDTH]).to_device(policy.device);
        let input = input.to_kind(policy.matmul_kind);
        let attention = Attention::forward(input.copy(), &batch, HEADS, DROPOUT, None, policy);
        let gradient = attention.backward(&batch, &attention.context, None);
        let dot = |a: &Tensor, b: &Tensor| (a.to_kind(Kind::Float) * b).sum(None).double_value(&[]);
        let values = |all: &Tensor| all.narrow(1, 2 * WIDTH, WIDTH);
        let ratio =
            dot(&values(&gradient), &values(&input)) / dot(&attention.context, &attention.context);

        model.check_seeds(bound(policy))?;
        ensure!(
            (ratio - 1.0).abs() < 0.01,
            "attention's two passes drop different weights"
        );
        Ok("a seed repeats, and attention's two passes drop the same weights".into())
    }

    fn check_optimiser(&self, policy: PrecisionPolicy) -> Result<String> {
        let [found, expected] = [policy, cpu()].map(|policy| {
            let mut parameters = self.model(policy).parameters;
            let gradients = parameters.grads().0.into_iter();
            (gradients.zip(&self.expected[1..])).for_each(|(mut sum, value)| sum.copy_(value));
            parameters.adamw(
                0,
                0.1,
                4.0,
                &Schedule::contrastive(&self.encoder.architecture),
            );
            let norm = Tensor::from(parameters.read_totals().grad_norm);
            on_host(parameters.state().into_iter().chain([&norm]))
        });
        let worst = compare(&found, &expected, 1e-4)?;
        Ok(format!(
            "AdamW's weights and moments are within {worst:.1e} of the CPU's"
        ))
    }

    fn check_graphs(&self, policy: PrecisionPolicy) -> Result<String> {
        let mut model = self.model(policy);
        model.run(OTHER_TEXTS, 0.0, 0)?;
        let found = model.run(TEXTS, 0.0, 0)?;
        ensure!(!model.passes.graphs.is_empty(), "nothing could be recorded");
        self.model(policy).check_seeds(bound(policy))?;
        let worst = compare(&found, &self.expected, bound(policy))?;
        Ok(format!(
            "a replay on another batch is within {worst:.1e} of the CPU"
        ))
    }

    fn model(&self, policy: PrecisionPolicy) -> Model<'_> {
        let parameters = Parameters::new(&self.weights.tensors, &[], policy);
        Model {
            passes: Passes::new(&self.encoder, &self.weights, &parameters, policy),
            parameters,
            reference: self,
        }
    }
}

struct Model<'a> {
    reference: &'a SelfCheck,
    parameters: Parameters,
    passes: Passes,
}

impl Model<'_> {
    fn check_seeds(&mut self, bound: f64) -> Result<()> {
        let [first, other, again] = [1, 2, 1].map(|seed| self.run(TEXTS, DROPOUT, seed));
        let first = first?;
        compare(&again?, &first, bound / 4.0)?;
        ensure!(
            error(&other?[0], &first[0]) > 0.05,
            "two seeds drop the same"
        );
        Ok(())
    }

    /// The vectors, and then each tensor's gradient.
    fn run(&mut self, texts: &[usize], dropout: f64, dropout_seed: i64) -> Result<Vec<Tensor>> {
        let batch = MicroBatch {
            tokens: &self.reference.tokens,
            texts,
            dropout,
            dropout_seed,
        };
        let mut vectors = None;
        let gradient = |pooled: Tensor| {
            self.reference
                .grad_pooled
                .to(vectors.insert(pooled).device())
        };
        self.parameters.zero_grad();
        self.passes.run(&batch, gradient, || ())?;
        Ok(on_host(vectors.iter().chain(&self.parameters.grads().0)))
    }
}

fn cpu() -> PrecisionPolicy {
    PrecisionPolicy::on_cpu(Precision::Float32)
}

fn plainly(mut policy: PrecisionPolicy) -> PrecisionPolicy {
    policy.gpu.iter_mut().for_each(|gpu| gpu.graphs = false);
    policy
}

/// With each kernel that the lengths of a batch could choose.
fn each_attention(policy: PrecisionPolicy) -> Vec<PrecisionPolicy> {
    let choices = match policy.gpu.map(|gpu| gpu.attention) {
        Some(AttentionKernels::FlashFrom(1..)) => [0, usize::MAX].map(AttentionKernels::FlashFrom),
        _ => return vec![policy],
    };
    choices.map(|choice| policy.with_attention(choice)).into()
}

fn bound(policy: PrecisionPolicy) -> f64 {
    match policy.matmul_kind {
        Kind::Float => 1e-3,
        Kind::Half => 0.02,
        _ => 0.1,
    }
}

fn noise(shape: &[i64]) -> Tensor {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let values: Vec<f32> = (0..shape.iter().product())
        .map(|_: i64| rng.random_range(-1.0..1.0))
        .collect();
    Tensor::from_slice(&values).view(shape)
}

fn on_host<'a>(tensors: impl Iterator<Item = &'a Tensor>) -> Vec<Tensor> {
    tensors
        .map(|tensor| tensor.to(Device::Cpu).copy())
        .collect()
}

fn error(found: &Tensor, expected: &Tensor) -> f64 {
    ((found - expected).norm() / expected.norm()).double_value(&[])
}

/// The largest relative error, unless that is over the `bound`.
fn compare(found: &[Tensor], expected: &[Tensor], bound: f64) -> Result<f64> {
    let errors = found.iter().zip(expected).map(|(a, b)| error(a, b));
    errors.enumerate().try_fold(0.0, |worst, (place, error)| {
        ensure!(
            error < bound,
            "tensor {place} has a relative error of {error:.1e}"
        );
        Ok(error.max(worst))
    })
}
