//! JSON Lines: one object on each line, whose keys are the columns.

use std::collections::HashMap;
use std::io::Write;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::fault::Fault;
use super::read::{Contents, Row};
use super::write::{Cell, Column};
use crate::error::excerpt;
use crate::limits::{MOST_COLUMNS, MOST_NESTING};

type Line = Result<(u64, String), Fault>;

/// Exports leave out a key that has no value, so `lines` is read once for the columns and again for the rows.
pub(super) fn read<L: Iterator<Item = Line> + 'static>(
    lines: impl Fn() -> Result<L, Fault>,
) -> Result<Contents, Fault> {
    let (mut header, mut places) = (Vec::new(), HashMap::new());
    for line in lines()? {
        let (line, text) = line?;
        for (key, _) in members(line, &text)? {
            places.entry(key).or_insert_with_key(|key| {
                header.push(key.clone());
                header.len() - 1
            });
        }
        if header.len() > MOST_COLUMNS {
            return Err(Fault::too_wide(Some(line)));
        }
    }
    let rows = lines()?.map(move |line| {
        let (line, text) = line?;
        let mut cells = vec![String::new(); places.len()];
        for (key, value) in members(line, &text)? {
            if let Some(&place) = places.get(&key) {
                cells[place] = cell(line, value.get())?;
            }
        }
        Ok(Row { line, cells })
    });
    Ok((header, Box::new(rows)))
}

/// An object's values stay as they were written, so that a long id loses no digit.
fn members(line: u64, text: &str) -> Result<Vec<(String, &RawValue)>, Fault> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let members = parser.deserialize_map(Members);
    let members = members.and_then(|members| parser.end().map(|()| members));
    members.map_err(|error| {
        let hint = "JSON Lines has one object on each line; `jq -c '.[]'` makes that from an array";
        Fault::at(
            line,
            format!(
                "it is not a JSON object: {}",
                excerpt(&error.to_string(), 200)
            ),
            hint,
        )
    })
}

struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(String, &'a RawValue)>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut object: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| object.next_entry().transpose()).collect()
    }
}

fn cell(line: u64, value: &str) -> Result<String, Fault> {
    match value.as_bytes()[0] {
        b'n' => Ok(String::new()),
        b'"' => serde_json::from_str(value).map_err(|error| {
            let hint = "look for an emoji that was cut in half";
            Fault::at(line, format!("a text is not valid Unicode: {error}"), hint)
        }),
        b'[' | b'{' if depth(value) >= MOST_NESTING => Err(Fault::at(
            line,
            format!("it is nested deeper than the limit of {MOST_NESTING} levels"),
            "keep only the keys that you need, as with `jq -c '{id, text}'`",
        )),
        _ => Ok(value.into()),
    }
}

/// Of valid JSON.
fn depth(value: &str) -> usize {
    let (mut open, mut deepest, mut in_string) = (0, 0, false);
    let mut bytes = value.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => open += 1,
            b']' | b'}' if !in_string => open -= 1,
            _ => {}
        }
        deepest = deepest.max(open);
    }
    deepest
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
