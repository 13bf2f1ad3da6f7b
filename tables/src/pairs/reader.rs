//! From the rows of one PAIRS file to the texts that they are about.

use std::collections::HashSet;

use super::{Action, AnswerRow, Draw, Reply, damage};
use crate::TableInput;
use crate::table::{Encoding, Row, Table};
use crate::texts::{Corpus, Referent};
use cctop_common::Context;
use cctop_common::InputError;
use cctop_common::error::excerpt;
use cctop_common::names::{self, normalize_label};
use cctop_common::text::normalize_text;

/// In plain form. Spreadsheets write true and false in the language of their user.
const YES: &str = "yes y true t 1 same similar ✓ ✔ ja j oui sí si sì sim tak да 是 はい \
    wahr vrai verdadero verdadeiro vero waar prawda pravda sant sand sann tosi igaz doğru истина";
const NO: &str = "no n false f 0 different diff not-same not-the-same ✗ ✘ nein non não nao nee nej nei nie нет 否 いいえ \
    falsch faux falso onwaar fałsz nepravda falskt falsk usann epätosi hamis yanliş ложь";
const UNANSWERED: &str = "? n/a #n/a na <na> nan null skip skipped unsure not-sure";
const HELD_OUT: [&str; 11] = [
    "test",
    "testing",
    "val",
    "valid",
    "validation",
    "dev",
    "eval",
    "holdout",
    "hold-out",
    "held-out",
    "held out",
];

/// One or two texts of question marks may be what somebody wrote.
const LOST_TEXTS_OF_A_DAMAGED_FILE: usize = 3;
const OTHER_TEXTS: &str =
    "pass the TEXTS that these answers were written for, and check --id-column";

/// Whether a cell is blank, or says that its question has no answer.
pub fn is_no_answer(cell: &str) -> bool {
    normalize_label(cell).is_empty() || is_among(cell, UNANSWERED)
}

fn is_among(cell: &str, words: &str) -> bool {
    let word = normalize_label(cell).replace([' ', '_'], "-");
    words.split(' ').any(|known| known == word)
}

pub(super) enum Texts<'a> {
    /// Texts that only the file holds join it.
    Growing(&'a mut Corpus),
    Fixed(&'a Corpus),
}

pub(super) enum Reading {
    Row(AnswerRow),
    Idle,
    Unknown,
}

pub(super) struct Reader<'a> {
    table: Table,
    places: Places,
    context: &'a Context,
    texts: Texts<'a>,
    /// Damaged texts whose ids led to the whole ones.
    restored: HashSet<usize>,
    /// Damaged texts that nothing restores, and the first row with one.
    lost: (HashSet<String>, Option<u64>),
}

impl<'a> Reader<'a> {
    pub fn open(
        input: &TableInput,
        encoding: Option<&'static Encoding>,
        texts: Texts<'a>,
        context: &'a Context,
    ) -> Result<Self, InputError> {
        let others = [
            "id_b", "text_b", "by", "at", "split", "action", "audit", "drawn", "by_kind", "id",
            "text",
        ];
        let table = Table::select(
            input,
            encoding,
            &["same", "id_a", "text_a", "topic"],
            &others,
            context,
        )?;
        Ok(Self {
            places: Places::of(&table)?,
            table,
            context,
            texts,
            restored: HashSet::new(),
            lost: Default::default(),
        })
    }

    pub fn read(&mut self) -> Result<Option<Reading>, InputError> {
        let is_filled = |row: &Result<Row, _>| !row.as_ref().is_ok_and(|row| row.cells.is_blank());
        let row = self.table.by_ref().find(is_filled).transpose()?;
        row.map(|row| self.reading(&row)).transpose()
    }

    /// Says what only the whole file shows.
    pub fn finish(self) -> Result<(), InputError> {
        let is_damaged =
            self.lost.0.len() >= LOST_TEXTS_OF_A_DAMAGED_FILE || !self.restored.is_empty();
        if let Some(line) = self.lost.1.filter(|_| is_damaged) {
            return Err(self.table.error_at(
                line,
                "a text was damaged on saving, as when its letters become `?`, and its id does not lead to it in TEXTS",
                "pass the TEXTS that these questions came from; in a spreadsheet, save as .xlsx or as CSV UTF-8",
            ));
        }
        if !self.restored.is_empty() {
            self.context.warn_once(format!(
                "{} texts in `{}` were damaged on saving, as by a wrong encoding, so their ids count. In a spreadsheet, save as .xlsx or as CSV UTF-8.",
                self.restored.len(),
                self.table.name
            ));
        }
        Ok(())
    }

    fn corpus(&self) -> &Corpus {
        match &self.texts {
            Texts::Growing(corpus) => corpus,
            Texts::Fixed(corpus) => corpus,
        }
    }

    fn reading(&mut self, row: &Row) -> Result<Reading, InputError> {
        let places = self.places;
        let cell = |column: Option<usize>| column.map_or("", |column| row.cells[column].trim());
        let same = self.answer(cell(places.same), row.line)?;
        let side = |side: usize| [places.ids[side], places.texts[side]].map(cell);
        let is_pick = places.topic.is_some() && same.is_none() && side(1) == ["", ""];
        let first = match side(0) {
            ["", ""] if is_pick => places.single.map(cell),
            first => first,
        };
        let mut ids_only = true;
        let mut find = |[id, text]: [&str; 2]| {
            let text = normalize_text(text);
            ids_only &= text.is_empty();
            match text.is_empty() {
                true => self.by_id(id, row.line).map(Some),
                false => Ok(self.by_text(text, id, row.line).map(Referent::Text)),
            }
        };
        let a = find(first)?;
        let (a, b) = match a.zip(if is_pick { a } else { find(side(1))? }) {
            Some((Referent::Text(a), Referent::Text(b))) if is_pick || a != b => (a, b),
            Some(_) => return Ok(Reading::Idle),
            None => return Ok(Reading::Unknown),
        };
        let mut topics = names::split(cell(places.topic));
        topics.retain(|topic| is_pick && !is_no_answer(topic));
        let topic = (!topics.is_empty()).then_some(Reply::Topics(topics));
        let split = normalize_label(cell(places.split));
        let test = HELD_OUT.contains(&split.as_str());
        if !test && !["", "train", "training"].contains(&split.as_str()) {
            self.context.warn_once(format!(
                "in `{}`, `split` has other values than `train` and `test`; those pairs are trained on.",
                self.table.name
            ));
        }
        Ok(Reading::Row(AnswerRow {
            by: cell(places.by).into(),
            by_model: normalize_label(cell(places.by_kind)) == "llm",
            at: cell(places.at).into(),
            test,
            action: Action::named(cell(places.action)),
            draw: Draw::read(cell(places.audit)).map(Box::new),
            ids_only,
            is_chosen: normalize_label(cell(places.drawn)) == "chosen",
            reply: topic.or(same.map(Reply::Same)),
            ..AnswerRow::pair(a, b, None)
        }))
    }

    fn answer(&self, cell: &str, line: u64) -> Result<Option<bool>, InputError> {
        match cell {
            _ if is_no_answer(cell) => Ok(None),
            _ if is_among(cell, YES) => Ok(Some(true)),
            _ if is_among(cell, NO) => Ok(Some(false)),
            _ => Err(self.table.error_at(
                line,
                format!("`same` is `{}`", excerpt(cell, 40)),
                "write yes or no, same or different, true or false, 1 or 0, or leave it blank",
            )),
        }
    }

    fn by_id(&self, id: &str, line: u64) -> Result<Referent, InputError> {
        let fault = |what: &str, hint| {
            let message = format!("the id `{}` {what}", excerpt(id, 60));
            Err(self.table.error_at(line, message, hint))
        };
        match self.corpus().by_id(id) {
            _ if id.is_empty() && self.places.has_texts => Ok(Referent::EmptyText),
            Some(Referent::SeveralTexts) => fault(
                "belongs to several different texts",
                "give each text its own id, or add `text_a` and `text_b`",
            ),
            None => fault("is not among the texts", OTHER_TEXTS),
            Some(known) => Ok(known),
        }
    }

    /// A text wins over its id, unless it is a damaged copy of the id's.
    fn by_text(&mut self, text: String, id: &str, line: u64) -> Option<usize> {
        let corpus = self.corpus();
        let found = corpus.find(&text);
        let owner = match corpus.by_id(id) {
            Some(Referent::Text(owner)) => Some(owner),
            _ => None,
        };
        let is_suspect = self.table.is_from_spreadsheet()
            && found.is_none_or(|index| corpus.texts[index].repeats == 0 && owner != found);
        let original = owner
            .filter(|&owner| is_suspect && damage::is_copy_of(&text, &corpus.texts[owner].text));
        if let Some(original) = original {
            self.restored.insert(original);
            return Some(original);
        }
        if self.table.is_from_spreadsheet() && found.is_none() && damage::is_lost(&text) {
            self.lost.0.insert(text.clone());
            self.lost.1.get_or_insert(line);
        }
        match &mut self.texts {
            Texts::Growing(corpus) => Some(corpus.intern(text, id)),
            Texts::Fixed(_) => found,
        }
    }
}

/// Where the columns are in one PAIRS file.
#[derive(Clone, Copy)]
struct Places {
    ids: [Option<usize>; 2],
    texts: [Option<usize>; 2],
    /// `id` and `text`, which may stand for a pick's `id_a` and `text_a`.
    single: [Option<usize>; 2],
    has_texts: bool,
    same: Option<usize>,
    topic: Option<usize>,
    drawn: Option<usize>,
    by: Option<usize>,
    by_kind: Option<usize>,
    at: Option<usize>,
    split: Option<usize>,
    action: Option<usize>,
    audit: Option<usize>,
}

impl Places {
    fn of(table: &Table) -> Result<Self, InputError> {
        const HINT: &str = "pairs have `id_a` and `id_b`, or `text_a` and `text_b`, and `same`; picks have `id` or `text`, and `topic`";
        let both = |a, b| Ok([table.find(a)?, table.find(b)?]);
        let (ids, texts, topic) = (
            both("id_a", "id_b")?,
            both("text_a", "text_b")?,
            table.find("topic")?,
        );
        let single = if topic.is_some() {
            both("id", "text")?
        } else {
            [None; 2]
        };
        let has_pairs = [ids, texts].iter().any(|sides| !sides.contains(&None));
        let has_picks = topic.is_some() && [ids[0], texts[0], single[0], single[1]] != [None; 4];
        if !has_pairs && !has_picks {
            return Err(table.lacks("pair of id or text columns", HINT));
        }
        let same = match has_picks {
            true => table.find("same")?,
            false => Some(table.require("same", HINT)?),
        };
        Ok(Self {
            ids,
            texts,
            single,
            has_texts: texts[0].or(single[1]).is_some(),
            same,
            topic,
            drawn: table.find("drawn")?,
            by: table.find("by")?,
            by_kind: table.find("by_kind")?,
            at: table.find("at")?,
            split: table.find("split")?,
            action: table.find("action")?,
            audit: table.find("audit")?,
        })
    }
}
