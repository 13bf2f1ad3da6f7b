//! NumPy's `.npy` format, for arrays of numbers with one or two sides.

use std::io::{BufReader, Read};
use std::path::Path;

use cctop_common::location::FileSystem;
use cctop_common::patching::MAX_CELLS;
use npyz::{NpyFile, NpyHeader, Order};

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own reader stops at 10,000.
const MAX_HEADER_BYTES: u64 = 10_000;
/// The header's parser recurses, and backtracks, at each bracket.
const MAX_BRACKETS: usize = 8;

#[derive(Debug, PartialEq)]
pub struct Array<T = f64> {
    pub width: usize,
    /// Row after row.
    pub values: Vec<T>,
}

pub fn is_named(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}

/// Whether an input is named as an array, or starts as one.
pub fn is_array(path: &Path, files: &FileSystem) -> bool {
    let mut start = [0; MAGIC.len()];
    let read = files
        .open(path)
        .and_then(|mut file| file.read_exact(&mut start));
    is_named(path) || (read.is_ok() && start == MAGIC)
}

/// The start of a file whose rows are then streamed. In version 1.0 it is ten bytes, then a description that is
/// padded to a multiple of 64.
pub fn header(descr: &str, rows: u64, width: usize) -> Vec<u8> {
    const DESCRIPTION_BYTES: usize = 128 - 10;
    let description =
        format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({rows}, {width}), }}");
    let padded = format!("{description:0$}\n", DESCRIPTION_BYTES - 1);
    [
        MAGIC,
        &[1, 0],
        &(DESCRIPTION_BYTES as u16).to_le_bytes(),
        padded.as_bytes(),
    ]
    .concat()
}

/// Reads an array. One with one side is one column. The error says what is wrong with the file.
pub fn read(file: impl Read) -> Result<Array, String> {
    read_as(file, |number| number)
}

/// As [`read`], with each number converted as it comes.
pub fn read_as<T: Copy>(
    mut file: impl Read,
    convert: impl Fn(f64) -> T,
) -> Result<Array<T>, String> {
    let mut start = Vec::new();
    (file.by_ref().take(MAX_HEADER_BYTES).read_to_end(&mut start))
        .map_err(|error| error.to_string())?;
    let mut rest = &start[..];
    let first_line = rest
        .iter()
        .skip(MAGIC.len() + 4)
        .take_while(|&&byte| byte != b'\n');
    let header = (first_line.filter(|byte| b"([{".contains(byte)).count() <= MAX_BRACKETS)
        .then(|| NpyHeader::from_reader(&mut rest).ok())
        .flatten()
        .ok_or("it is not a NumPy array of numbers")?;
    let (rows, width) = match *header.shape() {
        [rows] => (rows as usize, 1),
        [rows, width] => (rows as usize, width as usize),
        _ => return Err("its shape is not rows × columns".into()),
    };
    let cells = rows.saturating_mul(width);
    if !(1..=MAX_CELLS).contains(&cells) {
        return Err(format!(
            "it has {rows} × {width} cells, and may have from 1 to {MAX_CELLS}"
        ));
    }
    let order = header.order();
    let mut values = numbers(
        NpyFile::with_header(header, rest.chain(BufReader::new(file))),
        convert,
    )?;
    if order == Order::Fortran {
        values = (0..cells)
            .map(|cell| values[cell % width * rows + cell / width])
            .collect();
    }
    Ok(Array { width, values })
}

/// The file's numbers, in the order in which they are stored.
fn numbers<T>(file: NpyFile<impl Read>, convert: impl Fn(f64) -> T) -> Result<Vec<T>, String> {
    macro_rules! try_as {
        ($file:ident: $($kind:ty => $to_f64:expr),*) => {$(
            let $file = match $file.try_data::<$kind>() {
                Ok(values) => {
                    let values = values.map(|value| value.map($to_f64).map(&convert));
                    return values.collect::<Result<_, _>>().map_err(|_| "it is cut short".into());
                }
                Err(file) => file,
            };
        )*};
    }
    try_as!(file: f32 => f64::from, f64 => f64::from, bool => f64::from, i8 => f64::from, u8 => f64::from,
        i16 => f64::from, u16 => f64::from, i32 => f64::from, u32 => f64::from,
        i64 => |value| value as f64, u64 => |value| value as f64);
    drop(file);
    Err("it holds something other than integers, float32 or float64".into())
}
