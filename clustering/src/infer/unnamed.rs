//! Decides which clusters that nobody has labelled or answered about are topics of their own.

use std::collections::BTreeMap;

use crate::constraints::answers::Constraints;
use crate::infer::partition::Partition;
use crate::params::inference::MISSING_LABELS;

/// Folds the unanswered clusters into answered ones, except the most distant and those that labels have avoided.
/// The distant ones may hold as many texts as the classes that were never seen should have.
pub(crate) fn limit_unnamed_topics(topics: &mut Partition, constraints: &Constraints, rows: usize) {
    let labelled = constraints.labels.iter().flatten().count() as f32;
    if labelled == 0.0 {
        return;
    }
    let all = topics.texts(&Vec::from_iter(0..topics.group_of.len()));
    let mut room = all * (unseen_share(constraints) + 0.5 / (labelled + 1.0));

    let nearest_answered = |topics: &Partition, group: usize| {
        let candidates = topics.candidates(&topics.members[group]).into_iter();
        let answered = candidates.filter(|candidate| topics.is_judged(candidate.group));
        answered.max_by(|a, b| a.log_odds.total_cmp(&b.log_odds))
    };
    let unanswered = topics
        .groups()
        .into_iter()
        .filter(|&group| !topics.is_judged(group));
    let mut unanswered = Vec::from_iter(
        unanswered.filter_map(|group| Some((group, nearest_answered(topics, group)?))),
    );
    unanswered.sort_by(|a, b| a.1.log_odds.total_cmp(&b.1.log_odds));
    for (group, nearest) in unanswered {
        let members = topics.members[group].clone();
        let texts = topics.texts(&members);
        let missing_labels = texts * labelled / rows as f32;
        if missing_labels >= MISSING_LABELS {
            continue;
        } else if texts <= 2.0 * room {
            room -= texts;
        } else {
            topics.shift(&members, Some(nearest.group));
        }
    }
}

/// The Good–Turing estimate: classes that were never seen hold as large a share of the texts as those that were seen
/// once hold of the votes.
pub(crate) fn unseen_share(constraints: &Constraints) -> f32 {
    let mut sizes: BTreeMap<usize, f32> = BTreeMap::new();
    (constraints.labels.iter().flatten())
        .for_each(|&class| *sizes.entry(class).or_default() += 1.0);
    sizes.values().filter(|&&size| size == 1.0).count() as f32 / (sizes.values().sum::<f32>() + 1.0)
}
