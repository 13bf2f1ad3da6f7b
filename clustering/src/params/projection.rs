//! The map of texts in two dimensions, which is laid out as UMAP does it.

/// The neighbours that attract each text. More show the broad layout, and fewer the detail.
pub const NEIGHBOURS: usize = 12;
/// The passes over all links. More take longer, and sharpen the clusters.
pub const ROUNDS: usize = 250;
/// The random texts that repel a text for each neighbour that attracts it, as in UMAP.
pub const NEGATIVE_SAMPLES: usize = 5;
/// The deviation of the starting places, where near texts end up about 1 apart.
pub const START_SPREAD: f32 = 5.0;
/// The clip on a gradient, so that two texts in one place do not fly apart.
pub const MAX_MOVE: f32 = 4.0;
/// Keeps a cluster that is nobody's neighbour from drifting off and shrinking the rest of the picture.
pub const GRAVITY: f32 = 0.01;
