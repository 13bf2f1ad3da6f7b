//! The job that updates a model, and the records that relate its topics to those of its parent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::train::TrainJob;
use crate::Digest;
use crate::model::EncoderSpec;

/// A job that makes a new model from a parent model and new texts or answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UpdateJob {
    pub parent: Parent,
    /// The training job. It holds the new texts and the parent's, and its supervision has an [`UpdateContext`].
    pub next: TrainJob,
    /// Whether there is new supervision or a new encoder. If not, the parent's head is kept unchanged.
    pub learns: bool,
}

/// The model that an update starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    pub encoder: EncoderSpec,
    pub head: Digest,
    /// The parent's `topics.json`.
    pub topics: Digest,
}

/// The blobs through which a task sees the parent model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParentRef {
    /// The parent's `topics.json`.
    pub topics: Digest,
    /// A JSON array with one [`ParentPrediction`] for each text.
    #[serde(rename = "verdicts")]
    pub parent_predictions: Digest,
}

/// The topic that the parent model gives a text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParentPrediction {
    /// The topic as it was learnt, before any edits.
    pub learnt: u32,
    /// The topic after edits, which is what users see.
    pub shown: u32,
}

/// What an update's supervision says about the parent model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UpdateContext {
    /// The number of answers, at the start of the list, that came from the parent.
    pub old_answers: usize,
    /// The number of labels that new picks have given.
    #[serde(default)]
    pub new_picks: usize,
    /// The rows whose labels are new.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub new_labels: Vec<usize>,
    /// Whether the parent has learnt from each row.
    pub known: Vec<bool>,
    /// Whether each row is among the update's own texts.
    pub present: Vec<bool>,
    /// The topic that each label stands for, or `None` if it is a name to look up or to add.
    pub topic_of_label: Vec<Option<u32>>,
    /// The hashes of the texts that were deleted from the model.
    pub forgotten: BTreeSet<Digest>,
    /// Whether so little is new that the parent's head is kept, unless the topics change.
    #[serde(default)]
    pub is_small: bool,
    /// If the parent is an unsupervised model, the rows that were labelled for it, with their labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "first_map")]
    pub unsupervised_labels: Option<Vec<(usize, String)>>,
}

/// How the topics that an update found relate to its parent's topics.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TopicAlignment {
    /// The id of each topic in the pseudo-labels.
    pub ids: Vec<u32>,
    /// Each old topic that merged, and where it went.
    pub merged: Vec<(u32, u32)>,
    /// Each new topic, and the one that it split from.
    pub new: Vec<(u32, Option<u32>)>,
    pub topic_of_label: Vec<Option<u32>>,
    /// The rows that belong to no topic yet.
    pub set_aside: Vec<usize>,
    /// The rows that are not trained on, so that churn can be measured on them.
    #[serde(default)]
    pub held_out: Vec<usize>,
    /// If the parent's head is kept, the rows that new answers have moved, with their topics.
    #[serde(default)]
    pub moved: Option<Vec<(usize, u32)>>,
}
