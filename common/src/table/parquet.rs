//! Parquet, row by row.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::record::Field;
use parquet::schema::types::Type;

use super::fault::Fault;
use super::read::{Contents, Row};
use super::write::{Cell, Column};
use crate::limits::Unpacked;

const ROWS_IN_A_GROUP: usize = 65_536;

/// A row that repeats the last takes no room in the file, and is counted as this much.
const LEAST_ROW_BYTES: u64 = 16;

pub(super) fn read(file: File, mut unpacked: Unpacked) -> Result<Contents, Fault> {
    let reader = SerializedFileReader::new(file).map_err(Fault::unreadable)?;
    for group in reader.metadata().row_groups() {
        unpacked.add((group.num_rows() as u64).saturating_mul(LEAST_ROW_BYTES))?;
        for column in group.columns() {
            unpacked.add(column.uncompressed_size() as u64)?;
        }
    }
    let fields = reader.metadata().file_metadata().schema().get_fields();
    let header = fields.iter().map(|field| field.name().to_owned()).collect();
    let in_nanoseconds = Vec::from_iter(fields.iter().map(|field| {
        let kind = field.get_basic_info().logical_type_ref();
        matches!(kind, Some(LogicalType::Timestamp(time)) if time.unit == TimeUnit::NANOS)
    }));
    let rows = (1..).zip(reader).map(move |(line, row)| {
        let fields = row.map_err(Fault::unreadable)?.into_columns();
        let cells = (fields.into_iter().zip(&in_nanoseconds))
            .map(|((_, field), &in_nanoseconds)| cell(field, in_nanoseconds));
        Ok(Row {
            line,
            cells: cells.collect(),
        })
    });
    Ok((header, Box::new(rows)))
}

fn cell(field: Field, in_nanoseconds: bool) -> String {
    let moment = |count: i64, nanoseconds: i128| {
        let moment = Timestamp::from_nanosecond(i128::from(count) * nanoseconds);
        moment.map_or_else(|_| count.to_string(), |moment| moment.to_string())
    };
    match field {
        Field::Null => String::new(),
        Field::Str(text) => text,
        Field::Bytes(bytes) => bytes
            .as_utf8()
            .map_or_else(|_| bytes.to_string(), str::to_owned),
        // pandas stores whole numbers as floats once a column has a gap.
        Field::Double(number) => number.to_string(),
        Field::Float(number) => number.to_string(),
        Field::TimestampMillis(count) => moment(count, 1_000_000),
        Field::TimestampMicros(count) => moment(count, 1_000),
        Field::Long(count) if in_nanoseconds => moment(count, 1),
        other => other.to_string(),
    }
}

/// A column's values since the last row group. Only the list of its own type is used.
#[derive(Default)]
struct Pending {
    present: Vec<i16>,
    texts: Vec<ByteArray>,
    integers: Vec<i64>,
    numbers: Vec<f64>,
    flags: Vec<bool>,
}

pub(super) struct Writer<W: Write + Send> {
    file: SerializedFileWriter<W>,
    pending: Vec<Pending>,
}

impl<W: Write + Send> Writer<W> {
    pub fn new(out: W, columns: &[Column]) -> Result<Self> {
        let fields = columns.iter().map(|column| {
            let (physical, logical) = match column {
                Column::Text(_) => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
                Column::Integer(_) => (Physical::INT64, None),
                Column::Number(_) => (Physical::DOUBLE, None),
                Column::Flag(_) => (Physical::BOOLEAN, None),
            };
            let field = Type::primitive_type_builder(column.name(), physical);
            field
                .with_logical_type(logical)
                .with_repetition(Repetition::OPTIONAL)
                .build()
                .map(Arc::new)
        });
        let schema = Type::group_type_builder("schema")
            .with_fields(fields.collect::<Result<_, _>>()?)
            .build()?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .build();
        Ok(Self {
            file: SerializedFileWriter::new(out, schema.into(), properties.into())?,
            pending: columns.iter().map(|_| Pending::default()).collect(),
        })
    }

    pub fn write(&mut self, cells: &[Cell]) -> Result<()> {
        if self.pending[0].present.len() == ROWS_IN_A_GROUP {
            self.write_group()?;
        }
        for (column, cell) in self.pending.iter_mut().zip(cells) {
            column.present.push((*cell != Cell::Blank).into());
            match *cell {
                Cell::Blank => {}
                Cell::Text(text) => column.texts.push(text.into()),
                Cell::Integer(number) => column.integers.push(number),
                Cell::Number(number) => column.numbers.push(number),
                Cell::Flag(flag) => column.flags.push(flag),
            }
        }
        Ok(())
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for values in self.pending.iter_mut().map(std::mem::take) {
            let mut column = group.next_column()?.expect("the schema has every column");
            let present = Some(&values.present[..]);
            match column.untyped() {
                ColumnWriter::ByteArrayColumnWriter(out) => {
                    out.write_batch(&values.texts, present, None)
                }
                ColumnWriter::Int64ColumnWriter(out) => {
                    out.write_batch(&values.integers, present, None)
                }
                ColumnWriter::DoubleColumnWriter(out) => {
                    out.write_batch(&values.numbers, present, None)
                }
                ColumnWriter::BoolColumnWriter(out) => {
                    out.write_batch(&values.flags, present, None)
                }
                _ => unreachable!("the schema has no other type"),
            }?;
            column.close()?;
        }
        group.close()?;
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.write_group()?;
        Ok(self.file.into_inner()?.flush()?)
    }
}
