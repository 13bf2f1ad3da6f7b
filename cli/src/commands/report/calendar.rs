//! The texts' days, and the periods that they are counted in.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use cctop_clustering::trends::HISTORY_DAYS;
use cctop_common::{Digest, InputError};
use jiff::civil::Date;
use jiff::{Span, ToSpan};
use serde::Serialize;

use crate::predictions::Rows;

const MOST_PERIODS: usize = 5000;
/// A date is a stray if this many days or more part it from all but a small share of the texts.
const STRAY_GAP_DAYS: i64 = 90;
const STRAY_SHARE: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    Day,
    /// Monday to Sunday
    Week,
    Month,
}

pub struct Calendar {
    pub period: Period,
    /// Of all but the strays.
    pub first: Date,
    pub last: Date,
    /// The first day of each period that has a text, in order.
    pub starts: Vec<Date>,
    /// Texts whose dates lie far from the rest, as a mistyped year or a 1970-01-01 does.
    pub strays: u64,
    pub undated: u64,
    of_row: Vec<Option<Date>>,
    slots: HashMap<Date, Slot>,
}

/// Where a day's texts are counted.
#[derive(Clone, Copy)]
pub struct Slot {
    /// A place in [`Calendar::starts`].
    pub period: usize,
    /// The days from it to the last, unless it is a stray.
    pub age: Option<usize>,
}

impl Period {
    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
        }
    }

    pub fn start_of(self, day: Date) -> Date {
        match self {
            Self::Day => day,
            Self::Week => day.saturating_sub(day.weekday().to_monday_zero_offset().days()),
            Self::Month => day.first_of_month(),
        }
    }

    pub fn length(self) -> Span {
        match self {
            Self::Day => 1.day(),
            Self::Week => 1.week(),
            Self::Month => 1.month(),
        }
    }
}

impl Calendar {
    /// `dates` has an entry for each of the `rows`, if there is a column of them.
    pub fn new(
        dates: Option<Vec<Option<Date>>>,
        rows: &Rows,
        period: Option<Period>,
    ) -> Result<Option<Self>> {
        let mut texts_on = BTreeMap::<Date, u64>::new();
        let of_row = dates.unwrap_or_default();
        for (date, row) in of_row.iter().zip(rows.stubs()?) {
            if let (Some(date), true) = (date, row?.has_text) {
                *texts_on.entry(*date).or_default() += 1;
            }
        }
        let Some((first, last)) = bulk(&texts_on) else {
            if period.is_some() {
                let hint = "name a column that has dates with --date-column";
                return Err(InputError::new("--by needs dates, and no text has one", hint).into());
            }
            return Ok(None);
        };
        let period = period.unwrap_or(match days_between(first, last) {
            ..31 => Period::Day,
            31..731 => Period::Week,
            _ => Period::Month,
        });
        let mut calendar = Self {
            period,
            first,
            last,
            starts: Vec::new(),
            strays: 0,
            undated: rows.count - rows.empty - texts_on.values().sum::<u64>(),
            of_row,
            slots: HashMap::new(),
        };
        for (day, texts) in texts_on {
            calendar.add(day, texts)?;
        }
        Ok(Some(calendar))
    }

    /// Days come in order.
    fn add(&mut self, day: Date, texts: u64) -> Result<(), InputError> {
        let start = self.period.start_of(day);
        if self.starts.last() != Some(&start) {
            self.starts.push(start);
        }
        if self.starts.len() > MOST_PERIODS {
            let period = self.period.name();
            return Err(InputError::new(
                format!("the texts are from more than {MOST_PERIODS} different {period}s"),
                "choose a longer period with --by, or check --date-column",
            ));
        }
        let is_stray = !(self.first..=self.last).contains(&day);
        self.strays += if is_stray { texts } else { 0 };
        let slot = Slot {
            period: self.starts.len() - 1,
            age: (!is_stray).then(|| days_between(day, self.last) as usize),
        };
        self.slots.insert(day, slot);
        Ok(())
    }

    pub fn slot(&self, row: usize) -> Option<Slot> {
        self.slots.get(self.of_row.get(row)?.as_ref()?).copied()
    }

    /// The days up to the last in which a rise is looked for.
    pub fn history(&self) -> usize {
        HISTORY_DAYS.min(days_between(self.first, self.last) as usize + 1)
    }

    pub fn day_of_age(&self, age: usize) -> Date {
        self.last.saturating_sub((age as i64).days())
    }

    /// Whether the texts begin or end within the period of this `start`.
    pub fn is_partial(&self, start: Date) -> bool {
        let next = start.saturating_add(self.period.length());
        (start < self.first && self.first < next)
            || (start <= self.last && days_between(self.last, next) > 1)
    }

    pub fn digest(&self) -> Digest {
        let day = |date: &Option<Date>| date.map(|date| (date.year(), date.month(), date.day()));
        Digest::of_work(&(self.period, Vec::from_iter(self.of_row.iter().map(day))))
    }
}

fn days_between(from: Date, to: Date) -> i64 {
    from.duration_until(to).as_hours() / 24
}

/// The first and last day, leaving out strays.
fn bulk(texts_on: &BTreeMap<Date, u64>) -> Option<(Date, Date)> {
    let days = Vec::from_iter(texts_on.iter().map(|(&day, &texts)| (day, texts)));
    let total = texts_on.values().sum::<u64>();
    let few = (STRAY_SHARE * total as f64).round() as u64;
    // The day after the innermost gap that has only a few texts outside it.
    let edge = |inwards: Vec<(Date, u64)>| {
        let (mut edge, mut outside) = (inwards.first()?.0, 0);
        for pair in inwards.windows(2) {
            outside += pair[0].1;
            if outside <= few && days_between(pair[0].0, pair[1].0).abs() >= STRAY_GAP_DAYS {
                edge = pair[1].0;
            }
        }
        Some(edge)
    };
    edge(days.clone()).zip(edge(days.into_iter().rev().collect()))
}
