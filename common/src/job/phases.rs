//! The job that runs several phases of learning in a row, and the report of their scores.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::shard::Shard;
use super::train::TrainJob;
use crate::digest::{Digest, Files};

pub const REPORT_FILE: &str = "report.json";
pub const REPORT_VERSION: u64 = 1;

/// An experiment made of independent runs, each of which is a sequence of phases.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhasesJob {
    pub runs: Vec<Vec<Phase>>,
}

/// One phase of a run, which trains or updates a model and scores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    pub heading: PhaseInfo,
    /// What to run, or `None` if this hardware cannot run the phase.
    pub work: Option<PhaseSpec>,
}

/// What the report says about a phase, whether or not it ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PhaseInfo {
    pub run: String,
    pub phase: String,
    /// The folder of the job's result that holds the phase's model, if it is kept.
    pub folder: Option<String>,
    /// The published results to compare with.
    pub published: MetricTable<f64>,
}

/// Values by test set, and then by metric.
pub type MetricTable<T> = BTreeMap<String, BTreeMap<String, T>>;

/// What a phase trains, and what it is scored on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhaseSpec {
    /// The training job. After a run's first phase, it updates the best model of the phase before.
    pub job: TrainJob,
    /// See [`UpdateJob::learns`](super::update::UpdateJob::learns).
    pub learns: bool,
    /// The number of seeds to try, counting up from the job's seed.
    pub seeds: u64,
    pub early_stop: Option<ValidationRounds>,
    pub held_out: Option<EvalSet>,
    pub test: Option<EvalSet>,
}

/// Early stopping on held-out pairs.
///
/// The last training stage is split into `rounds`, and ends when `patience` of them in a row bring no gain.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValidationRounds {
    pub rounds: u64,
    pub patience: u64,
}

/// Texts on which a model is scored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EvalSet {
    pub shards: Vec<Shard>,
    /// The [`Targets`] for the shards' texts, as JSON.
    pub key: Digest,
}

/// The right answers for an [`EvalSet`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Targets {
    /// Answers that training was not shown: pairs, and rows with their classes.
    Answers {
        pairs: Vec<(usize, usize, bool)>,
        classes: Vec<(usize, usize)>,
    },
    /// Each entry holds two texts, and whether they belong together.
    Pairs(Vec<(usize, usize, bool)>),
    /// Each entry holds a text, its class, and whether that class is new.
    Classes(Vec<(usize, usize, bool)>),
}

/// What a phase produced, before its scores are read from the store.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PhaseResult {
    pub heading: PhaseInfo,
    /// The result of each seed, with the blob that holds its test scores.
    pub trials: Vec<(SeedResult, Option<Digest>)>,
    /// The index of the best seed in `trials`.
    pub best: usize,
    /// The files of the best seed's model.
    pub model: Files,
}

/// The result of running a phase with one seed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SeedResult {
    pub seed: u64,
    /// One minus the Brier score on the held-out pairs, with "same" and "different" weighted equally.
    pub held_out: Option<f64>,
    /// That score after each round, if training could stop early.
    pub rounds: Vec<f64>,
    pub scores: MetricTable<f64>,
}

/// The contents of `report.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhasesReport {
    pub format_version: u64,
    pub id: Digest,
    pub phases: Vec<PhaseReport>,
}

/// One phase's entry in the report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhaseReport {
    #[serde(flatten)]
    pub heading: PhaseInfo,
    /// The result of each seed. It is empty if the phase was not run.
    pub trials: Vec<SeedResult>,
    pub best_seed: Option<u64>,
    pub scores: MetricTable<MetricSummary>,
}

/// One metric's values over the seeds of a phase.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MetricSummary {
    pub mean: f64,
    /// The sample standard deviation, or `None` for a single seed.
    pub deviation: Option<f64>,
    /// The value for the seed that was best on the held-out pairs.
    pub best: f64,
}

impl PhaseReport {
    pub fn new(heading: PhaseInfo, trials: Vec<SeedResult>, best: usize) -> Self {
        let mut scores = MetricTable::new();
        for (set, metrics) in trials.get(best).iter().flat_map(|trial| &trial.scores) {
            for (metric, &best) in metrics {
                let values: Vec<f64> = (trials.iter())
                    .filter_map(|trial| trial.scores.get(set)?.get(metric).copied())
                    .collect();
                let count = values.len() as f64;
                let mean = values.iter().sum::<f64>() / count;
                let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
                let summary = MetricSummary {
                    mean,
                    deviation: (count > 1.0).then(|| (squares / (count - 1.0)).sqrt()),
                    best,
                };
                let of_set = scores.entry(set.clone()).or_default();
                of_set.insert(metric.clone(), summary);
            }
        }
        Self {
            heading,
            best_seed: trials.get(best).map(|trial| trial.seed),
            trials,
            scores,
        }
    }
}
