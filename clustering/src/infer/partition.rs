//! Groups of micro-clusters, and the moves that improve them.

use std::collections::BTreeMap;

use crate::params::inference::{FRAGMENT_ODDS, MAX_SWEEPS, ODDS_BY_SIZE, SIZE_LOG_ODDS};
use ndarray::Array2;

use crate::graph::linkage::{ClusterStats, Linkage};
use crate::graph::micro_clusters::MicroClusters;
use crate::infer::merging::agglomerate;
use crate::infer::prior::{Features, Prior, features, k_means_change};
use crate::linalg::{cluster_members, row};

/// What it takes for two sets of micro-clusters to share a group.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MergeRule {
    /// Good odds, and answers that lean to "same".
    Confirmed,
    /// Good odds.
    Likely,
}

/// A group that some micro-clusters could belong to.
#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub group: usize,
    part: ClusterStats,
    rest: ClusterStats,
    pub linkage: Linkage,
    /// Against the micro-clusters being a topic of their own.
    pub log_odds: f32,
}

impl Candidate {
    pub fn features(&self) -> Features {
        features(self.part, self.rest, self.linkage)
    }
}

#[derive(Clone)]
pub(crate) struct Partition {
    pub linkages: Array2<Linkage>,
    singles: Vec<ClusterStats>,
    /// Whether any answer or label bears on each micro-cluster.
    pub judged: Vec<bool>,
    pub prior: Prior,
    /// If set, the odds of a merger are this, less its loss in the k-means objective.
    pub penalty: Option<f32>,
    pub group_of: Vec<usize>,
    /// One slot for each micro-cluster, so most are empty.
    pub members: Vec<Vec<usize>>,
    bulks: Vec<ClusterStats>,
    all_texts: f32,
}

impl Partition {
    /// Every micro-cluster in a group of its own.
    pub fn new(
        linkages: Array2<Linkage>,
        micro_clusters: &MicroClusters,
        judged: Vec<bool>,
        prior: Prior,
    ) -> Self {
        let mut partition = Self {
            linkages,
            singles: ClusterStats::singles(micro_clusters),
            penalty: None,
            all_texts: micro_clusters.of_text.len() as f32,
            judged,
            prior,
            group_of: Vec::new(),
            members: Vec::new(),
            bulks: Vec::new(),
        };
        partition.assign((0..micro_clusters.len()).collect());
        partition
    }

    pub fn assign(&mut self, group_of: Vec<usize>) {
        self.members = cluster_members(&group_of, group_of.len());
        self.bulks = self.members.iter().map(|set| self.stats(set)).collect();
        self.group_of = group_of;
    }

    pub fn groups(&self) -> Vec<usize> {
        (0..self.members.len())
            .filter(|&group| !self.members[group].is_empty())
            .collect()
    }

    pub fn is_judged(&self, group: usize) -> bool {
        self.members[group]
            .iter()
            .any(|&micro_cluster| self.judged[micro_cluster])
    }

    pub fn texts(&self, set: &[usize]) -> f32 {
        set.iter()
            .map(|&micro_cluster| self.singles[micro_cluster].texts)
            .sum()
    }

    /// Each micro-cluster's group, numbered without gaps, and the number of groups.
    pub fn numbered(&self) -> (Vec<usize>, usize) {
        let groups = self.groups();
        let number = |group: &usize| groups.partition_point(|other| other < group);
        (self.group_of.iter().map(number).collect(), groups.len())
    }

    pub fn add_constraint(&mut self, a: usize, b: usize, log_odds: f32) {
        self.linkages[[a, b]].constraint_log_odds += log_odds;
        self.linkages[[b, a]].constraint_log_odds += log_odds;
        (self.judged[a], self.judged[b]) = (true, true);
    }

    /// Groups each class's micro-clusters. Each is tied to its class, and parted from each other class, by a
    /// fixed weight however large the classes are. So a stray one can still be overruled.
    pub fn link_classes(&mut self, classes: &BTreeMap<usize, Vec<usize>>, joins: f32, parts: f32) {
        let mut group_of = self.group_of.clone();
        for (class, own) in classes {
            own.iter()
                .for_each(|&micro_cluster| group_of[micro_cluster] = own[0]);
            for (other_class, others) in classes.range(class..) {
                let weight = match class == other_class {
                    true => joins / (own.len() - 1).max(1) as f32,
                    false => -parts / own.len().max(others.len()) as f32,
                };
                for &a in own {
                    for &b in others.iter().filter(|&&b| class != other_class || a < b) {
                        self.add_constraint(a, b, weight);
                    }
                }
            }
        }
        self.assign(group_of);
    }

    /// That two sets are one topic.
    fn log_odds(&self, a: ClusterStats, b: ClusterStats, linkage: Linkage) -> f32 {
        linkage.constraint_log_odds
            + match self.penalty {
                None => {
                    let prior = self.prior.log_odds(&features(a, b, linkage));
                    match linkage.constraint_log_odds > 0.0 {
                        true => {
                            prior.max((ODDS_BY_SIZE * a.texts.max(b.texts) / self.all_texts).ln())
                        }
                        false => prior,
                    }
                }
                Some(penalty) => {
                    penalty + self.prior.cosine_weight().max(2.0) * k_means_change(a, b, linkage)
                }
            }
    }

    fn stats(&self, set: &[usize]) -> ClusterStats {
        let mut inner = Linkage::default();
        for &a in set {
            let linkages = row(&self.linkages, a);
            set.iter().for_each(|&b| inner += linkages[b]);
        }
        ClusterStats::of(set, &self.singles, inner)
    }

    /// Every group that `part`, some or all of one group, could be in if it were taken out.
    pub fn candidates(&self, part: &[usize]) -> Vec<Candidate> {
        let own = self.group_of[part[0]];
        let mut to_piece = row(&self.linkages, part[0]).to_vec();
        for &micro_cluster in &part[1..] {
            for (sum, &linkage) in to_piece.iter_mut().zip(row(&self.linkages, micro_cluster)) {
                *sum += linkage;
            }
        }
        let inner = part.iter().fold(Linkage::default(), |sum, &micro_cluster| {
            sum + std::mem::take(&mut to_piece[micro_cluster])
        });
        let stats = ClusterStats::of(part, &self.singles, inner);
        let mut candidates = Vec::new();
        for (group, members) in self.members.iter().enumerate() {
            if members.len() == if group == own { part.len() } else { 0 } {
                continue;
            }
            let linkage = members
                .iter()
                .fold(Linkage::default(), |sum, &micro_cluster| {
                    sum + to_piece[micro_cluster]
                });
            let rest = match group == own {
                true => self.bulks[group].without(stats, linkage),
                false => self.bulks[group],
            };
            let log_odds = self.log_odds(stats, rest, linkage);
            candidates.push(Candidate {
                group,
                part: stats,
                rest,
                linkage,
                log_odds,
            });
        }
        candidates
    }

    /// The parts of a group that might belong elsewhere: each micro-cluster, the lesser side of each
    /// join by which the micro-clusters would merge, and the whole. One wrong "same" holds a whole branch.
    pub fn parts(&self, group: usize) -> Vec<Vec<usize>> {
        let members = &self.members[group];
        let mut sets: Vec<Vec<usize>> = members
            .iter()
            .map(|&micro_cluster| vec![micro_cluster])
            .collect();
        let mut parts = sets.clone();
        let score = |a, b, linkage| self.log_odds(a, b, linkage);
        for (a, b) in agglomerate(&self.linkages, &self.singles, &sets, 1, score) {
            let absorbed = std::mem::take(&mut sets[b]);
            let lesser = if absorbed.len() < sets[a].len() {
                &absorbed
            } else {
                &sets[a]
            };
            if lesser.len() > 1 {
                parts.push(lesser.clone());
            }
            sets[a].extend(absorbed);
        }
        if members.len() > 1 {
            parts.push(members.clone());
        }
        parts
    }

    /// Moves `part` to `group`, or to a new one. Returns where it went.
    pub fn shift(&mut self, part: &[usize], group: Option<usize>) -> usize {
        let from = self.group_of[part[0]];
        self.members[from].retain(|micro_cluster| !part.contains(micro_cluster));
        let to = group
            .or_else(|| self.members.iter().position(Vec::is_empty))
            .expect("a slot for each micro-cluster");
        part.iter()
            .for_each(|&micro_cluster| self.group_of[micro_cluster] = to);
        self.members[to].extend(part);
        for group in [from, to] {
            self.bulks[group] = self.stats(&self.members[group]);
        }
        to
    }

    /// Moves each part of `group` that has a better candidate. Returns the other groups that changed.
    pub fn improve(&mut self, group: usize, rule: MergeRule) -> Vec<usize> {
        let mut changed = Vec::new();
        for part in self.parts(group) {
            if part
                .iter()
                .any(|&micro_cluster| self.group_of[micro_cluster] != group)
            {
                continue;
            }
            let best = (self.candidates(&part).into_iter())
                .filter(|candidate| {
                    rule.holds(candidate.log_odds, candidate.linkage.constraint_log_odds)
                })
                .max_by(|a, b| a.log_odds.total_cmp(&b.log_odds))
                .map(|candidate| candidate.group);
            let stays = best.map_or(part.len() == self.members[group].len(), |best| {
                best == group
            });
            if !stays {
                changed.push(self.shift(&part, best));
            }
        }
        changed
    }

    /// Merges groups, likeliest first, and then moves their parts until none wants to.
    pub fn settle(&mut self, rule: MergeRule) {
        self.merge(1, |log_odds, linkage, _| {
            if rule.holds(log_odds, linkage.constraint_log_odds) {
                log_odds
            } else {
                f32::NEG_INFINITY
            }
        });
        for _ in 0..MAX_SWEEPS {
            let moves: usize = self
                .groups()
                .iter()
                .map(|&g| self.improve(g, rule).len())
                .sum();
            if moves == 0 {
                break;
            }
        }
    }

    /// `rank` scores a merger from its log-odds, its linkage, and the texts of the smaller group.
    fn merge(&mut self, least: usize, rank: impl Fn(f32, Linkage, f32) -> f32) {
        let score = |a: ClusterStats, b: ClusterStats, linkage| {
            rank(self.log_odds(a, b, linkage), linkage, a.texts.min(b.texts))
        };
        let mut sets: Vec<Vec<usize>> = self
            .groups()
            .iter()
            .map(|&g| self.members[g].clone())
            .collect();
        for (a, b) in agglomerate(&self.linkages, &self.singles, &sets, least, score) {
            let absorbed = std::mem::take(&mut sets[b]);
            sets[a].extend(absorbed);
        }
        let mut group_of = self.group_of.clone();
        for (group, set) in sets.iter().enumerate() {
            set.iter()
                .for_each(|&micro_cluster| group_of[micro_cluster] = group);
        }
        self.assign(group_of);
    }

    /// Moves each group that is probably not a topic of its own to its likeliest larger one, even
    /// though no single candidate is likelier than its being alone.
    pub fn fold_fragments(&mut self) {
        let mut groups = self.groups();
        groups.sort_by_key(|&group| self.members[group].len());
        for group in groups {
            let part = self.members[group].clone();
            let mut candidates = self.candidates(&part);
            candidates.retain(|candidate| self.members[candidate.group].len() >= part.len());
            let elsewhere: f32 = candidates
                .iter()
                .map(|candidate| candidate.log_odds.exp())
                .sum();
            let Some(best) = candidates
                .iter()
                .max_by(|a, b| a.log_odds.total_cmp(&b.log_odds))
            else {
                continue;
            };
            let lone_text = self.texts(&part) < 2.0 && best.linkage.constraint_log_odds >= 0.0;
            if lone_text || elsewhere > FRAGMENT_ODDS * part.len() as f32 {
                self.shift(&part, Some(best.group));
            }
        }
    }

    /// Merges or splits, where it misplaces the fewest texts, until there are `count` groups or no more micro-clusters.
    pub fn resize(&mut self, count: usize) {
        self.merge(count, |log_odds, _, texts| {
            log_odds - SIZE_LOG_ODDS * texts.ln()
        });
        if self.groups().len() == count {
            return;
        }
        let mut loosest: Vec<_> = (0..self.members.len())
            .map(|group| self.loosest_part(group))
            .collect();
        for _ in self.groups().len()..count.min(self.members.len()) {
            let (_, part) = (loosest.iter().flatten())
                .min_by(|a, b| a.0.total_cmp(&b.0))
                .expect("more micro-clusters than clusters")
                .clone();
            let from = self.group_of[part[0]];
            for group in [from, self.shift(&part, None)] {
                loosest[group] = self.loosest_part(group);
            }
        }
    }

    fn loosest_part(&self, group: usize) -> Option<(f32, Vec<usize>)> {
        let hold = |part: Vec<usize>| {
            let candidate = self
                .candidates(&part)
                .into_iter()
                .find(|candidate| candidate.group == group)?;
            Some((
                candidate.log_odds - SIZE_LOG_ODDS * self.texts(&part).ln(),
                part,
            ))
        };
        self.parts(group)
            .into_iter()
            .filter_map(hold)
            .min_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// The chance of each candidate. Judged groups compete for the part. A micro-cluster that nobody has
    /// judged does not, since it may well belong to one of them.
    pub fn chances(&self, candidates: &[Candidate]) -> Vec<f32> {
        let top = candidates
            .iter()
            .map(|candidate| candidate.log_odds)
            .fold(0.0, f32::max);
        let odds: Vec<f32> = candidates
            .iter()
            .map(|candidate| (candidate.log_odds - top).max(-60.0).exp())
            .collect();
        let rivals =
            (candidates.iter().zip(&odds)).filter(|(candidate, _)| self.is_judged(candidate.group));
        let total = (-top).exp() + rivals.map(|(_, odds)| odds).sum::<f32>();
        (candidates.iter().zip(&odds))
            .map(|(candidate, odds)| {
                odds / if self.is_judged(candidate.group) {
                    total
                } else {
                    total + odds
                }
            })
            .collect()
    }
}

impl MergeRule {
    fn holds(self, log_odds: f32, constraint_log_odds: f32) -> bool {
        log_odds > 0.0 && (self == Self::Likely || constraint_log_odds > 1e-3)
    }
}
