//! A head's scores for several topics, as tensors of its file.

use anyhow::Result;
use cctop_clustering::classify::multi_label::MultiLabelHead;
use tch::Tensor;

use super::word_tensors;
use crate::tensors::{NamedTensors, from_array, to_array, to_vec};

const WEIGHT: &str = "multi.weight";
const BIAS: &str = "multi.bias";
const WORDS: &str = "multi.words";

pub fn of(head: &MultiLabelHead) -> Vec<(String, Tensor)> {
    let own = [
        (WEIGHT.into(), from_array(head.weight.view())),
        (BIAS.into(), Tensor::from_slice(&head.bias.to_vec())),
    ];
    own.into_iter()
        .chain(
            head.words
                .iter()
                .flat_map(|words| word_tensors::of(words, WORDS)),
        )
        .collect()
}

pub fn take(named: &mut NamedTensors, width: Option<usize>) -> Result<Option<MultiLabelHead>> {
    if !named.0.contains_key(WEIGHT) {
        return Ok(None);
    }
    let weight = to_array(&named.take(WEIGHT, &[None, width])?);
    Ok(Some(MultiLabelHead {
        bias: to_vec(&named.take(BIAS, &[Some(weight.nrows())])?).into(),
        words: word_tensors::take(named, WORDS, weight.nrows())?,
        weight,
    }))
}
