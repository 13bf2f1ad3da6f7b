//! A table's header and a stream of its rows, whatever its format.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::{Encoding, Format, delimited, json_lines, parquet, same_name, xlsx};
use crate::InputError;
use crate::error::excerpt;

/// How many rows of titles and notes may stand above the header.
pub(super) const HEADER_SEARCH_ROWS: usize = 20;
/// Above any real ticket, and small enough that a file with no line breaks is refused at once.
pub(super) const MAX_ROW_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// The line or sheet row where it starts, from 1, as an editor shows it.
    pub line: u64,
    pub cells: Vec<String>,
}

/// What went wrong in a file, before the file's name is attached.
pub(super) struct Fault {
    pub line: Option<u64>,
    pub message: String,
    pub hint: &'static str,
}

pub(super) type Rows = Box<dyn Iterator<Item = Result<Row, Fault>>>;
/// The header, and the rows under it.
pub(super) type Contents = (Vec<String>, Rows);
pub(super) type IsHeader<'a> = &'a dyn Fn(&[String]) -> bool;

pub struct Table {
    name: String,
    pub(super) header: Vec<String>,
    pub(super) layout: Layout,
    rows: Rows,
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
        let name = path.display().to_string();
        let is_header = |cells: &[String]| {
            cells
                .iter()
                .any(|cell| expected.iter().any(|name| same_name(cell, name)))
        };
        match open(path, encoding, expected, &is_header) {
            Ok(((header, _), _)) if header.is_empty() => Err(InputError::new(
                format!("`{name}` is empty"),
                "it needs a header and at least one row",
            )),
            Ok(((header, rows), layout)) => Ok(Self {
                name,
                header,
                layout,
                rows,
            }),
            Err(fault) => Err(fault.within(&name)),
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
        // In a table of one column, a blank cell that was written out is an empty text.
        let mut row = match self
            .rows
            .find(|row| width == 1 || !row.as_ref().is_ok_and(Row::is_blank))?
        {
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
    pub(super) fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.trim().is_empty())
    }
}

impl Fault {
    pub fn at(line: u64, message: impl Display, hint: &'static str) -> Self {
        Self {
            line: Some(line),
            message: message.to_string(),
            hint,
        }
    }

    pub fn unreadable(error: impl Display) -> Self {
        let hint =
            "check the path, and that the file is whole and in the format that its extension names";
        Self {
            line: None,
            message: error.to_string(),
            hint,
        }
    }

    pub fn not_utf8(line: u64) -> Self {
        Self::at(
            line,
            "it is not UTF-8",
            "name the file's encoding, as in --encoding windows-1252",
        )
    }

    pub fn too_long(line: u64) -> Self {
        let message = format!("it is longer than the limit of {} MiB", MAX_ROW_BYTES >> 20);
        Self::at(
            line,
            message,
            "look for a quote that is never closed, or for missing line breaks",
        )
    }

    fn within(self, file: &str) -> InputError {
        let message = match self.line {
            Some(line) => format!("`{file}`, row {line}: {}", self.message),
            None => format!("cannot read `{file}`: {}", self.message),
        };
        InputError::new(message, self.hint)
    }
}

fn open(
    path: &Path,
    encoding: Option<&'static Encoding>,
    expected: &[&str],
    is_header: IsHeader,
) -> Result<(Contents, Layout), Fault> {
    let (format, gzipped) = Format::of(path);
    let file = File::open(path).map_err(Fault::unreadable)?;
    let decoded = |file: File| {
        let bytes: Box<dyn Read> = if gzipped {
            Box::new(MultiGzDecoder::new(file))
        } else {
            Box::new(file)
        };
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes)
    };
    let delimited = |text: Box<dyn Read>| {
        let (contents, separator) = delimited::read(text, format.usual_separator(), is_header)?;
        Ok((contents, Layout::Delimited { separator }))
    };
    match format {
        Format::Csv | Format::Tsv => delimited(Box::new(decoded(file))),
        Format::Lines => {
            // Spreadsheets also give this extension to tables.
            let (mut rest, mut first) = (BufReader::new(decoded(file)), Vec::new());
            rest.by_ref()
                .take(MAX_ROW_BYTES)
                .read_until(b'\n', &mut first)
                .map_err(Fault::unreadable)?;
            let is_table = delimited::is_wide_header(&first, is_header);
            let text = io::Cursor::new(first).chain(rest);
            if is_table {
                return delimited(Box::new(text));
            }
            let rows = lines(text).map(|line| {
                line.map(|(line, text)| Row {
                    line,
                    cells: vec![text],
                })
            });
            Ok(((vec![expected[0].into()], Box::new(rows)), Layout::Lines))
        }
        Format::JsonLines => Ok((json_lines::read(lines(decoded(file)))?, Layout::Records)),
        Format::Xlsx => Ok((xlsx::read(file, is_header)?, Layout::Records)),
        Format::Parquet => Ok((parquet::read(file)?, Layout::Records)),
    }
}

/// The lines that are not blank, each with its number.
fn lines(reader: impl Read) -> impl Iterator<Item = Result<(u64, String), Fault>> {
    let mut reader = BufReader::new(reader);
    let all = (1..).map_while(move |number| {
        let mut line = String::new();
        match reader.by_ref().take(MAX_ROW_BYTES).read_line(&mut line) {
            Ok(0) => None,
            Ok(length) if length as u64 == MAX_ROW_BYTES => Some(Err(Fault::too_long(number))),
            Ok(_) => Some(Ok((number, line.trim_end_matches(['\r', '\n']).to_owned()))),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Some(Err(Fault::not_utf8(number)))
            }
            Err(error) => Some(Err(Fault::unreadable(error))),
        }
    });
    all.filter(|line| !line.as_ref().is_ok_and(|(_, text)| text.trim().is_empty()))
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
