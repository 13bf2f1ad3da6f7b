//! Splits and moves. Each is a small classifier that runs after the head, on the texts of the topics that it repairs.
//! So it cannot disturb any other topic, and taking it away undoes it exactly.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Topic;
use crate::Digest;

/// What a split or a move does to predictions.
///
/// A text ends at a *leaf*: a row of the head, or an output of a rule. Leaves are numbered in that order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// The leaves whose texts it may take.
    pub leaves: Vec<usize>,
    /// The topic of each output.
    pub to: Vec<u32>,
    /// Each output's weights for the encoder's unit vector, and then its bias. A text goes to the output with the
    /// greatest logit, if that is above zero. There are none if only the `texts` move.
    pub weights: Vec<Vec<f32>>,
    /// The hashes of the texts that go to the first output, wherever they were.
    pub texts: BTreeSet<Digest>,
}

/// A split or a move, as the log of edits keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repair {
    /// The topics whose texts it may take.
    pub from: Vec<u32>,
    /// Its leaves are found when the edit is applied.
    pub rule: Rule,
    /// The topics that it makes or changes, as they are afterwards.
    pub topics: Vec<Topic>,
}
