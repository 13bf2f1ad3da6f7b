//! The job that learns a model from texts and supervision.

use serde::{Deserialize, Serialize};

use super::shard::Shard;
use crate::columns::Columns;
use crate::digest::{Digest, Files};
use crate::model::EncoderSpec;
use crate::options::Learning;

/// Everything needed to learn a model. The texts and the supervision are already in the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrainJob {
    pub encoder: EncoderSpec,
    /// The name or folder that the encoder came from.
    pub encoder_source: String,
    pub learning: Learning,
    pub columns: Columns,
    /// A uniform sample of the distinct texts. It does not depend on answers or seed, so its
    /// vectors are reused from run to run.
    pub sample: Vec<Shard>,
    /// Answered or labelled texts from outside the sample.
    pub extra: Vec<Shard>,
    /// A [`Supervision`](super::supervision::Supervision) over the sample's texts and then the extra ones.
    #[serde(rename = "lesson")]
    pub supervision: Digest,
    /// The texts' ids as a JSON array, for those that the model keeps.
    pub ids: Option<Digest>,
    pub answers: usize,
    pub same_answers: usize,
    /// Whether any text was given several topics.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_multi_label: bool,
    /// Files that go into the model as they are.
    pub records: Files,
    /// If given, the tuned encoder is kept only where it does better than the frozen one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub validation: Option<Validation>,
}

/// A job's answers and labels, split in two.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    /// The supervision without the held-out part.
    pub supervision: Digest,
    /// The [`Targets`](super::phases::Targets) that were held out, about the job's own rows.
    pub held_out: Digest,
    /// How many those are.
    pub count: usize,
}

impl TrainJob {
    /// Returns the sample's shards, followed by the extra ones.
    pub fn shards(&self) -> Vec<Shard> {
        [&self.sample[..], &self.extra].concat()
    }

    /// The shards that the last stage reads. A first model needs only the sample, unless it has more to learn there.
    pub fn described_shards(&self, is_update: bool) -> Vec<Shard> {
        match is_update || self.is_multi_label {
            true => self.shards(),
            false => self.sample.clone(),
        }
    }
}
