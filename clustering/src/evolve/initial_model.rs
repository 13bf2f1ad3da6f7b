//! Makes a model that has no parent: its topics get their first ids, largest first.

use crate::evolve::label_sets::{add_further_topics, fit_scores};
use crate::evolve::levels::{adopt, follow_list, group_first_map};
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

    let topic_of_text = Vec::from_iter(row_of_text.iter().map(|&row| topic_of_row[row]));
    let (supervision, sample) = (run.supervision, run.supervision.repeats.len());
    let exemplars = Exemplars::choose(run.texts, topic_of_text.clone(), |text| text < sample);
    let weights = run.sample_weights();
    exemplars.describe(&mut topics, run.cleaned, run.vectors, &weights, run.namer)?;
    let mut model = Model {
        groups: Vec::new(),
        next_id: 0,
        format_version: FORMAT_VERSION,
        id: run.id,
        topics,
        head: run.calibrate(
            head,
            kind,
            topic_of_row,
            &best_rows,
            &Vec::from_iter(0..sample),
        ),
        origin: run.origin(),
        columns: run.columns,
        former_topics: Vec::new(),
        changes: None,
        edits: None,
        forgotten: Default::default(),
    };
    let learnt = model.clone();
    add_further_topics(&mut model, &learnt, supervision);
    fit_scores(&mut model, head, supervision);
    supervision
        .class_list
        .iter()
        .for_each(|list| follow_list(&mut model, list));
    let ids = Vec::from_iter(model.topics.iter().map(|topic| topic.id));
    adopt(&mut model, &learnt, &ids);
    if model.origin.learning.recipe == Recipe::Default
        && supervision.answers.is_empty()
        && supervision.label_names.is_empty()
    {
        group_first_map(&mut model, head.unmapped().view(), &topic_of_text);
    }
    Ok((model, exemplars))
}
