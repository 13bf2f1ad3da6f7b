//! `topics.json`: a model's topics, how its head leads to them, and how it was made.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Encoder, TOPICS_FILE};
use crate::options::Learning;
use crate::texts::Columns;
use crate::{Digest, InputError};

pub const FORMAT_VERSION: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub format_version: u64,
    /// The id of the job that made it.
    pub id: Digest,
    pub topics: Vec<Topic>,
    pub head: Head,
    pub columns: Columns,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    pub id: u32,
    pub name: String,
    /// Its share of the training texts, as a count. An estimate where they were sampled.
    pub size: u64,
    pub phrases: Vec<String>,
    pub examples: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub kind: HeadKind,
    /// Several of the head's rows may lead to one topic.
    pub topic_of_row: Vec<u32>,
    /// A text whose best logit is lower fits no topic.
    pub unknown_below: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HeadKind {
    /// Logits are `scale` times the cosine to each row of `prototypes`.
    Prototypes,
    /// The paper's: `hidden`, ReLU, `output`.
    Perceptron,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub cctop_version: String,
    pub encoder: String,
    pub learning: Learning,
    pub texts: u64,
    /// The distinct texts that sizes, phrases and examples were taken from.
    pub sampled_texts: usize,
    /// Those of them that were cut at the token limit.
    pub cut_texts: u64,
    pub answers: usize,
    pub estimated_wrong_share: Option<f32>,
}

/// Everything that decides a text's topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Classifier {
    pub encoder: Encoder,
    pub head: Head,
    pub head_weights: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    pub topic: u32,
    pub confidence: f32,
    pub unknown: bool,
    pub second_topic: Option<u32>,
}

impl Model {
    pub fn read(folder: &Path) -> Result<Self, InputError> {
        let path = folder.join(TOPICS_FILE);
        let unreadable = |why: &dyn std::fmt::Display| {
            InputError::new(
                format!(
                    "`{}` is not a cctop model: cannot read its {TOPICS_FILE}: {why}",
                    folder.display()
                ),
                "pass the folder that `cctop train` wrote",
            )
        };
        let bytes = std::fs::read(path).map_err(|error| unreadable(&error))?;
        let file: serde_json::Value =
            serde_json::from_slice(&bytes).map_err(|error| unreadable(&error))?;
        if let Some(version) = file["format_version"]
            .as_u64()
            .filter(|&version| version > FORMAT_VERSION)
        {
            return Err(InputError::new(
                format!(
                    "`{}` has format version {version}, and this cctop reads up to {FORMAT_VERSION}",
                    folder.display()
                ),
                "upgrade cctop",
            ));
        }
        let model: Self = serde_json::from_value(file).map_err(|error| unreadable(&error))?;
        match model
            .head
            .topic_of_row
            .iter()
            .find(|&&id| model.topic(id).is_none())
        {
            Some(id) => Err(unreadable(&format!(
                "its head leads to topic {id}, which is not listed"
            ))),
            None => Ok(model),
        }
    }

    pub fn topic(&self, id: u32) -> Option<&Topic> {
        self.topics.iter().find(|topic| topic.id == id)
    }
}
