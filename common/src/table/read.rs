//! A table's header and a stream of its rows, whatever its format.

use std::fmt::Display;
use std::path::Path;

use super::fault::Fault;
use super::open::Input;
use super::{Encoding, same_name};
use crate::InputError;
use crate::error::excerpt;
use crate::limits::{MOST_COLUMNS, MOST_ROW_BYTES, Unpacked};

/// How many rows of titles and notes may stand above the header.
pub(super) const HEADER_SEARCH_ROWS: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// The line or sheet row where it starts, from 1, as an editor shows it.
    pub line: u64,
    pub cells: Vec<String>,
}

pub(super) type Rows = Box<dyn Iterator<Item = Result<Row, Fault>>>;
/// The header, and the rows under it.
pub(super) type Contents = (Vec<String>, Rows);
pub(super) type IsHeader<'a> = &'a dyn Fn(&[String]) -> bool;

pub struct Table {
    pub(crate) name: String,
    pub(super) header: Vec<String>,
    pub(super) layout: Layout,
    rows: Rows,
    /// A workbook or a Parquet file may hold a text once, and use it in every row.
    unpacked: Unpacked,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Delimited {
        separator: u8,
    },
    /// A text on each line, with no header.
    Lines,
    Records,
}

impl Table {
    /// The header is the first row that has one of the `expected` columns.
    pub fn open(
        path: &Path,
        encoding: Option<&'static Encoding>,
        expected: &[&str],
    ) -> Result<Self, InputError> {
        let is_header = |cells: &[String]| {
            cells
                .iter()
                .any(|cell| expected.iter().any(|name| same_name(cell, name)))
        };
        Self::new(path, encoding, |input| input.table(expected[0], &is_header))
    }

    /// Each line is a cell of the one `column`, whatever the file's name.
    pub fn of_lines(
        path: &Path,
        encoding: Option<&'static Encoding>,
        column: &str,
    ) -> Result<Self, InputError> {
        Self::new(path, encoding, |input| input.bare(column))
    }

    fn new(
        path: &Path,
        encoding: Option<&'static Encoding>,
        read: impl FnOnce(Input) -> Result<(Contents, Layout), Fault>,
    ) -> Result<Self, InputError> {
        let name = path.display().to_string();
        let opened =
            Input::open(path, encoding).and_then(|input| Ok((input.allowance, read(input)?)));
        let (unpacked, ((header, rows), layout)) = opened.map_err(|fault| fault.within(&name))?;
        match header.len() {
            0 => Err(InputError::new(
                format!("`{name}` is empty"),
                "it needs a header and at least one row",
            )),
            1..=MOST_COLUMNS => Ok(Self {
                name,
                header,
                layout,
                rows,
                unpacked,
            }),
            _ => Err(Fault::too_wide(None).within(&name)),
        }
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
        let columns: Vec<String> = self
            .header
            .iter()
            .take(40)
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

/// Every row has as many cells as the header.
impl Iterator for Table {
    type Item = Result<Row, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        let width = self.header.len();
        let measured = |row: Result<Row, Fault>| {
            let row = row?;
            let bytes = row.cells.iter().map(|cell| cell.len() as u64).sum();
            if bytes > MOST_ROW_BYTES {
                return Err(Fault::too_long(row.line));
            }
            self.unpacked.add(bytes)?;
            Ok(row)
        };
        // In a table of one column, a blank cell that was written out is an empty text.
        let is_filler = |row: &Row| width > 1 && (row.is_blank() || row.repeats(&self.header));
        let mut rows = self.rows.by_ref().map(measured);
        let mut row = match rows.find(|row| !row.as_ref().is_ok_and(is_filler))? {
            Ok(row) => row,
            Err(fault) => return Some(Err(fault.within(&self.name))),
        };
        if row
            .cells
            .iter()
            .skip(width)
            .any(|cell| !cell.trim().is_empty())
        {
            let message = format!(
                "it has {} cells, and the header has {width}",
                row.cells.len()
            );
            let hint = "put quotes around a cell that holds the separator, or name every column in the header";
            return Some(Err(self.error_at(row.line, message, hint)));
        }
        row.cells.resize(width, String::new());
        Some(Ok(row))
    }
}

impl Row {
    /// Files that were joined end to end have their header, and its byte order mark, more than once.
    fn repeats(&self, header: &[String]) -> bool {
        let cells = self
            .cells
            .iter()
            .map(|cell| cell.trim_start_matches('\u{feff}'));
        cells.eq(header) && header.iter().any(|name| name.contains(char::is_alphabetic))
    }

    pub(super) fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.trim().is_empty())
    }
}

/// The header's place among a table's first rows. Failing a match it is the widest row, so that
/// an error can list the columns.
pub(super) fn header_position(rows: &[Row], is_header: IsHeader) -> Option<usize> {
    // Up to its last filled cell, since pandas leaves the first of a header blank.
    let filled = |row: &Row| {
        let last = row.cells.iter().rposition(|cell| !cell.trim().is_empty());
        last.map_or(0, |last| last + 1)
    };
    let widest = (0..rows.len()).rev().max_by_key(|&row| filled(&rows[row]));
    rows.iter()
        .position(|row| is_header(&row.cells))
        .or(widest.filter(|&row| filled(&rows[row]) > 0))
}
