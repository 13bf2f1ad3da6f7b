//! Withdraws all that one answerer has said.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use cctop_common::error::excerpt;
use cctop_common::{Context, InputError, names};
use cctop_tables::pairs::{Action, Layout, is_no_answer};
use cctop_tables::table::{Cell, Table, TableAppender};

/// The columns that say which question a row is about. The last two may stand for a pick's.
const QUESTION: [&str; 6] = ["id_a", "id_b", "text_a", "text_b", "id", "text"];

/// Adds an `undo` row for each answer of theirs in the file, so that no row is lost. Returns how many those are.
pub fn withdraw(answers: &Path, by: &str, context: &Context) -> Result<usize> {
    let open = || Table::open(&answers.into(), None, &["by", "same", "topic"], context);
    open()?.require(
        "by",
        "only answers that have a name beside them can be withdrawn",
    )?;
    let file = TableAppender::open(answers, Layout::Log.columns())?;
    let table = open()?;
    let columns = QUESTION
        .iter()
        .chain(&["by", "same", "topic", "action"])
        .map(|name| table.find(name));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    let (mut standing, mut others) = (BTreeMap::new(), names::Names::default());
    for row in table {
        let row = row?.cells;
        let cell = |place: usize| columns[place].map_or("", |column| &row[column]).to_owned();
        let question = [(0, 4), (1, 1), (2, 5), (3, 3)].map(|(own, other)| {
            Some(cell(own))
                .filter(|cell| !cell.is_empty())
                .unwrap_or_else(|| cell(other))
        });
        if !names::same(&cell(6), by) {
            others.number(&cell(6));
        } else if !is_no_answer(&cell(7)) || !is_no_answer(&cell(8)) {
            standing.insert(question, true);
        } else if Action::named(cell(9).trim()) == Some(Action::Undo) {
            standing.insert(question, false);
        }
    }
    if standing.is_empty() {
        let names = Vec::from_iter(
            others
                .names
                .iter()
                .take(10)
                .map(|name| format!("`{}`", excerpt(name, 60))),
        );
        let message = format!(
            "`{}` has no answer by `{}`",
            answers.display(),
            excerpt(by, 60)
        );
        return Err(
            InputError::new(message, format!("its answers are by {}", names.join(", "))).into(),
        );
    }
    standing.retain(|_, stands| *stands);
    let (mut file, now) = (file.widen()?, format!("{:.3}", jiff::Timestamp::now()));
    for question in standing.keys() {
        let cell = |name: &str| match name {
            "by" => by,
            "at" => &now,
            "action" => "undo",
            _ => QUESTION[..4]
                .iter()
                .position(|&other| other == name)
                .map_or("", |place| &question[place]),
        };
        file.append(&Vec::from_iter(
            Layout::Log
                .columns()
                .iter()
                .map(|column| Cell::Text(cell(column.name()))),
        ))?;
    }
    file.sync()?;
    Ok(standing.len())
}
