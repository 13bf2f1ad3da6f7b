//! What links two sets of pieces, and the odds that they are one topic.

use std::ops::{Add, AddAssign};

use ndarray::{Array2, ArrayView2, Axis};

use crate::linalg::{dot_rows, inverse};

/// How fast `Tie::near` falls with the cosine.
const SHARPNESS: f32 = 15.0;
/// The cosine of two pieces that are about as likely to share a topic as not, until answers say otherwise.
const MIDPOINT: f32 = 0.6;

/// Every field is a sum over pairs of pieces, so ties between sets add up.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tie {
    pub cosine: f32,
    /// A kernel that only the closest pairs add much to.
    pub near: f32,
    /// The links of the neighbour graph that join the two, in texts' worth.
    pub links: f32,
    /// Minus the precision matrix of a regression on the judged speakers.
    pub pull: f32,
    /// The log-odds of "same" from answers and labels.
    pub said: f32,
}

impl Add for Tie {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cosine: self.cosine + other.cosine,
            near: self.near + other.near,
            links: self.links + other.links,
            pull: self.pull + other.pull,
            said: self.said + other.said,
        }
    }
}

impl AddAssign for Tie {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// A set of pieces, as far as the odds depend on it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bulk {
    pub pieces: f32,
    pub texts: f32,
    /// Summed over the pieces: how close each is to its nearest others.
    pub crowding: f32,
    /// The set's tie with itself.
    pub inner: Tie,
}

impl Bulk {
    pub fn of(set: &[usize], singles: &[Bulk], inner: Tie) -> Self {
        let sum = |field: fn(&Bulk) -> f32| set.iter().map(|&piece| field(&singles[piece])).sum();
        Self {
            pieces: set.len() as f32,
            texts: sum(|bulk| bulk.texts),
            crowding: sum(|bulk| bulk.crowding),
            inner,
        }
    }

    pub fn joined(self, other: Self, tie: Tie) -> Self {
        Self {
            pieces: self.pieces + other.pieces,
            texts: self.texts + other.texts,
            crowding: self.crowding + other.crowding,
            inner: self.inner + other.inner + tie + tie,
        }
    }

    /// What is left without `part`, whose tie to the remainder is `tie`.
    pub fn without(self, part: Self, tie: Tie) -> Self {
        let inner = Tie {
            cosine: self.inner.cosine - part.inner.cosine - 2.0 * tie.cosine,
            pull: self.inner.pull - part.inner.pull - 2.0 * tie.pull,
            ..Tie::default()
        };
        Self {
            pieces: self.pieces - part.pieces,
            texts: self.texts - part.texts,
            crowding: self.crowding - part.crowding,
            inner,
        }
    }
}

pub(crate) const CLUES: usize = 9;
pub(crate) type Clues = [f32; CLUES];

/// What the vectors suggest about two sets, before any answer between them.
pub(crate) fn clues(a: Bulk, b: Bulk, tie: Tie) -> Clues {
    let (small, large) = if a.pieces <= b.pieces { (a, b) } else { (b, a) };
    let centres = tie.cosine / (a.inner.cosine * b.inner.cosine).max(1e-6).sqrt();
    let closest = 1.0 + (tie.near / small.pieces).max(1e-20).ln() / SHARPNESS;
    // The regression's prediction for the small set, had it been left out.
    let predicted = tie.pull / (-small.inner.pull).max(1e-3);
    [
        1.0,
        centres.clamp(-1.0, 1.0) - MIDPOINT,
        closest - MIDPOINT,
        predicted.clamp(-1.0, 1.0),
        large.pieces.ln(),
        small.pieces.ln(),
        (1.0 + 30.0_f32 * tie.links / a.texts.min(b.texts)).ln(),
        small.crowding / small.pieces,
        large.crowding / large.pieces,
    ]
}

/// The weight of each clue in the log-odds that two sets are one topic.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prior(pub Clues);

impl Default for Prior {
    fn default() -> Self {
        Self([
            0.3_f32, 9.0_f32, 4.0_f32, 1.5_f32, 0.2_f32, -1.0_f32, 0.6_f32, -2.0_f32, -4.0_f32,
        ])
    }
}

impl Prior {
    pub fn log_odds(&self, clues: &Clues) -> f32 {
        self.0
            .iter()
            .zip(clues)
            .map(|(weight, clue)| weight * clue)
            .sum()
    }
}

/// Kernel ridge regression on the judged speakers. It finds the directions that the
/// answers care about even where the nearest neighbours do not follow them.
pub(crate) struct Regression {
    /// The pieces that it is fitted on.
    pub judged: Vec<usize>,
    speakers: Array2<f32>,
    precision: Array2<f32>,
}

impl Regression {
    pub fn new(speakers: ArrayView2<f32>, judged: Vec<usize>) -> Self {
        let speakers = speakers.select(Axis(0), &judged);
        let mut gram = kernel(speakers.view(), speakers.view());
        gram.diag_mut().mapv_inplace(|value| value + 0.1_f32);
        Self {
            judged,
            precision: inverse(gram.view()),
            speakers,
        }
    }

    /// For each vector, a score near 1 for the topic it belongs to and near 0 for the others.
    pub fn predict(
        &self,
        vectors: ArrayView2<f32>,
        topic_of_piece: &[usize],
        topics: usize,
    ) -> Array2<f32> {
        let topic_of: Vec<usize> = self
            .judged
            .iter()
            .map(|&piece| topic_of_piece[piece])
            .collect();
        let weights = crate::linalg::group_sums(self.precision.view(), &topic_of, topics, |_| 1.0);
        dot_rows(kernel(vectors, self.speakers.view()).view(), weights.view())
    }
}

fn kernel(a: ArrayView2<f32>, b: ArrayView2<f32>) -> Array2<f32> {
    let q = 2.0_f32;
    dot_rows(a, b).mapv_into(|cosine| (q * (cosine - 1.0)).exp())
}

/// The ties between all pieces, with nothing said yet.
pub(crate) fn geometric_ties(
    vectors: ArrayView2<f32>,
    speakers: ArrayView2<f32>,
    regression: &Regression,
) -> Array2<Tie> {
    let mut ties = dot_rows(vectors, vectors).mapv(|cosine| Tie {
        cosine,
        near: (SHARPNESS * (cosine - 1.0)).exp(),
        ..Tie::default()
    });
    let judged = &regression.judged;
    let mut is_judged = vec![false; vectors.nrows()];
    for (i, &a) in judged.iter().enumerate() {
        is_judged[a] = true;
        for (j, &b) in judged.iter().enumerate() {
            ties[[a, b]].pull = -regression.precision[[i, j]];
        }
    }
    let others: Vec<usize> = (0..vectors.nrows())
        .filter(|&piece| !is_judged[piece])
        .collect();
    let similar = kernel(
        speakers.select(Axis(0), &others).view(),
        regression.speakers.view(),
    );
    let shares = dot_rows(similar.view(), regression.precision.view());
    let typical_precision = regression.precision.diag().mean().unwrap_or(1.0);
    for (i, &a) in others.iter().enumerate() {
        ties[[a, a]].pull = -typical_precision;
        for (j, &b) in judged.iter().enumerate() {
            ties[[a, b]].pull = typical_precision * shares[[i, j]];
            ties[[b, a]].pull = typical_precision * shares[[i, j]];
        }
    }
    ties
}
