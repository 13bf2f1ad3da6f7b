//! The topics as the page lists them, and whether more answers are worth giving.

use crate::active::classes::Classes;
use std::cmp::Reverse;

use cctop_clustering::active::stability::{Stability, is_stable};
use cctop_clustering::describe::phrases::distinctive_phrases;
use cctop_clustering::infer::previous::PreviousModel;
use cctop_clustering::linalg::{cluster_members, most_typical_first};
use cctop_clustering::params::active::STABLE_BELOW;
use cctop_common::error::excerpt;
use cctop_common::model::{self, Model};
use serde::Serialize;

use crate::active::session::{ActiveSession, Embedded};

const PHRASES: usize = 8;
const EXAMPLES: usize = 3;
const EXAMPLE_CHARACTERS: usize = 240;

/// The topics as they stand, and how much the latest answers changed them.
#[derive(Default, Serialize)]
pub struct Overview {
    /// New ones first, and then the largest.
    topics: Vec<Topic>,
    /// The texts that the topics were found in, if there are more.
    sample: Option<usize>,
    /// Whether texts are still being embedded, so that the topics will change by themselves.
    growing: bool,
    change: Option<Change>,
    novelty: Option<Novelty>,
    /// The answers and the share of texts that the latest of them moved, at earlier times.
    history: Vec<(usize, f64)>,
}

#[derive(Serialize)]
struct Topic {
    name: String,
    /// Whether there is a model, and it has no such topic.
    new: bool,
    size: u64,
    phrases: Vec<String>,
    examples: Vec<String>,
}

#[derive(Serialize)]
struct Change {
    /// Measured over the latest `answers` of `total`.
    answers: usize,
    total: usize,
    moved: f64,
    topics_before: usize,
    settled: bool,
    /// It is settled when there are not `too_few` answers, and they move less than `limit`.
    too_few: usize,
    limit: f64,
}

/// The groups of texts that fit none of the model's topics.
#[derive(Serialize)]
struct Novelty {
    groups: usize,
    settled: bool,
}

/// What one of the topics that were found is to the model.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// With its number among those that were found.
    New(usize),
    Present(u32),
    Retired,
}

/// Grouping knows the topics as they were learnt, and the edits lie over them.
fn places(stability: &Stability, model: &Model, previous: &PreviousModel) -> Vec<Place> {
    let present = |id: usize| model.resolve(id as u32);
    let is_edited = |&id: &usize| {
        let mut gone = model.former_topics.iter();
        present(id).is_none() || gone.any(|gone| model.resolve(gone.id) == present(id))
    };
    // What holds both a present topic and a retired one is the present one.
    let kept = stability.matched_previous_topics(previous, |id| present(id).is_some());
    let (any, origins) = (
        stability.matched_previous_topics(previous, |_| true),
        stability.majority_previous_topics(previous),
    );
    let place = |topic: usize| {
        // Answers from before an edit may keep its texts in several groups.
        let old = (kept[topic].or(any[topic])).or(origins[topic].filter(is_edited));
        old.map_or(Place::New(topic), |id| {
            present(id).map_or(Place::Retired, Place::Present)
        })
    };
    (0..stability.grouping.count).map(place).collect()
}

impl Overview {
    pub(super) fn of_model(model: &Model) -> Self {
        let topics = model.topics.iter().map(|topic| Topic {
            name: topic.name.clone(),
            new: false,
            size: topic.size,
            phrases: topic.phrases.clone(),
            examples: topic.examples.iter().take(EXAMPLES).cloned().collect(),
        });
        Self::listing(topics.collect())
    }

    /// The measure comes from `total` answers in PAIRS.
    pub(super) fn of_stability(
        stability: &Stability,
        embedded: &Embedded,
        session: &ActiveSession,
        classes: &Classes,
        total: usize,
        growing: bool,
        history: Vec<(usize, f64)>,
    ) -> Self {
        let (corpus, model) = (&*session.corpus, session.model.as_ref());
        let found = match model.zip(embedded.rows.previous.as_ref()) {
            Some((model, previous)) => places(stability, model, previous),
            None => (0..stability.grouping.count).map(Place::New).collect(),
        };
        let mut places = Vec::new();
        let number = |place: &Place| {
            let known = places.iter().position(|other| other == place);
            known.unwrap_or_else(|| {
                places.push(*place);
                places.len() - 1
            })
        };
        let numbers = Vec::from_iter(found.iter().map(number));
        let topic_of_row = Vec::from_iter(
            stability
                .grouping
                .of_text
                .iter()
                .map(|&topic| numbers[topic]),
        );
        let count = places.len();
        let old_name = |topic: usize| match places[topic] {
            Place::Present(id) => Some(&model?.topic(id)?.name),
            Place::New(_) | Place::Retired => None,
        };
        let text = |row: usize| &corpus.texts[embedded.rows.texts[row]];
        let start = |row: usize, characters| {
            excerpt(&session.cleaner.clean(&text(row).text).kept, characters)
        };
        let picked_name = |topic: usize| match places[topic] {
            Place::New(found) => classes.name(stability.grouping.label_of_topic[found]?),
            Place::Present(_) | Place::Retired => None,
        };
        let starts: Vec<String> = (0..embedded.rows.sampled)
            .map(|row| start(row, 2 * EXAMPLE_CHARACTERS))
            .collect();
        let phrases = distinctive_phrases(
            &starts,
            &topic_of_row[..embedded.rows.sampled],
            count,
            PHRASES,
        );
        let mut rows = vec![0.0; count];
        for row in 0..embedded.rows.sampled {
            rows[topic_of_row[row]] += f64::from(text(row).repeats);
        }
        let scale = (corpus.rows - corpus.empty_rows) as f64 / rows.iter().sum::<f64>();
        let members = cluster_members(&topic_of_row, count);
        let listed =
            (phrases.into_iter().enumerate()).filter(|&(topic, _)| places[topic] != Place::Retired);
        let topics = listed.map(|(topic, phrases)| {
            let typical =
                most_typical_first(embedded.features.vectors.view(), &members[topic]).into_iter();
            let example = |row| start(row, EXAMPLE_CHARACTERS);
            let examples: Vec<String> = typical.take(EXAMPLES).map(example).collect();
            Topic {
                name: (old_name(topic).cloned())
                    .or_else(|| picked_name(topic).map(String::from))
                    .or_else(|| model::Topic::name_from(&phrases))
                    .unwrap_or_else(|| examples.first().cloned().unwrap_or_default()),
                new: model.is_some() && old_name(topic).is_none(),
                size: (rows[topic] * scale).round() as u64,
                phrases,
                examples,
            }
        });
        // A few of the model's own texts may stand apart, which makes no new topic.
        let topics = Vec::from_iter(topics.filter(|topic| !topic.new || topic.size > 0));
        let unlisted = found.len() - topics.len();
        Self {
            sample: (scale > 1.0).then_some(embedded.rows.sampled),
            growing,
            change: stability.change.map(|change| Change {
                answers: change.answers,
                total,
                moved: change.moved,
                topics_before: change.topics_before.saturating_sub(unlisted),
                settled: change.too_few == 0 && is_stable(history.iter().map(|&(_, moved)| moved)),
                too_few: change.too_few,
                limit: STABLE_BELOW,
            }),
            novelty: (stability.novelty.filter(|_| !growing)).map(|novelty| Novelty {
                groups: novelty.groups,
                settled: novelty.is_settled,
            }),
            history,
            ..Self::listing(topics)
        }
    }

    fn listing(mut topics: Vec<Topic>) -> Self {
        topics.sort_by_key(|topic| Reverse((topic.new, topic.size)));
        Self {
            topics,
            ..Self::default()
        }
    }
}
