//! What is rising: a topic, or the unknown texts. Either can make the other seem to.

use anyhow::Result;
use cctop_clustering::describe::trends::{Rise, rising};
use ndarray::{Array2, Axis, concatenate};

use super::counts::{ReportData, Rises};
use super::sample::TextRecord;
use super::training::Retention;

/// A topic's rise is in doubt if unusually many unknown texts are this share of its extra ones.
const DOUBTFUL_SHARE: f64 = 0.15;
const MAX_OF_A_RISE: f64 = 0.5;
/// A new subject's texts that are not unknown fit worse than all but this share of a topic's own.
const POOR_FIT_SHARE: f64 = 0.25;
/// How many texts the odds of being unknown among all are worth, beside those in one part.
const PRIOR_TEXTS: f64 = 5.0;
/// In standard deviations, for checking a rise that has been found.
const CLEAR_EXCESS: f64 = 2.5;
/// The shares of training texts in a span and before it are alike if they differ by less.
const ALIKE_SHARES: f64 = 0.01;
const MIN_NOVEL_SHARE: f64 = 0.2;
/// Fewer new texts do not show how often new texts are unknown.
const MIN_NEW_TEXTS: f64 = 30.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Earlier,
    Span,
}

/// Some texts on each [`Side`] of a rise.
#[derive(Clone, Copy, Default)]
struct Tally {
    known: [f64; 2],
    unknown: [f64; 2],
}

/// The unknown texts in a topic's rise, beyond the usual rate of the topic or of the others.
struct Excess {
    /// Of the rise's extra texts.
    share: f64,
    usual_rate: f64,
}

impl Side {
    pub fn of(text_record: TextRecord, rise: &Rise) -> Option<Self> {
        match text_record.age? as usize {
            age if age < rise.days => Some(Self::Span),
            age => (age < rise.days + rise.earlier_days).then_some(Self::Earlier),
        }
    }
}

impl Rises {
    /// `novel_share` is as in [`super::novelty`], and is asked only where counts cannot decide.
    pub fn find(data: &ReportData, novel_share: impl FnOnce(&Rise) -> Result<f64>) -> Result<Self> {
        let (texts, unknown) = (&data.texts.by_day, &data.unknown.by_day);
        let unknown_row = unknown.sum_axis(Axis(0)).insert_axis(Axis(0));
        let apart = rising(concatenate![Axis(0), texts - unknown, unknown_row].view());
        let apart = |row: usize| apart.iter().copied().find(|rise| rise.topic == row);

        let all = rising(texts.view()).into_iter();
        let all = Vec::from_iter(all.map(|rise| (rise, Excess::new(data, &rise))));
        let doubtful = all.iter().find(|(_, excess)| excess.casts_doubt());
        let borrowed = doubtful.map(|(rise, _)| of_unknown(data, rise));
        let unknown = match apart(texts.nrows()).or(borrowed) {
            Some(rise) => confirmed(data, rise, novel_share)?,
            None => None,
        };
        let stands = |(rise, excess): (Rise, Excess)| match unknown {
            Some(_) if excess.casts_doubt() => {
                apart(rise.topic).filter(|_| holds_without_poor_fits(data, &rise))
            }
            None if excess.share >= MAX_OF_A_RISE => apart(rise.topic),
            _ => Some(rise),
        };
        let mut topics = Vec::from_iter(all.into_iter().filter_map(stands));
        topics.sort_by(|a, b| b.extra().total_cmp(&a.extra()));
        Ok(Self {
            topics,
            unknown,
            groups: rising_groups(data),
        })
    }
}

/// Each level of the tree is searched on its own. Unknown texts are left out, since they may be of no group.
fn rising_groups(data: &ReportData) -> Vec<Rise> {
    let (tree, known) = (data.tree(), &data.texts.by_day - &data.unknown.by_day);
    let mut rises = Vec::new();
    for depth in 0..tree.iter().map(|node| node.depth).max().unwrap_or(0) {
        let level = Vec::from_iter(
            tree.iter()
                .filter(|node| node.depth == depth || (node.depth < depth && !node.is_group)),
        );
        let mut daily = Array2::zeros((0, known.ncols()));
        level.iter().for_each(|node| {
            daily
                .push_row(data.rolled_up(&known, node.id).view())
                .expect("one width")
        });
        let of_groups = rising(daily.view())
            .into_iter()
            .filter(|rise| level[rise.topic].is_group);
        rises.extend(of_groups.map(|rise| Rise {
            topic: level[rise.topic].id as usize,
            ..rise
        }));
    }
    rises
}

impl Tally {
    /// One for each of the `parts` that `part_of` puts the texts in.
    fn each(
        data: &ReportData,
        rise: &Rise,
        parts: usize,
        part_of: fn(TextRecord) -> usize,
    ) -> Vec<Self> {
        let mut tallies = vec![Self::default(); parts];
        for &text_record in &data.text_records {
            if let Some(side) = Side::of(text_record, rise) {
                let Self { known, unknown } = &mut tallies[part_of(text_record)];
                (if text_record.unknown { unknown } else { known })[side as usize] += 1.0;
            }
        }
        tallies
    }

    fn by_topic(data: &ReportData, rise: &Rise) -> Vec<Self> {
        let topics = data.model.topics.len();
        Self::each(data, rise, topics, |text_record| text_record.topic as usize)
    }

    fn all(data: &ReportData, rise: &Rise) -> Self {
        Self::each(data, rise, 1, |_| 0)[0]
    }

    fn texts(&self, side: Side) -> f64 {
        self.known[side as usize] + self.unknown[side as usize]
    }

    /// The share that is unknown.
    fn rate(&self, side: Side) -> f64 {
        self.unknown[side as usize] / self.texts(side).max(1.0)
    }

    /// Of being unknown.
    fn odds(&self, side: Side) -> f64 {
        self.unknown[side as usize] / self.known[side as usize].max(1.0)
    }
}

impl Excess {
    fn new(data: &ReportData, rise: &Rise) -> Self {
        let mut others = Tally::by_topic(data, rise);
        let own = others.remove(rise.topic);
        others.retain(|other| other.texts(Side::Span) > 0.0);
        let mut rates = Vec::from_iter(others.iter().map(|other| other.rate(Side::Span)));
        rates.sort_by(f64::total_cmp);
        let median = rates.get(rates.len().saturating_sub(1) / 2).unwrap_or(&0.0);
        let usual_rate = median.max(own.rate(Side::Earlier));
        let excess = (own.rate(Side::Span) - usual_rate) * own.texts(Side::Span);
        let share = excess / rise.extra();
        Self { share, usual_rate }
    }

    /// Whether the rise may be that of a new subject. The higher the usual rate, the less can show.
    fn casts_doubt(&self) -> bool {
        self.share >= DOUBTFUL_SHARE * (1.0 - self.usual_rate)
    }
}

/// Not every text of a new subject is unknown, but those that are not fit their topic poorly.
fn holds_without_poor_fits(data: &ReportData, rise: &Rise) -> bool {
    let is_own = |text_record: &&TextRecord| {
        text_record.topic as usize == rise.topic && !text_record.unknown
    };
    let own = || data.text_records.iter().filter(is_own);
    let earlier = own().filter(|&&text_record| Side::of(text_record, rise) == Some(Side::Earlier));
    let mut fits = Vec::from_iter(earlier.map(|text_record| text_record.confidence));
    fits.sort_by(f32::total_cmp);
    let least = fits.get((POOR_FIT_SHARE * fits.len() as f64) as usize);
    let mut daily: Array2<u32> = &data.texts.by_day - &data.unknown.by_day;
    let days = daily.ncols();
    for text_record in
        own().filter(|text_record| least.is_some_and(|&least| text_record.confidence < least))
    {
        if let Some(day) = text_record
            .age
            .and_then(|age| days.checked_sub(age as usize + 1))
        {
            daily[[rise.topic, day]] -= 1;
        }
    }
    let rises = rising(daily.view());
    rises.iter().any(|other| other.topic == rise.topic)
}

/// The unknown texts over the span of a topic's `rise`.
fn of_unknown(data: &ReportData, rise: &Rise) -> Rise {
    let (all, span) = (Tally::all(data, rise), Side::Span as usize);
    Rise {
        texts: all.unknown[span] as u64,
        expected: all.odds(Side::Earlier) * all.known[span],
        ..*rise
    }
}

/// A rise of the unknown texts, unless old topics or the training texts explain it.
fn confirmed(
    data: &ReportData,
    rise: Rise,
    novel_share: impl FnOnce(&Rise) -> Result<f64>,
) -> Result<Option<Rise>> {
    let expecting = |expected: f64| Rise {
        expected: expected.max(rise.expected),
        ..rise
    };
    let all = Tally::all(data, &rise);
    // A topic that rises brings its usual share of unknown texts along.
    if expected_if_exceeded(&Tally::by_topic(data, &rise), all.odds(Side::Earlier)).is_none() {
        return Ok(None);
    }
    let parts = Tally::each(data, &rise, 2, |text_record| {
        usize::from(text_record.is_trained_on)
    });
    let (new, trained) = (parts[0], parts[1]);
    let trained_share = |side| trained.texts(side) / all.texts(side);
    let is_alike = trained_share(Side::Earlier) < trained_share(Side::Span) + ALIKE_SHARES;
    if is_alike && data.retention != Retention::Missing {
        return Ok(Some(rise));
    }
    if data.retention == Retention::Whole
        && new.texts(Side::Earlier) >= MIN_NEW_TEXTS
        && let Some(expected) = expected_if_exceeded(&parts, new.odds(Side::Earlier))
    {
        return Ok(Some(expecting(expected)));
    }
    let share = novel_share(&rise)?;
    Ok((share >= MIN_NOVEL_SHARE).then(|| expecting((1.0 - share) * rise.texts as f64)))
}

/// The unknown texts that each part's earlier odds would give in the span, if it has clearly more.
fn expected_if_exceeded(parts: &[Tally], prior_odds: f64) -> Option<f64> {
    let (mut found, mut expected, mut variance) = (0.0, 0.0, 1.0);
    for Tally { known, unknown } in parts {
        let ([known_before, known], [unknown_before, unknown]) = (known, unknown);
        let weight = known_before + PRIOR_TEXTS;
        let odds = (unknown_before + PRIOR_TEXTS * prior_odds) / weight;
        // Under the hypothesis that nothing has changed, the odds are those of both sides together.
        let pooled = (odds * weight + unknown) / (weight + known);
        found += unknown;
        expected += odds * known;
        variance += known * pooled * (1.0 + pooled.min(1.0)) * (1.0 + known / weight);
    }
    (found - expected >= CLEAR_EXCESS * f64::sqrt(variance)).then_some(expected)
}
