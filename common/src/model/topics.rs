//! `topics.json`: a model's topics, how its head leads to them, and how it was made.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Changes, Edits, EncoderSpec, FormerTopic, Group, Rule, TOPICS_FILE};
use crate::columns::Columns;
use crate::location::FileSystem;
use crate::options::Learning;
use crate::{Digest, InputError};

pub const FORMAT_VERSION: u64 = 3;
/// Version 3 only adds to version 2: the cleaning of texts, a head's words and centres, groups and repairs.
const OLDEST_FORMAT_VERSION: u64 = 2;

/// A taxonomy, with the record of the head that predicts its topics.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub format_version: u64,
    /// The id of the job that made the model.
    pub id: Digest,
    pub topics: Vec<Topic>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Group>,
    /// No id below this is given out, even if the edit that took it was undone.
    #[serde(default)]
    pub next_id: u32,
    pub head: HeadConfig,
    pub columns: Columns,
    pub origin: Origin,
    pub former_topics: Vec<FormerTopic>,
    /// What the update that made the model changed, if an update made it.
    pub changes: Option<Changes>,
    pub edits: Option<Edits>,
    /// Hashes of the texts and ids that must never be learnt from again.
    pub forgotten: BTreeSet<Digest>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    pub id: u32,
    pub name: String,
    /// Its share of the training texts, as a count. An estimate where they were sampled.
    pub size: u64,
    pub phrases: Vec<String>,
    pub examples: Vec<String>,
    pub split_from: Option<u32>,
    /// The labels that stand for it.
    pub labels: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The id of its group. Read it through [`Model::parent_of`], since the group may have been undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<u32>,
}

impl Topic {
    /// What a topic is called until someone names it, if it has any phrases.
    pub fn name_from(phrases: &[String]) -> Option<String> {
        const PHRASES_IN_A_NAME: usize = 3;
        Some(phrases.chunks(PHRASES_IN_A_NAME).next()?.join(", "))
    }
}

/// How the classification head's logits become a topic and a confidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeadConfig {
    pub kind: HeadKind,
    /// Several of the head's rows may lead to one topic.
    pub topic_of_row: Vec<u32>,
    /// A text whose best logit is lower fits no topic.
    pub unknown_below: f32,
    /// A text that is nearest to one of these topics is unknown, and gets the nearest other.
    pub retired: Vec<u32>,
    /// This many rows, the last, each win one corrected text.
    pub pinned_rows: usize,
    pub calibration: Calibration,
    /// The splits and moves, in the order in which they apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    /// If a text may have several topics, the topic that each of the head's further scores is for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topic_of_score: Vec<Option<u32>>,
}

impl HeadConfig {
    /// The topic of each of the head's rows, and then of each rule's outputs.
    pub fn topic_of_leaf(&self) -> Vec<u32> {
        let outputs = self.rules.iter().flat_map(|rule| &rule.to);
        self.topic_of_row.iter().chain(outputs).copied().collect()
    }
}

/// Confidence is a softmax over the head's logits and one more, which stands for no topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// Divides every logit.
    pub temperature: f32,
    pub no_topic_logit: f32,
    /// The training texts' best logits, at every percentile from 0 to 100.
    pub fits: Vec<f32>,
}

impl Calibration {
    /// The logit under which `share` of the training texts lie.
    pub fn threshold(&self, share: f64) -> f32 {
        // Lower by a little, so that rounding cannot turn the text at the threshold unknown.
        const SLACK: f32 = 0.1;
        let last = self.fits.len().saturating_sub(1);
        let place = share * last as f64;
        let at = |place: usize| self.fits.get(place.min(last)).copied().unwrap_or_default();
        let (below, above) = (at(place as usize), at(place as usize + 1));
        below + (above - below) * place.fract() as f32 - SLACK
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HeadKind {
    /// Logits are `scale` times the cosine to each row of `prototypes`.
    Prototypes,
    /// The CC-Top paper's head: `hidden`, a ReLU, and `output`.
    Perceptron,
}

/// What a model was trained on, and with which options.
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
    /// The number of classes in the list that it started from.
    #[serde(default)]
    pub classes: usize,
    /// Whether that list is closed, so that no update adds a topic.
    #[serde(default)]
    pub closed: bool,
    pub estimated_wrong_share: Option<f32>,
    /// Who answered, if there were several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub annotators: Vec<AnnotatorRecord>,
    /// How a tuned encoder did beside the frozen one, if they were compared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuning_trial: Option<TuningTrial>,
    /// The stages that made it, in order. A k-means has none, and a stored model may lack the key.
    #[serde(default)]
    pub training: Vec<Curve>,
    /// Whether this is a copy without texts.
    pub exported: bool,
}

/// The shares of some held-out answers that a frozen and a tuned model agree with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TuningTrial {
    pub answers: usize,
    pub frozen: f64,
    pub tuned: f64,
}

impl TuningTrial {
    /// Whether tuning won by more than about a standard error, for models that disagree on one answer in sixteen.
    pub fn helps(&self) -> bool {
        self.tuned - self.frozen > 0.25 / (self.answers as f64).sqrt()
    }
}

/// What training made of one annotator's answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AnnotatorRecord {
    pub name: String,
    pub answers: usize,
    /// From 0, for answers that are no better than chance, to 1, for those of the most reliable annotator.
    pub reliability: f32,
}

/// How the loss fell in one stage of training.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    pub stage: String,
    /// A step, and the mean loss of the steps since the point before.
    pub points: Vec<(usize, f32)>,
}

impl Curve {
    pub fn new(stage: &str, loss_of_step: &[f32]) -> Self {
        const MAX_POINTS: usize = 50;
        let stride = loss_of_step.len().div_ceil(MAX_POINTS).max(1);
        let point = |(before, losses): (usize, &[f32])| {
            let mean = losses.iter().sum::<f32>() / losses.len() as f32;
            (before * stride + losses.len(), mean)
        };
        Self {
            stage: stage.into(),
            points: loss_of_step.chunks(stride).enumerate().map(point).collect(),
        }
    }
}

/// Everything that decides a text's topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Classifier {
    pub encoder: EncoderSpec,
    pub head: HeadConfig,
    pub head_weights: Digest,
    /// How many topics each prediction ranks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ranks: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    pub topic: u32,
    pub confidence: f32,
    pub unknown: bool,
    pub second_topic: Option<u32>,
    /// The topic and then the likeliest others, each with its probability, if a ranking was asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranked: Vec<(u32, f32)>,
    /// The further topics that apply to the text, likeliest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<u32>,
}

impl Prediction {
    /// Returns a probability to four decimals, as users get it.
    pub fn rounded(probability: f32) -> f64 {
        (f64::from(probability) * 1e4).round() / 1e4
    }

    /// All the topics that apply to the text.
    pub fn topics(&self) -> impl Iterator<Item = u32> {
        std::iter::once(self.topic).chain(self.also.iter().copied())
    }
}

impl Model {
    pub fn read(folder: &Path, files: &FileSystem) -> Result<Self, InputError> {
        let path = files.complete_folder(folder, TOPICS_FILE).join(TOPICS_FILE);
        let unreadable = |why: &dyn std::fmt::Display| {
            InputError::new(
                format!(
                    "`{}` is not a cctop model: cannot read its {TOPICS_FILE}: {why}",
                    folder.display()
                ),
                "pass the folder that `cctop train` wrote",
            )
        };
        let bytes = files.read(&path).map_err(|error| unreadable(&error))?;
        let file: serde_json::Value =
            serde_json::from_slice(&bytes).map_err(|error| unreadable(&error))?;
        if let Some(version) = file["format_version"]
            .as_u64()
            .filter(|version| !(OLDEST_FORMAT_VERSION..=FORMAT_VERSION).contains(version))
        {
            return Err(InputError::new(
                format!(
                    "`{}` has format version {version}, and this cctop reads versions {OLDEST_FORMAT_VERSION} to {FORMAT_VERSION}",
                    folder.display()
                ),
                if version > FORMAT_VERSION {
                    "upgrade cctop"
                } else {
                    "train the model again"
                },
            ));
        }
        let model: Self = serde_json::from_value(file).map_err(|error| unreadable(&error))?;
        match model
            .head
            .topic_of_leaf()
            .into_iter()
            .find(|&id| model.topic(id).is_none() && !model.head.retired.contains(&id))
        {
            Some(id) => Err(unreadable(&format!(
                "its head leads to topic {id}, which is not listed"
            ))),
            None => Ok(model),
        }
    }

    /// The content of `topics.json`.
    pub fn to_file(&self) -> String {
        serde_json::to_string_pretty(self).expect("a model has only string keys") + "\n"
    }

    /// Counts the topics, without the spare outputs of the paper's head.
    pub fn topics_with_texts(&self) -> usize {
        self.topics.iter().filter(|topic| topic.size > 0).count()
    }

    /// An id that no topic and no group has ever had.
    pub fn unused_id(&self) -> u32 {
        let topics = self.topics.iter().map(|topic| topic.id);
        let former = self.former_topics.iter().map(|former| former.id);
        let groups = self.groups.iter().map(|group| group.id);
        topics
            .chain(former)
            .chain(groups)
            .map(|id| id + 1)
            .fold(self.next_id, u32::max)
    }

    pub fn topic(&self, id: u32) -> Option<&Topic> {
        self.topics.iter().find(|topic| topic.id == id)
    }
}
