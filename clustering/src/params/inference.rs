//! The loop that infers topics: cut, cluster, assign, and refit the space.

/// The most texts that are compared with each other. It bounds time, which grows with its square.
pub const MAX_SAMPLE: usize = 15_000;
/// The dimensions in which texts are compared. Fewer are faster, and lose fine distinctions.
pub const WIDTH: usize = 128;
/// The shrinkage of the whitening where answers fix the topics. More shrinkage whitens less.
pub const ANSWERED_SHRINKAGE: f32 = 4.0;
/// The same where topics are only guessed. Whitening by those would erase what parts two merged topics.
pub const GUESSED_SHRINKAGE: f32 = 50.0;
/// The log-odds that a merger needs when no answer confirms it. A wrong merger loses a whole topic.
pub const MERGE_MARGIN: f32 = 0.7;
/// Among picks, the log-odds that such a merger gains instead, since picks seek out the topics that are missing.
pub const PICKED_MERGE_BONUS: f32 = 1.0;
/// One "same" can join clusters that the vectors put far apart: its prior odds are at least this times the larger
/// one's share of the texts.
pub const ODDS_BY_SIZE: f32 = 3.0;
/// A cluster without labels is a topic of its own if its size leads one to expect this many.
pub const MISSING_LABELS: f32 = 6.0;
/// The least uncertainty of a text when micro-clusters are placed, since even a sure text may hide a topic.
pub const MIN_UNCERTAINTY: f32 = 0.25;
/// The factor by which a text of a novel cluster attracts a micro-cluster more than others do.
pub const NOVEL_UNCERTAINTY: f32 = 3.0;
/// The odds with which an answered text stays in its micro-cluster's topic. No neighbour can outweigh them.
pub const CONSTRAINED_POINT_ODDS: f32 = 1e7;
/// The rounds of clustering and refitting the space. Each costs a search for neighbours.
pub const LEARNING_ROUNDS: usize = 3;
/// The further rounds whose results vote, so that no single cut decides.
pub const VOTES: usize = 6;
/// The micro-clusters for each expected topic. More are purer, and take more answers to join up.
pub const MICRO_CLUSTERS_PER_TOPIC: usize = 5;
/// A text's two likeliest topics share its training target by their chances to this power. More makes it one-hot.
pub const TARGET_SHARPNESS: f32 = 1.3;
/// The training weight of an answered text, whose topic is far surer than a pseudo-label.
pub const CONSTRAINED_POINT_WEIGHT: f32 = 3.0;
/// Two micro-clusters attract if more than this share of the votes put them together, and repel if fewer.
pub const CONSENSUS_THRESHOLD: f32 = 0.45;
/// The log-odds of a unanimous vote over none. They are so high that the vectors only break ties.
pub const CONSENSUS_LOG_ODDS: f32 = 30.0;
/// The most passes that move micro-clusters between clusters. It bounds time where moves go in circles.
pub const MAX_SWEEPS: usize = 4;
/// The odds of belonging elsewhere, for each of its micro-clusters, beyond which a cluster is folded into another.
pub const FRAGMENT_ODDS: f32 = 0.8;
/// The log-odds that a factor of e in texts is worth when the number of topics is given, so that small clusters
/// merge first.
pub const SIZE_LOG_ODDS: f32 = 2.0;
/// The DP-means penalty for a topic, in log-odds, when there are no answers. A higher one gives fewer topics.
pub const USUAL_PENALTY: f32 = 8.0;
/// The range in which random answers may set that penalty, so that a few wrong ones cannot give absurd topics.
pub const PENALTY_RANGE: (f32, f32) = (5.0, 60.0);
/// The topics that are kept for each text. It bounds memory when there are many topics.
pub const SHORTLIST: usize = 8;
/// The passes of posterior propagation, and so the length of a chain of answers that can move a text.
pub const BELIEF_PROPAGATION_SWEEPS: usize = 5;
