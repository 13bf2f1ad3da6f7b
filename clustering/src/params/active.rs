//! The choice of questions, and the advice to stop.

/// A question's acquisition score grows with the texts at stake to this power. Under 1, it gives rare topics a
/// turn.
pub const SIZE_EXPONENT: f32 = 0.8;
/// Wrong answers raise that power, because a small micro-cluster is then not worth the checks that it needs.
pub const SIZE_EXPONENT_PER_NOISE: f32 = 7.0;
/// The limit of that power, so that small topics are still asked about.
pub const MAX_SIZE_EXPONENT: f32 = 1.5;
/// The highest probability of a merger that no answer confirms, between clusters that were asked about. It is
/// low, because a wrong merger loses a topic.
pub const MAX_CHANCE_JUDGED: f32 = 0.75;
/// The same for a micro-cluster that nobody was asked about, where less is at stake.
pub const MAX_CHANCE_NEW: f32 = 0.97;
/// The least probability that a cluster is one topic with some other that the vectors put far away.
pub const DISTANT_MATCH_CHANCE: f32 = 0.1;
/// It rises to this times the squared share of "different" answers, which shows how little the vectors foretell.
pub const DISTANT_MATCHES_IF_DIFFERENT: f32 = 6.0;
/// Among more clusters than this, it rises less, since "different" is then usual even between close ones.
pub const FEW_CLUSTERS: f32 = 25.0;
/// What is left of a question's score for each pending question about the same part. It makes a batch diverse.
pub const PENDING_PART: f32 = 0.6;
/// What is left of it for each pending question about the same two clusters.
pub const PENDING_CLUSTERS: f32 = 0.2;
/// The most micro-clusters that wait for their first question. It bounds the time of a refit.
pub const MAX_UNASKED: usize = 1000;
/// New micro-clusters for each answered text. A wide choice makes better questions, until the micro-clusters
/// get too small.
pub const UNASKED_PER_CONSTRAINED_POINT: f32 = 0.7;
/// The micro-clusters before any answer, enough for most topics to get one.
pub const FIRST_MICRO_CLUSTERS: usize = 250;
/// The strategy is refitted when the answers have grown by a quarter, and by at least this many. Refits are slow.
pub const MIN_ANSWERS_BETWEEN_REFITS: usize = 50;
/// The factor on the score of a question about a novel cluster, so that an update asks about those first.
pub const NOVEL_PRIORITY: f32 = 10.0;
/// The bounds on the fewest answers from which stopping is advised. Between them it is one for every three texts.
pub const FEWEST_TO_JUDGE: (usize, usize) = (20, 100);
/// Once the later half of the answers moves a smaller share of the texts, as many again gain under 2 points.
pub const STABLE_BELOW: f64 = 0.06;
/// The share wavers, so stable topics count as stable until it passes this.
pub const UNSTABLE_ABOVE: f64 = 0.08;
/// The answers that each novel cluster needs before it can count as stable.
pub const ANSWERS_PER_NOVEL_CLUSTER: usize = 5;
/// Novel clusters are stable once the later half of the new answers moves a smaller share of their texts.
pub const NOVEL_STABLE_BELOW: f64 = 0.1;
/// The most other answers in a contradiction. A longer chain says little about any one of them.
pub const MAX_CONTRADICTION_LENGTH: usize = 8;
/// The most answers that are searched for contradictions, however many are wrong.
pub const MAX_SUSPECTS: usize = 200;
