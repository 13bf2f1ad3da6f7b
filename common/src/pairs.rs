//! PAIRS: people's answers to "do these two texts belong together?".

use std::collections::{HashMap, HashSet};
use std::path::Path;

use jiff::{Timestamp, civil, tz::TimeZone};

use crate::InputError;
use crate::error::excerpt;
use crate::table::{Cell, Column, Encoding, Row, Table};
use crate::texts::{Corpus, Referent, Text, tidy};

#[derive(Clone, Debug, PartialEq)]
pub struct Pair {
    /// Indices into the corpus.
    pub a: usize,
    pub b: usize,
    /// `None` while unanswered.
    pub same: Option<bool>,
    pub by: String,
    pub at: String,
    /// Held out for testing, and never trained on.
    pub test: bool,
}

impl Pair {
    pub fn new(a: usize, b: usize, same: Option<bool>) -> Self {
        Self {
            a,
            b,
            same,
            by: String::new(),
            at: String::new(),
            test: false,
        }
    }

    /// The two texts, in either order.
    pub fn ends(&self) -> (usize, usize) {
        (self.a.min(self.b), self.a.max(self.b))
    }

    fn time(&self) -> Option<Timestamp> {
        let as_utc = || {
            TimeZone::UTC
                .to_timestamp(self.at.parse::<civil::DateTime>().ok()?)
                .ok()
        };
        self.at.parse().ok().or_else(as_utc)
    }
}

/// The rows of any number of PAIRS files, in order.
#[derive(Debug, Default)]
pub struct Pairs {
    pub rows: Vec<Pair>,
    /// Rows that say nothing: one side is empty, or both sides are one text.
    pub idle_rows: usize,
}

impl Pairs {
    /// Adds a file's rows. Texts that only it holds join the corpus.
    pub fn read(
        &mut self,
        path: &Path,
        encoding: Option<&'static Encoding>,
        corpus: &mut Corpus,
    ) -> Result<(), InputError> {
        let mut table = Table::open(path, encoding, &["same", "id_a", "text_a"])?;
        let layout = Layout::of(&table)?;
        while let Some(row) = table.next() {
            match layout.pair(&table, &row?, corpus)? {
                Some(pair) => self.rows.push(pair),
                None => self.idle_rows += 1,
            }
        }
        Ok(())
    }

    /// Each person's latest answer to each pair: by `at` where that tells, and else the later row.
    /// A pair that any row holds out is held out for all.
    pub fn answers(&self) -> Vec<Pair> {
        let held_out: HashSet<_> = self
            .rows
            .iter()
            .filter(|pair| pair.test)
            .map(Pair::ends)
            .collect();
        let mut places = HashMap::new();
        let mut answers: Vec<Pair> = Vec::new();
        for pair in self.rows.iter().filter(|pair| pair.same.is_some()) {
            let answer = Pair {
                test: held_out.contains(&pair.ends()),
                ..pair.clone()
            };
            let place = *places
                .entry((pair.ends(), &pair.by))
                .or_insert(answers.len());
            if place == answers.len() {
                answers.push(answer);
            } else if pair
                .time()
                .zip(answers[place].time())
                .is_none_or(|(new, old)| new >= old)
            {
                answers[place] = answer;
            }
        }
        answers
    }
}

/// The columns of one PAIRS file.
struct Layout {
    ids: Option<[usize; 2]>,
    texts: Option<[usize; 2]>,
    same: usize,
    by: Option<usize>,
    at: Option<usize>,
    split: Option<usize>,
}

impl Layout {
    fn of(table: &Table) -> Result<Self, InputError> {
        const HINT: &str = "PAIRS has `id_a` and `id_b`, or `text_a` and `text_b`, and `same`";
        let both = |a, b| Ok(table.find(a)?.zip(table.find(b)?).map(<[usize; 2]>::from));
        let (ids, texts) = (both("id_a", "id_b")?, both("text_a", "text_b")?);
        if ids.is_none() && texts.is_none() {
            return Err(table.lacks("pair of id or text columns", HINT));
        }
        let same = table.require("same", HINT)?;
        Ok(Self {
            ids,
            texts,
            same,
            by: table.find("by")?,
            at: table.find("at")?,
            split: table.find("split")?,
        })
    }

    fn pair(
        &self,
        table: &Table,
        row: &Row,
        corpus: &mut Corpus,
    ) -> Result<Option<Pair>, InputError> {
        let cell = |column: Option<usize>| column.map_or("", |column| row.cells[column].trim());
        let same = match cell(Some(self.same)).to_lowercase().as_str() {
            "" => None,
            "yes" | "y" | "true" | "1" | "1.0" => Some(true),
            "no" | "n" | "false" | "0" | "0.0" => Some(false),
            other => {
                let message = format!("`same` is `{}`", excerpt(other, 40));
                return Err(table.error_at(
                    row.line,
                    message,
                    "write yes or no, true or false, 1 or 0, or leave it blank",
                ));
            }
        };
        let mut side = |side: usize| {
            let id = cell(self.ids.map(|ids| ids[side]));
            let text = tidy(cell(self.texts.map(|texts| texts[side])));
            if !text.is_empty() {
                return Ok(Some(corpus.intern(text, id)));
            }
            let fault = |what: &str, hint| {
                Err(table.error_at(
                    row.line,
                    format!("the id `{}` {what}", excerpt(id, 60)),
                    hint,
                ))
            };
            match corpus.by_id(id) {
                _ if id.is_empty() && self.texts.is_some() => Ok(None),
                Some(Referent::Text(index)) => Ok(Some(index)),
                Some(Referent::EmptyText) => Ok(None),
                Some(Referent::SeveralTexts) => fault(
                    "belongs to several different texts",
                    "give each text its own id, or add `text_a` and `text_b`",
                ),
                None => fault(
                    "is not among the texts",
                    "pass the TEXTS that these answers were written for, and check --id-column",
                ),
            }
        };
        let ends = side(0)?.zip(side(1)?).filter(|(a, b)| a != b);
        Ok(ends.map(|(a, b)| Pair {
            a,
            b,
            same,
            by: cell(self.by).into(),
            at: cell(self.at).into(),
            test: cell(self.split).eq_ignore_ascii_case("test"),
        }))
    }
}

/// The columns that cctop writes. The first five are enough where nobody is named.
pub const COLUMNS: [&str; 8] = [
    "id_a", "id_b", "text_a", "text_b", "same", "by", "at", "split",
];
pub const BARE_COLUMNS: usize = 5;

pub fn columns(count: usize) -> Vec<Column> {
    COLUMNS[..count]
        .iter()
        .map(|&name| Column::Text(name.into()))
        .collect()
}

/// A pair's cells, in the order of [`COLUMNS`].
pub fn cells<'a>(pair: &'a Pair, texts: &'a [Text]) -> [Cell<'a>; COLUMNS.len()] {
    let (a, b) = (&texts[pair.a], &texts[pair.b]);
    let same = pair.same.map_or("", |same| if same { "yes" } else { "no" });
    let split = if pair.test { "test" } else { "" };
    [
        &a.id, &b.id, &a.text, &b.text, same, &pair.by, &pair.at, split,
    ]
    .map(|cell| {
        if cell.is_empty() {
            Cell::Blank
        } else {
            Cell::Text(cell)
        }
    })
}
