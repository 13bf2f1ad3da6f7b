//! PAIRS: people's answers. A pair asks "do these two texts belong together?", and a pick "which topic is this?".

mod columns;
mod damage;
mod reader;

use std::collections::{HashMap, HashSet};

use crate::TableInput;
use crate::dates::{DateColumn, Order, ParsedDate};
use crate::table::Encoding;
use crate::texts::Corpus;
use cctop_common::names::{self, normalize_label};
use cctop_common::{Context, InputError};
pub use columns::Layout;
pub use reader::is_no_answer;
use reader::{Reader, Reading, Texts};

/// What was said to a question.
#[derive(Clone, Debug)]
pub enum Reply {
    /// Whether a pair belongs together.
    Same(bool),
    /// The names of a pick's topics. There is at least one, and the first is the main one.
    Topics(Vec<String>),
}

impl Reply {
    /// A pick of one topic.
    pub fn topic(name: impl Into<String>) -> Self {
        Self::Topics(vec![name.into()])
    }
}

/// Names match as labels do.
impl PartialEq for Reply {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Same(a), Self::Same(b)) => a == b,
            (Self::Topics(a), Self::Topics(b)) => names::same(&names::join(a), &names::join(b)),
            _ => false,
        }
    }
}

/// A question, and its answer if it has one.
#[derive(Clone, Debug, PartialEq)]
pub struct AnswerRow {
    /// Indices into the corpus. A pick has its one text as both.
    pub a: usize,
    pub b: usize,
    /// `None` while unanswered.
    pub reply: Option<Reply>,
    /// Whether the row records that cctop chose the question for what it would teach.
    pub is_chosen: bool,
    pub by: String,
    /// Whether that is a language model, and no person.
    pub by_model: bool,
    pub at: String,
    /// Held out for testing, and never trained on.
    pub test: bool,
    pub action: Option<Action>,
    pub draw: Option<Box<Draw>>,
    /// Equal for the rows of one file, among the [`AnswerRows`] that they were read into.
    pub file: usize,
    /// Whether nothing but their ids said which texts these are.
    pub ids_only: bool,
}

/// What a row records, if it is no plain answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Skip,
    /// Withdraws the person's answer to the pair.
    Undo,
    /// The pair was asked a second time, because its answer contradicted others.
    Again,
    /// A language model said that it was not sure of its answer.
    Unsure,
}

impl Action {
    fn name(self) -> &'static str {
        match self {
            Self::Skip => "skip",
            Self::Undo => "undo",
            Self::Again => "again",
            Self::Unsure => "unsure",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Skip, Self::Undo, Self::Again, Self::Unsure]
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

impl AnswerRow {
    pub fn pair(a: usize, b: usize, same: Option<bool>) -> Self {
        Self {
            a,
            b,
            reply: same.map(Reply::Same),
            is_chosen: false,
            by: String::new(),
            by_model: false,
            at: String::new(),
            test: false,
            action: None,
            draw: None,
            file: 0,
            ids_only: false,
        }
    }

    /// An unanswered pick.
    pub fn pick(text: usize) -> Self {
        Self::pair(text, text, None)
    }

    pub fn is_pick(&self) -> bool {
        self.a == self.b
    }

    /// The answer, if this is an answered pair.
    pub fn same(&self) -> Option<bool> {
        match self.reply {
            Some(Reply::Same(same)) => Some(same),
            _ => None,
        }
    }

    /// The main topic, if this is an answered pick.
    pub fn topic(&self) -> Option<&str> {
        self.topics().first().map(String::as_str)
    }

    /// All the topics that were picked.
    pub fn topics(&self) -> &[String] {
        match &self.reply {
            Some(Reply::Topics(topics)) => topics,
            _ => &[],
        }
    }

    /// The two texts, in either order. This is equal for all rows about one question.
    pub fn ends(&self) -> (usize, usize) {
        (self.a.min(self.b), self.a.max(self.b))
    }

    /// Whether this was answered before `other`, if their times tell with the day or the month first.
    fn precedes(&self, other: &Self) -> Option<bool> {
        let (own, other) = (ParsedDate::read(&self.at)?, ParsedDate::read(&other.at)?);
        let mut verdicts = [Order::DayFirst, Order::MonthFirst]
            .into_iter()
            .filter_map(|order| Some(own.instant(order)? < other.instant(order)?));
        let first = verdicts.next()?;
        verdicts.all(|answer| answer == first).then_some(first)
    }
}

/// The rows of any number of PAIRS files, in order.
#[derive(Debug, Default)]
pub struct AnswerRows {
    pub rows: Vec<AnswerRow>,
    /// Rows that say nothing: one side is empty, or both sides are one text.
    pub idle_rows: usize,
    /// Rows that [`read_known`](Self::read_known) left out.
    pub unknown_rows: usize,
}

impl AnswerRows {
    /// Adds a file's rows. Texts that only it holds join the corpus.
    pub fn read(
        &mut self,
        input: &TableInput,
        encoding: Option<&'static Encoding>,
        corpus: &mut Corpus,
        context: &Context,
    ) -> Result<(), InputError> {
        self.add(Reader::open(
            input,
            encoding,
            Texts::Growing(corpus),
            context,
        )?)
    }

    /// Adds those rows of a file whose texts are in the corpus.
    pub fn read_known(
        &mut self,
        input: &TableInput,
        encoding: Option<&'static Encoding>,
        corpus: &Corpus,
        context: &Context,
    ) -> Result<(), InputError> {
        self.add(Reader::open(
            input,
            encoding,
            Texts::Fixed(corpus),
            context,
        )?)
    }

    fn add(&mut self, mut reader: Reader) -> Result<(), InputError> {
        let first = self.rows.len();
        while let Some(reading) = reader.read()? {
            match reading {
                Reading::Row(pair) => self.rows.push(AnswerRow {
                    file: first,
                    ..pair
                }),
                Reading::Idle => self.idle_rows += 1,
                Reading::Unknown => self.unknown_rows += 1,
            }
        }
        settle_times(&mut self.rows[first..]);
        reader.finish()
    }

    /// Each person's latest answer to each question: by `at` where that tells, and else the later row.
    /// An undo withdraws it. A question that any row holds out is held out for all.
    pub fn answers(&self) -> Vec<AnswerRow> {
        self.answers_with_doubts(|_, _| {})
    }

    /// As [`answers`](Self::answers). `doubt` hears of a changed answer whose two times leave their order open.
    pub fn answers_with_doubts(
        &self,
        mut doubt: impl FnMut(&AnswerRow, &AnswerRow),
    ) -> Vec<AnswerRow> {
        let held_out: HashSet<_> = self
            .rows
            .iter()
            .filter(|pair| pair.test)
            .map(AnswerRow::ends)
            .collect();
        let mut places = HashMap::new();
        let mut answers: Vec<AnswerRow> = Vec::new();
        let decides = |pair: &&AnswerRow| pair.reply.is_some() || pair.action == Some(Action::Undo);
        for pair in self.rows.iter().filter(decides) {
            let answer = AnswerRow {
                test: held_out.contains(&pair.ends()),
                ..pair.clone()
            };
            let place = *places
                .entry((pair.ends(), normalize_label(&pair.by)))
                .or_insert(answers.len());
            if place == answers.len() {
                answers.push(answer);
                continue;
            }
            let old = &mut answers[place];
            let is_earlier = pair.precedes(old);
            let are_timed = !pair.at.is_empty() && !old.at.is_empty();
            if is_earlier.is_none() && are_timed && pair.reply != old.reply {
                doubt(old, pair);
            }
            if is_earlier != Some(true) {
                *old = answer;
            }
        }
        answers.retain(|pair| pair.reply.is_some());
        answers
    }
}

/// Undoes a spreadsheet's spelling of one file's times, if they show whether the day or the month is first.
fn settle_times(rows: &mut [AnswerRow]) {
    let mut column = DateColumn::default();
    for pair in &*rows {
        // A time that cannot be read matters only where an answer was changed.
        column.push(&pair.at, String::new).ok();
    }
    let Ok(order) = column.order() else { return };
    for pair in rows {
        let open = ParsedDate::read(&pair.at).filter(ParsedDate::depends_on_order);
        if let Some(instant) = open.and_then(|parsed| parsed.instant(order)) {
            pair.at = instant.to_string();
        }
    }
}
