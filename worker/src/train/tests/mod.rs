//! Equalities that the step must keep. `tests/test_reference.py` compares it with PyTorch.

mod gpu_layout;
mod groups;

use std::sync::Mutex;

use cctop_common::Digest;
use cctop_common::model::{Architecture, Pooling};
use cctop_common::options::Precision;
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;

use anyhow::{Result, ensure};
use cctop_common::job::schedule::Schedule;
use cctop_common::model::EncoderSpec;
use tch::Tensor;

use super::parameters::Parameters;
use super::*;
use crate::batch::{BatchShape, Tokens};
use crate::kernels::precision::PrecisionPolicy;
use crate::models::weights::Weights;

const VOCAB_SIZE: u32 = 50;
const TEXTS: usize = 30;
/// The others have the layers of the first.
const FAMILIES: [&str; 3] = ["bert", "mpnet", "modernbert"];
/// Held by a test with dropout, which draws from a generator that the process shares.
static DROPOUT: Mutex<()> = Mutex::new(());

/// 41 pairs in batches of 8 end each epoch with one pair, which leaves some ranks without any.
fn trainer(token_budget: usize, precision: Precision) -> Trainer {
    trainer_with(token_budget, PrecisionPolicy::on_cpu(precision))
}

fn trainer_with(token_budget: usize, policy: PrecisionPolicy) -> Trainer {
    trainer_of("bert", token_budget, policy)
}

/// ModernBERT's second layer sees four tokens to each side.
fn trainer_of(family: &str, token_budget: usize, policy: PrecisionPolicy) -> Trainer {
    let json = serde_json::json!({
        "model_type": family, "local_attention": 8, "hidden_size": 20, "intermediate_size": 52, "num_hidden_layers": 2,
        "num_attention_heads": 2, "max_position_embeddings": if family == "mpnet" { 26 } else { 24 },
    });
    let architecture = Architecture::from_config(&json).unwrap();
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut tokens = Tokens::default();
    for _ in 0..TEXTS {
        tokens.push(
            &(0..rng.random_range(1..24))
                .map(|_| rng.random_range(0..VOCAB_SIZE))
                .collect::<Vec<_>>(),
        );
    }
    let pair = |_| Example::Pair {
        a: rng.random_range(0..TEXTS),
        b: rng.random_range(0..TEXTS),
        same: rng.random(),
    };
    let config = TrainConfig {
        tokens,
        examples: (0..41).map(pair).collect(),
        chains_examples: true,
        projections: Default::default(),
        loss: Loss::Contrastive,
        schedule: Schedule {
            batch: 8,
            ..Schedule::contrastive(&architecture)
        },
        steps: 50,
        seed: 0,
        token_budget,
    };
    let weights = Weights::random(&architecture, VOCAB_SIZE as usize);
    let encoder = EncoderSpec::new(json, Digest::of("weights"), Digest::of("tokenizer")).unwrap();
    assert_eq!(encoder.pooling, Pooling::Mean);
    Trainer::new(&encoder, weights, config, policy)
}

fn take_steps(trainer: &mut Trainer, reducer: &mut dyn GradientReducer, steps: usize) {
    for _ in 0..steps {
        trainer.step(reducer).unwrap();
    }
}

fn losses(mut trainer: Trainer, reducer: &mut dyn GradientReducer) -> Vec<f64> {
    take_steps(&mut trainer, reducer, 50);
    trainer.losses.into_iter().map(f64::from).collect()
}

fn assert_agree(found: &[f64], expected: &[f64], bound: f64) {
    assert!(
        found
            .iter()
            .zip(expected)
            .all(|(a, b)| (a - b).abs() < bound),
        "{found:?}\n{expected:?}"
    );
}

/// The gradients of the first batch, and its loss.
fn first_grads(trainer: &mut Trainer) -> (Tensor, f64) {
    let batch = trainer.batches.at(0, &trainer.config.examples).to_vec();
    let (_, totals) = trainer
        .compute_valid_grads(&batch, 0, &mut LoneRank(1))
        .unwrap();
    (trainer.parameters.flat_grads().copy(), totals.loss.into())
}

#[test]
fn the_token_budget_changes_no_loss() {
    let [whole, pair_by_pair] =
        [1000, 1].map(|budget| losses(trainer(budget, Precision::Float32), &mut LoneRank(1)));
    assert_agree(&pair_by_pair, &whole, 1e-4);
}

#[test]
fn each_tensors_gradient_is_the_slope_of_the_loss() {
    let _alone = DROPOUT.lock();
    for family in FAMILIES {
        assert_gradients_are_slopes(family, 0.0);
        assert_gradients_are_slopes(family, 0.2);
    }
}

fn assert_gradients_are_slopes(family: &str, dropout: f64) {
    let mut trainer = trainer_of(family, 1000, PrecisionPolicy::on_cpu(Precision::Float32));
    trainer.config.schedule.dropout = dropout;
    for tensor in 0..trainer.weights.tensors.len() {
        drop(first_grads(&mut trainer));
        let gradient = trainer.parameters.grads().0[tensor].copy();
        let slope = gradient.norm().double_value(&[]);
        let mut loss_after = |distance: f64| {
            trainer.weights.tensors[tensor] += &gradient * (distance / slope);
            first_grads(&mut trainer).1
        };
        let (ahead, behind, _) = (loss_after(5e-3), loss_after(-1e-2), loss_after(5e-3));
        assert!(
            ((ahead - behind) / 1e-2 / slope - 1.0).abs() < 0.02,
            "{family}, tensor {tensor}, dropout {dropout}"
        );
    }
}

#[test]
fn bfloat16_gradients_are_close_to_float32s() {
    let [wide, narrow] = [Precision::Float32, Precision::Bfloat16]
        .map(|precision| first_grads(&mut trainer(1000, precision)).0);
    let error = ((&narrow - &wide).norm() / wide.norm()).double_value(&[]);
    assert!(error > 0.0 && error < 0.03, "{error}");
}

#[test]
fn our_kernels_and_libtorchs_operators_agree() {
    FAMILIES.into_iter().for_each(assert_kernels_agree);
}

fn assert_kernels_agree(family: &str) {
    for (precision, bound) in [
        (Precision::Float32, 1e-5),
        (Precision::Int16, 1e-3),
        (Precision::Bfloat16, 0.03),
    ] {
        let [own, plain] = [true, false].map(|custom_kernels| {
            let policy = PrecisionPolicy {
                custom_kernels,
                ..PrecisionPolicy::on_cpu(precision)
            };
            let mut trainer = trainer_of(family, 1000, policy);
            let batch = trainer
                .passes
                .encoder
                .as_encoder()
                .pack(&trainer.config.tokens, &[3, 1, 4]);
            [
                trainer.passes.encoder.as_encoder().encode(&batch),
                first_grads(&mut trainer).0,
            ]
        });
        for (own, plain) in own.iter().zip(&plain) {
            let error = ((own - plain).norm() / plain.norm()).double_value(&[]);
            assert!(error < bound, "{family}, {precision:?}: {error}");
        }
    }
}

#[test]
fn fillers_change_no_vector_and_no_gradient() {
    FAMILIES.into_iter().for_each(assert_fillers_change_nothing);
}

fn assert_fillers_change_nothing(family: &str) {
    let texts = [3, 1, 4];
    let [plain, padded] = [false, true].map(|pads| {
        // A GPU's operators, and a batch that is copied over another as it is before a replay.
        let policy = PrecisionPolicy {
            custom_kernels: false,
            ..PrecisionPolicy::on_cpu(Precision::Float32)
        };
        let mut trainer = trainer_of(family, 1000, policy);
        let (bert, tokens) = (trainer.passes.encoder.as_encoder(), &trainer.config.tokens);
        let mut batch = bert.pack(tokens, &texts);
        if pads {
            let size = BatchShape::of(tokens, &texts).padded();
            batch = bert.pack_to(size, tokens, &[4, 3]);
            batch.replace_by(&bert.pack_to(size, tokens, &texts));
        }
        let (pooled, mut backward) = trainer.passes.encoder.forward(&batch, 0.0);
        let (real, grad_pooled) = (pooled.narrow(0, 0, 3), pooled.zeros_like());
        grad_pooled.narrow(0, 0, 3).copy_(&real.sin());
        backward.run_down_to(0, &grad_pooled);
        [real, trainer.parameters.flat_grads()]
    });
    for (plain, padded) in plain.iter().zip(&padded) {
        assert!(plain.allclose(padded, 1e-4, 1e-5, false), "{family}");
    }
}

#[test]
fn a_stage_that_stalls_ends_early_also_when_it_is_resumed() {
    let [mut whole, mut resumed] = [(); 2].map(|()| {
        let mut trainer = trainer(1000, Precision::Float32);
        let schedule = &mut trainer.config.schedule;
        (schedule.min_steps, schedule.min_delta) = (20, Some(0.9));
        trainer
    });
    take_steps(&mut whole, &mut LoneRank(1), 22);
    resumed.load(&whole.state(tch::Device::Cpu)).unwrap();
    for trainer in [&mut whole, &mut resumed] {
        assert_eq!(trainer.steps(), 25);
        take_steps(trainer, &mut LoneRank(1), 3);
    }
    assert_eq!(whole.fingerprint(), resumed.fingerprint());
}
