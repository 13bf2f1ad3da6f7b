//! How the texts are cut into micro-clusters, and how those are compared.

/// The number of micro-clusters when there are no answers. It is enough for the topics of most corpora.
pub const USUAL_MICRO_CLUSTERS: usize = 200;
/// The most answered texts that get a micro-cluster each. All pairs of them are compared, so it bounds time and
/// memory.
pub const MAX_CONSTRAINED_POINTS: usize = 2_000;
/// Up to this many answered texts all get a micro-cluster, however their pairs were drawn.
pub const FEW_ROWS: usize = 200;
/// Each class gets this many of those micro-clusters before the rest go to the classes by their size.
pub const FIRST_OF_A_CLASS: usize = 5;
/// Fewer "different" answers say too little about how their pairs were drawn.
pub const ENOUGH_DIFFERENT: usize = 50;
/// How fast the kernel for near pairs falls with the cosine. Higher is closer to single linkage.
pub const NEAR_KERNEL_SHARPNESS: f32 = 15.0;
/// The nearest micro-clusters, itself included, from which one's local density is measured.
pub const DENSITY_NEIGHBOURS: usize = 6;
