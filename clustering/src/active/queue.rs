//! The best question about each group of micro-clusters, kept current as answers come in.

use std::collections::HashSet;

use crate::constraints::answers::{Answer, answer_weight, ordered};
use crate::infer::partition::{Candidate, MergeRule, Partition};
use crate::linalg::argmax;
use crate::params::active::{
    DISTANT_MATCH_CHANCE, DISTANT_MATCHES_IF_DIFFERENT, FEW_CLUSTERS, MAX_CHANCE_JUDGED,
    MAX_CHANCE_NEW, MAX_SIZE_EXPONENT, PENDING_CLUSTERS, PENDING_PART, SIZE_EXPONENT,
    SIZE_EXPONENT_PER_NOISE,
};

/// Pairs of rows that were answered or handed out, as `ordered` gives them.
pub(crate) type Asked = HashSet<(usize, usize)>;

/// The row that represents a micro-cluster, unless none can be shown.
#[derive(Clone, Copy)]
pub(crate) struct Representative {
    pub row: Option<usize>,
    /// Scales the worth of questions about the micro-cluster.
    pub priority: f32,
}

pub(crate) struct QueryQueue {
    partition: Partition,
    representatives: Vec<Representative>,
    noise_rate: f32,
    /// The share of the answers that are "different".
    different_share: f32,
    /// For each group.
    best: Vec<Option<Question>>,
    /// Pairs of micro-clusters that were handed out and not yet answered.
    pending: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
struct Question {
    micro_clusters: (usize, usize),
    score: f32,
}

impl QueryQueue {
    pub fn new(
        partition: Partition,
        representatives: Vec<Representative>,
        noise_rate: f32,
        different_share: f32,
        asked: &Asked,
    ) -> Self {
        let best = vec![None; representatives.len()];
        let mut queue = Self {
            partition,
            representatives,
            noise_rate,
            different_share,
            best,
            pending: Vec::new(),
        };
        for group in queue.partition.groups() {
            queue.review(group, asked);
        }
        queue
    }

    /// Hands out the best question, as two rows.
    pub fn take(&mut self, asked: &Asked) -> Option<(usize, usize)> {
        // Answers elsewhere may have changed a question's worth, so the best is checked before it is asked.
        let mut reviewed = Vec::new();
        loop {
            let worths: Vec<f32> = self
                .best
                .iter()
                .map(|best| best.map_or(-1.0, |q| q.score))
                .collect();
            let group = argmax(&worths);
            let (a, b) = self.best[group]?.micro_clusters;
            if reviewed.contains(&group) {
                self.pending.push((a, b));
                return self.rows(a, b);
            }
            self.review(group, asked);
            reviewed.push(group);
        }
    }

    /// An answer about other rows than representatives waits for the next queue.
    pub fn record(&mut self, answer: Answer, asked: &Asked) {
        let piece_of = |row| {
            self.representatives
                .iter()
                .position(|representative| representative.row == Some(row))
        };
        let (Some(a), Some(b)) = (piece_of(answer.a), piece_of(answer.b)) else {
            return;
        };
        self.pending
            .retain(|&(c, d)| ordered(c, d) != ordered(a, b));
        let weight = answer_weight(self.noise_rate);
        self.partition.add_constraint(a, b, answer.signed(weight));
        let mut touched = vec![self.partition.group_of[a], self.partition.group_of[b]];
        for micro_cluster in [a, b] {
            touched.extend(
                self.partition
                    .improve(self.partition.group_of[micro_cluster], MergeRule::Confirmed),
            );
        }
        touched.sort_unstable();
        touched.dedup();
        for group in touched {
            self.review(group, asked);
        }
    }

    /// Finds the best question about any part of `group`.
    fn review(&mut self, group: usize, asked: &Asked) {
        let partition = &self.partition;
        let mut best: Option<Question> = None;
        let groups = partition
            .groups()
            .into_iter()
            .filter(|&group| partition.is_judged(group))
            .count();
        let stake_power =
            (SIZE_EXPONENT + SIZE_EXPONENT_PER_NOISE * self.noise_rate).min(MAX_SIZE_EXPONENT);
        for part in partition.parts(group) {
            let candidates = partition.candidates(&part);
            let texts = partition.texts(&part);
            let priority = part
                .iter()
                .map(|&micro_cluster| self.representatives[micro_cluster].priority);
            let priority = priority.sum::<f32>() / part.len() as f32;
            let waiting: Vec<usize> = (self.pending.iter())
                .flat_map(|&(a, b)| [(a, b), (b, a)])
                .filter(|(inside, _)| part.contains(inside))
                .map(|(_, other)| partition.group_of[other])
                .collect();
            for (candidate, chance) in candidates.iter().zip(partition.chances(&candidates)) {
                let others = &partition.members[candidate.group];
                let chance = self.hedged(chance, &part, candidate, groups);
                // Of two groups, the smaller asks.
                if chance < 1e-4 || (candidate.group != group && others.len() < part.len()) {
                    continue;
                }
                let repeats = waiting
                    .iter()
                    .filter(|&&other| other == candidate.group)
                    .count();
                let discount =
                    PENDING_PART.powi(waiting.len() as i32) * PENDING_CLUSTERS.powi(repeats as i32);
                let stake = texts.min(partition.texts(others)).powf(stake_power);
                let score = priority * stake * discount * information(chance, self.noise_rate);
                if best.is_none_or(|best| score > best.score)
                    && let Some(micro_clusters) = self.closest_unasked(&part, others, asked)
                {
                    best = Some(Question {
                        micro_clusters,
                        score,
                    });
                }
            }
        }
        self.best[group] = best;
    }

    /// The `chance` of `candidate`, kept from the extremes until an answer backs it. There are `groups` judged groups.
    fn hedged(&self, chance: f32, part: &[usize], candidate: &Candidate, groups: usize) -> f32 {
        let partition = &self.partition;
        let whole = part.len() == partition.members[partition.group_of[part[0]]].len();
        if candidate.linkage.constraint_log_odds > 0.0 {
            chance
        } else if !partition.judged[part[0]] {
            chance.min(MAX_CHANCE_NEW)
        } else if whole && part.len() > 1 && candidate.linkage.constraint_log_odds == 0.0 {
            let unforeseen = DISTANT_MATCHES_IF_DIFFERENT * self.different_share.powi(2);
            let distant = unforeseen.min(1.0) * (FEW_CLUSTERS / groups as f32).min(1.0);
            let floor = distant.max(DISTANT_MATCH_CHANCE) / groups as f32;
            chance.clamp(floor.min(MAX_CHANCE_JUDGED), MAX_CHANCE_JUDGED)
        } else {
            chance.min(MAX_CHANCE_JUDGED)
        }
    }

    fn rows(&self, a: usize, b: usize) -> Option<(usize, usize)> {
        self.representatives[a].row.zip(self.representatives[b].row)
    }

    fn closest_unasked(
        &self,
        part: &[usize],
        others: &[usize],
        asked: &Asked,
    ) -> Option<(usize, usize)> {
        let mut best = None;
        let mut closest = f32::NEG_INFINITY;
        for &b in others
            .iter()
            .filter(|micro_cluster| !part.contains(micro_cluster))
        {
            for &a in part {
                let near = self.partition.linkages[[a, b]].near;
                if near > closest
                    && self
                        .rows(a, b)
                        .is_some_and(|(a, b)| !asked.contains(&ordered(a, b)))
                {
                    (best, closest) = (Some((a, b)), near);
                }
            }
        }
        best
    }
}

/// What an answer is expected to tell, in nats, about something that is true with this `chance`.
fn information(chance: f32, noise_rate: f32) -> f32 {
    let entropy = |p: f32| -p * p.ln() - (1.0 - p) * (1.0 - p).ln();
    (entropy(noise_rate + chance * (1.0 - 2.0 * noise_rate)) - entropy(noise_rate)).max(0.0)
}
