//! The labels and pairs that say which rows of TABLE belong together.

use std::collections::HashMap;

use anyhow::Result;
use cctop_common::columns::Columns;
use cctop_common::error::excerpt;
use cctop_common::names::Names;
use cctop_common::patching::MAX_CLUSTERS;
use cctop_common::{Context, InputError};
use cctop_patches::goal::{RowPair, Truth};
use cctop_tables::TableInput;
use cctop_tables::labels::Labels;
use cctop_tables::npy;
use cctop_tables::pairs::AnswerRows;
use cctop_tables::table::Table;
use cctop_tables::texts::{Corpus, Referent, Source, TextRow};

use super::numbers::{Numbers, array_path, as_cell, read_array};
use super::options::PatchInput;

const IDS_HINT: &str = "ids are those of TABLE's id column, or else its rows' numbers from 0; for vectors from `cctop embed`, pass --texts";

pub struct Known {
    pub truth: Truth,
    pub class_names: Vec<String>,
    /// The pairs whose `split` is `test`, if they can be scored.
    pub held_out: Option<Truth>,
}

pub fn read(input: &PatchInput, numbers: &Numbers, context: &Context) -> Result<Known> {
    let count = numbers.values.nrows();
    let mut rows = match &input.texts[..] {
        [] => rows_of_table(numbers),
        [first, ..] => fitting(rows_of_texts(input, context)?, count, first, input)?,
    };
    if let Some(path) = &input.labels {
        let labels = fitting(
            read_labels(path, input, numbers, context)?,
            count,
            path,
            input,
        )?;
        for (row, label) in rows.iter_mut().zip(labels) {
            row.labels = vec![label];
        }
    }
    let (labels, class_names) = match input.labels.is_some() || input.label_column.is_some() {
        true => classes(&rows, input, context)?,
        false => Default::default(),
    };
    let [pairs, tests] = read_pairs(input, rows, context)?;
    let has_both =
        |pairs: &[RowPair]| pairs.iter().any(|pair| pair.2) && pairs.iter().any(|pair| !pair.2);
    if labels.is_empty() && !input.pairs.is_empty() && !has_both(&pairs) {
        let message = format!(
            "the {} answers that the search may use are not of both kinds",
            pairs.len()
        );
        return Err(InputError::new(
            message,
            "PAIRS needs both yes and no in `same`, outside the `test` split",
        )
        .into());
    }
    let held_out = (labels.is_empty() && has_both(&tests)).then_some(Truth {
        labels: Vec::new(),
        pairs: tests,
    });
    Ok(Known {
        truth: Truth { labels, pairs },
        class_names,
        held_out,
    })
}

/// Each row stands for a text of its own, so that PAIRS is read as it is for texts.
fn rows_of_table(numbers: &Numbers) -> Vec<TextRow> {
    let cell =
        |cells: &Option<Vec<String>>, row: usize| cells.as_ref().map(|cells| cells[row].clone());
    let row = |row: usize| TextRow {
        id: cell(&numbers.ids, row).unwrap_or_else(|| row.to_string()),
        text: format!("\0{row}"),
        labels: Vec::from_iter(cell(&numbers.labels, row)),
        kept: Vec::new(),
    };
    (0..numbers.values.nrows()).map(row).collect()
}

fn rows_of_texts(input: &PatchInput, context: &Context) -> Result<Vec<TextRow>> {
    let source = Source {
        vectors: None,
        inputs: input.texts.clone(),
        encoding: input.encoding,
        lines: false,
        columns: Columns {
            text: input.text_column.clone(),
            id: input.id_column.clone(),
            label: input.label_column.clone(),
            unlabelled: input.unlabelled.clone(),
            ..Columns::default()
        },
    };
    let mut rows = Vec::new();
    source.each_row(&[], context, |row| {
        rows.push(row);
        Ok(())
    })?;
    Ok(rows)
}

fn read_labels(
    file: &TableInput,
    input: &PatchInput,
    numbers: &Numbers,
    context: &Context,
) -> Result<Vec<String>, InputError> {
    if let Some(path) = array_path(file, context) {
        let array = read_array(path, context)?;
        if array.ncols() > 1 {
            let message = format!("`{}` has {} columns", path.display(), array.ncols());
            return Err(InputError::new(
                message,
                "an array of labels has one number for each row",
            ));
        }
        return Ok(array.into_iter().map(as_cell).collect());
    }
    let name = input.label_column.as_deref().unwrap_or("label");
    let mut table = Table::open(file, input.encoding, &[name], context)?;
    let column = table.require(name, "name the column of labels with --label-column")?;
    let id = table.find(input.id_column.as_deref().unwrap_or("id"))?;
    let mut labels = Vec::new();
    while let Some(row) = table.next() {
        let row = row?;
        let expected = numbers.ids.as_ref().and_then(|ids| ids.get(labels.len()));
        if let Some((id, expected)) = id.zip(expected)
            && row.cells[id].trim() != expected
        {
            let [name, found, expected] =
                [&table.header()[id], &row.cells[id], expected].map(|text| excerpt(text, 40));
            let message = format!("column `{name}` has `{found}` where TABLE has `{expected}`");
            return Err(table.error_at(
                row.line,
                message,
                "put the labels in the order of TABLE's rows",
            ));
        }
        labels.push(row.cells[column].trim().to_owned());
    }
    Ok(labels)
}

fn fitting<T>(
    items: Vec<T>,
    rows: usize,
    file: &TableInput,
    input: &PatchInput,
) -> Result<Vec<T>, InputError> {
    if items.len() == rows {
        return Ok(items);
    }
    let (table, matched) = (&input.table, rows.min(items.len()));
    Err(InputError::new(
        format!(
            "`{file}` has {} rows and `{table}` has {rows}, so data row {} has no match",
            items.len(),
            matched + 1
        ),
        "they need the same rows in the same order; leave a label blank where it is unknown",
    ))
}

/// Each row's class, and the classes' names.
fn classes(
    rows: &[TextRow],
    input: &PatchInput,
    context: &Context,
) -> Result<(Vec<Option<usize>>, Vec<String>), InputError> {
    let mut names = Names::default();
    let mut reader = Labels::new(&input.unlabelled, None);
    let mut class = |cell: &str| Some(names.number(reader.read(cell).first()?));
    let labels: Vec<_> = rows.iter().map(|row| class(row.labels.first()?)).collect();
    reader.announce(context);
    let (classes, labelled) = (names.names.len(), labels.iter().flatten().count());
    if !(2..=MAX_CLUSTERS).contains(&classes) || classes == labelled {
        let column = input.label_column.as_deref().unwrap_or("label");
        return Err(InputError::new(
            format!("column `{column}` has {classes} different labels in {labelled} labelled rows"),
            format!(
                "labels name from 2 to {MAX_CLUSTERS} classes, which rows share; check --label-column"
            ),
        ));
    }
    Ok((labels, names.names))
}

/// The answers to search with, and those held out.
fn read_pairs(
    input: &PatchInput,
    rows: Vec<TextRow>,
    context: &Context,
) -> Result<[Vec<RowPair>; 2], InputError> {
    let (mut corpus, mut row_of_text) = (Corpus::default(), HashMap::new());
    for (place, row) in rows
        .into_iter()
        .enumerate()
        .filter(|_| !input.pairs.is_empty())
    {
        let (is_new, text) = (corpus.find(&row.text).is_none(), corpus.texts.len());
        corpus.add(row);
        if is_new && text < corpus.texts.len() {
            row_of_text.insert(text, place);
        }
    }
    let mut pairs = AnswerRows::default();
    for file in &input.pairs {
        if input.texts.is_empty() {
            pairs
                .read(file, input.encoding, &mut corpus, context)
                .map_err(|error| match error.message.strip_suffix("the texts") {
                    Some(start) => InputError::new(format!("{start}TABLE's rows"), IDS_HINT),
                    None => error,
                })?;
        } else {
            pairs.read_known(file, input.encoding, &corpus, context)?;
        }
    }
    pairs.idle_rows += pairs.rows.extract_if(.., |row| row.is_pick()).count();
    if pairs.idle_rows + pairs.unknown_rows > 0 {
        context.info(format!(
            "Left out {} pairs that are not of two different rows of the table.",
            pairs.idle_rows + pairs.unknown_rows
        ));
    }
    // Without --texts, the texts that PAIRS spells out are known by the ids that came with them.
    let spelt_out = row_of_text.len()..corpus.texts.len();
    for text in spelt_out.clone() {
        let id = &corpus.texts[text].id;
        let Some(Referent::Text(own)) = corpus.by_id(id) else {
            return Err(InputError::new(
                format!(
                    "the id `{}` of PAIRS does not name one of TABLE's rows",
                    excerpt(id, 60)
                ),
                IDS_HINT,
            ));
        };
        row_of_text.insert(text, row_of_text[&own]);
    }
    if !spelt_out.is_empty() && input.table.path().is_some_and(npy::is_named) {
        context.warn("taking the ids in PAIRS for row numbers from 0. If the texts have ids of their own, pass --texts.");
    }
    let mut split = [Vec::new(), Vec::new()];
    for pair in pairs.answers() {
        split[usize::from(pair.test)].push((
            row_of_text[&pair.a],
            row_of_text[&pair.b],
            pair.same() == Some(true),
        ));
    }
    Ok(split)
}
