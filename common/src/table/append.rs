//! Adds rows to a plain CSV, TSV or JSON Lines file, under its own header and separator.

use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::Result;

use super::read::Layout;
use super::write::spelling;
use super::{Cell, Column, Encoding, Format, Table, json_lines, same_name};
use crate::InputError;

/// Holds the file's lock for as long as it lives.
pub struct TableAppender {
    file: File,
    columns: Vec<Column>,
    /// For a delimited file: its separator, and which of our columns goes into each of its own.
    layout: Option<(u8, Vec<Option<usize>>)>,
    /// Goes before the first row: a header, or the line break that the last line lacks.
    preamble: Vec<u8>,
}

impl TableAppender {
    /// Creates the file if there is none.
    pub fn open(path: &Path, columns: Vec<Column>) -> Result<Self> {
        let refusal = |why: &dyn std::fmt::Display, hint| {
            InputError::new(
                format!("cannot add rows to `{}`: {why}", path.display()),
                hint,
            )
        };
        const NEW_FILE: &str = "name a new .csv file first, and pass this one after it";
        let (format @ (Format::Csv | Format::Tsv | Format::JsonLines), false) = Format::of(path)
        else {
            return Err(refusal(&"it is not plain CSV, TSV or JSON Lines", NEW_FILE).into());
        };
        let opened = OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .open(path);
        let mut file = opened
            .map_err(|error| refusal(&error, "choose a file in a folder that you can write to"))?;
        file.try_lock()
            .map_err(|error| refusal(&error, "wait for the other cctop that is writing to it"))?;

        let names: Vec<&str> = columns.iter().map(Column::name).collect();
        let (mut preamble, mut layout) = (Vec::new(), None);
        if file.metadata()?.len() > 0 {
            let mut start = Vec::new();
            (&file).take(3).read_to_end(&mut start)?;
            if Encoding::for_bom(&start).is_some_and(|(encoding, _)| encoding != encoding_rs::UTF_8)
            {
                return Err(refusal(&"it is not UTF-8", NEW_FILE).into());
            }
            let table = Table::open(path, None, &names)?;
            let sources = table
                .header
                .iter()
                .map(|own| names.iter().position(|name| same_name(own, name)));
            if let Layout::Delimited { separator } = table.layout {
                layout = Some((separator, sources.collect()));
            }
            let mut last = [0];
            file.seek(SeekFrom::End(-1))?;
            file.read_exact(&mut last)?;
            preamble.extend((last != *b"\n").then_some(b'\n'));
        } else if format != Format::JsonLines {
            layout = Some((
                format.usual_separator(),
                (0..names.len()).map(Some).collect(),
            ));
            delimited_row(
                &mut preamble,
                format.usual_separator(),
                names.iter().map(|name| Cell::Text(name)),
            )?;
        }
        Ok(Self {
            file,
            columns,
            layout,
            preamble,
        })
    }

    /// Writes the row in one call, so that killing the program tears no line.
    pub fn append(&mut self, cells: &[Cell]) -> Result<()> {
        let mut bytes = std::mem::take(&mut self.preamble);
        match &self.layout {
            Some((separator, sources)) => {
                delimited_row(
                    &mut bytes,
                    *separator,
                    sources
                        .iter()
                        .map(|source| source.map_or(Cell::Blank, |column| cells[column])),
                )?;
            }
            None => json_lines::write(&mut bytes, &self.columns, cells)?,
        }
        Ok(self.file.write_all(&bytes)?)
    }

    pub fn sync(&self) -> Result<()> {
        Ok(self.file.sync_data()?)
    }
}

fn delimited_row<'a>(
    out: &mut Vec<u8>,
    separator: u8,
    cells: impl Iterator<Item = Cell<'a>>,
) -> Result<()> {
    let mut writer = csv::WriterBuilder::new()
        .delimiter(separator)
        .from_writer(out);
    writer.write_record(cells.map(|cell| spelling(&cell).into_owned()))?;
    Ok(writer.flush()?)
}
