//! Makes a model that has no parent: its topics get their first ids, largest first.

use std::cmp::Reverse;

use anyhow::Result;
use cctop_common::model::{FORMAT_VERSION, HeadKind, Model, Topic};
use cctop_common::options::Recipe;

use crate::describe::exemplars::Exemplars;
use crate::evolve::training_run::{TrainedHead, TrainingRun};

/// The model of a training `run`, with a topic for each row of its `head`.
pub fn initial_model(
    run: TrainingRun,
    head: &mut impl TrainedHead,
    kind: HeadKind,
) -> Result<(Model, Exemplars)> {
    let rows_are_labels = run.origin.learning.recipe == Recipe::Supervised;
    let label_of_row = match &run.pseudo_labels {
        Some(pseudo_labels) => pseudo_labels.label_of_topic.clone(),
        None => Vec::from_iter((0..head.rows()).map(|row| rows_are_labels.then_some(row))),
    };
    let best_rows = head.best_rows();
    let row_of_text = Vec::from_iter(best_rows.iter().map(|&(row, _)| row));
    let mut sizes = vec![0; label_of_row.len()];
    for (&row, &repeats) in row_of_text.iter().zip(&run.supervision.repeats) {
        sizes[row] += u64::from(repeats);
    }
    let mut largest_first: Vec<usize> = (0..sizes.len()).collect();
    largest_first.sort_by_key(|&row| Reverse(sizes[row]));
    let mut topic_of_row = vec![0; sizes.len()];
    let mut topics = Vec::new();
    for (id, row) in (0..).zip(largest_first) {
        topic_of_row[row] = id;
        let synonyms = (run.pseudo_labels.iter().flat_map(|labels| &labels.synonyms))
            .filter(|one| one.1 == row);
        let labels = label_of_row[row]
            .into_iter()
            .chain(synonyms.map(|one| one.0));
        let labels = Vec::from_iter(labels.map(|label| run.supervision.label_names[label].clone()));
        topics.push(Topic {
            id,
            name: labels.first().cloned().unwrap_or_default(),
            labels,
            ..Topic::default()
        });
    }

    let topic_of_text = row_of_text.iter().map(|&row| topic_of_row[row]).collect();
    let exemplars = Exemplars::choose(run.texts, topic_of_text, |_| true);
    let weights = run.sample_weights();
    exemplars.describe(&mut topics, run.cleaned, run.vectors, &weights, run.namer)?;
    let model = Model {
        format_version: FORMAT_VERSION,
        id: run.id,
        topics,
        head: run.calibrate(
            head,
            kind,
            topic_of_row,
            &best_rows,
            &Vec::from_iter(0..best_rows.len()),
        ),
        origin: run.origin(),
        columns: run.columns,
        former_topics: Vec::new(),
        changes: None,
        edits: None,
        forgotten: Default::default(),
    };
    Ok((model, exemplars))
}
