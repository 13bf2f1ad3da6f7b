//! The topics as the page lists them, and whether more answers are worth giving.

use std::cmp::Reverse;

use cctop_clustering::phrases::distinctive_phrases;
use cctop_clustering::standing::{SETTLED, Standing, is_settled};
use cctop_common::error::excerpt;
use cctop_common::model::{self, Model};
use serde::Serialize;

use crate::commands::ask::interview::{Interview, Space};

const PHRASES: usize = 8;
const EXAMPLES: usize = 3;
const EXAMPLE_CHARACTERS: usize = 240;

#[derive(Default, Serialize)]
pub struct Overview {
    /// New ones first, and then the largest.
    topics: Vec<Topic>,
    /// The texts that the topics were found in, if there are more.
    sample: Option<usize>,
    /// Whether texts are still being embedded, so that the topics will change by themselves.
    growing: bool,
    change: Option<Change>,
    /// The answers and the share of texts that their latest hundred moved, at earlier times.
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

impl Overview {
    pub fn of_model(model: &Model) -> Self {
        let topics = model.topics.iter().map(|topic| Topic {
            name: topic.name.clone(),
            new: false,
            size: topic.size,
            phrases: topic.phrases.clone(),
            examples: topic.examples.iter().take(EXAMPLES).cloned().collect(),
        });
        Self::listing(topics.collect())
    }

    /// The standing comes from `total` answers in PAIRS.
    pub fn of_standing(
        standing: &Standing,
        space: &Space,
        interview: &Interview,
        total: usize,
        growing: bool,
        history: Vec<(usize, f64)>,
    ) -> Self {
        let (count, topic_of_row) = (standing.grouping.count, &standing.grouping.of_text);
        let (corpus, model) = (interview.corpus, interview.model.as_ref());
        let forerunners = (space.rows.past.as_ref()).map(|past| standing.forerunners(past));
        let old_name =
            |topic: usize| Some(&model?.topic(forerunners.as_ref()?[topic]? as u32)?.name);
        let text = |row: usize| &corpus.texts[space.rows.texts[row]];
        let starts: Vec<String> = (0..space.sampled)
            .map(|row| excerpt(&text(row).text, 2 * EXAMPLE_CHARACTERS))
            .collect();
        let phrases = distinctive_phrases(&starts, &topic_of_row[..space.sampled], count, PHRASES);
        let mut rows = vec![0.0; count];
        for row in 0..space.sampled {
            rows[topic_of_row[row]] += f64::from(text(row).repeats);
        }
        let scale = (corpus.rows - corpus.empty_rows) as f64 / rows.iter().sum::<f64>();
        let typical = standing.typical(space.vectors.view(), EXAMPLES);
        let topics = phrases.into_iter().zip(typical).enumerate();
        let topics = topics.map(|(topic, (phrases, typical))| {
            let example = |row| excerpt(&text(row).text, EXAMPLE_CHARACTERS);
            let examples: Vec<String> = typical.into_iter().map(example).collect();
            Topic {
                name: (old_name(topic).cloned())
                    .or_else(|| model::Topic::name_from(&phrases))
                    .unwrap_or_else(|| examples.first().cloned().unwrap_or_default()),
                new: model.is_some() && old_name(topic).is_none(),
                size: (rows[topic] * scale).round() as u64,
                phrases,
                examples,
            }
        });
        Self {
            sample: (scale > 1.0).then_some(space.sampled),
            growing,
            change: standing.change.map(|change| Change {
                answers: change.answers,
                total,
                moved: change.moved,
                topics_before: change.topics_before,
                settled: change.too_few == 0 && is_settled(history.iter().map(|&(_, moved)| moved)),
                too_few: change.too_few,
                limit: SETTLED,
            }),
            history,
            ..Self::listing(topics.collect())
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
