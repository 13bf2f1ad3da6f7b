//! A head's word weights, as tensors of its file.

use anyhow::{Result, ensure};
use cctop_clustering::classify::word_head::WordHead;
use cctop_clustering::words::Vocabulary;
use tch::Tensor;

use crate::tensors::{NamedTensors, from_array, to_array, to_vec};

const IDS: &str = "ids";
const IDF: &str = "idf";
const WEIGHT: &str = "weight";
const COLUMNS: &str = "columns";

/// Whole numbers are stored as float32 too, which holds any token id exactly.
pub fn of(head: &WordHead, prefix: &str) -> [(String, Tensor); 4] {
    let ids = Vec::from_iter(head.vocabulary.ids.iter().map(|&id| id as f32));
    let columns = Vec::from_iter(head.column_of_row.iter().map(|&column| column as f32));
    [
        (IDS, Tensor::from_slice(&ids)),
        (IDF, Tensor::from_slice(&head.vocabulary.idf)),
        (WEIGHT, from_array(head.weights.view())),
        (COLUMNS, Tensor::from_slice(&columns)),
    ]
    .map(|(name, tensor)| (format!("{prefix}.{name}"), tensor))
}

/// The word weights of a head with so many `rows`, if it has any.
pub fn take(named: &mut NamedTensors, prefix: &str, rows: usize) -> Result<Option<WordHead>> {
    let name = |part: &str| format!("{prefix}.{part}");
    if !named.0.contains_key(&name(IDS)) {
        return Ok(None);
    }
    let ids = Vec::from_iter(
        to_vec(&named.take(&name(IDS), &[None])?)
            .into_iter()
            .map(|id| id as u32),
    );
    let idf = to_vec(&named.take(&name(IDF), &[Some(ids.len())])?);
    let weights = to_array(&named.take(&name(WEIGHT), &[Some(ids.len()), None])?);
    let columns = to_vec(&named.take(&name(COLUMNS), &[Some(rows)])?);
    let column_of_row = Vec::from_iter(columns.into_iter().map(|column| column as usize));
    ensure!(
        ids.is_sorted() && column_of_row.iter().all(|&column| column < weights.ncols()),
        "the head's words do not match its rows"
    );
    Ok(Some(WordHead {
        vocabulary: Vocabulary { ids, idf },
        weights,
        column_of_row,
    }))
}
