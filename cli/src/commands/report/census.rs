//! Everything that one pass over the predictions gives.

use std::cmp::Reverse;
use std::collections::HashMap;

use anyhow::{Context, Result};
use cctop_clustering::trends::{Rise, rising};
use cctop_common::model::Model;
use ndarray::{Array1, Array2, Axis, s, stack};

use super::agreement::Agreement;
use super::calendar::Calendar;
use super::sample::{Sample, Sighting, Specimen};
use crate::commands::eval::Classes;
use crate::parcel::Parcel;
use crate::predictions::{Predictions, Rows};

/// A topic is known here by its place in the model's list, and not by its id.
pub struct Census {
    pub model: Model,
    pub calendar: Option<Calendar>,
    pub empty: u64,
    /// Every text counts for its nearest topic, even an unknown one.
    pub texts: Counts,
    pub unknown: Counts,
    pub rises: Vec<Rise>,
    pub unknown_rise: Option<Rise>,
    pub agreement: Option<Agreement>,
    pub specimens: Vec<Specimen>,
}

pub struct Counts {
    pub of_topic: Array1<u32>,
    /// Topics × the calendar's periods.
    pub by_period: Array2<u32>,
    /// Topics × the days of the calendar's history.
    pub by_day: Array2<u32>,
}

impl Census {
    pub fn take(
        model: Model,
        rows: &Rows,
        parcel: &Parcel,
        predictions: &mut Predictions,
        calendar: Option<Calendar>,
        classes: Option<Classes>,
    ) -> Result<Self> {
        let topics = model.topics.len();
        let place_of: HashMap<u32, usize> =
            model.topics.iter().map(|topic| topic.id).zip(0..).collect();
        let [mut texts, mut unknown] = [(); 2].map(|()| Counts::new(topics, calendar.as_ref()));
        let (mut sample, mut labelled) = (Sample::new(topics), Vec::new());
        let (mut shards, mut wordings) = (parcel.texts(&rows.shards), Vec::new().into_iter());
        for (row, stub) in rows.stubs()?.enumerate() {
            if !stub?.has_text {
                continue;
            }
            if wordings.len() == 0 {
                wordings = shards.next().context("a shard is missing")??.into_iter();
            }
            let prediction = predictions.take()?;
            let sighting = Sighting {
                topic: *(place_of.get(&prediction.topic)).context("a text got no listed topic")?,
                unknown: prediction.unknown,
                slot: calendar.as_ref().and_then(|calendar| calendar.slot(row)),
            };
            texts.add(sighting);
            if sighting.unknown {
                unknown.add(sighting);
            }
            let class = classes.as_ref().and_then(|classes| classes.of_row[row]);
            labelled.extend(class.map(|class| (class, sighting.topic)));
            sample.offer(&wordings.next().context("a shard is empty")?, sighting);
        }
        Ok(Self {
            model,
            calendar,
            empty: rows.empty,
            rises: rising(texts.by_day.view()),
            unknown_rise: unknown_rise(&texts, &unknown),
            texts,
            unknown,
            agreement: classes.map(|classes| Agreement::new(&labelled, classes.names.names)),
            specimens: sample.finish(),
        })
    }

    /// The largest first. The spare outputs of the paper's head, which never had a text, are left out.
    pub fn listed_topics(&self) -> Vec<usize> {
        let (sizes, topics) = (&self.texts.of_topic, &self.model.topics);
        let is_listed = |&topic: &usize| sizes[topic] > 0 || topics[topic].size > 0;
        let mut listed: Vec<usize> = (0..topics.len()).filter(is_listed).collect();
        listed.sort_by_key(|&topic| Reverse(sizes[topic]));
        listed
    }

    pub fn topics_with_texts(&self) -> usize {
        self.texts.of_topic.iter().filter(|&&size| size > 0).count()
    }

    pub fn unknown_share(&self) -> f64 {
        f64::from(self.unknown.total()) / f64::from(self.texts.total())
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

    fn add(&mut self, Sighting { topic, slot, .. }: Sighting) {
        self.of_topic[topic] += 1;
        let Some(slot) = slot else { return };
        self.by_period[[topic, slot.period]] += 1;
        let mut latest_first = self.by_day.slice_mut(s![topic, ..;-1]);
        if let Some(count) = slot.age.and_then(|age| latest_first.get_mut(age)) {
            *count += 1;
        }
    }

    pub fn total(&self) -> u32 {
        self.of_topic.sum()
    }
}

/// The unknown texts are tested as if they were one topic, and the rest another.
fn unknown_rise(texts: &Counts, unknown: &Counts) -> Option<Rise> {
    let [texts, unknown] = [texts, unknown].map(|counts| counts.by_day.sum_axis(Axis(0)));
    let rises = rising(stack![Axis(0), unknown, &texts - &unknown].view());
    rises.into_iter().find(|rise| rise.topic == 0)
}
