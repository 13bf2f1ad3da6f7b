//! Groups micro-clusters when the answers are random pairs, or when there are none.
//!
//! Most pairs of micro-clusters then have no answer, so the vectors must decide, by the k-means objective
//! with a penalty on each topic. The share of "same" answers sets the penalty: it is the chance that two
//! random texts share a topic.

use crate::params::inference::{PENALTY_RANGE, USUAL_PENALTY};
use ndarray::{Array2, ArrayView2};

use crate::constraints::answers::Constraints;
use crate::infer::partition::{MergeRule, Partition};

/// The grouping with the highest penalty at which two texts share a topic no more often than the answers say.
pub(crate) fn coarsest_fit(confirmed: &Partition, same_share: Option<f32>) -> Partition {
    let at_price = |penalty: f32| {
        let mut topics = confirmed.clone();
        topics.penalty = Some(penalty);
        topics.assign((0..topics.group_of.len()).collect());
        topics.settle(MergeRule::Likely);
        topics
    };
    let Some(most) = same_share else {
        return at_price(USUAL_PENALTY);
    };
    let (mut low, mut high) = PENALTY_RANGE;
    let mut best = None;
    for _ in 0..5 {
        let penalty = (low * high).sqrt();
        let topics = at_price(penalty);
        if chance_together(&topics) <= most {
            (best, low) = (Some(topics), penalty);
        } else {
            high = penalty;
        }
    }
    best.unwrap_or_else(|| at_price(low))
}

/// The share of "same" answers, less the wrong ones.
pub(crate) fn share_truly_same(
    vectors: ArrayView2<f32>,
    constraints: &Constraints,
    noise_rate: f32,
) -> Option<f32> {
    let mut answers: Vec<(f32, bool)> = (constraints.comparisons())
        .map(|answer| {
            (
                vectors.row(answer.a).dot(&vectors.row(answer.b)),
                answer.same,
            )
        })
        .collect();
    answers.sort_by(|a, b| a.0.total_cmp(&b.0));
    let share = |answers: &[(f32, bool)]| {
        answers.iter().filter(|answer| answer.1).count() as f32 / answers.len() as f32
    };
    (!answers.is_empty()).then(|| {
        // Among many topics the true share is below the error of `noise_rate`, which runs low. Distant
        // pairs are then a better measure, since nearly every "same" among them is wrong.
        let noise_rate = share(&answers[..answers.len().div_ceil(2)])
            .min(1.5 * noise_rate)
            .min(0.4);
        (share(&answers) - noise_rate) / (1.0 - 2.0 * noise_rate)
    })
}

/// Merges the topics between whose texts the answers lean to "same". This shows where the answers on
/// micro-clusters do not, because `topic_of_row` has already taken in each text's own. Returns whether any merged.
pub(crate) fn merge_linked_topics(
    topics: &mut Partition,
    topic_of_row: &[usize],
    constraints: &Constraints,
) -> bool {
    let groups = topics.groups();
    let mut lean = Array2::<f32>::zeros((groups.len(), groups.len()));
    for answer in constraints.comparisons() {
        let (a, b) = (topic_of_row[answer.a], topic_of_row[answer.b]);
        if a != b {
            lean[[a.max(b), a.min(b)]] += if answer.same { 1.0 } else { -0.6 };
        }
    }
    let mut twins: Vec<_> = lean
        .indexed_iter()
        .filter(|(_, lean)| **lean > 2.0)
        .collect();
    twins.sort_by(|a, b| b.1.total_cmp(a.1));
    // One merger a topic, or a mixed one would bridge two pure ones.
    let mut merged = vec![false; groups.len()];
    for &((a, b), _) in &twins {
        if !merged[a] && !merged[b] {
            (merged[a], merged[b]) = (true, true);
            topics.shift(&topics.members[groups[a]].clone(), Some(groups[b]));
        }
    }
    !twins.is_empty()
}

fn chance_together(topics: &Partition) -> f32 {
    let sizes: Vec<f32> = topics.members.iter().map(|set| topics.texts(set)).collect();
    sizes.iter().map(|size| size * size).sum::<f32>() / sizes.iter().sum::<f32>().powi(2)
}
