//! Answers and labels, added up on the micro-clusters.

use crate::constraints::sampling::Balance;
use std::collections::BTreeMap;

use crate::constraints::answers::{Answer, Constraints, answer_weight};
use crate::infer::noise::{NoiseRates, fit_noise_rates};
use crate::infer::partition::{MergeRule, Partition};
use crate::params::constraints::{DECISIVE_LOG_ODDS, MODEL_SHARE, SAME_ACROSS, SAME_WITHIN};

pub(crate) struct AggregatedConstraints {
    /// Answers about two constrained points, with their micro-clusters in place of the rows.
    direct: Vec<Answer>,
    /// The other answers. A micro-cluster is not pure, so they say less about it.
    indirect: Vec<Answer>,
    pub label_of_micro_cluster: Vec<Option<usize>>,
    /// Whether anything bears on each micro-cluster.
    pub judged: Vec<bool>,
}

impl AggregatedConstraints {
    /// `constrained_rows` holds the row of each of the first micro-clusters.
    pub fn gather(
        constraints: &Constraints,
        micro_cluster_of_row: &[usize],
        constrained_rows: &[usize],
        micro_clusters: usize,
    ) -> Self {
        let is_anchor = |row: usize| constrained_rows.get(micro_cluster_of_row[row]) == Some(&row);
        let mut tallies = vec![BTreeMap::new(); micro_clusters];
        for (row, &micro_cluster) in micro_cluster_of_row.iter().enumerate() {
            if let Some(label) = constraints.label(row) {
                // A constrained point's own label decides, so that every class has a micro-cluster.
                *tallies[micro_cluster].entry(label).or_insert(0) += if is_anchor(row) {
                    micro_cluster_of_row.len()
                } else {
                    1
                };
            }
        }
        let commonest =
            |tally: &BTreeMap<usize, usize>| Some(*tally.iter().max_by_key(|entry| entry.1)?.0);
        let label_of_micro_cluster: Vec<_> = tallies.iter().map(commonest).collect();

        let mut judged: Vec<bool> = label_of_micro_cluster.iter().map(Option::is_some).collect();
        let (mut direct, mut indirect) = (Vec::new(), Vec::new());
        for answer in constraints.comparisons() {
            let (a, b) = (
                micro_cluster_of_row[answer.a],
                micro_cluster_of_row[answer.b],
            );
            (judged[a], judged[b]) = (true, true);
            let list = if is_anchor(answer.a) && is_anchor(answer.b) {
                &mut direct
            } else {
                &mut indirect
            };
            list.push(Answer { a, b, ..*answer });
        }
        Self {
            direct,
            indirect,
            label_of_micro_cluster,
            judged,
        }
    }

    /// The share of wrong answers, if most are direct. `scratch` has nothing said yet.
    pub fn noise_rates(&self, scratch: &Partition) -> Option<NoiseRates> {
        (self.direct.len() > self.indirect.len()).then(|| {
            let mut obedient = scratch.clone();
            for answer in &self.direct {
                obedient.add_constraint(answer.a, answer.b, answer.signed(DECISIVE_LOG_ODDS));
            }
            obedient.settle(MergeRule::Confirmed);
            fit_noise_rates(&obedient, &self.direct)
        })
    }

    /// Enters the evidence in a partition that has none yet, and groups the micro-clusters that it confirms.
    pub fn apply(
        &self,
        partition: &mut Partition,
        noise_rates: &NoiseRates,
        balance: Option<Balance>,
    ) {
        let noise_rate = noise_rates.overall;
        let people = self.direct.iter().filter(|answer| !answer.origin.by_model);
        let of_people = people
            .map(|answer| answer_weight(noise_rates.of(answer.origin.annotator)))
            .fold(f32::MAX, f32::min);
        for answer in &self.direct {
            let mut weight = answer_weight(noise_rates.of(answer.origin.annotator));
            if answer.origin.by_model {
                weight = weight.min(MODEL_SHARE * of_people);
            }
            partition.add_constraint(answer.a, answer.b, answer.signed(weight));
        }
        // How often each answer is given about texts that truly belong together with some chance.
        let oversampling = balance.map_or(1.0, |balance| balance.oversampling);
        let rates = |chance: f32| {
            let (together, apart) = (oversampling * chance, 1.0 - chance);
            let slips = noise_rate * (together - apart);
            (together - slips, apart + slips)
        };
        let (within, across) = (rates(SAME_WITHIN), rates(SAME_ACROSS));
        let (same, different) = ((within.0 / across.0).ln(), (within.1 / across.1).ln());
        for answer in self.indirect.iter().filter(|answer| answer.a != answer.b) {
            partition.add_constraint(
                answer.a,
                answer.b,
                if answer.same { same } else { different },
            );
        }
        if let Some(balance) = balance {
            // One topic would have drawn more answers, so each that is missing counts against a merger.
            let texts = Vec::from_iter((0..self.judged.len()).map(|one| partition.texts(&[one])));
            let all_pairs = texts.iter().sum::<f32>().powi(2) / 2.0;
            let each = (across.0 + across.1 - within.0 - within.1) * balance.pairs / all_pairs;
            for a in 0..texts.len() {
                (0..a).for_each(|b| partition.add_constraint(a, b, each * texts[a] * texts[b]));
            }
        }
        self.apply_labels(partition);
        partition.settle(MergeRule::Confirmed);
    }

    fn apply_labels(&self, partition: &mut Partition) {
        let mut classes: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (micro_cluster, label) in self.label_of_micro_cluster.iter().enumerate() {
            if let Some(label) = label {
                classes.entry(*label).or_default().push(micro_cluster);
            }
        }
        partition.link_classes(&classes, DECISIVE_LOG_ODDS, DECISIVE_LOG_ODDS);
    }
}

/// The label that names each of `count` topics, from the topic and label of each labelled thing.
/// A label names at most one topic, and only one in which no other label is commoner.
pub(crate) fn name_topics(
    labelled: impl Iterator<Item = (usize, usize)>,
    count: usize,
) -> Vec<Option<usize>> {
    let mut overlaps = BTreeMap::new();
    labelled.for_each(|pair| *overlaps.entry(pair).or_insert(0usize) += 1);
    let mut overlaps: Vec<_> = overlaps.into_iter().collect();
    overlaps.sort_by_key(|&(_, overlap)| std::cmp::Reverse(overlap));
    let (mut names, mut most) = (vec![None; count], vec![0; count]);
    for ((topic, label), overlap) in overlaps {
        most[topic] = most[topic].max(overlap);
        if overlap == most[topic] && names[topic].is_none() && !names.contains(&Some(label)) {
            names[topic] = Some(label);
        }
    }
    names
}
