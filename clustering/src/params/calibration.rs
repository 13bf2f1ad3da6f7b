//! Calibration of a head's confidence, and of its threshold for unknown texts.

/// A text is unknown if it fits worse than all but this share of the training texts. A larger
/// share catches more out-of-scope texts, and rejects more ordinary ones.
pub const REJECTION_RATE: f64 = 0.01;
/// A text that fits worse than all but this share of the training texts has
/// [`POOR_FIT_ODDS`] of belonging to no topic.
pub const POOR_FIT_SHARE: f64 = 0.05;
/// Higher odds lower the confidence of out-of-scope texts, and of ordinary ones that fit
/// poorly. CLINC150's out-of-scope texts helped to set them (`bench/phases.py`, `confidence`).
pub const POOR_FIT_ODDS: f32 = 0.3;
