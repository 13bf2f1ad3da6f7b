//! The topics' texts by the values of a column, such as a product or a channel.

use std::cmp::Reverse;

use anyhow::Result;
use cctop_common::names::Names;
use ndarray::Array2;

use super::sample::TextRecord;
use crate::data::rows::SpooledRows;

/// More columns would not fit a page.
const MAX_VALUES: usize = 12;

pub struct Breakdown {
    pub column: String,
    /// The commonest first. They match as labels do, and a blank cell is a value too.
    pub values: Vec<String>,
    /// How many rarer values share a last column of the `counts`.
    pub others: usize,
    /// Topics × values.
    pub counts: Array2<u32>,
}

impl Breakdown {
    /// The column is the one that the `rows` keep.
    pub(super) fn count(
        column: String,
        rows: &SpooledRows,
        records: &[TextRecord],
        topics: usize,
    ) -> Result<Self> {
        let (mut names, mut value_of_text, mut sizes) = (Names::default(), Vec::new(), Vec::new());
        for row in rows.metadata()? {
            let row = row?;
            if row.has_text {
                let value = names.number(row.kept[0].trim());
                sizes.resize(names.names.len(), 0);
                sizes[value] += 1;
                value_of_text.push(value);
            }
        }
        let mut shown = Vec::from_iter(0..sizes.len());
        shown.sort_by_key(|&value| (Reverse(sizes[value]), &names.names[value]));
        shown.truncate(MAX_VALUES);
        let others = sizes.len() - shown.len();
        let mut counts = Array2::zeros((topics, shown.len() + others.min(1)));
        for (record, value) in records.iter().zip(value_of_text) {
            counts[[
                record.topic as usize,
                shown
                    .iter()
                    .position(|&other| other == value)
                    .unwrap_or(shown.len()),
            ]] += 1;
        }
        Ok(Self {
            column,
            values: shown
                .into_iter()
                .map(|value| names.names[value].clone())
                .collect(),
            others,
            counts,
        })
    }
}
