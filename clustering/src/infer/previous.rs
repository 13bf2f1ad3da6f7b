//! What an earlier model says about the rows, as a weak kind of evidence.

use std::collections::BTreeMap;

use crate::params::update::{ENOUGH_KNOWN, KNOWN_JOINS, KNOWN_PARTS, NOVEL_PARTS};
use ndarray::ArrayView2;

use crate::constraints::answers::Constraints;
use crate::constraints::constrained_points::constrained_points;
use crate::infer::partition::Partition;
use crate::linalg::{cluster_members, commonest};
use crate::novelty::{NovelCluster, RowStatus, novel_clusters};
use crate::params::micro_clusters::MAX_CONSTRAINED_POINTS;

#[derive(Clone, Debug)]
pub struct PreviousModel {
    pub(crate) rows: Vec<RowStatus>,
    pub(crate) groups: Vec<NovelCluster>,
    /// Whether each row is in one of the groups.
    pub(crate) novel: Vec<bool>,
    /// This many answers, the first, were known to the model.
    pub(crate) old_answers: usize,
    /// Whether the model's topics bear on the grouping.
    pub is_evidence: bool,
}

/// What the previous model says about one micro-cluster.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PreviousLabel {
    Open,
    Novel,
    Of(usize),
}

impl PreviousModel {
    /// Looks for novel groups among the unit `vectors`. The first `old_answers` answers are the model's.
    pub fn new(vectors: ArrayView2<f32>, rows: Vec<RowStatus>, old_answers: usize) -> Self {
        let groups = novel_clusters(vectors, &rows, None);
        let mut novel = vec![false; rows.len()];
        for &row in groups.iter().flat_map(|group| &group.rows) {
            novel[row] = true;
        }
        Self {
            rows,
            groups,
            novel,
            old_answers,
            is_evidence: true,
        }
    }

    /// The constrained points of the new evidence, and as many of the old as there is room for. Old and new are
    /// judged apart, since either may be random pairs. New random pairs leave no constrained points.
    pub(crate) fn constrained_rows(
        &self,
        vectors: ArrayView2<f32>,
        constraints: &Constraints,
    ) -> Vec<usize> {
        let (old, new) = constraints.answers.split_at(self.old_answers);
        let of = |answers| {
            constrained_points(
                vectors,
                &Constraints {
                    answers,
                    ..Constraints::default()
                },
            )
        };
        if of(new).is_empty() && !new.is_empty() {
            return Vec::new();
        }
        let mut constrained_rows = constrained_points(
            vectors,
            &Constraints {
                answers: new,
                ..*constraints
            },
        );
        let room = MAX_CONSTRAINED_POINTS - constrained_rows.len();
        constrained_rows.extend(of(old).into_iter().take(room));
        constrained_rows.sort_unstable();
        constrained_rows.dedup();
        constrained_rows
    }

    pub(crate) fn previous_labels(
        &self,
        micro_cluster_of_row: &[usize],
        micro_clusters: usize,
    ) -> Vec<PreviousLabel> {
        let topic = |row: usize| match self.rows[row] {
            RowStatus::Known(topic) => topic.filter(|_| self.is_evidence),
            RowStatus::New => None,
        };
        let placed = (0..self.rows.len()).filter_map(topic).count();
        let expected = placed as f32 / self.rows.len() as f32;
        let previous_label = |rows: Vec<usize>| {
            if 2 * rows.iter().filter(|&&row| self.novel[row]).count() > rows.len() {
                return PreviousLabel::Novel;
            }
            let topics = || rows.iter().filter_map(|&row| topic(row));
            commonest(topics())
                .filter(|&best| {
                    let own = topics().filter(|&topic| topic == best).count();
                    3 * own >= 2 * topics().count()
                        && own as f32 >= ENOUGH_KNOWN * expected * rows.len() as f32
                })
                .map_or(PreviousLabel::Open, PreviousLabel::Of)
        };
        let members = cluster_members(micro_cluster_of_row, micro_clusters);
        members.into_iter().map(previous_label).collect()
    }
}

/// Enters the previous labels in a partition. As with labels, a micro-cluster's ties add up to a fixed weight.
pub(crate) fn link(partition: &mut Partition, previous_labels: &[PreviousLabel]) {
    let mut topics: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    let mut novel = Vec::new();
    for (micro_cluster, previous_label) in previous_labels.iter().enumerate() {
        match *previous_label {
            PreviousLabel::Of(topic) => topics.entry(topic).or_default().push(micro_cluster),
            PreviousLabel::Novel => novel.push(micro_cluster),
            PreviousLabel::Open => {}
        }
    }
    partition.link_classes(&topics, KNOWN_JOINS, KNOWN_PARTS);
    for own in topics.values() {
        for &a in own {
            for &b in &novel {
                // Unlike an answer, this does not make the novel micro-cluster a judged one.
                partition.linkages[[a, b]].constraint_log_odds -= NOVEL_PARTS / own.len() as f32;
                partition.linkages[[b, a]].constraint_log_odds -= NOVEL_PARTS / own.len() as f32;
            }
        }
    }
}
