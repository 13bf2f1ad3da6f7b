//! The columns and the cells of a table of predictions.

use std::collections::BTreeMap;

use anyhow::Result;
use cctop_common::model::{Prediction, TopicNames};
use cctop_common::{InputError, names};
use cctop_tables::table::{Cell, Column, same_name};

use super::output_spec::PredictionColumns;
use super::predictions::Predictions;
use super::rows::RowMeta;

pub struct PredictionLayout {
    pub names: TopicNames,
    pub extra: PredictionColumns,
}

impl PredictionLayout {
    pub fn new(names: BTreeMap<u32, String>, extra: PredictionColumns) -> Self {
        Self {
            names: TopicNames {
                names,
                parents: extra.parents.iter().copied().collect(),
            },
            extra,
        }
    }

    pub fn columns(&self) -> Result<Vec<Column>, InputError> {
        let mut columns = vec![
            Column::Text("id".into()),
            Column::Integer("topic_id".into()),
            Column::Text("topic_name".into()),
            Column::Number("confidence".into()),
            Column::Flag("unknown".into()),
            Column::Integer("second_topic_id".into()),
        ];
        columns.extend(self.extra.keep.iter().cloned().map(Column::Text));
        if self.names.has_groups() {
            columns.extend([
                Column::Integer("parent_id".into()),
                Column::Text("parent_name".into()),
            ]);
        }
        for rank in 1..=self.extra.top {
            let name = |part: &str| format!("top_{rank}_{part}");
            columns.extend([
                Column::Integer(name("id")),
                Column::Text(name("name")),
                Column::Number(name("score")),
            ]);
        }
        columns.extend(self.extra.multi.then(|| Column::Text("topics".into())));
        let uses = |name: &str| {
            columns
                .iter()
                .filter(|column| same_name(column.name(), name))
                .count()
        };
        match self.extra.keep.iter().rfind(|name| uses(name) > 1) {
            Some(name) => Err(InputError::new(
                format!("the predictions already have a column `{name}`"),
                "take it out of --keep",
            )),
            None => Ok(columns),
        }
    }

    /// Takes the next prediction if the row has a text, and gives `write` the row's cells.
    pub fn with_cells<T>(
        &self,
        row: &RowMeta,
        predictions: &mut Predictions,
        write: impl FnOnce(&[Cell]) -> T,
    ) -> Result<T> {
        let found = row.has_text.then(|| predictions.take()).transpose()?;
        let found = found.as_ref();
        let id = |id: Option<u32>| id.map_or(Cell::Blank, |id| Cell::Integer(id.into()));
        let name = |id: Option<u32>| id.map_or(Cell::Blank, |id| Cell::Text(self.names.name(id)));
        let score = |score: Option<f32>| {
            score.map_or(Cell::Blank, |score| {
                Cell::Number(Prediction::rounded(score))
            })
        };
        let topic = found.map(|found| found.topic);
        let mut cells = vec![
            Cell::Text(&row.id),
            id(topic),
            name(topic),
            score(found.map(|found| found.confidence)),
            Cell::Flag(found.is_none_or(|found| found.unknown)),
            id(found.and_then(|found| found.second_topic)),
        ];
        cells.extend(row.kept.iter().map(|cell| Cell::Text(cell)));
        if self.names.has_groups() {
            let parent = topic.and_then(|topic| self.names.parent(topic));
            cells.extend([id(parent), name(parent)]);
        }
        for rank in 0..self.extra.top {
            let (topic, chance) = found
                .and_then(|found| found.ranked.get(rank))
                .copied()
                .unzip();
            cells.extend([id(topic), name(topic), score(chance)]);
        }
        let all = found
            .filter(|_| self.extra.multi)
            .map(|found| names::join(found.topics().map(|id| self.names.name(id))));
        cells.extend(
            self.extra
                .multi
                .then(|| all.as_deref().map_or(Cell::Blank, Cell::Text)),
        );
        Ok(write(&cells))
    }
}
