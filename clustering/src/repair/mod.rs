//! Makes the edits that split a topic or move texts, and carries them through an update.

mod regression;
mod subject;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cctop_common::error::excerpt;
use cctop_common::model::{EXAMPLE_CHARACTERS, Edit, Model, Repair, Rule, Topic};
use cctop_common::{Digest, InputError, names};
use ndarray::{Array2, ArrayView2, Axis};

use crate::classify::decision::{ScoredTexts, logit};
use crate::describe::phrases::distinctive_phrases;
use crate::kmeans::kmeans;
use crate::linalg::{cluster_members, commonest, most_typical_first};
use crate::params::exemplars::{EXAMPLES, PHRASES};
use crate::params::repair::*;
use regression::{distil, fit_parts};
use subject::{find_subject, local_space};

/// A model, with the texts that its repairs learn from.
pub struct Repairer<'a> {
    model: &'a Model,
    texts: &'a ScoredTexts,
    /// What the encoder reads of each text.
    cleaned: &'a [String],
    /// Each text's topic as it stands.
    pub topics: Vec<u32>,
}

/// Those of the `candidates` that are of the subject which the `examples` stand for. All are rows of the unit `vectors`.
pub(crate) fn of_subject(
    vectors: ArrayView2<f32>,
    examples: &[usize],
    mut candidates: Vec<usize>,
) -> Vec<usize> {
    let examples = &examples[..examples.len().min(MAX_TEXTS / 2)];
    let sample = candidates.iter().step_by(candidates.len() / MAX_TEXTS + 1);
    let rows = Vec::from_iter(examples.iter().chain(sample).copied());
    let weights = subject_weights(
        vectors.select(Axis(0), &rows).view(),
        examples.len(),
        f32::MIN,
    );
    candidates.retain(|&row| {
        weights
            .iter()
            .any(|weights| logit(weights, vectors.row(row)) > 0.0)
    });
    candidates
}

/// A rule's weights for the subject of the first rows, the `examples`. There are none if those are too few or too unlike.
fn subject_weights(vectors: ArrayView2<f32>, examples: usize, min_evidence: f32) -> Vec<Vec<f32>> {
    if examples < MIN_EXAMPLES_OF_A_SOURCE || vectors.nrows() < examples + MIN_TEXTS_OF_A_PART {
        return Vec::new();
    }
    let subject = find_subject(vectors, examples);
    if subject.evidence < min_evidence {
        return Vec::new();
    }
    fit_parts(
        vectors,
        &Vec::from_iter(subject.has_text.into_iter().map(usize::from)),
        2,
        examples,
    )
}

/// Where texts are moved to.
pub enum Target {
    Old(u32),
    /// A new topic, which is named by its phrases if it has no name.
    New(Option<String>),
}

/// Which texts follow the examples of a move.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    None,
    /// Those like them in the topics that they come from.
    Sources,
    /// Those like them in this topic.
    Topic(u32),
}

impl<'a> Repairer<'a> {
    pub fn new(model: &'a Model, texts: &'a ScoredTexts, cleaned: &'a [String]) -> Self {
        Self {
            model,
            texts,
            cleaned,
            topics: texts.topics(&model.head),
        }
    }

    /// Divides a topic by k-means. Its largest part keeps the id.
    pub fn split(&self, topic: u32, parts: usize) -> Result<Edit, InputError> {
        let rows = self.rows_of(&[topic], &[]);
        let too_few = |why: String| {
            InputError::new(
                format!("topic {topic} {why}"),
                "split it into fewer parts, or add texts with --texts",
            )
        };
        if rows.len() < MIN_TEXTS_OF_A_PART * parts {
            let (count, needed) = (rows.len(), MIN_TEXTS_OF_A_PART * parts);
            return Err(too_few(format!(
                "has too few texts for {parts} parts: {count}, where that needs {needed}"
            )));
        }
        let vectors = self.vectors(&rows);
        let clusters = kmeans(local_space(vectors.view()).0.view(), parts, SPLIT_STARTS, 0);
        let mut members = cluster_members(&clusters.of_row, parts);
        members.sort_by_key(|rows| Reverse(rows.len()));
        let mut part_of = vec![0; rows.len()];
        (members.iter().enumerate())
            .for_each(|(part, rows)| rows.iter().for_each(|&row| part_of[row] = part));
        let to = Vec::from_iter((self.model.unused_id()..).take(parts - 1));
        let new = to.iter().map(|&id| Topic {
            id,
            split_from: Some(topic),
            ..Topic::default()
        });
        let repair = self.described(Repair {
            from: vec![topic],
            topics: new.collect(),
            rule: Rule {
                to,
                weights: fit_parts(vectors.view(), &part_of, parts, 0),
                ..Rule::default()
            },
        });
        match repair.topics.len() == parts
            && repair.topics.iter().all(|part| !part.examples.is_empty())
        {
            true => Ok(Edit::Split(repair)),
            false => Err(too_few(format!(
                "has texts that are too alike for {parts} parts"
            ))),
        }
    }

    /// Puts the `examples` in the `target`, with other texts of their subject.
    pub fn move_texts(&self, examples: &[usize], target: Target, reach: Reach) -> Edit {
        let sources = examples.iter().map(|&text| self.topics[text] as usize);
        let (to, new) = match target {
            Target::Old(id) => (id, None),
            Target::New(name) => {
                let (id, split_from) = (
                    self.model.unused_id(),
                    commonest(sources.clone()).map(|id| id as u32),
                );
                let split_from = if let Reach::Topic(topic) = reach {
                    Some(topic)
                } else {
                    split_from
                };
                let (labels, name) = (Vec::from_iter(name.clone()), name.unwrap_or_default());
                (
                    id,
                    Some(Topic {
                        id,
                        name,
                        labels,
                        split_from,
                        ..Topic::default()
                    }),
                )
            }
        };
        let gives_enough = |&topic: &usize| {
            sources.clone().filter(|&other| other == topic).count() >= MIN_EXAMPLES_OF_A_SOURCE
        };
        let mut from = match reach {
            Reach::None => Vec::new(),
            Reach::Sources => BTreeSet::from_iter(sources.clone())
                .into_iter()
                .filter(gives_enough)
                .map(|id| id as u32)
                .collect(),
            Reach::Topic(topic) => vec![topic],
        };
        from.retain(|&topic| topic != to);
        // Whoever makes a topic of some texts says that they are one subject.
        let weights = self.subject_weights(
            examples,
            &from,
            if new.is_some() {
                f32::MIN
            } else {
                MIN_EVIDENCE
            },
        );
        let texts = examples
            .iter()
            .map(|&text| self.texts.hashes[text])
            .collect();
        let rule = Rule {
            to: vec![to],
            weights,
            texts,
            ..Rule::default()
        };
        let repair = self.described(Repair {
            from,
            rule,
            topics: Vec::from_iter(new),
        });
        if matches!(reach, Reach::Topic(_)) {
            Edit::Split(repair)
        } else {
            Edit::Move(repair)
        }
    }

    /// An earlier model's `repair`, as it is for this one. `old_vectors` are those of its encoder, if that was another.
    pub fn carried_over(
        &self,
        mut repair: Repair,
        old_vectors: Option<ArrayView2<f32>>,
        forgotten: &BTreeSet<Digest>,
    ) -> Repair {
        let (rule, rows) = (&mut repair.rule, self.rows_of(&repair.from, &[]));
        if !rule.texts.is_disjoint(forgotten) {
            rule.texts.retain(|hash| !forgotten.contains(hash));
            let examples = Vec::from_iter(
                (0..self.topics.len())
                    .filter(|&text| rule.texts.contains(&self.texts.hashes[text])),
            );
            rule.weights = self.subject_weights(
                &examples,
                if rule.weights.is_empty() {
                    &[]
                } else {
                    &repair.from
                },
                f32::MIN,
            );
        } else if let Some(old) = old_vectors.filter(|_| !rule.weights.is_empty()) {
            rule.weights = match rows.is_empty() {
                true => Vec::new(),
                false => distil(
                    &rule.weights,
                    old.select(Axis(0), &rows).view(),
                    self.vectors(&rows).view(),
                ),
            };
        }
        let is_known = |id: u32| self.model.names().any(|(_, other)| other == id);
        repair.topics.retain(|topic| !is_known(topic.id));
        self.described(repair)
    }

    fn subject_weights(
        &self,
        examples: &[usize],
        from: &[u32],
        min_evidence: f32,
    ) -> Vec<Vec<f32>> {
        let examples = &examples[..examples.len().min(MAX_TEXTS / 2)];
        subject_weights(
            self.vectors(&self.rows_of(from, examples)).view(),
            examples.len(),
            min_evidence,
        )
    }

    /// The `first` rows, and then a uniform sample of the others in these `topics`.
    fn rows_of(&self, topics: &[u32], first: &[usize]) -> Vec<usize> {
        let taken = BTreeSet::from_iter(first);
        let mut rows = Vec::from_iter(
            (0..self.topics.len())
                .filter(|row| topics.contains(&self.topics[*row]) && !taken.contains(row)),
        );
        rows.sort_by_key(|&row| self.texts.hashes[row]);
        first.iter().copied().chain(rows).take(MAX_TEXTS).collect()
    }

    fn vectors(&self, rows: &[usize]) -> Array2<f32> {
        self.texts.vectors.select(Axis(0), rows)
    }

    /// Takes a `repair` that lists only its new topics. Adds those that it changes, and describes them all.
    fn described(&self, mut repair: Repair) -> Repair {
        let after = self
            .texts
            .topics(&self.model.clone().edited([Edit::Move(repair.clone())]).head);
        let (mut counts, mut flows) = (BTreeMap::new(), BTreeMap::new());
        for (&from, &to) in self.topics.iter().zip(&after) {
            *counts.entry(from).or_insert(0.0) += 1.0;
            if from != to {
                *flows.entry((from, to)).or_insert(0.0) += 1.0;
            }
        }
        let changed = flows.keys().flat_map(|&(from, to)| [from, to]);
        let changed =
            BTreeSet::from_iter(changed.chain(repair.from.iter().chain(&repair.rule.to).copied()));
        repair.topics.iter_mut().for_each(|new| new.size = 0);
        repair.topics.extend(
            changed
                .iter()
                .filter_map(|&id| self.model.topic(id))
                .cloned(),
        );
        for (&(from, to), count) in &flows {
            // The texts are a sample, whose rate differs from topic to topic.
            let moved = (self.model.topic(from).map_or(0, |topic| topic.size) as f64 * count
                / counts[&from])
                .round() as u64;
            for topic in &mut repair.topics {
                topic.size = (topic.size + moved * u64::from(topic.id == to))
                    .saturating_sub(moved * u64::from(topic.id == from));
            }
        }
        self.describe(&mut repair.topics, &after);
        repair
    }

    fn describe(&self, topics: &mut [Topic], topic_of_text: &[u32]) {
        let place = |id: &u32| {
            topics
                .iter()
                .position(|topic| topic.id == *id)
                .unwrap_or(topics.len())
        };
        let mut members = cluster_members(
            &Vec::from_iter(topic_of_text.iter().map(place)),
            topics.len() + 1,
        );
        members
            .iter_mut()
            .for_each(|rows| rows.sort_by_key(|&row| self.texts.hashes[row]));
        let sampled = members.iter().enumerate().flat_map(|(place, rows)| {
            let count = if place < topics.len() {
                PHRASE_TEXTS
            } else {
                BACKGROUND_TEXTS
            };
            rows.iter()
                .take(count)
                .map(move |&row| (excerpt(&self.cleaned[row], PHRASE_CHARACTERS), place))
        });
        let (texts, places): (Vec<_>, Vec<_>) = sampled.unzip();
        let phrases = distinctive_phrases(&texts, &places, members.len(), PHRASES);
        let mut taken = Vec::from_iter(self.model.topics.iter().map(|topic| topic.name.clone()));
        for ((topic, phrases), rows) in topics.iter_mut().zip(phrases).zip(&members) {
            let typical = most_typical_first(self.texts.vectors.view(), rows)
                .into_iter()
                .take(EXAMPLES);
            topic.examples = typical
                .map(|row| excerpt(&self.cleaned[row], EXAMPLE_CHARACTERS))
                .collect();
            topic.phrases = phrases;
            topic.size = topic.size.max(u64::from(!rows.is_empty()));
            if topic.name.is_empty() {
                let is_free = |name: &String| !taken.iter().any(|other| names::same(other, name));
                topic.name = Topic::name_from(&topic.phrases)
                    .filter(is_free)
                    .unwrap_or_else(|| format!("topic {}", topic.id));
                taken.push(topic.name.clone());
            }
        }
    }
}
