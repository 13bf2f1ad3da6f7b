//! PAIRS: people's answers to "do these two texts belong together?".

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::InputError;
use crate::dates::{DateColumn, Order, Spelt};
use crate::error::{excerpt, warn_once};
use crate::names::plain;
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
    pub action: Option<Action>,
    pub draw: Option<Box<Draw>>,
}

/// What a row records, if it is no plain answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Skip,
    /// Withdraws the person's answer to the pair.
    Undo,
    /// The pair was asked a second time, because its answer contradicted others.
    Again,
}

impl Action {
    fn name(self) -> &'static str {
        match self {
            Self::Skip => "skip",
            Self::Undo => "undo",
            Self::Again => "again",
        }
    }

    fn named(name: &str) -> Option<Self> {
        [Self::Skip, Self::Undo, Self::Again]
            .into_iter()
            .find(|action| action.name().eq_ignore_ascii_case(name))
    }
}

/// How an audit drew a pair. It is written as one word, which no spreadsheet takes for a number.
#[derive(Clone, Debug, PartialEq)]
pub struct Draw {
    /// Names the topics that were audited.
    pub model: String,
    /// Whether they put the two texts together.
    pub within: bool,
    /// One over the chance that a draw of its kind gave this pair.
    pub weight: u64,
}

impl Draw {
    fn word(&self) -> String {
        let kind = if self.within { 'w' } else { 'n' };
        format!("v1-{}-{kind}{}", self.model, self.weight)
    }

    fn read(word: &str) -> Option<Self> {
        let (model, rest) = word.strip_prefix("v1-")?.split_once('-')?;
        Some(Self {
            model: model.into(),
            within: rest.starts_with('w'),
            weight: rest.strip_prefix(['w', 'n'])?.parse().ok()?,
        })
    }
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
            action: None,
            draw: None,
        }
    }

    /// The two texts, in either order.
    pub fn ends(&self) -> (usize, usize) {
        (self.a.min(self.b), self.a.max(self.b))
    }

    /// Whether this was answered before `other`, if their times tell with the day or the month first.
    fn precedes(&self, other: &Self) -> Option<bool> {
        let (own, other) = (Spelt::read(&self.at)?, Spelt::read(&other.at)?);
        let mut verdicts = [Order::DayFirst, Order::MonthFirst]
            .into_iter()
            .filter_map(|order| Some(own.instant(order)? < other.instant(order)?));
        let first = verdicts.next()?;
        verdicts.all(|verdict| verdict == first).then_some(first)
    }
}

/// The rows of any number of PAIRS files, in order.
#[derive(Debug, Default)]
pub struct Pairs {
    pub rows: Vec<Pair>,
    /// Rows that say nothing: one side is empty, or both sides are one text.
    pub idle_rows: usize,
    /// Rows that [`read_known`](Self::read_known) left out.
    pub unknown_rows: usize,
}

impl Pairs {
    /// Adds a file's rows. Texts that only it holds join the corpus.
    pub fn read(
        &mut self,
        path: &Path,
        encoding: Option<&'static Encoding>,
        corpus: &mut Corpus,
    ) -> Result<(), InputError> {
        self.add(open(path, encoding)?, &mut |side| match side {
            Side::Text { text, id } => Some(Referent::Text(corpus.intern(text, id))),
            Side::Id(id) => corpus.by_id(id),
        })
    }

    /// Adds those rows of a file whose texts are in the corpus.
    pub fn read_known(
        &mut self,
        path: &Path,
        encoding: Option<&'static Encoding>,
        corpus: &Corpus,
    ) -> Result<(), InputError> {
        self.add(open(path, encoding)?, &mut |side| match side {
            Side::Text { text, .. } => corpus.find(&text).map(Referent::Text),
            Side::Id(id) => corpus.by_id(id),
        })
    }

    fn add(&mut self, mut table: Table, look_up: LookUp) -> Result<(), InputError> {
        let (layout, first) = (Layout::of(&table)?, self.rows.len());
        while let Some(row) = table.next() {
            match layout.reading(&table, &row?, look_up)? {
                Reading::Pair(pair) => self.rows.push(pair),
                Reading::Idle => self.idle_rows += 1,
                Reading::Unknown => self.unknown_rows += 1,
            }
        }
        settle_times(&mut self.rows[first..]);
        Ok(())
    }

    /// Each person's latest answer to each pair: by `at` where that tells, and else the later row.
    /// An undo withdraws it. A pair that any row holds out is held out for all.
    pub fn answers(&self) -> Vec<Pair> {
        self.answers_with_doubts(|_, _| {})
    }

    /// As [`answers`](Self::answers). `doubt` hears of a changed answer whose two times leave their order open.
    pub fn answers_with_doubts(&self, mut doubt: impl FnMut(&Pair, &Pair)) -> Vec<Pair> {
        let held_out: HashSet<_> = self
            .rows
            .iter()
            .filter(|pair| pair.test)
            .map(Pair::ends)
            .collect();
        let mut places = HashMap::new();
        let mut answers: Vec<Pair> = Vec::new();
        let decides = |pair: &&Pair| pair.same.is_some() || pair.action == Some(Action::Undo);
        for pair in self.rows.iter().filter(decides) {
            let answer = Pair {
                test: held_out.contains(&pair.ends()),
                ..pair.clone()
            };
            let place = *places
                .entry((pair.ends(), plain(&pair.by)))
                .or_insert(answers.len());
            if place == answers.len() {
                answers.push(answer);
                continue;
            }
            let old = &mut answers[place];
            let is_earlier = pair.precedes(old);
            let are_timed = !pair.at.is_empty() && !old.at.is_empty();
            if is_earlier.is_none() && are_timed && pair.same != old.same {
                doubt(old, pair);
            }
            if is_earlier != Some(true) {
                *old = answer;
            }
        }
        answers.retain(|pair| pair.same.is_some());
        answers
    }
}

/// Undoes a spreadsheet's spelling of one file's times, if they show whether the day or the month is first.
fn settle_times(rows: &mut [Pair]) {
    let mut column = DateColumn::default();
    for pair in &*rows {
        // A time that cannot be read matters only where an answer was changed.
        column.push(&pair.at, String::new).ok();
    }
    let Ok(order) = column.order() else { return };
    for pair in rows {
        let open = Spelt::read(&pair.at).filter(Spelt::depends_on_order);
        if let Some(instant) = open.and_then(|spelt| spelt.instant(order)) {
            pair.at = instant.to_string();
        }
    }
}

fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<Table, InputError> {
    let open = |encoding| Table::open(path, encoding, &["same", "id_a", "text_a"]);
    // `encoding` is there for the user's own files, and what cctop wrote beside them is UTF-8.
    let is_utf8 = || open(None).is_ok_and(|mut rows| rows.all(|row| row.is_ok()));
    open(encoding.filter(|_| !is_utf8()))
}

/// How a row names one of its texts.
enum Side<'a> {
    Text { text: String, id: &'a str },
    Id(&'a str),
}

type LookUp<'a> = &'a mut dyn FnMut(Side) -> Option<Referent>;

enum Reading {
    Pair(Pair),
    Idle,
    Unknown,
}

/// The columns of one PAIRS file.
struct Layout {
    ids: Option<[usize; 2]>,
    texts: Option<[usize; 2]>,
    same: usize,
    by: Option<usize>,
    at: Option<usize>,
    split: Option<usize>,
    action: Option<usize>,
    audit: Option<usize>,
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
            action: table.find("action")?,
            audit: table.find("audit")?,
        })
    }

    fn reading(&self, table: &Table, row: &Row, look_up: LookUp) -> Result<Reading, InputError> {
        let cell = |column: Option<usize>| column.map_or("", |column| row.cells[column].trim());
        let same = match plain(cell(Some(self.same))).as_str() {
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
                return Ok(look_up(Side::Text { text, id }));
            }
            let fault = |what: &str, hint| {
                Err(table.error_at(
                    row.line,
                    format!("the id `{}` {what}", excerpt(id, 60)),
                    hint,
                ))
            };
            match look_up(Side::Id(id)) {
                _ if id.is_empty() && self.texts.is_some() => Ok(Some(Referent::EmptyText)),
                Some(Referent::SeveralTexts) => fault(
                    "belongs to several different texts",
                    "give each text its own id, or add `text_a` and `text_b`",
                ),
                None => fault(
                    "is not among the texts",
                    "pass the TEXTS that these answers were written for, and check --id-column",
                ),
                known => Ok(known),
            }
        };
        let (a, b) = match side(0)?.zip(side(1)?) {
            Some((Referent::Text(a), Referent::Text(b))) if a != b => (a, b),
            Some(_) => return Ok(Reading::Idle),
            None => return Ok(Reading::Unknown),
        };
        let split = plain(cell(self.split));
        if !["", "train", "test"].contains(&split.as_str()) {
            warn_once(format!(
                "in `{}`, `split` has other values than `train` and `test`; those pairs are trained on.",
                table.name
            ));
        }
        Ok(Reading::Pair(Pair {
            a,
            b,
            same,
            by: cell(self.by).into(),
            at: cell(self.at).into(),
            test: split == "test",
            action: Action::named(cell(self.action)),
            draw: Draw::read(cell(self.audit)).map(Box::new),
        }))
    }
}

/// The columns that cctop writes. The first five are enough where nobody is named.
pub const COLUMNS: [&str; 8] = [
    "id_a", "id_b", "text_a", "text_b", "same", "by", "at", "split",
];
pub const BARE_COLUMNS: usize = 5;

/// The columns that follow in a file that people answer into.
const LOG_COLUMNS: [&str; 2] = ["action", "audit"];

pub fn columns(count: usize) -> Vec<Column> {
    COLUMNS[..count]
        .iter()
        .map(|&name| Column::Text(name.into()))
        .collect()
}

pub fn log_columns() -> Vec<Column> {
    let more = LOG_COLUMNS.map(|name| Column::Text(name.into()));
    [columns(COLUMNS.len()), more.into()].concat()
}

/// Gives `write` a pair's cells, in the order of [`log_columns`].
pub fn with_log_cells<T>(pair: &Pair, texts: &[Text], write: impl FnOnce(&[Cell]) -> T) -> T {
    let draw = pair.draw.as_deref().map(Draw::word);
    let more = [pair.action.map(Action::name), draw.as_deref()]
        .map(|cell| cell.map_or(Cell::Blank, Cell::Text));
    write(&[&cells(pair, texts)[..], &more].concat())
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
