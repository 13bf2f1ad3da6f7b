//! The texts' days, and the periods that they are counted in.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use cctop_clustering::describe::trends::HISTORY_DAYS;
use cctop_common::error::excerpt;
use cctop_common::{Context, Digest, InputError};
use jiff::civil::{Date, DateTime};
use jiff::{Span, ToSpan};
use serde::Serialize;

use super::coverage::{Coverage, days_between};
use crate::data::rows::SpooledRows;

const MAX_PERIODS: usize = 5000;
const STRAYS_NAMED: usize = 5;

/// The length of time by which a report counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, serde::Deserialize)]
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
    /// The id and date of the first few.
    pub named_strays: Vec<(String, Date)>,
    pub undated: u64,
    coverage: Coverage,
    of_row: Vec<Option<DateTime>>,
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

impl std::fmt::Display for Period {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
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
    pub(super) fn new(
        dates: Option<Vec<Option<DateTime>>>,
        rows: &SpooledRows,
        period: Option<Period>,
    ) -> Result<Option<Self>> {
        let mut texts_on = BTreeMap::<Date, u64>::new();
        let mut of_row = dates.unwrap_or_default();
        for (moment, row) in of_row.iter_mut().zip(rows.metadata()?) {
            match (*moment, row?.has_text) {
                (Some(moment), true) => *texts_on.entry(moment.date()).or_default() += 1,
                _ => *moment = None,
            }
        }
        let Some(coverage) = Coverage::new(&texts_on, &of_row) else {
            if period.is_some() {
                let hint = "name a column that has dates with --date-column";
                return Err(InputError::new("--by needs dates, and no text has one", hint).into());
            }
            return Ok(None);
        };
        let (first, last) = (coverage.first, coverage.last);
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
            named_strays: Vec::new(),
            coverage,
            undated: rows.count - rows.empty - texts_on.values().sum::<u64>(),
            of_row,
            slots: HashMap::new(),
        };
        for (day, texts) in texts_on {
            calendar.add(day, texts)?;
        }
        if calendar.strays > 0 {
            calendar.name_strays(rows)?;
        }
        Ok(Some(calendar))
    }

    fn name_strays(&mut self, rows: &SpooledRows) -> Result<()> {
        for (moment, row) in self.of_row.iter().zip(rows.metadata()?) {
            let day = moment.map(|moment| moment.date());
            if let Some(day) = day.filter(|day| self.slots[day].age.is_none())
                && self.named_strays.len() < STRAYS_NAMED
            {
                self.named_strays.push((excerpt(&row?.id, 40), day));
            }
        }
        Ok(())
    }

    pub(super) fn warn_of_strays(&self, context: &Context) {
        if let Some((id, day)) = self.named_strays.first() {
            context.warn(format!("texts dated far from the rest, which the charts and the search for rises leave out: {}. The first has the id `{id}` and the date {day}.",
                self.strays
            ));
        }
    }

    /// Days come in order.
    fn add(&mut self, day: Date, texts: u64) -> Result<(), InputError> {
        let start = self.period.start_of(day);
        if self.starts.last() != Some(&start) {
            self.starts.push(start);
        }
        if self.starts.len() > MAX_PERIODS {
            let period = self.period.name();
            return Err(InputError::new(
                format!("the texts are from more than {MAX_PERIODS} different {period}s"),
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
        let moment = (*self.of_row.get(row)?)?;
        self.slots.get(&moment.date()).copied()
    }

    /// The days up to the last in which a rise is looked for.
    pub fn history(&self) -> usize {
        HISTORY_DAYS.min(days_between(self.first, self.last) as usize + 1)
    }

    /// The place of the last day's period in [`Self::starts`].
    pub fn last_period(&self) -> usize {
        self.slots[&self.last].period
    }

    pub fn day_of_age(&self, age: usize) -> Date {
        self.last.saturating_sub((age as i64).days())
    }

    /// Whether the texts cover only a part of the period of this `start`.
    pub fn is_partial(&self, start: Date) -> bool {
        let next = start.saturating_add(self.period.length());
        let days = Vec::from_iter(start.series(1.day()).take_while(|&day| day < next));
        // Some exports give each text only its week or month, as one day of it.
        let names_periods = self.period != Period::Day
            && self.starts.len() > 1
            && self.starts.len() == self.slots.len();
        !names_periods && self.coverage.is_partial(&days)
    }

    pub fn digest(&self) -> Digest {
        Digest::of_work(&(self.period, &self.of_row))
    }
}
