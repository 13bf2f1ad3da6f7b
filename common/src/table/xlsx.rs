//! Excel workbooks. The table is on the first sheet that has the expected header.

use std::fs::File;
use std::io::{BufReader, Write};

use calamine::{Data, Reader, Xlsx};
use rust_xlsxwriter::Workbook;

use super::read::{Contents, Fault, HEADER_SEARCH_ROWS, IsHeader, Row, header_position};
use super::write::Cell;

pub(super) fn read(file: File, is_header: IsHeader) -> Result<Contents, Fault> {
    let mut workbook = Xlsx::new(BufReader::new(file)).map_err(Fault::unreadable)?;
    let mut best = Vec::new();
    for sheet in workbook.sheet_names() {
        let mut rows = sheet_rows(&mut workbook, &sheet).map_err(Fault::unreadable)?;
        let Some(position) =
            header_position(&rows[..rows.len().min(HEADER_SEARCH_ROWS)], is_header)
        else {
            continue;
        };
        let matches = is_header(&rows[position].cells);
        if matches || best.is_empty() {
            best = rows.split_off(position);
        }
        if matches {
            break;
        }
    }
    let width = best.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let mut rows = best.into_iter();
    let mut header = rows.next().map(|row| row.cells).unwrap_or_default();
    // Notes beside the table are columns without a name.
    header.resize(width, String::new());
    Ok((header, Box::new(rows.map(Ok))))
}

/// Cell by cell, since one stray cell far away would make a sheet's full range enormous.
fn sheet_rows(
    workbook: &mut Xlsx<BufReader<File>>,
    sheet: &str,
) -> Result<Vec<Row>, calamine::XlsxError> {
    let mut cells = match workbook.worksheet_cells_reader(sheet) {
        Err(calamine::XlsxError::NotAWorksheet(_)) => return Ok(Vec::new()),
        cells => cells?,
    };
    let mut rows: Vec<Row> = Vec::new();
    while let Some(cell) = cells.next_cell()? {
        let text = match Data::from(cell.get_value().clone()) {
            Data::Empty => continue,
            Data::DateTime(moment) if moment.is_datetime() => {
                let (year, month, day, hour, minute, second, _) = moment.to_ymd_hms_milli();
                format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}")
            }
            other => other.to_string(),
        };
        let (row, column) = cell.get_position();
        let line = u64::from(row) + 1;
        if rows.last().is_none_or(|last| last.line != line) {
            rows.push(Row {
                line,
                cells: Vec::new(),
            });
        }
        let cells = &mut rows.last_mut().expect("just pushed").cells;
        cells.resize(cells.len().max(column as usize + 1), String::new());
        cells[column as usize] = text;
    }
    Ok(rows)
}

pub(super) struct Writer {
    workbook: Workbook,
    next_row: u32,
}

impl Writer {
    pub fn new() -> anyhow::Result<Self> {
        let mut workbook = Workbook::new();
        workbook.add_worksheet_with_constant_memory()?;
        Ok(Self {
            workbook,
            next_row: 0,
        })
    }

    pub fn write(&mut self, cells: &[Cell]) -> anyhow::Result<()> {
        let (sheet, row) = (self.workbook.worksheet_from_index(0)?, self.next_row);
        for (column, cell) in (0..).zip(cells) {
            match *cell {
                Cell::Blank => continue,
                Cell::Text(text) => sheet.write_string(row, column, text)?,
                Cell::Integer(number) => sheet.write_number(row, column, number as f64)?,
                Cell::Number(number) => sheet.write_number(row, column, number)?,
                Cell::Flag(flag) => sheet.write_boolean(row, column, flag)?,
            };
        }
        self.next_row += 1;
        Ok(())
    }

    pub fn finish(mut self, mut out: impl Write) -> anyhow::Result<()> {
        out.write_all(&self.workbook.save_to_buffer()?)?;
        Ok(out.flush()?)
    }
}
