//! Times the real training step, and then embedding.

use std::time::Instant;

use anyhow::Result;
use cctop_common::job::bench::{Benchmark, Speed};
use cctop_common::job::output::BenchOutput;
use cctop_common::job::schedule::Schedule;
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;

use super::context::{OnProgress, TaskContext};
use crate::tensors::to_vec;
use crate::train::{Example, LoneRank, Loss, ProgressReporter, TrainConfig, Trainer};

/// These steps warm up a CPU. A GPU captures a graph for each batch shape, so it first takes all steps untimed.
const WARM_UP_STEPS: u64 = 3;

pub fn run(
    context: &TaskContext,
    benchmark: &Benchmark,
    on_progress: OnProgress,
) -> Result<BenchOutput> {
    let Benchmark {
        encoder,
        schedule,
        shards,
        ..
    } = benchmark;
    let (weights, tokenizer) = context.weights_and_tokenizer(encoder)?;
    let tokens = context.tokens(&tokenizer, shards)?;
    let steps = WARM_UP_STEPS + benchmark.steps;
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let texts = tokens.len();
    let pair = |_| Example::Pair {
        a: rng.random_range(0..texts),
        b: rng.random_range(0..texts),
        same: rng.random_bool(0.25),
    };
    let config = TrainConfig {
        tokens,
        examples: (0..steps * schedule.batch as u64).map(pair).collect(),
        // So that a step's work does not depend on how many steps are timed.
        chains_examples: false,
        projections: context.projections(encoder)?,
        loss: Loss::Contrastive,
        schedule: Schedule {
            min_delta: None,
            ..schedule.clone()
        },
        steps,
        seed: 0,
        token_budget: schedule.token_budget.unwrap_or(
            context
                .hardware
                .token_budget(&encoder.architecture, benchmark.precision),
        ),
    };
    let policy = context.hardware.precision_policy(benchmark.precision);
    let mut trainer = Trainer::new(encoder, weights, config, policy);

    if context.hardware.is_gpu() {
        let untrained = trainer.state(tch::Device::Cpu);
        (0..steps).try_for_each(|_| trainer.step(&mut LoneRank(1)).map(drop))?;
        trainer.load(&untrained)?;
    }
    let mut reporter = ProgressReporter::new(&trainer, on_progress);
    let (mut start, mut tokens) = (Instant::now(), 0);
    for step in 0..steps {
        if step == WARM_UP_STEPS {
            (start, tokens) = (synchronized_now(context), 0);
        }
        tokens += trainer.step(&mut LoneRank(1))?.tokens;
        reporter.after_step(&trainer);
    }
    let step_seconds = (synchronized_now(context) - start).as_secs_f64() / benchmark.steps as f64;
    drop(trainer);

    let speed = Speed {
        pairs_per_second: schedule.batch as f64 / step_seconds,
        step_ms: step_seconds * 1e3,
        batch: schedule.batch,
        tokens_per_step: tokens as f64 / benchmark.steps as f64,
        precision: policy.precision(),
        texts_per_second: embedding_speed(context, benchmark)?,
        prediction_precision: context
            .hardware
            .prediction_policy(benchmark.precision)
            .precision(),
        device: context.hardware.name.clone(),
        threads: tch::get_num_threads() as usize,
    };
    Ok(BenchOutput {
        speed: context.put_json(&speed)?,
    })
}

/// Returns the texts embedded per second, from strings to vectors on the host.
fn embedding_speed(context: &TaskContext, benchmark: &Benchmark) -> Result<f64> {
    let embedder = context.embedder(&benchmark.encoder, benchmark.precision)?;
    let texts = context.texts(benchmark.shards[0])?;
    let embed = |texts| anyhow::Ok(to_vec(&embedder.embed(&embedder.tokenizer.tokens(texts)?)?));
    embed(&texts[..texts.len().min(64)])?;
    let start = Instant::now();
    embed(&texts)?;
    Ok(texts.len() as f64 / start.elapsed().as_secs_f64())
}

/// Returns the time after waiting for the device to finish its work.
fn synchronized_now(context: &TaskContext) -> Instant {
    if let tch::Device::Cuda(index) = context.hardware.device {
        tch::Cuda::synchronize(index as i64);
    }
    Instant::now()
}
