//! What people have said about the texts.

use cctop_common::job::supervision::Supervision;
pub use cctop_common::job::supervision::{AnswerOrigin, Pick};

/// One person's answer on whether two rows belong together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Answer {
    pub a: usize,
    pub b: usize,
    pub same: bool,
    pub origin: AnswerOrigin,
}

impl Answer {
    /// An answer of the first annotator, with no record of how its question was drawn.
    pub fn new(a: usize, b: usize, same: bool) -> Self {
        Self {
            a,
            b,
            same,
            origin: AnswerOrigin::default(),
        }
    }

    /// For "same", and against for "different".
    pub(crate) fn signed(&self, weight: f32) -> f32 {
        if self.same { weight } else { -weight }
    }
}

/// An answer of either kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Response {
    Pair(Answer),
    Pick(Pick),
}

impl Response {
    /// The pairs and the picks, each in their order.
    pub fn split(responses: &[Self]) -> (Vec<Answer>, Vec<Pick>) {
        let (mut pairs, mut picks) = (Vec::new(), Vec::new());
        for response in responses {
            match *response {
                Self::Pair(answer) => pairs.push(answer),
                Self::Pick(pick) => picks.push(pick),
            }
        }
        (pairs, picks)
    }

    pub(crate) fn rows(&self) -> [usize; 2] {
        match self {
            Self::Pair(answer) => [answer.a, answer.b],
            Self::Pick(pick) => [pick.row; 2],
        }
    }
}

/// Everything known about the rows besides their vectors. Any of it may be wrong.
#[derive(Clone, Copy, Debug, Default)]
pub struct Constraints<'a> {
    /// In the order given. A pair may repeat, and may contradict itself.
    pub answers: &'a [Answer],
    /// A dense class number for each labelled row. The classes may cover only some topics.
    pub labels: &'a [Option<usize>],
    /// Their classes are numbered as the labels' are. A row may have several.
    pub picks: &'a [Pick],
}

impl Constraints<'_> {
    pub(crate) fn label(&self, row: usize) -> Option<usize> {
        self.labels.get(row).copied().flatten()
    }

    pub(crate) fn same_count(&self) -> usize {
        self.comparisons().filter(|answer| answer.same).count()
    }

    /// The answers that compare two different rows.
    pub(crate) fn comparisons(&self) -> impl Iterator<Item = &Answer> {
        self.answers.iter().filter(|answer| answer.a != answer.b)
    }
}

/// The answers of a job.
pub fn answers_of(supervision: &Supervision) -> Vec<Answer> {
    let origins = supervision
        .origins
        .iter()
        .copied()
        .chain(std::iter::repeat(AnswerOrigin::default()));
    let answers = supervision.answers.iter().zip(origins);
    answers
        .map(|(&(a, b, same), origin)| Answer { a, b, same, origin })
        .collect()
}

/// A pair in the order in which it is looked up.
pub(crate) fn ordered(a: usize, b: usize) -> (usize, usize) {
    (a.min(b), a.max(b))
}

/// The log-odds that one answer is worth, if a share `noise_rate` of answers is wrong.
pub(crate) fn answer_weight(noise_rate: f32) -> f32 {
    ((1.0 - noise_rate) / noise_rate).ln()
}
