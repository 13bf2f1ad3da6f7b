//! The topics as they stand: how much the latest answers changed them, and which answers contradict the rest.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::features::Features;
use crate::params::active::{
    ANSWERS_PER_NOVEL_CLUSTER, FEWEST_TO_JUDGE, MAX_CONTRADICTION_LENGTH, MAX_SUSPECTS,
    NOVEL_STABLE_BELOW, STABLE_BELOW, UNSTABLE_ABOVE,
};

use crate::constraints::answers::{Answer, Constraints, Response};
use crate::eval::metrics::ConfusionMatrix;
use crate::infer::aggregate::name_topics;
use crate::infer::previous::{PreviousLabel, PreviousModel};
use crate::infer::topics::{
    Clustering, InferenceError, InferenceOptions, infer_topics, infer_topics_from,
};
use crate::novelty::{NovelCluster, RowStatus};

pub struct Stability {
    pub grouping: Clustering,
    /// What the later half of the new answers changed.
    pub change: Option<RecentChange>,
    /// If there is a model that was trained on its topics, and there are texts that it has not seen.
    pub novelty: Option<NoveltyStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RecentChange {
    pub answers: usize,
    /// How many more answers it takes to judge by.
    pub too_few: usize,
    pub topics_before: usize,
    /// The share of texts that the best matching of old topics to new ones leaves out.
    pub moved: f64,
}

/// The groups of texts that fit none of a model's topics.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NoveltyStatus {
    pub groups: usize,
    /// Whether there are some, and more answers are unlikely to move their texts.
    pub is_settled: bool,
}

/// Whether more answers are no longer worth it, from the shares that the latest ones moved, oldest first.
pub fn is_stable(moved: impl IntoIterator<Item = f64>) -> bool {
    let limit = |settled| {
        if settled {
            UNSTABLE_ABOVE
        } else {
            STABLE_BELOW
        }
    };
    (moved.into_iter()).fold(false, |settled, moved| moved < limit(settled))
}

impl Stability {
    /// Groups the texts as training would, with and without the later half of the new `answers`.
    /// The first `given` answers came with the `previous` model.
    ///
    /// Each doubling of the answers gains less than the one before, so what the last one changed bounds the next.
    pub fn measure(
        features: Features,
        answers: &[Response],
        given: usize,
        previous: Option<&PreviousModel>,
        seed: u64,
    ) -> Result<Self, InferenceError> {
        let options = InferenceOptions {
            seed,
            ..InferenceOptions::default()
        };
        let vectors = features.vectors;
        let group = |responses| {
            let (answers, picks) = &Response::split(responses);
            let constraints = Constraints {
                answers,
                picks,
                labels: &[],
            };
            let Some(previous) = previous else {
                return infer_topics(features, &constraints, &options);
            };
            let (constrained_rows, previous) = (
                previous.constrained_rows(vectors, &constraints),
                Some(previous.clone()),
            );
            Ok(infer_topics_from(
                features,
                &constraints,
                &constrained_rows,
                previous,
                &options,
            ))
        };
        let (grouping, new) = (group(answers)?, &answers[given..]);
        let fewest = (vectors.nrows() / 3).clamp(FEWEST_TO_JUDGE.0, FEWEST_TO_JUDGE.1);
        let earlier = given + new.len() / 2;
        let before = (!new.is_empty())
            .then(|| group(&answers[..earlier]))
            .transpose()?;
        let change = before.as_ref().map(|before| {
            let both = before.of_text.iter().copied().zip(grouping.of_text.clone());
            RecentChange {
                answers: answers.len() - earlier,
                too_few: fewest.saturating_sub(new.len()),
                topics_before: before.count,
                moved: 1.0 - ConfusionMatrix::new(&Vec::from_iter(both)).accuracy(),
            }
        });
        let mut novelty = None;
        if let Some(previous) = previous
            .filter(|previous| previous.is_evidence && previous.rows.contains(&RowStatus::New))
        {
            let is_answered = |group: &NovelCluster| {
                let rows: HashSet<&usize> = group.rows.iter().collect();
                let about = |answer: &&Response| answer.rows().iter().any(|row| rows.contains(row));
                new.iter().filter(about).count() >= ANSWERS_PER_NOVEL_CLUSTER
            };
            let is_settled = !previous.groups.is_empty()
                && new.len() >= FEWEST_TO_JUDGE.0
                && previous.groups.iter().all(is_answered)
                && before.is_some_and(|before| {
                    novel_share_moved(&before, &grouping, previous) < NOVEL_STABLE_BELOW
                });
            let groups = previous.groups.len();
            novelty = Some(NoveltyStatus { groups, is_settled });
        }
        Ok(Self {
            grouping,
            change,
            novelty,
        })
    }

    /// For each topic, the topic of the `previous` that it continues, among those that `count`.
    pub fn matched_previous_topics(
        &self,
        previous: &PreviousModel,
        count: impl Fn(usize) -> bool,
    ) -> Vec<Option<usize>> {
        matched_previous_topics(&self.grouping, previous, count)
    }

    /// For each topic, the topic of the `previous` that most of its texts come from. Several may have the same.
    pub fn majority_previous_topics(&self, previous: &PreviousModel) -> Vec<Option<usize>> {
        let previous_labels = previous.previous_labels(&self.grouping.of_text, self.grouping.count);
        let origin = |previous_label| match previous_label {
            PreviousLabel::Of(topic) => Some(topic),
            PreviousLabel::Open | PreviousLabel::Novel => None,
        };
        previous_labels.into_iter().map(origin).collect()
    }
}

fn matched_previous_topics(
    grouping: &Clustering,
    previous: &PreviousModel,
    count: impl Fn(usize) -> bool,
) -> Vec<Option<usize>> {
    let rows = grouping.of_text.iter().zip(&previous.rows);
    let known = rows.filter_map(|(&topic, row)| match *row {
        RowStatus::Known(old) => Some((topic, old?)),
        RowStatus::New => None,
    });
    name_topics(known.filter(|&(_, old)| count(old)), grouping.count)
}

/// The share of the novel groups' texts that were regrouped, or that joined or left an old topic.
fn novel_share_moved(before: &Clustering, after: &Clustering, previous: &PreviousModel) -> f64 {
    let rows = previous.groups.iter().flat_map(|group| &group.rows);
    let both = Vec::from_iter(rows.map(|&row| (before.of_text[row], after.of_text[row])));
    let [was, is] =
        [before, after].map(|grouping| matched_previous_topics(grouping, previous, |_| true));
    let crossed = both.iter().filter(|&&(a, b)| was[a] != is[b]).count();
    (1.0 - ConfusionMatrix::new(&both).accuracy()).max(crossed as f64 / both.len() as f64)
}

/// The places of the answers to ask again: one for each chain of "same" whose ends are "different".
/// It is the one that the topics overrule or, if that was `checked` already, another of the chain.
pub fn contradictions(
    answers: &[Answer],
    topic_of_row: &[usize],
    checked: impl Fn(usize) -> bool,
) -> Vec<usize> {
    let mut about = vec![Vec::new(); topic_of_row.len()];
    for (place, answer) in answers.iter().enumerate() {
        about[answer.a].push(place);
        about[answer.b].push(place);
    }
    let overruled = (0..answers.len()).rev().filter(|&place| {
        let Answer { a, b, same, .. } = answers[place];
        same != (topic_of_row[a] == topic_of_row[b])
    });
    let mut found = HashSet::new();
    (overruled.take(MAX_SUSPECTS))
        .filter_map(|suspect| {
            let chain = chain_against(suspect, answers, &about)?;
            let mut all = std::iter::once(suspect).chain(chain);
            all.find(|&place| !checked(place))
        })
        .filter(|&place| found.insert(place))
        .collect()
}

/// The fewest other answers that imply the opposite of `suspect`. `about` lists each row's answers.
fn chain_against(suspect: usize, answers: &[Answer], about: &[Vec<usize>]) -> Option<Vec<usize>> {
    let Answer { a, b, same, .. } = answers[suspect];
    // A state is a row, and whether the way there has crossed a "different".
    let (start, goal) = ((a, false), (b, same));
    let mut came_by = HashMap::from([(start, None)]);
    let mut queue = VecDeque::from([(start, 0)]);
    while let Some((state @ (row, crossed), length)) = queue.pop_front() {
        for &place in about[row].iter().filter(|&&place| place != suspect) {
            let link = answers[place];
            let next = (link.a + link.b - row, crossed || !link.same);
            if (!link.same && (crossed || !same)) || came_by.contains_key(&next) {
                continue;
            }
            came_by.insert(next, Some((place, state)));
            if next == goal {
                let steps = std::iter::successors(came_by[&goal], |(_, from)| came_by[from]);
                return Some(steps.map(|(place, _)| place).collect());
            }
            if length + 1 < MAX_CONTRADICTION_LENGTH {
                queue.push_back((next, length + 1));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn answers(answers: &[(usize, usize, bool)]) -> Vec<Answer> {
        Vec::from_iter(answers.iter().map(|&(a, b, same)| Answer::new(a, b, same)))
    }

    #[test]
    fn the_overruled_answer_is_asked_first_and_then_the_rest_of_its_chain() {
        let answers = answers(&[(0, 1, true), (1, 2, true), (0, 2, false), (2, 3, false)]);
        assert_eq!(contradictions(&answers, &[0, 0, 0, 0], |_| false), [2]);
        assert_eq!(contradictions(&answers, &[0, 0, 1, 2], |_| false), [1]);
        let next = contradictions(&answers, &[0, 0, 0, 1], |place| place == 2);
        assert_eq!(next, [1]);
        assert!(contradictions(&answers, &[0, 0, 0, 1], |_| true).is_empty());
    }

    #[test]
    fn the_advice_to_stop_does_not_flicker() {
        let [low, middle, high] = [0.8 * STABLE_BELOW, 1.1 * STABLE_BELOW, 1.2 * UNSTABLE_ABOVE];
        let shares: [&[f64]; 4] = [&[], &[high, middle], &[low, middle], &[low, high, middle]];
        let settled = shares.map(|moved| is_stable(moved.iter().copied()));
        assert_eq!(settled, [false, false, true, false]);
    }

    #[test]
    fn two_people_who_disagree_contradict_each_other() {
        let answers = answers(&[(0, 1, true), (1, 0, false)]);
        assert_eq!(contradictions(&answers, &[0, 1], |_| false), [0]);
        assert_eq!(contradictions(&answers, &[0, 0], |_| false), [1]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn answers_that_agree_are_never_asked_again_whatever_the_topics(
            pairs in prop::collection::vec((0..12usize, 0..12usize), 0..40),
            topics in prop::collection::vec(0..4usize, 12),
        ) {
            let truthful = pairs.iter().filter(|(a, b)| a != b).map(|&(a, b)| (a, b, a % 3 == b % 3));
            prop_assert!(contradictions(&answers(&Vec::from_iter(truthful)), &topics, |_| false).is_empty());
        }
    }
}
