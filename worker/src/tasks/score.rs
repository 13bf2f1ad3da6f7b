//! Scores a model on held-out pairs or on texts whose classes are known.

use anyhow::Result;
use cctop_clustering::eval::metrics::{ConfusionMatrix, answer_agreement, pair_agreement};
use cctop_common::job::output::{ClassScoreOutput, Output, PairScoreOutput};
use cctop_common::job::phases::{MetricTable, Targets};
use cctop_common::job::task::{ScoreTask, TopicMapping};
use cctop_common::model::Model;

use super::context::TaskContext;
use crate::tensors::{indices, to_array};

/// The paper counts a topic as found if it holds this share of the texts.
const FOUND_SHARE: f64 = 0.01;

pub fn run(context: &TaskContext, task: &ScoreTask) -> Result<Output> {
    let (kind, model) = match task.topics {
        TopicMapping::OneForEachRow(kind) => (kind, None),
        TopicMapping::Model(topics) => {
            let head = context.get_json::<Model>(topics)?.head;
            (head.kind, Some(head))
        }
    };
    let head = context.head(task.head, kind, &task.encoder)?;
    let topic_of_row: Vec<usize> = match model {
        Some(model) => model.topic_of_row.iter().map(|&id| id as usize).collect(),
        None => (0..head.rows()).collect(),
    };
    let input = context.head_input(&task.encoder, &task.vectors, &task.words)?;
    let topics = || {
        Vec::from_iter(
            head.best_rows(&input)
                .into_iter()
                .map(|(row, _)| topic_of_row[row]),
        )
    };
    match context.get_json(task.key)? {
        Targets::Pairs(pairs) => {
            let logits = head.all_logits(&input, usize::MAX);
            let topics = indices(topic_of_row, logits.device()).one_hot(-1);
            let probabilities = logits
                .softmax(1, None)
                .f_mm(&topics.to_kind(logits.kind()))?;
            let agreement = pair_agreement(&to_array(&probabilities), &pairs);
            Ok(PairScoreOutput { agreement }.into())
        }
        Targets::Answers { pairs, classes } => {
            let agreement = answer_agreement(&topics(), &pairs, &classes);
            Ok(PairScoreOutput { agreement }.into())
        }
        Targets::Classes(rows) => {
            let scores = class_scores(&topics(), &rows);
            let scores = context.put_json(&scores)?;
            Ok(ClassScoreOutput { scores }.into())
        }
    }
}

/// As in the paper, classes and topics are matched afresh on each set.
fn class_scores(topic_of_text: &[usize], rows: &[(usize, usize, bool)]) -> MetricTable<f64> {
    let set = |wanted: Option<bool>| -> Vec<(usize, usize)> {
        (rows
            .iter()
            .filter(|row| wanted.is_none_or(|new| new == row.2)))
        .map(|&(text, class, _)| (class, topic_of_text[text]))
        .collect()
    };
    let sets = [("all", None), ("old", Some(false)), ("new", Some(true))]
        .map(|(name, wanted)| (name, set(wanted)));
    let scored = sets
        .into_iter()
        .filter(|(name, texts)| !texts.is_empty() && (*name == "all" || texts.len() < rows.len()));
    let score_set = |(name, texts): (&str, Vec<_>)| {
        let confusion = ConfusionMatrix::new(&texts);
        let metrics = [
            ("acc", confusion.accuracy()),
            ("nmi", confusion.nmi_arithmetic()),
            ("ari", confusion.adjusted_rand_index()),
            ("topics", confusion.topics_found(FOUND_SHARE) as f64),
        ];
        let metrics = metrics.map(|(metric, value)| (metric.into(), value));
        (name.into(), metrics.into())
    };
    scored.map(score_set).collect()
}
