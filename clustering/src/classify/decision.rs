//! From a head's logits to a prediction, by way of the model's repairs. Workers and clients share it.

use cctop_common::Digest;
use cctop_common::model::{HeadConfig, Prediction, Rule};
use ndarray::{Array2, ArrayView1, aview1};
use rayon::prelude::*;

use crate::linalg::{argmax, row};
use crate::params::multi_label::{MIN_PROBABILITY, THRESHOLD};

/// All that the topics of some texts depend on, whatever the edits.
#[derive(Clone, Default)]
pub struct ScoredTexts {
    /// The logit of each of the head's rows, and then the scores for several topics if it has them.
    pub logits: Array2<f32>,
    /// The encoder's unit vectors, from before any linear map.
    pub vectors: Array2<f32>,
    pub hashes: Vec<Digest>,
}

impl ScoredTexts {
    /// Each prediction ranks this many topics.
    pub fn predict(&self, head: &HeadConfig, ranks: usize) -> Vec<Prediction> {
        let topic_of_leaf = head.topic_of_leaf();
        let is_live = Vec::from_iter(
            topic_of_leaf
                .iter()
                .map(|topic| !head.retired.contains(topic)),
        );
        let decider = Decider {
            head,
            topic_of_leaf,
            is_live,
            ranks,
        };
        let decide = |text| {
            decider.decide(
                row(&self.logits, text),
                self.vectors.row(text),
                self.hashes.get(text),
            )
        };
        (0..self.logits.nrows())
            .into_par_iter()
            .map(decide)
            .collect()
    }

    pub fn topics(&self, head: &HeadConfig) -> Vec<u32> {
        self.predict(head, 0)
            .iter()
            .map(|prediction| prediction.topic)
            .collect()
    }
}

struct Decider<'a> {
    head: &'a HeadConfig,
    topic_of_leaf: Vec<u32>,
    is_live: Vec<bool>,
    ranks: usize,
}

/// A text on its way through the rules.
struct Route {
    leaf: usize,
    /// Each leaf's log-odds beside the best row's.
    log_odds: Vec<f32>,
    /// Whether a person has placed this very text.
    is_pinned: bool,
}

impl Route {
    fn follow(&mut self, rule: &Rule, vector: ArrayView1<f32>, hash: Option<&Digest>) {
        let first = self.log_odds.len();
        self.log_odds.resize(first + rule.to.len(), f32::MIN);
        if hash.is_some_and(|hash| rule.texts.contains(hash)) {
            // The others keep their order, for the ranking.
            self.log_odds.iter_mut().for_each(|odds| *odds -= 30.0);
            (self.leaf, self.log_odds[first], self.is_pinned) = (first, 0.0, true);
            return;
        }
        let is_taken = rule.leaves.contains(&self.leaf);
        if rule.weights.is_empty() || rule.leaves.is_empty() {
            return;
        }
        let logits = Vec::from_iter(
            std::iter::once(0.0).chain(rule.weights.iter().map(|weights| logit(weights, vector))),
        );
        let total = log_sum_exp(logits.iter().copied());
        let arriving = log_sum_exp(rule.leaves.iter().map(|&leaf| self.log_odds[leaf]));
        rule.leaves
            .iter()
            .for_each(|&leaf| self.log_odds[leaf] -= total);
        for (odds, logit) in self.log_odds[first..].iter_mut().zip(&logits[1..]) {
            *odds = (arriving + logit - total).max(f32::MIN);
        }
        if let Some(output) = argmax(&logits).checked_sub(1).filter(|_| is_taken) {
            self.leaf = first + output;
        }
    }
}

/// The logit of one of a rule's outputs.
pub(crate) fn logit(weights: &[f32], vector: ArrayView1<f32>) -> f32 {
    match weights.split_last() {
        Some((bias, weights)) if weights.len() == vector.len() => {
            aview1(weights).dot(&vector) + bias
        }
        _ => f32::MIN,
    }
}

fn log_sum_exp(values: impl Iterator<Item = f32> + Clone) -> f32 {
    let top = values.clone().fold(f32::MIN, f32::max);
    top + values.map(|value| (value - top).exp()).sum::<f32>().ln()
}

impl Decider<'_> {
    fn decide(&self, logits: &[f32], vector: ArrayView1<f32>, hash: Option<&Digest>) -> Prediction {
        let (logits, scores) = logits.split_at(self.head.topic_of_row.len());
        let (best, calibration) = (argmax(logits), &self.head.calibration);
        let log_odds = |logit: &f32| (logit - logits[best]) / calibration.temperature;
        let mut route = Route {
            leaf: best,
            log_odds: logits.iter().map(log_odds).collect(),
            is_pinned: false,
        };
        self.head
            .rules
            .iter()
            .for_each(|rule| route.follow(rule, vector, hash));

        let live = || (0..route.log_odds.len()).filter(|&leaf| self.is_live[leaf]);
        let likeliest = |except: Option<u32>| {
            let leaves = live().filter(|&leaf| Some(self.topic_of_leaf[leaf]) != except);
            let best = leaves.reduce(|best, next| {
                if route.log_odds[next] > route.log_odds[best] {
                    next
                } else {
                    best
                }
            });
            best.map(|leaf| self.topic_of_leaf[leaf])
        };
        let topic = match self.is_live[route.leaf] {
            true => self.topic_of_leaf[route.leaf],
            false => likeliest(None).expect("a head has a topic"),
        };
        let odds = Vec::from_iter(route.log_odds.iter().map(|odds| odds.exp()));
        let no_topic = if route.is_pinned {
            0.0
        } else {
            log_odds(&calibration.no_topic_logit).exp()
        };
        let all = odds.iter().sum::<f32>() + no_topic;
        let own = live().filter(|&leaf| self.topic_of_leaf[leaf] == topic);
        let confidence = own.map(|leaf| odds[leaf]).sum::<f32>() / all;

        // Without a ranking, only leaves that could make a topic apply are summed.
        let floor = if self.ranks > 0 { -1.0 } else { 0.01 * all };
        let others = live().filter(|&leaf| odds[leaf] > floor && self.topic_of_leaf[leaf] != topic);
        let others = ranked(
            others.map(|leaf| (self.topic_of_leaf[leaf], odds[leaf] / all)),
            |a, b| a + b,
        );
        let also = match scores {
            [] => others
                .iter()
                .take_while(|other| other.1 > MIN_PROBABILITY)
                .map(|other| other.0)
                .collect(),
            _ => self.further_topics(scores, [topic, self.topic_of_leaf[best]]),
        };
        Prediction {
            topic,
            confidence,
            unknown: !self.is_live[route.leaf]
                || (logits[best] < self.head.unknown_below && !route.is_pinned),
            second_topic: likeliest(Some(topic)),
            ranked: std::iter::once((topic, confidence))
                .chain(others)
                .take(self.ranks)
                .collect(),
            also,
        }
    }

    /// `except` has the text's topic, and the one that a repair took it from.
    fn further_topics(&self, scores: &[f32], except: [u32; 2]) -> Vec<u32> {
        let scored = (self.head.topic_of_score.iter().zip(scores))
            .filter_map(|(&topic, &score)| Some((topic?, score)));
        let applying =
            scored.filter(|(topic, score)| *score > THRESHOLD && !except.contains(topic));
        ranked(applying, f32::max)
            .into_iter()
            .map(|(topic, _)| topic)
            .collect()
    }
}

/// Joins each topic's values, and puts the greatest first.
fn ranked(values: impl Iterator<Item = (u32, f32)>, join: fn(f32, f32) -> f32) -> Vec<(u32, f32)> {
    let mut values = Vec::from_iter(values);
    values.sort_by_key(|&(topic, _)| topic);
    let topics = values.chunk_by(|a, b| a.0 == b.0);
    let mut joined =
        Vec::from_iter(topics.map(|own| (own[0].0, own.iter().map(|one| one.1).fold(0.0, join))));
    joined.sort_by(|a, b| b.1.total_cmp(&a.1));
    joined
}

#[cfg(test)]
mod tests {
    use cctop_common::model::{Calibration, HeadKind};
    use ndarray::{arr1, arr2};

    use super::*;

    fn head(rules: Vec<Rule>) -> HeadConfig {
        HeadConfig {
            kind: HeadKind::Prototypes,
            topic_of_row: vec![7, 7, 2, 5],
            unknown_below: 1.5,
            retired: Vec::new(),
            pinned_rows: 0,
            calibration: Calibration {
                temperature: 1.0,
                no_topic_logit: f32::NEG_INFINITY,
                fits: Vec::new(),
            },
            rules,
            topic_of_score: Vec::new(),
        }
    }

    fn predict(head: &HeadConfig, odds: [f32; 4]) -> Prediction {
        let logits = arr1(&odds).mapv(f32::ln).insert_axis(ndarray::Axis(0));
        ScoredTexts {
            logits,
            vectors: arr2(&[[1.0]]),
            hashes: vec![Digest::of("text")],
        }
        .predict(head, 9)
        .remove(0)
    }

    fn percents(found: &Prediction) -> Vec<(u32, f32)> {
        found
            .ranked
            .iter()
            .map(|&(topic, chance)| (topic, (100.0 * chance).round()))
            .collect()
    }

    #[test]
    fn rows_of_one_topic_share_its_confidence_and_are_never_its_runner_up() {
        let found = predict(&head(Vec::new()), [4.0, 3.0, 1.0, 2.0]);
        assert_eq!(
            (found.topic, found.second_topic, found.unknown),
            (7, Some(5), true)
        );
        assert!((found.confidence - 0.7).abs() < 1e-6);
        assert_eq!(percents(&found), [(7, 70.0), (5, 20.0), (2, 10.0)]);
    }

    #[test]
    fn a_rule_divides_its_topic_and_leaves_the_others_alone() {
        let weights = vec![vec![6f32.ln(), 0.0]];
        let mut head = head(vec![Rule {
            leaves: vec![0, 1],
            to: vec![9],
            weights,
            ..Rule::default()
        }]);
        assert_eq!(
            percents(&predict(&head, [4.0, 3.0, 0.5, 2.5])),
            [(9, 60.0), (5, 25.0), (7, 10.0), (2, 5.0)]
        );
        assert_eq!(
            percents(&predict(&head, [2.0, 1.5, 6.0, 0.5]))[..2],
            [(2, 60.0), (9, 30.0)]
        );
        head.rules[0].texts.insert(Digest::of("text"));
        let moved = predict(&head, [1.0, 1.0, 4.0, 1.0]);
        assert_eq!(
            (
                moved.topic,
                moved.confidence,
                moved.unknown,
                moved.second_topic
            ),
            (9, 1.0, false, Some(2))
        );
    }
}
