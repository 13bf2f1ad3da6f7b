//! The text whose pick should place the most other texts, kept current as answers come in.
//!
//! This is the Gaussian process's posterior on a set of candidate texts. A question lowers the covariance as soon as
//! it is handed out, since that does not depend on its answer. So questions that are out together are diverse.

use std::collections::HashMap;

use ndarray::{Array1, Array2, Axis};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use crate::classify::gaussian_process::{GaussianProcess, margin, margins};
use crate::infer::sample::Sample;
use crate::linalg::{argmax, row};
use crate::params::picks::{CANDIDATES, DOUBT_SCALE, MIN_CORRELATION};

pub(crate) struct PickQueue {
    /// Each candidate's row.
    rows: Vec<usize>,
    /// How many texts each stands for, times its priority.
    weights: Vec<f32>,
    is_open: Vec<bool>,
    /// Each one's score for each class.
    scores: Vec<Vec<f32>>,
    covariance: Array2<f32>,
    noise: f32,
    asked: HashMap<usize, Asked>,
}

/// A row whose pick was handed out or recorded.
struct Asked {
    candidate: usize,
    /// How much each candidate's scores follow this one's.
    gain: Array1<f32>,
    /// By how much its answer differed from its scores.
    surprise: Vec<f32>,
}

fn doubt(margin: f32) -> f32 {
    (-margin / DOUBT_SCALE).exp()
}

impl PickQueue {
    /// `scores` are the regression's, for the whole sample.
    /// `priority` scales the worth of placing a row, and is 0 for one that must not be asked about.
    pub fn new(
        sample: &Sample,
        regression: &GaussianProcess,
        scores: &Array2<f32>,
        priority: impl Fn(usize) -> f32,
        rng: &mut ChaCha8Rng,
    ) -> Self {
        // Priority sampling favours doubtful texts, and its weights undo that.
        let rates = Vec::from_iter(
            (margins(scores.view()).into_iter().zip(&sample.rows))
                .map(|(margin, &row)| (doubt(margin) * priority(row)).sqrt()),
        );
        let mut arrivals = Vec::from_iter(
            (rates.iter().enumerate())
                .filter(|(_, rate)| **rate > 0.0)
                .map(|(text, rate)| (-(1.0 - rng.random::<f32>()).ln() / rate, text)),
        );
        arrivals.sort_by(|a, b| a.0.total_cmp(&b.0));
        let limit = arrivals
            .get(CANDIDATES)
            .map_or(f32::INFINITY, |next| next.0);
        let texts = Vec::from_iter(arrivals.iter().take(CANDIDATES).map(|&(_, text)| text));
        let weight = |&text: &usize| priority(sample.rows[text]) / -(-rates[text] * limit).exp_m1();
        Self {
            rows: texts.iter().map(|&text| sample.rows[text]).collect(),
            weights: texts.iter().map(weight).collect(),
            is_open: vec![true; texts.len()],
            scores: texts
                .iter()
                .map(|&text| row(scores, text).to_vec())
                .collect(),
            covariance: regression.covariance(&texts),
            noise: sample.kernel().weights.noise(),
            asked: HashMap::new(),
        }
    }

    pub fn has_open(&self) -> bool {
        self.is_open.contains(&true)
    }

    /// The row that is best asked about next, and by how much its pick should move the doubtful texts' scores.
    pub fn best(&self) -> Option<(usize, f32)> {
        let doubts = Vec::from_iter(
            self.scores
                .iter()
                .map(|scores| doubt(margin(scores.iter().copied()))),
        );
        let stakes = Vec::from_iter(
            doubts
                .iter()
                .zip(&self.weights)
                .map(|(doubt, weight)| doubt * weight),
        );
        let worth = |candidate: usize| {
            if !self.is_open[candidate] {
                return -1.0;
            }
            let covariances = row(&self.covariance, candidate);
            let floor = MIN_CORRELATION * covariances[candidate];
            let mut lanes = [0.0f32; 16];
            for (covariances, stakes) in covariances.chunks(16).zip(stakes.chunks(16)) {
                for ((lane, covariance), stake) in lanes.iter_mut().zip(covariances).zip(stakes) {
                    *lane += (covariance - floor).max(0.0) * stake;
                }
            }
            // A candidate is as alike to itself as no other text is, so there it counts as one text.
            let own = (covariances[candidate] - floor) * (stakes[candidate] - doubts[candidate]);
            let moved =
                (lanes.iter().sum::<f32>() - own).max(0.0) / (covariances[candidate] + self.noise);
            moved * doubts[candidate].sqrt()
        };
        let worths = Vec::from_iter((0..self.rows.len()).map(worth));
        let best = argmax(&worths);
        (*self.is_open.get(best)?).then(|| (self.rows[best], worths[best]))
    }

    /// The candidate that stands for a row: the row itself, or else the nearest.
    fn candidate(&self, vectors: &Array2<f32>, row: usize) -> Option<usize> {
        let nearest = || {
            let cosines = Vec::from_iter(
                self.rows
                    .iter()
                    .map(|&other| vectors.row(other).dot(&vectors.row(row))),
            );
            (!cosines.is_empty()).then(|| argmax(&cosines))
        };
        self.rows
            .iter()
            .position(|&other| other == row)
            .or_else(nearest)
    }

    /// Notes that a row's question is out.
    pub fn hand_out(&mut self, vectors: &Array2<f32>, row: usize) {
        let Some(candidate) = self
            .candidate(vectors, row)
            .filter(|_| !self.asked.contains_key(&row))
        else {
            return;
        };
        self.is_open[candidate] &= self.rows[candidate] != row;
        let covariances = self.covariance.row(candidate).to_owned();
        let gain = &covariances / (covariances[candidate] + self.noise);
        for (mut line, &share) in self.covariance.axis_iter_mut(Axis(0)).zip(&gain) {
            line.scaled_add(-share, &covariances);
        }
        self.asked.insert(
            row,
            Asked {
                candidate,
                gain,
                surprise: Vec::new(),
            },
        );
    }

    /// Takes a row's class, in place of any that was recorded before. `None` withdraws that one.
    pub fn record(&mut self, vectors: &Array2<f32>, row: usize, class: Option<usize>) {
        self.hand_out(vectors, row);
        let Some(asked) = self.asked.get_mut(&row) else {
            return;
        };
        let shift = |scores: &mut [Vec<f32>], surprise: &[f32], sign: f32| {
            for (scores, gain) in scores.iter_mut().zip(&asked.gain) {
                scores.resize(scores.len().max(surprise.len()), 0.0);
                scores
                    .iter_mut()
                    .zip(surprise)
                    .for_each(|(score, by)| *score += sign * gain * by);
            }
        };
        shift(&mut self.scores, &std::mem::take(&mut asked.surprise), -1.0);
        if let Some(class) = class {
            let mut surprise =
                Vec::from_iter(self.scores[asked.candidate].iter().map(|score| -score));
            surprise.resize(surprise.len().max(class + 1), 0.0);
            surprise[class] += 1.0;
            shift(&mut self.scores, &surprise, 1.0);
            asked.surprise = surprise;
        }
    }

    /// A row's score for each class, as far as the classes are known here.
    pub fn scores(&self, vectors: &Array2<f32>, row: usize) -> &[f32] {
        self.candidate(vectors, row)
            .map_or(&[], |candidate| &self.scores[candidate])
    }
}
