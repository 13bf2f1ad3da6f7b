//! CSV and its relatives. The separator is the one under which the expected header appears.

use std::cell::Cell;
use std::io::{self, Cursor, Read};
use std::rc::Rc;

use super::formula;
use super::read::{
    Contents, Fault, HEADER_SEARCH_ROWS, IsHeader, MAX_ROW_BYTES, Row, header_position,
};

const HEADER_SEARCH_BYTES: u64 = 64 << 10;
/// A last row that we append. The parser accepts a quote that is never closed, and then swallows this too.
const END: &str = "\u{1}end of file\u{1}";

pub(super) fn read(
    mut reader: impl Read + 'static,
    usual: u8,
    is_header: IsHeader,
) -> Result<(Contents, u8), Fault> {
    let mut start = Vec::new();
    reader
        .by_ref()
        .take(HEADER_SEARCH_BYTES)
        .read_to_end(&mut start)
        .map_err(Fault::unreadable)?;
    let preview = String::from_utf8_lossy(&start).into_owned();
    if preview.contains('\0') {
        return Err(Fault {
            line: None,
            message: "it is not text".into(),
            hint: "give the file its format's extension, or name its --encoding",
        });
    }
    // Of equally good separators the last wins.
    let candidates = [b'|', b';', b',', b'\t', usual]
        .into_iter()
        .filter_map(|separator| {
            let first: Vec<Row> = rows(Cursor::new(preview.clone()), separator)
                .map_while(Result::ok)
                .take(HEADER_SEARCH_ROWS)
                .collect();
            let position = header_position(&first, is_header)?;
            let header = &first[position].cells;
            Some(((is_header(header), header.len()), separator, position))
        });
    let (separator, position) = candidates
        .max_by_key(|candidate| candidate.0)
        .map_or((usual, 0), |best| (best.1, best.2));
    let mut rows = rows(Cursor::new(start).chain(reader), separator).skip(position);
    let header = rows.next().transpose()?.filter(|row| !row.is_blank());
    Ok((
        (
            header.map(|row| row.cells).unwrap_or_default(),
            Box::new(rows),
        ),
        separator,
    ))
}

fn rows(reader: impl Read, separator: u8) -> impl Iterator<Item = Result<Row, Fault>> {
    let allowance = Rc::new(Cell::new(MAX_ROW_BYTES));
    let source = Rationed {
        inner: reader.chain(Cursor::new(format!("\n{END}"))),
        allowance: allowance.clone(),
    };
    let mut parser = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(source);
    let mut record = csv::StringRecord::new();
    let mut last_line = 0;
    std::iter::from_fn(move || {
        allowance.set(MAX_ROW_BYTES);
        let outcome = parser.read_record(&mut record);
        // The parser's count lags by the second half of a CRLF, and stands still in a file of bare CRs.
        let line = record
            .position()
            .map_or(0, csv::Position::line)
            .max(last_line + 1);
        last_line = line;
        Some(match outcome {
            Ok(false) => return None,
            Ok(true) if record.as_slice() == END => return None,
            Ok(true) if record.as_slice().ends_with(END) => Err(Fault::at(
                line,
                "a quote opens here and is never closed",
                "close it; inside quotes, write a quote as two",
            )),
            Ok(true) => Ok(Row {
                line,
                cells: record
                    .iter()
                    .map(|cell| formula::unguard(cell).to_owned())
                    .collect(),
            }),
            Err(error) if matches!(error.kind(), csv::ErrorKind::Utf8 { .. }) => {
                Err(Fault::not_utf8(line))
            }
            Err(_) if allowance.get() == 0 => Err(Fault::too_long(line)),
            Err(error) => Err(Fault::unreadable(error)),
        })
    })
}

/// Fails once a row has used up its allowance of bytes.
struct Rationed<R> {
    inner: R,
    allowance: Rc<Cell<u64>>,
}

impl<R: Read> Read for Rationed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.allowance.get() == 0 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let length = self.inner.read(buffer)?;
        self.allowance
            .update(|left| left.saturating_sub(length as u64));
        Ok(length)
    }
}
