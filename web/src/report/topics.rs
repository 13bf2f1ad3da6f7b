//! The list of topics, those that are rising, and the texts that fit none.

use std::cmp::Reverse;

use cctop_clustering::describe::phrases::distinctive_phrases;
use cctop_clustering::describe::trends::Rise;
use cctop_common::error::excerpt;
use cctop_common::model::EXAMPLE_CHARACTERS;
use ndarray::{ArrayView1, Axis};

use super::bars::{Bars, Timeline};
use super::history::former_names;
use super::words::{counted, date, name, number, percent};
use super::{Named, Projection, ReportData};
use cctop::report::Calendar;
use cctop::report::SampledText;

const PHRASES: usize = 8;
const EXAMPLES: usize = 4;
/// Any further ones are only marked in the list.
const MAX_CARDS: usize = 6;
const CARD_EXAMPLES: usize = 2;
const UNKNOWN_EXAMPLES: usize = 8;

pub struct Entry {
    pub topic: Named,
    /// The topics that were merged into it, whose links lead here.
    pub former_ids: Vec<u32>,
    pub former_names: Vec<String>,
    /// Its texts in the last period, to sort by.
    pub latest: u32,
    pub texts: String,
    pub share: String,
    /// As a percentage of the largest topic.
    pub length: f64,
    pub unknown: Option<String>,
    pub rise: Option<String>,
    pub is_new: bool,
    pub description: String,
    pub phrases: Vec<String>,
    pub examples: Vec<Quote>,
    /// Whether the examples are the model's, for want of any here.
    pub are_borrowed: bool,
    pub bars: Option<Bars>,
}

pub struct Card {
    /// `None` for the unknown texts.
    pub topic: Option<Named>,
    pub ratio: String,
    pub evidence: String,
    pub timeline: Timeline,
    pub bars: Bars,
    pub examples: Vec<Quote>,
}

/// A text, with the topic under which a search finds it.
pub struct Quote {
    /// Empty for one of the model's own examples.
    pub id: String,
    pub text: String,
    pub topic: u32,
}

impl Quote {
    fn new(text: &str, topic: u32) -> Self {
        let text = example(text);
        Self {
            id: String::new(),
            text,
            topic,
        }
    }

    fn of(sampled: &SampledText, data: &ReportData) -> Self {
        Self {
            id: name(&sampled.id),
            ..Self::new(&sampled.text, data.model.topics[sampled.topic].id)
        }
    }
}

pub fn entries(
    data: &ReportData,
    projection: &Projection,
    timeline: Option<&Timeline>,
) -> Vec<Entry> {
    let (model, sizes) = (&data.model, &data.texts.of_topic);
    let (total, largest) = (sizes.sum(), sizes.fold(1, |most, &size| most.max(size)));
    let phrases = phrases(data);
    let last_period = data.calendar.as_ref().map(Calendar::last_period);
    let entry = |place: usize| {
        let (topic, size, unknown) = (
            &model.topics[place],
            sizes[place],
            data.unknown.of_topic[place],
        );
        let own = projection.typical[place]
            .iter()
            .map(|&one| Quote::of(&data.sampled_texts[one], data));
        let are_borrowed = projection.typical[place].is_empty();
        let borrowed = topic.examples.iter().filter(|_| are_borrowed);
        let rise = data.rises.topics.iter().find(|rise| rise.topic == place);
        Entry {
            topic: Named::new(data, topic.id),
            former_ids: (model.former_topics.iter().map(|gone| gone.id))
                .filter(|&id| model.resolve(id) == Some(topic.id))
                .collect(),
            former_names: former_names(model, topic),
            latest: last_period.map_or(0, |period| data.texts.by_period[[place, period]]),
            texts: number(size),
            share: percent(f64::from(size) / f64::from(total.max(1))),
            length: (1000.0 * f64::from(size) / f64::from(largest)).round() / 10.0,
            unknown: (unknown > 0).then(|| counted(unknown, "unknown text")),
            rise: rise
                .zip(data.calendar.as_ref())
                .map(|(rise, calendar)| evidence(rise, calendar)),
            is_new: (model.changes.iter()).any(|changes| changes.new.contains(&topic.id)),
            description: topic.description.clone(),
            phrases: phrases[place].iter().map(|phrase| name(phrase)).collect(),
            examples: own
                .chain(borrowed.map(|text| Quote::new(text, topic.id)))
                .take(EXAMPLES)
                .collect(),
            are_borrowed,
            bars: timeline.map(|timeline| timeline.counts(data.texts.by_period.row(place))),
        }
    };
    data.listed_topics().into_iter().map(entry).collect()
}

/// The model's, or else those of the sampled texts: an export has none.
fn phrases(data: &ReportData) -> Vec<Vec<String>> {
    let topics = &data.model.topics;
    if !data.model.origin.exported {
        return topics.iter().map(|topic| topic.phrases.clone()).collect();
    }
    let (texts, topic_of): (Vec<String>, Vec<usize>) = (data.sampled_texts.iter())
        .map(|sampled| (example(&sampled.text), sampled.topic))
        .unzip();
    distinctive_phrases(&texts, &topic_of, topics.len(), PHRASES)
}

pub fn cards(data: &ReportData, projection: &Projection) -> Vec<Card> {
    let Some(calendar) = &data.calendar else {
        return Vec::new();
    };
    let card = |topic, rise: &Rise, daily: ArrayView1<u32>, sampled_texts: Vec<&SampledText>| {
        let timeline = Timeline::of_days(calendar, rise.days);
        let recent = sampled_texts.into_iter().filter(|one| one.age < rise.days);
        Card {
            topic,
            ratio: match rise.texts as f64 / rise.expected.max(1.0) {
                ratio @ ..9.95 => format!("{ratio:.1}×"),
                ratio => format!("{}×", number(ratio.round() as u64)),
            },
            evidence: evidence(rise, calendar),
            bars: timeline.counts(daily),
            timeline,
            examples: recent
                .take(CARD_EXAMPLES)
                .map(|one| Quote::of(one, data))
                .collect(),
        }
    };
    let of_unknown = data.rises.unknown.iter().map(|rise| {
        let daily = data.unknown.by_day.sum_axis(Axis(0));
        card(None, rise, daily.view(), latest_unknown(data))
    });
    let of_topics = data.rises.topics.iter().map(|rise| {
        let topic = Named::new(data, data.model.topics[rise.topic].id);
        let typical = projection.typical[rise.topic]
            .iter()
            .map(|&one| &data.sampled_texts[one]);
        card(
            Some(topic),
            rise,
            data.texts.by_day.row(rise.topic),
            typical.collect(),
        )
    });
    of_unknown.chain(of_topics).take(MAX_CARDS).collect()
}

pub fn evidence(rise: &Rise, calendar: &Calendar) -> String {
    let when = match rise.days {
        1 => format!("on {}", date(calendar.last)),
        days => format!("in the last {days} days"),
    };
    let expected = match rise.expected.round() as u64 {
        0 => "hardly any".into(),
        count => format!("about {}", number(count)),
    };
    let texts = counted(rise.texts, "text");
    format!("{texts} {when}, where its usual share would be {expected}.")
}

fn latest_unknown(data: &ReportData) -> Vec<&SampledText> {
    let mut unknown = Vec::from_iter(data.sampled_texts.iter().filter(|one| one.unknown));
    unknown.sort_by_key(|one| one.age);
    unknown
}

pub fn unknown_examples(data: &ReportData) -> Vec<Quote> {
    let latest = latest_unknown(data).into_iter().take(UNKNOWN_EXAMPLES);
    latest.map(|one| Quote::of(one, data)).collect()
}

/// The topics that most unknown texts are nearest to, and how many.
pub fn unknown_neighbours(data: &ReportData) -> Vec<(Named, String)> {
    let counts = (data.model.topics.iter()).zip(&data.unknown.of_topic);
    let mut counts = Vec::from_iter(counts.filter(|(_, count)| **count > 0));
    counts.sort_by_key(|&(_, count)| Reverse(count));
    (counts.into_iter().take(UNKNOWN_EXAMPLES))
        .map(|(topic, &count)| (Named::new(data, topic.id), number(count)))
        .collect()
}

fn example(text: &str) -> String {
    excerpt(text, EXAMPLE_CHARACTERS)
}
