//! The odds that two sets of micro-clusters are one topic, before any answer between them.

use crate::graph::linkage::{ClusterStats, Linkage};
use crate::params::micro_clusters::NEAR_KERNEL_SHARPNESS;
use crate::params::prior::{FEATURE_WEIGHTS, FEATURES, MIDPOINT};

pub(crate) type Features = [f32; FEATURES];

/// What the vectors suggest about two sets, in the order of `FEATURE_WEIGHTS`.
pub(crate) fn features(a: ClusterStats, b: ClusterStats, linkage: Linkage) -> Features {
    let (small, large) = if a.micro_clusters <= b.micro_clusters {
        (a, b)
    } else {
        (b, a)
    };
    let centres = linkage.dot / (a.dot * b.dot).max(1e-12).sqrt();
    let closest =
        1.0 + (linkage.near / small.micro_clusters).max(1e-20).ln() / NEAR_KERNEL_SHARPNESS;
    let predicted = linkage.pull / (-small.pull).max(1e-3);
    [
        1.0,
        centres.clamp(-1.0, 1.0) - MIDPOINT,
        closest - MIDPOINT,
        predicted.clamp(-1.0, 1.0),
        (1.0 + 30.0 * linkage.links / a.texts.min(b.texts)).ln(),
        large.micro_clusters.ln(),
        small.micro_clusters.ln(),
        large.density / large.micro_clusters,
        small.density / small.micro_clusters,
    ]
}

/// The weight of each feature in the log-odds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prior(pub Features);

impl Default for Prior {
    fn default() -> Self {
        Self(FEATURE_WEIGHTS.map(|(weight, _)| weight))
    }
}

impl Prior {
    /// The standard deviation of each weight around the default's.
    pub fn standard_deviations() -> Features {
        FEATURE_WEIGHTS.map(|(_, standard_deviations)| standard_deviations)
    }

    pub fn log_odds(&self, features: &Features) -> f32 {
        self.0
            .iter()
            .zip(features)
            .map(|(weight, clue)| weight * clue)
            .sum()
    }

    /// The log-odds that one unit of cosine is worth.
    pub fn cosine_weight(&self) -> f32 {
        self.0[1] + self.0[2]
    }

    pub fn regression_weight(&self) -> f32 {
        self.0[3]
    }

    pub fn shifted(mut self, log_odds: f32) -> Self {
        self.0[0] += log_odds;
        self
    }
}

/// The change in the k-means objective, a sum of cosines to centres, if the sets merge. Never positive.
pub(crate) fn k_means_change(a: ClusterStats, b: ClusterStats, linkage: Linkage) -> f32 {
    let length = |stats: ClusterStats| stats.dot.max(0.0).sqrt();
    length(a.joined(b, linkage)) - length(a) - length(b)
}
