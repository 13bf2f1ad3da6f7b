//! The test for topics that are rising.

/// A bound on the chance that sampling alone makes any topic rise.
pub const FALSE_ALARMS: f64 = 0.05;
/// A smaller rise is not worth reporting, however sure it is.
pub const MIN_RATIO: f64 = 1.25;
/// A rise needs at least this many texts.
pub const MIN_TEXTS: f64 = 5.0;
/// The z-score of the fall that ends a rise.
pub const FALL: f64 = -2.5;
/// That fall must also undo this share of the rise, on a logarithmic scale.
pub const MIN_FALL_SHARE: f64 = 0.7;
/// The share of its first day or week that the data must cover for that step to count as whole.
pub const MIN_STEP_COVERAGE: f64 = 0.75;
/// Fewer texts say little of how a topic has changed.
pub const FEW_TEXTS: f64 = 10.0;
/// A topic whose change is this many standard errors from the median is no yardstick for the others.
pub const OUTLYING_SCORE: f64 = 3.0;
/// It must also differ from the median by this ratio, or every large topic would be left out.
pub const OUTLYING_RATIO: f64 = 1.25;
/// Half of Yates's correction, without which a count near zero scores too far out.
pub const CONTINUITY: f64 = 0.25;
/// Overdispersion of all topics counts only beyond this many of its standard errors, or chance would hide rises.
pub const COMMON_MARGIN: f64 = 0.5;
/// The same for one topic's own, whose estimate is noisier.
pub const OWN_MARGIN: f64 = 1.5;
/// An estimate from n changes is widened by this over n, much as Student's t is wider than a normal.
pub const WIDENING: f64 = 6.0;
/// No real share is steadier than this, which a short history cannot show.
pub const MIN_DISPERSION: f64 = 0.05 * 0.05;
/// A change among fewer texts says nothing about the dispersion.
pub const MIN_TEXTS_FOR_DISPERSION: f64 = 5.0;
