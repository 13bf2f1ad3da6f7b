//! The contracts between clients, the coordinator and workers: jobs, their tasks, and the tasks' outputs.
//!
//! All of these are sent and stored as JSON, and the hash of that JSON names a job or a task. A field that
//! is renamed therefore keeps its old name through `serde(rename)`.

pub mod bench;
pub mod output;
pub mod phases;
pub mod schedule;
mod shard;
pub mod supervision;
pub mod task;
mod train;
pub mod update;

use serde::{Deserialize, Serialize};

pub use shard::{SHARD_TEXTS, Shard};
pub use train::{TrainJob, Validation};

use crate::Digest;
use crate::model::{Classifier, EncoderSpec};
use crate::options::Precision;
use crate::patching::PatchJob;
use bench::Benchmark;
use phases::PhasesJob;
use update::UpdateJob;

/// A request from a client. The coordinator turns it into stages of [tasks](task::Task).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Job {
    /// Trains a model, and gives its folder.
    Train(TrainJob),
    /// Updates a model, and gives the new model's folder.
    Update(Box<UpdateJob>),
    /// Runs an experiment, and gives a report and a folder for each phase's model.
    Phases(PhasesJob),
    /// Fine-tunes the encoder on the answers so far, and gives the texts' new embeddings.
    #[serde(rename = "reshape")]
    FineTune(TrainJob),
    Embed {
        encoder: EncoderSpec,
        shards: Vec<Shard>,
        precision: Precision,
    },
    Predict {
        classifier: Classifier,
        shards: Vec<Shard>,
        precision: Precision,
    },
    /// Gives each text's vector and the head's logits, from which a client can work out what any edit would do.
    Inspect {
        classifier: Classifier,
        shards: Vec<Shard>,
        precision: Precision,
        /// Whether to find where each text is cut, too.
        finds_cuts: bool,
    },
    Bench(Benchmark),
    Patch(Box<PatchJob>),
}

impl Job {
    /// Returns the hash that names the job, so that submitting it twice runs it once.
    pub fn id(&self) -> Digest {
        Digest::of_work(self)
    }

    /// Returns the name under which jobs of this kind are listed.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Train(_) => "train",
            Self::Update(_) => "update",
            Self::Phases(_) => "phases",
            Self::FineTune(_) => "reshape",
            Self::Embed { .. } => "embed",
            Self::Predict { .. } => "predict",
            Self::Inspect { .. } => "inspect",
            Self::Bench(_) => "bench",
            Self::Patch(_) => "patch",
        }
    }
}
