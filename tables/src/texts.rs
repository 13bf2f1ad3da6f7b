//! TEXTS: a stream of rows, and the corpus of distinct texts that learning sees.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use jiff::civil::DateTime;

use crate::dates::DateColumn;
use crate::labels::Labels;
use crate::table::{Encoding, Part, Row, Table, parts, same_name};
use crate::{TableInput, VectorInput};
use cctop_common::columns::Columns;
use cctop_common::limits::MAX_TEXT_BYTES;
use cctop_common::names::without_zero_fraction;
use cctop_common::text::{id_hash, normalize_text};
use cctop_common::{Context, Digest, InputError};

/// The tables that texts come from, and how to read them.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// Their rows are read one table after another.
    pub inputs: Vec<TableInput>,
    /// The encoding of those text files that are not UTF-8 and have no byte order mark.
    pub encoding: Option<&'static Encoding>,
    /// Reads a text from each line of the files, as from a `.txt`.
    pub lines: bool,
    pub columns: Columns,
    /// Vectors that stand in for an encoder.
    pub vectors: Option<VectorInput>,
}

/// One row of a table of texts.
#[derive(Clone, Debug, PartialEq)]
pub struct TextRow {
    pub id: String,
    /// Empty if the row has no text.
    pub text: String,
    /// The first is the main one. There are several only with a label separator.
    pub labels: Vec<String>,
    pub kept: Vec<String>,
}

impl Source {
    /// One table, with the usual columns.
    pub fn new(input: impl Into<TableInput>) -> Self {
        Self {
            inputs: vec![input.into()],
            ..Self::default()
        }
    }

    /// Where the tables and the vectors are, except those in memory.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.inputs
            .iter()
            .filter_map(TableInput::path)
            .chain(self.vectors_path())
    }

    pub fn vectors_path(&self) -> Option<&Path> {
        match &self.vectors {
            Some(VectorInput::Path(path)) => Some(path),
            _ => None,
        }
    }

    /// Takes a model's columns where none were given: that of dates only if the files have it, and never that of
    /// labels.
    pub fn inherit_columns(&mut self, remembered: &Columns, context: &Context) {
        if self.columns.text.is_empty() {
            self.columns.text = remembered.text.clone();
        }
        self.columns.id = self.columns.id.take().or_else(|| remembered.id.clone());
        self.columns.label_separator = self.columns.label_separator.or(remembered.label_separator);
        if self.columns.unlabelled.is_empty() {
            self.columns.unlabelled = remembered.unlabelled.clone();
        }
        if self.columns.date.is_none() {
            self.columns.date = remembered
                .date
                .clone()
                .filter(|name| self.has_column(name, context));
        }
        let names = self.columns.date.as_ref().zip(remembered.date.as_ref());
        if names.is_some_and(|(own, old)| same_name(own, old)) && self.columns.date_format.is_none()
        {
            self.columns.date_format = remembered.date_format.clone();
        }
    }

    fn text_columns(&self) -> Vec<&str> {
        match &self.columns.text[..] {
            [] => vec!["text"],
            names => names.iter().map(String::as_str).collect(),
        }
    }

    /// A table for each file and for each part of a folder, with the texts and the `others` read.
    /// One that is empty, as a day with no texts may leave it, is passed over.
    fn tables<'a>(
        &'a self,
        others: &'a [&str],
        context: &'a Context,
    ) -> Result<impl Iterator<Item = Result<Table, InputError>> + 'a, InputError> {
        let (names, mut all) = (self.text_columns(), Vec::new());
        for input in &self.inputs {
            all.extend(parts(input, &context.files)?);
        }
        let open = move |part: Part| match self.lines {
            true => Table::of_lines(&part.input, self.encoding, names[0], context),
            false => Table::select(&part.input, self.encoding, &names, others, context)
                .map(|table| table.in_partition_of(&part)),
        };
        Ok((all.into_iter().map(open)).filter(|table| !table.as_ref().is_ok_and(Table::is_empty)))
    }

    /// With a column of dates, the day and time of each row that [`each_row`](Self::each_row) visits.
    pub fn dates(&self, context: &Context) -> Result<Option<Vec<Option<DateTime>>>, InputError> {
        let Some(name) = &self.columns.date else {
            return Ok(None);
        };
        let mut dates = DateColumn::new(self.columns.date_format.clone());
        for table in self.tables(&[name], context)? {
            let mut table = table?;
            let column = table.require(name, "name the column of dates with --date-column")?;
            while let Some(row) = table.next().transpose()? {
                dates.push(&row.cells[column], || table.place(row.line))?;
            }
        }
        dates.moments().map(Some)
    }

    /// Calls `visit` on every row of every file, with the cells of the `keep` columns.
    pub fn each_row(
        &self,
        keep: &[String],
        context: &Context,
        mut visit: impl FnMut(TextRow) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let names = self.text_columns();
        let mut number = 0u64;
        let mut labels = Labels::new(&self.columns.unlabelled, self.columns.label_separator);
        let others = (keep.iter().chain(&self.columns.label).map(String::as_str)).chain([self
            .columns
            .id
            .as_deref()
            .unwrap_or("id")]);
        for table in self.tables(&Vec::from_iter(others), context)? {
            let mut table = table?;
            let names = if table.is_bare() { &names[..1] } else { &names };
            let all = |names: &mut dyn Iterator<Item = &str>, hint| {
                names
                    .map(|name| table.require(name, hint))
                    .collect::<Result<Vec<_>, _>>()
            };
            let text = all(
                &mut names.iter().copied(),
                "name the column of texts with --text-column, or pass --lines if each line is a text",
            )?;
            let kept = all(
                &mut keep.iter().map(String::as_str),
                "--keep takes columns of TEXTS",
            )?;
            let label = all(
                &mut self.columns.label.as_deref().into_iter(),
                "name the column of labels with --label-column",
            )?
            .pop();
            let id = match self.columns.id.as_ref().filter(|_| !table.is_bare()) {
                Some(name) => Some(table.require(name, "name the column of ids with --id-column")?),
                None => table.find("id")?,
            };
            while let Some(Row { line, cells }) = table.next().transpose()? {
                context.cancel.check()?;
                let parts: Vec<String> = text
                    .iter()
                    .map(|&column| normalize_text(&cells[column]))
                    .filter(|part| !part.is_empty())
                    .collect();
                if parts.iter().map(String::len).sum::<usize>() > MAX_TEXT_BYTES {
                    let message = format!(
                        "its text is longer than the limit of {} MiB",
                        MAX_TEXT_BYTES >> 20
                    );
                    return Err(table
                        .error_at(
                            line,
                            message,
                            "shorten it; only a text's start is ever used",
                        )
                        .into());
                }
                visit(TextRow {
                    id: id.map_or_else(
                        || number.to_string(),
                        |column| cells[column].trim().to_owned(),
                    ),
                    text: parts.join("\n"),
                    labels: label.map_or(Vec::new(), |column| labels.read(&cells[column])),
                    kept: kept.iter().map(|&column| cells[column].clone()).collect(),
                })?;
                number += 1;
            }
        }
        labels.announce(context);
        Ok(())
    }

    /// Whether every file has this column.
    pub fn has_column(&self, name: &str, context: &Context) -> bool {
        let has = |table: Result<Table, _>| {
            table.is_ok_and(|table| matches!(table.find(name), Ok(Some(_))))
        };
        let answers = self
            .tables(&[name], context)
            .map(|tables| Vec::from_iter(tables.map(has)));
        answers.is_ok_and(|answers| !answers.is_empty() && !answers.contains(&false))
    }

    pub fn name(&self) -> String {
        let names: Vec<String> = self
            .inputs
            .iter()
            .map(|input| format!("`{input}`"))
            .collect();
        names.join(", ")
    }

    pub fn no_texts(&self, context: &Context) -> InputError {
        let is_empty = self.inputs.len() == 1
            && self
                .tables(&[], context)
                .is_ok_and(|mut tables| tables.next().is_none());
        InputError::new(
            match is_empty {
                true => format!("{} is empty", self.name()),
                false => format!("there are no texts in {}", self.name()),
            },
            "check the file, and that --text-column names the right column",
        )
    }
}

/// A distinct text.
#[derive(Clone, Debug, PartialEq)]
pub struct Text {
    pub text: String,
    pub hash: Digest,
    /// The id that it first came with.
    pub id: String,
    /// The labels of the first row that has this text and any. The first is the main one.
    pub labels: Vec<String>,
    /// How many rows hold it: none, if it comes from PAIRS alone.
    pub repeats: u32,
}

/// What an id refers to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Referent {
    Text(usize),
    EmptyText,
    SeveralTexts,
}

#[derive(Debug, Default)]
pub struct Corpus {
    pub texts: Vec<Text>,
    pub rows: u64,
    pub empty_rows: u64,
    /// See [`Model::forgotten`](cctop_common::model::Model::forgotten). A forgotten id refers to an empty text.
    pub forgotten: BTreeSet<Digest>,
    by_hash: HashMap<Digest, usize>,
    by_id: HashMap<String, Referent>,
    /// How many rows were added, and the largest of their ids, where one that is no number is the largest of all.
    numbering: (u64, u64),
}

impl Corpus {
    /// For work that needs some texts.
    pub fn read(source: &Source, context: &Context) -> anyhow::Result<Self> {
        let corpus = Self::read_any(source, context)?;
        if corpus.texts.is_empty() {
            return Err(source.no_texts(context).into());
        }
        Ok(corpus)
    }

    pub fn read_any(source: &Source, context: &Context) -> anyhow::Result<Self> {
        let mut corpus = Self::default();
        source.each_row(&[], context, |row| {
            corpus.add(row);
            Ok(())
        })?;
        Ok(corpus)
    }

    /// Whether the rows' ids only count them, from 0 or 1, so that the next export will have the same ones.
    pub fn is_numbered(&self) -> bool {
        let (rows, largest) = self.numbering;
        rows > 0 && largest <= rows
    }

    pub fn add(&mut self, row: TextRow) {
        self.rows += 1;
        let number = row
            .id
            .parse()
            .unwrap_or(if row.id.is_empty() { 0 } else { u64::MAX });
        self.numbering = (self.numbering.0 + 1, self.numbering.1.max(number));
        let referent = if row.text.is_empty() {
            self.empty_rows += 1;
            Referent::EmptyText
        } else {
            let index = self.intern(row.text, &row.id);
            let text = &mut self.texts[index];
            text.repeats += 1;
            if text.labels.is_empty() {
                text.labels = row.labels;
            }
            Referent::Text(index)
        };
        let known = self.by_id.entry(row.id).or_insert(referent);
        if *known != referent {
            *known = Referent::SeveralTexts;
        }
    }

    /// The index of a tidy text, which is added if it is new.
    pub fn intern(&mut self, text: String, id: &str) -> usize {
        let hash = Digest::of(&text);
        *self.by_hash.entry(hash).or_insert_with(|| {
            self.texts.push(Text {
                text,
                hash,
                id: id.to_owned(),
                labels: Vec::new(),
                repeats: 0,
            });
            self.texts.len() - 1
        })
    }

    /// The index of a tidy text.
    pub fn find(&self, text: &str) -> Option<usize> {
        self.by_hash.get(&Digest::of(text)).copied()
    }

    pub fn by_id(&self, id: &str) -> Option<Referent> {
        let forgotten = || self.forgotten.contains(&id_hash(id));
        // A column of numbers with a gap in it is often saved with decimals.
        let mut spellings = [id, without_zero_fraction(id)].into_iter();
        let known = (spellings.find_map(|id| self.by_id.get(id)))
            .or_else(|| self.by_id.get(&format!("{id}.0")));
        known
            .copied()
            .or_else(|| forgotten().then_some(Referent::EmptyText))
    }

    /// Lets the ids of interned texts refer to them, where no row has that id.
    pub fn adopt_ids(&mut self) {
        let mut adopted = HashMap::new();
        let interned = self.texts.iter().enumerate();
        for (index, text) in interned.filter(|(_, text)| text.repeats == 0 && !text.id.is_empty()) {
            adopted
                .entry(text.id.clone())
                .and_modify(|referent| *referent = Referent::SeveralTexts)
                .or_insert(Referent::Text(index));
        }
        adopted.extend(self.by_id.drain());
        self.by_id = adopted;
    }

    /// Every id that refers to one text, in no order.
    pub fn ids(&self) -> impl Iterator<Item = (&str, usize)> {
        self.by_id
            .iter()
            .filter_map(|(id, referent)| match referent {
                Referent::Text(index) => Some((id.as_str(), *index)),
                _ => None,
            })
    }

    /// Each id with each text that it is known to have come with. A pair may come twice.
    pub fn every_id(&self) -> impl Iterator<Item = (&str, usize)> {
        let first_ids = self.texts.iter().map(|text| text.id.as_str()).zip(0..);
        self.ids().chain(first_ids).filter(|(id, _)| !id.is_empty())
    }

    pub fn is_forgotten(&self, index: usize) -> bool {
        self.forgotten.contains(&self.texts[index].hash)
    }

    /// Takes a text out of the rows. Its index stays valid.
    pub fn withdraw(&mut self, index: usize) {
        let text = &mut self.texts[index];
        self.rows -= u64::from(std::mem::take(&mut text.repeats));
        text.labels.clear();
    }

    /// Up to `limit` of the input's texts, in hash order: uniform, and the same however the rows are sorted.
    pub fn sample(&self, limit: usize) -> Vec<usize> {
        let mut sample: Vec<usize> = (0..self.texts.len())
            .filter(|&index| self.texts[index].repeats > 0)
            .collect();
        sample.sort_unstable_by_key(|&index| self.texts[index].hash);
        sample.truncate(limit);
        sample
    }
}
