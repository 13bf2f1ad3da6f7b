//! JSON Lines: one object on each line, whose keys are the columns.

use std::io::Write;

use serde_json::{Map, Value};

use super::read::{Contents, Fault, Row};
use super::write::{Cell, Column};

/// Exports leave out a key that has no value, so the columns are gathered from many objects.
const KEY_SEARCH_ROWS: usize = 1000;

pub(super) fn read(
    lines: impl Iterator<Item = Result<(u64, String), Fault>> + 'static,
) -> Result<Contents, Fault> {
    let mut objects = lines.map(|line| {
        let (line, text) = line?;
        let hint = "JSON Lines has one object on each line; `jq -c '.[]'` makes that from an array";
        let object: Map<String, Value> = serde_json::from_str(&text)
            .map_err(|error| Fault::at(line, format!("it is not a JSON object: {error}"), hint))?;
        Ok((line, object))
    });
    let first = objects
        .by_ref()
        .take(KEY_SEARCH_ROWS)
        .collect::<Result<Vec<_>, Fault>>()?;
    let keys: Map<String, Value> = first
        .iter()
        .flat_map(|(_, object)| object.keys())
        .map(|key| (key.clone(), Value::Null))
        .collect();
    let header: Vec<String> = keys.into_iter().map(|(key, _)| key).collect();
    let columns = header.clone();
    let rows = first.into_iter().map(Ok).chain(objects).map(move |object| {
        let (line, mut object) = object?;
        let cells = columns.iter().map(|key| match object.swap_remove(key) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text,
            Some(other) => other.to_string(),
        });
        Ok(Row {
            line,
            cells: cells.collect(),
        })
    });
    Ok((header, Box::new(rows)))
}

pub(super) fn write(
    out: &mut impl Write,
    columns: &[Column],
    cells: &[Cell],
) -> std::io::Result<()> {
    let values = cells.iter().map(|cell| match *cell {
        Cell::Blank => Value::Null,
        Cell::Text(text) => text.into(),
        Cell::Integer(number) => number.into(),
        Cell::Number(number) => number.into(),
        Cell::Flag(flag) => flag.into(),
    });
    let object: Value = columns.iter().map(Column::name).zip(values).collect();
    writeln!(out, "{object}")
}
