//! Calibrates a head's confidence, and its threshold for rejecting a text as unknown.

use cctop_common::model::{Calibration, HeadConfig, HeadKind};

use crate::params::calibration::{POOR_FIT_ODDS, POOR_FIT_SHARE, REJECTION_RATE};

/// The model's record of a head, calibrated on each training text's best logit. There must be one.
pub(crate) fn calibrated_head(
    kind: HeadKind,
    topic_of_row: Vec<u32>,
    mut best_logits: Vec<f32>,
    temperature: f32,
) -> HeadConfig {
    best_logits.sort_by(f32::total_cmp);
    let count = best_logits.len();
    let percentile = |rank: usize| best_logits[(count * rank / 100).min(count - 1)];
    let mut calibration = Calibration {
        temperature,
        no_topic_logit: 0.0,
        fits: (0..=100).map(percentile).collect(),
    };
    calibration.no_topic_logit =
        calibration.threshold(POOR_FIT_SHARE) + temperature * POOR_FIT_ODDS.ln();
    HeadConfig {
        kind,
        topic_of_row,
        unknown_below: calibration.threshold(REJECTION_RATE),
        retired: Vec::new(),
        pinned_rows: 0,
        rules: Vec::new(),
        topic_of_score: Vec::new(),
        calibration,
    }
}
