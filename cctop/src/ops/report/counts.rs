//! Counts the texts by topic and by period, in one pass over the predictions.

use super::breakdown::Breakdown;
use std::cmp::Reverse;
use std::collections::HashMap;

use super::sample::TextRecord;
use anyhow::{Context, Result};
use cctop_clustering::describe::trends::Rise;
use cctop_common::Digest;
use cctop_common::model::{Model, Node};
use ndarray::{Array1, Array2, Axis};

use super::agreement::Agreement;
use super::calendar::Calendar;
use super::sample::{Observation, Sample, SampledText};
use super::training::{Retention, TrainingTexts};
use crate::client::JobInputs;
use crate::data::predictions::Predictions;
use crate::data::rows::SpooledRows;
use crate::ops::eval::{AnswerScores, Classes};

/// Everything that a report shows. A topic is known here by its place in the model's list, and not by its id.
pub struct ReportData {
    pub model: Model,
    pub calendar: Option<Calendar>,
    pub empty: u64,
    /// Every text counts for its nearest topic, even an unknown one.
    pub texts: Counts,
    pub unknown: Counts,
    pub retention: Retention,
    /// For each period, the texts that the model was not trained on, and the unknown ones of them.
    pub new_texts: Array1<u32>,
    pub new_unknown: Array1<u32>,
    /// For each row that has a text.
    pub text_records: Vec<TextRecord>,
    /// Empty until they have been looked for.
    pub rises: Rises,
    pub agreement: Option<Agreement>,
    pub sampled_texts: Vec<SampledText>,
    pub breakdown: Option<Breakdown>,
    pub audit: Option<AnswerScores>,
}

/// The topics that are rising, and the unknown texts if they are.
#[derive(Default)]
pub struct Rises {
    pub topics: Vec<Rise>,
    /// The rise of the unknown texts, in which the field `topic` means nothing.
    pub unknown: Option<Rise>,
    /// In these, the field `topic` is a group's id.
    pub groups: Vec<Rise>,
}

/// Numbers of texts.
pub struct Counts {
    pub of_topic: Array1<u32>,
    /// Topics × the calendar's periods.
    pub by_period: Array2<u32>,
    /// Topics × the days of the calendar's history.
    pub by_day: Array2<u32>,
}

impl ReportData {
    pub(super) fn count(
        model: Model,
        training: &TrainingTexts,
        rows: &SpooledRows,
        job_inputs: &JobInputs,
        predictions: &mut Predictions,
        calendar: Option<Calendar>,
        classes: Option<Classes>,
    ) -> Result<Self> {
        let topics = model.topics.len();
        let place_of: HashMap<u32, usize> =
            model.topics.iter().map(|topic| topic.id).zip(0..).collect();
        let [mut texts, mut unknown] = [(); 2].map(|()| Counts::new(topics, calendar.as_ref()));
        let [mut new_texts, mut new_unknown] =
            [(); 2].map(|()| Array1::zeros(texts.by_period.ncols()));
        let (mut sample, mut text_records) = (Sample::new(topics), Vec::new());
        let mut labelled = [Vec::new(), Vec::new()];
        let (mut shards, mut shard_texts) =
            (job_inputs.texts(&rows.shards), Vec::new().into_iter());
        for (row, meta) in rows.metadata()?.enumerate() {
            let meta = meta?;
            if !meta.has_text {
                continue;
            }
            if shard_texts.len() == 0 {
                shard_texts = shards.next().context("a shard is missing")??.into_iter();
            }
            let prediction = predictions.take()?;
            let observation = Observation {
                topic: *(place_of.get(&prediction.topic)).context("a text got no listed topic")?,
                unknown: prediction.unknown,
                slot: calendar.as_ref().and_then(|calendar| calendar.slot(row)),
            };
            texts.add(observation);
            if observation.unknown {
                unknown.add(observation);
            }
            let text = shard_texts.next().context("a shard is empty")?;
            let hash = Digest::of(&text);
            let is_trained_on = training.had(hash);
            if let Some(slot) = observation.slot.filter(|_| !is_trained_on) {
                new_texts[slot.period] += 1;
                new_unknown[slot.period] += u32::from(observation.unknown);
            }
            text_records.push(TextRecord {
                topic: observation.topic as u32,
                confidence: prediction.confidence,
                age: observation.slot.and_then(|slot| Some(slot.age? as u32)),
                unknown: observation.unknown,
                is_trained_on,
            });
            let class = classes.as_ref().and_then(|classes| classes.of_row[row]);
            labelled[usize::from(is_trained_on)]
                .extend(class.map(|class| (class, observation.topic)));
            sample.offer(&meta.id, &text, hash, observation);
        }
        Ok(Self {
            model,
            calendar,
            empty: rows.empty,
            retention: training.retention,
            new_texts,
            new_unknown,
            text_records,
            rises: Rises::default(),
            texts,
            unknown,
            agreement: classes
                .map(|classes| Agreement::new(labelled, training.retention, classes.names.names)),
            sampled_texts: sample.finish(),
            breakdown: None,
            audit: None,
        })
    }

    /// All are but the spare outputs of the paper's head, which never had a text.
    pub fn is_listed(&self, topic: usize) -> bool {
        self.texts.of_topic[topic] > 0 || self.model.topics[topic].size > 0
    }

    /// Returns the listed topics, with the largest first.
    pub fn listed_topics(&self) -> Vec<usize> {
        let sizes = &self.texts.of_topic;
        let mut listed = Vec::from_iter((0..sizes.len()).filter(|&topic| self.is_listed(topic)));
        listed.sort_by_key(|&topic| Reverse(sizes[topic]));
        listed
    }

    /// The listed topics and their groups, each with its number of these texts.
    pub fn tree(&self) -> Vec<Node> {
        let place_of: HashMap<u32, usize> = self
            .model
            .topics
            .iter()
            .map(|topic| topic.id)
            .zip(0..)
            .collect();
        let mut nodes = self
            .model
            .tree(|topic| self.texts.of_topic[place_of[&topic.id]].into());
        nodes.retain(|node| node.is_group || self.is_listed(place_of[&node.id]));
        nodes
    }

    /// Sums the rows of `counts`, one for each topic, that belong to a topic or a group.
    pub fn rolled_up(&self, counts: &Array2<u32>, id: u32) -> Array1<u32> {
        let (own, topics) = (self.model.topics_under(id), &self.model.topics);
        counts
            .select(
                Axis(0),
                &Vec::from_iter((0..topics.len()).filter(|&place| own.contains(&topics[place].id))),
            )
            .sum_axis(Axis(0))
    }

    pub fn topics_with_texts(&self) -> usize {
        self.texts.of_topic.iter().filter(|&&size| size > 0).count()
    }

    pub fn unknown_share(&self) -> f64 {
        f64::from(self.unknown.total()) / f64::from(self.texts.total().max(1))
    }
}

impl Counts {
    fn new(topics: usize, calendar: Option<&Calendar>) -> Self {
        let periods = calendar.map_or(0, |calendar| calendar.starts.len());
        Self {
            of_topic: Array1::zeros(topics),
            by_period: Array2::zeros((topics, periods)),
            by_day: Array2::zeros((topics, calendar.map_or(0, Calendar::history))),
        }
    }

    fn add(&mut self, Observation { topic, slot, .. }: Observation) {
        self.of_topic[topic] += 1;
        let Some(slot) = slot else { return };
        self.by_period[[topic, slot.period]] += 1;
        let mut latest_first = self.by_day.row_mut(topic);
        latest_first.invert_axis(Axis(0));
        if let Some(count) = slot.age.and_then(|age| latest_first.get_mut(age)) {
            *count += 1;
        }
    }

    pub fn total(&self) -> u32 {
        self.of_topic.sum()
    }
}
