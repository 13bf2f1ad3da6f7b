//! What is known about a job's texts, by row number, as it passes between stages.

use crate::model::ClassList;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::update::{TopicAlignment, UpdateContext};

/// The pairwise answers, the picks and the labels that guide a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Supervision {
    /// Each answer holds two rows, and whether they belong together.
    pub answers: Vec<(usize, usize, bool)>,
    /// Where each of the `answers` comes from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub origins: Vec<AnswerOrigin>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub picks: Vec<Pick>,
    /// The names of those who answered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub annotators: Vec<String>,
    /// Each row's index into `label_names`.
    pub labels: Vec<Option<usize>>,
    pub label_names: Vec<String>,
    /// The classes to start from, if there is a list of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class_list: Option<ClassList>,
    /// For each of those classes, the row of its text and its index into `label_names`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub class_rows: Vec<(usize, usize)>,
    /// If any text was given several topics: each picked or labelled row, with the names of all of its topics.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub label_sets: Vec<(usize, Vec<String>)>,
    /// How often each text of the sample occurs in the input.
    pub repeats: Vec<u32>,
    /// The number of texts in the input that are not empty, repeats included.
    pub texts: u64,
    #[serde(rename = "sequel")]
    pub update: Option<UpdateContext>,
    /// For each file of answers that may be about another export, its "same" pairs that name texts only
    /// by row number.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unconfirmed: Vec<Vec<(usize, usize)>>,
}

/// Who answered a pair, and how it was drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AnswerOrigin {
    /// An index into [`Supervision::annotators`].
    pub annotator: usize,
    /// Whether its file records that cctop chose the question.
    pub is_chosen: bool,
    /// Whether a language model gave it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_model: bool,
}

/// An answer that gives one text its topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pick {
    pub row: usize,
    /// An index into [`Supervision::label_names`].
    pub class: usize,
    /// An index into [`Supervision::annotators`].
    pub annotator: usize,
    /// Whether a language model gave it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_model: bool,
}

impl Supervision {
    /// The pairs that were called the same, and the picks that share their class with an earlier one.
    pub fn same_answers(&self) -> usize {
        let classes = BTreeSet::from_iter(self.picks.iter().map(|pick| pick.class));
        self.answers.iter().filter(|(_, _, same)| *same).count() + self.picks.len() - classes.len()
    }
}

/// The topics that clustering assigned to the texts, which later stages train on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PseudoLabels {
    pub topic_of_text: Vec<usize>,
    /// The training weight of each text. It is 0 where the text's topic is too uncertain.
    pub weights: Vec<f32>,
    pub label_of_topic: Vec<Option<usize>>,
    /// Each label that answers have joined to another's topic, with that topic.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub synonyms: Vec<(usize, usize)>,
    /// See [`AnnotatorRecord::reliability`](crate::model::AnnotatorRecord::reliability).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reliability: Vec<f32>,
    /// The estimated share of wrong answers.
    pub wrong_share: Option<f32>,
    /// The mean confidence that a model of these topics should have, which is its expected accuracy.
    #[serde(rename = "sureness")]
    pub mean_confidence: Option<f32>,
    /// How the topics relate to the parent's, if this is an update.
    pub outcome: Option<TopicAlignment>,
}
