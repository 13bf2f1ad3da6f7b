//! Times training and prediction on a worker's device.

use anyhow::Result;
use cctop_common::Context;
use cctop_common::job::Job;
use cctop_common::job::bench::{Benchmark, Speed};
use cctop_common::job::output::BenchOutput;
use cctop_common::job::schedule::Schedule;
use cctop_common::model::DEFAULT_MAX_TOKENS;
use cctop_common::options::{COUNT, Precision, check_range};
use cctop_tables::texts::{Corpus, Source};

use crate::client::{Client, JobInputs};
use crate::encoders::{EncoderOptions, needs_encoder};

/// Enough for a vocabulary, and so an optimiser's work, like that of real training.
const TEXTS: usize = 20_000;

/// What to time.
#[derive(Clone, Debug)]
pub struct BenchOptions {
    pub texts: Source,
    pub encoder: EncoderOptions,
    /// The pairs in a step.
    pub batch: u16,
    /// The steps to time, after some that warm up.
    pub steps: u16,
    /// The tokens in a micro-batch. The default depends on the device and the encoder.
    pub token_budget: Option<usize>,
    pub precision: Precision,
}

/// Measures the speed of training on pairs of the texts, and of embedding them.
pub fn bench(client: &Client, options: BenchOptions, context: &Context) -> Result<Speed> {
    check_range("--batch", Some(options.batch.into()), &COUNT)?;
    check_range("--steps", Some(options.steps.into()), &COUNT)?;
    if options.texts.vectors.is_some() {
        return Err(needs_encoder("a benchmark").into());
    }
    let corpus = Corpus::read(&options.texts, context)?;
    let mut job_inputs = JobInputs::new(context)?;
    let encoder = options
        .encoder
        .load_to_learn(DEFAULT_MAX_TOKENS, &mut job_inputs, context)?;
    let benchmark = Benchmark {
        shards: job_inputs.add_texts(
            corpus
                .sample(TEXTS)
                .into_iter()
                .map(|text| corpus.texts[text].text.as_str()),
        )?,
        schedule: Schedule {
            batch: options.batch.into(),
            token_budget: options.token_budget,
            ..Schedule::contrastive(&encoder.architecture)
        },
        encoder,
        steps: options.steps.into(),
        precision: options.precision,
        nonce: rand::random(),
    };
    let mut session = client.session(context)?;
    let outputs = session.run(&Job::Bench(benchmark), &job_inputs)?;
    let BenchOutput { speed } = outputs[0].parse()?;
    Ok(serde_json::from_slice(&session.fetch(speed)?)?)
}
