//! A table's header and a stream of its rows, whatever its format.

use arrow_array::RecordBatch;
use std::fmt::Display;

use super::fault::Fault;
use super::open::Input;
use super::parts::Part;
use super::request::Request;
use super::row::{COLUMNS_SHOWN, Layout, Row, Rows};
use super::{Encoding, parquet, same_name, surveys};
use crate::TableInput;
use cctop_common::error::excerpt;
use cctop_common::limits::{MAX_COLUMNS, MAX_ROW_BYTES, Unpacked};
use cctop_common::{Context, InputError};

pub struct Table {
    pub(crate) name: String,
    pub(super) header: Vec<String>,
    pub(super) layout: Layout,
    rows: Rows,
    /// The header's rows, which come again where files were joined end to end.
    headings: Vec<Vec<String>>,
    /// The last columns' values, which the file's place in a folder gives.
    partition: Vec<String>,
    /// A workbook or a Parquet file may hold a text once, and use it in every row.
    unpacked: Unpacked,
}

impl Table {
    /// The header is the first row that has one of the `expected` columns.
    pub fn open(
        input: &TableInput,
        encoding: Option<&'static Encoding>,
        expected: &[&str],
        context: &Context,
    ) -> Result<Self, InputError> {
        let others = None;
        let table = Self::new(
            input,
            encoding,
            context,
            Request { expected, others },
            false,
        )?;
        match table.is_empty() {
            true => Err(table.lacks("header", "")),
            false => Ok(table),
        }
    }

    /// As [`open`](Self::open), but only the `expected` and the `others` need be read, so that nothing
    /// in the rest is a fault. A name such as `data.text` reaches a nested field. The file may be empty.
    pub fn select(
        input: &TableInput,
        encoding: Option<&'static Encoding>,
        expected: &[&str],
        others: &[&str],
        context: &Context,
    ) -> Result<Self, InputError> {
        let others = Some(others);
        Self::new(
            input,
            encoding,
            context,
            Request { expected, others },
            false,
        )
    }

    /// Adds the columns that a part's folders name.
    pub fn in_partition_of(mut self, part: &Part) -> Self {
        for (column, value) in &part.partition {
            if !self.is_empty() && !self.has(column) {
                self.header.push(column.clone());
                self.partition.push(value.clone());
            }
        }
        self
    }

    /// Each line is a cell of the one `column`, whatever the file's name.
    pub fn of_lines(
        input: &TableInput,
        encoding: Option<&'static Encoding>,
        column: &str,
        context: &Context,
    ) -> Result<Self, InputError> {
        let request = Request {
            expected: &[column],
            others: Some(&[]),
        };
        Self::new(input, encoding, context, request, true)
    }

    fn new(
        input: &TableInput,
        encoding: Option<&'static Encoding>,
        context: &Context,
        request: Request,
        as_lines: bool,
    ) -> Result<Self, InputError> {
        let name = input.to_string();
        let first_expected = request.expected.first().copied().unwrap_or_default();
        let is_bare = |batch: &RecordBatch| matches!(&batch.schema_ref().fields()[..], [only] if only.name().is_empty());
        let opened = match input {
            TableInput::Path(path) => Input::open(path, encoding, context).and_then(|file| {
                let allowance = file.allowance;
                Ok((
                    allowance,
                    if as_lines {
                        file.bare(first_expected)
                    } else {
                        file.table(request)
                    }?,
                ))
            }),
            TableInput::Batches { batches, .. } if batches.first().is_some_and(is_bare) => {
                let request = Request {
                    expected: &[""],
                    ..request
                };
                let named = |(_, rows)| (vec![first_expected.into()], rows);
                parquet::read_batches(batches, request)
                    .map(|contents| (Unpacked::UNLIMITED, (named(contents), Layout::Lines)))
            }
            TableInput::Batches { batches, .. } => parquet::read_batches(batches, request)
                .map(|contents| (Unpacked::UNLIMITED, (contents, Layout::Records))),
        };
        let (unpacked, ((header, rows), layout)) = opened.map_err(|fault| fault.within(&name))?;
        if header.len() > MAX_COLUMNS {
            return Err(Fault::too_wide(None).within(&name));
        }
        let mut table = Self {
            name,
            header,
            layout,
            rows,
            headings: Vec::new(),
            partition: Vec::new(),
            unpacked,
        };
        if table.is_from_spreadsheet() {
            table.gather_headings();
        }
        Ok(table)
    }

    fn gather_headings(&mut self) {
        let mut rest = std::mem::replace(&mut self.rows, Box::new(std::iter::empty()));
        let mut first = Vec::new();
        while first.len() < surveys::MAX_HEADER_ROWS
            && first.last().is_none_or(Result::is_ok)
            && let Some(row) = rest.next()
        {
            first.push(row);
        }
        let cells = Vec::from_iter(first.iter().flatten().map(|row| &row.cells));
        let further = surveys::header_rows(&self.header, &cells);
        self.headings = Vec::from_iter(cells[..further].iter().map(|cells| cells.to_vec()));
        if self
            .header
            .iter()
            .any(|name| name.contains(char::is_alphabetic))
        {
            self.headings.push(self.header.clone());
        }
        self.rows = Box::new(first.into_iter().skip(further).chain(rest));
    }

    /// Whether it has not even a header.
    pub fn is_empty(&self) -> bool {
        self.header.is_empty()
    }

    /// Whether a spreadsheet may have saved it.
    pub fn is_from_spreadsheet(&self) -> bool {
        matches!(self.layout, Layout::Delimited { .. } | Layout::Sheet)
    }

    pub fn header(&self) -> &[String] {
        &self.header
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.header.iter().any(|own| same_name(own, name))
    }

    /// Whether the file is bare texts, whose one column has no name of its own.
    pub fn is_bare(&self) -> bool {
        self.layout == Layout::Lines
    }

    /// A column spelt exactly so wins over those that differ in case.
    pub fn find(&self, name: &str) -> Result<Option<usize>, InputError> {
        let matching = |matches: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..self.header.len())
                .filter(|&column| matches(&self.header[column]))
                .collect()
        };
        let exact = matching(&|column| column == name);
        let found = if exact.is_empty() {
            matching(&|column| same_name(column, name))
        } else {
            exact
        };
        if found.len() > 1 {
            let message = format!("`{}` has {} columns named `{name}`", self.name, found.len());
            return Err(InputError::new(message, "rename all but one of them"));
        }
        Ok(found.first().copied())
    }

    pub fn require(&self, name: &str, hint: &str) -> Result<usize, InputError> {
        self.find(name)?
            .ok_or_else(|| self.lacks(&format!("column `{name}`"), hint))
    }

    pub fn lacks(&self, what: &str, hint: &str) -> InputError {
        if self.is_empty() {
            let hint = "it needs a header and at least one row";
            return InputError::new(format!("`{}` is empty", self.name), hint);
        }
        let columns: Vec<String> = self
            .header
            .iter()
            .take(COLUMNS_SHOWN)
            .map(|name| format!("`{}`", excerpt(name, 40)))
            .collect();
        InputError::new(
            format!(
                "`{}` has no {what}; its columns are {}",
                self.name,
                columns.join(", ")
            ),
            hint,
        )
    }

    /// Names a row in a message.
    pub fn place(&self, line: u64) -> String {
        format!("`{}`, row {line}", self.name)
    }

    pub fn error_at(&self, line: u64, message: impl Display, hint: &str) -> InputError {
        InputError::new(format!("{}: {message}", self.place(line)), hint)
    }
}

impl Iterator for Table {
    type Item = Result<Row, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        let width = self.header.len() - self.partition.len();
        let has_fillers = width > 1 && self.is_from_spreadsheet();
        let measured = |row: Result<Row, Fault>| {
            let row = row?;
            let bytes = row.cells.iter().map(|(_, cell)| cell.len() as u64).sum();
            if bytes > MAX_ROW_BYTES {
                return Err(Fault::too_long(row.line));
            }
            self.unpacked.add(bytes)?;
            Ok(row)
        };
        // In a table of one column, a blank cell that was written out is an empty text.
        let is_filler = |row: &Row| {
            has_fillers
                && (row.cells.is_blank()
                    || self.headings.iter().any(|heading| row.repeats(heading)))
        };
        let mut rows = self.rows.by_ref().map(measured);
        let mut row = match rows.find(|row| !row.as_ref().is_ok_and(is_filler))? {
            Ok(row) => row,
            Err(fault) => return Some(Err(fault.within(&self.name))),
        };
        if row.cells.filled_width() > width {
            let message = format!(
                "it has {} cells, and the header has {width}",
                row.cells.width()
            );
            let hint = "put quotes around a cell that holds the separator, or name every column in the header";
            return Some(Err(self.error_at(row.line, message, hint)));
        }
        row.cells.truncate(width);
        row.cells.extend_from(width, &self.partition);
        Some(Ok(row))
    }
}
