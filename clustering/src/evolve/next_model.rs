//! Makes the model that follows another: old topics keep their ids and names, and the edits are applied again.

use crate::evolve::label_sets::{add_further_topics, fit_scores};
use crate::evolve::levels::adopt;
use crate::evolve::replay::replay_edits;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use cctop_common::job::update::{ParentPrediction, TopicAlignment};
use cctop_common::model::{
    Changes, FORMAT_VERSION, Flow, FormerTopic, HeadKind, Merger, Model, Origin, Split, Topic,
};
use ndarray::s;

use crate::classify::exemplar_prototypes::add_exemplar_prototypes;
use crate::describe::exemplars::Exemplars;
use crate::eval::metrics::ConfusionMatrix;
use crate::evolve::training_run::{TrainedHead, TrainingRun};
use crate::evolve::update::Update;
use crate::params::update::MAX_FLOWS;

/// The model that results from an `update`. `new_head` is the kind of the `head` if the update
/// trained one, and `None` if it is the parent's. The head may gain exemplar prototypes.
pub fn next_model(
    run: TrainingRun,
    update: &Update,
    head: &mut impl TrainedHead,
    new_head: Option<HeadKind>,
) -> Result<(Model, Exemplars)> {
    let (parent, context) = (&update.parent, update.context);
    let kind = new_head.unwrap_or(parent.head.kind);
    let mut model = parent.clone();
    let alignment = follow_plan(&mut model, &run, update);

    // A text that nobody was asked about must not become known by passing through an update.
    let set_aside: BTreeSet<usize> = alignment.set_aside.iter().copied().collect();
    let is_eligible =
        |text: usize| context.known[text] || (new_head.is_some() && !set_aside.contains(&text));
    if new_head.is_some() {
        let best_rows = head.best_rows();
        if kind == HeadKind::Perceptron {
            match_outputs(&mut model, update, &best_rows);
        }
        let eligible = Vec::from_iter((0..best_rows.len()).filter(|&text| is_eligible(text)));
        model.head = run.calibrate(head, kind, model.head.topic_of_row, &best_rows, &eligible);
    }
    if kind == HeadKind::Prototypes {
        apply_corrections(head, &mut model, &run, update, &alignment);
    }

    let topic_of_text = head.predict(&model.head)?;
    let mut new = match new_head {
        Some(HeadKind::Perceptron) => claim_spare_outputs(&mut model, &topic_of_text),
        _ => alignment.new.iter().map(|&(id, _)| id).collect(),
    };
    let exemplars = Exemplars::choose(run.texts, topic_of_text, is_eligible);
    let weights = cumulative_weights(&run, update);
    exemplars.describe(
        &mut model.topics,
        run.cleaned,
        run.vectors,
        &weights,
        run.namer,
    )?;

    model.format_version = FORMAT_VERSION;
    model.id = run.id;
    model.origin = Origin {
        texts: weights.iter().sum::<f64>().round() as u64,
        classes: parent.origin.classes,
        closed: parent.origin.closed,
        ..run.origin()
    };
    if run.pseudo_labels.is_none() {
        model.origin.estimated_wrong_share = parent.origin.estimated_wrong_share;
        model.origin.annotators = parent.origin.annotators.clone();
    }
    model.columns = run.columns.clone();
    if new_head.is_none() {
        model.origin.training = parent.origin.training.clone();
    }
    model.forgotten = context.forgotten.clone();
    let edited = model.clone().edited(update.edits.clone());
    new.extend(add_further_topics(&mut model, &edited, update.supervision));
    adopt(&mut model, &edited, &new);
    let mut model = replay_edits(model, &run, update, head, &alignment);
    fit_scores(&mut model, head, update.supervision);

    let shown = head.predict(&model.head)?;
    let flows = flows(update.predictions, &shown);
    // Only the default recipe's self-training learns from unannotated texts.
    let held_out = match new_head {
        Some(HeadKind::Prototypes) => alignment.held_out,
        _ => update.unannotated().collect(),
    };
    let has_moved = |text: &&usize| update.predictions[**text].shown != shown[**text];
    model.changes = Some(Changes {
        parent: parent.id,
        new,
        merged: (alignment.merged.iter())
            .map(|&(topic, into)| Merger { topic, into })
            .collect(),
        split: (alignment.new.iter())
            .filter_map(|&(topic, from)| Some(Split { topic, from: from? }))
            .collect(),
        texts: update.predictions.len(),
        moved: flows.iter().map(|flow| flow.texts).sum(),
        held_out: held_out.len(),
        held_out_moved: held_out.iter().filter(has_moved).count(),
        flows: flows.into_iter().take(MAX_FLOWS).collect(),
        set_aside: set_aside.len(),
    });
    Ok((model, exemplars))
}

/// Gives the `model` the topics of the update's plan, and returns the plan's alignment.
/// Without a plan, or with one that keeps the head, the head's rows lead where the parent's did.
fn follow_plan(model: &mut Model, run: &TrainingRun, update: &Update) -> TopicAlignment {
    let unchanged = TopicAlignment {
        topic_of_label: update.topic_of_label().collect(),
        ..TopicAlignment::default()
    };
    let Some(pseudo_labels) = &run.pseudo_labels else {
        return unchanged;
    };
    let planned = pseudo_labels.outcome.clone().unwrap_or_default();
    if planned.moved.is_some() {
        return TopicAlignment {
            moved: planned.moved,
            set_aside: planned.set_aside,
            ..unchanged
        };
    }
    model.head.topic_of_row = planned.ids.clone();
    model.head.pinned_rows = 0;
    record_lineage(model, update, &planned);
    planned
}

/// Lists the new topics, turns the merged ones into former topics, and gives each label to its topic.
fn record_lineage(model: &mut Model, update: &Update, alignment: &TopicAlignment) {
    let mut labels = Vec::new();
    for &(id, into) in &alignment.merged {
        for merged in model.topics.extract_if(.., |topic| topic.id == id) {
            labels.extend(merged.labels.into_iter().map(|label| (label, into)));
            model.former_topics.push(FormerTopic {
                id,
                name: merged.name,
                merged_into: Some(into),
            });
        }
    }
    let new = alignment.new.iter().map(|&(id, split_from)| Topic {
        id,
        split_from,
        ..Topic::default()
    });
    model.topics.extend(new);
    let given = (update.supervision.label_names.iter()).zip(&update.context.topic_of_label);
    for ((label, given), found) in given.zip(&alignment.topic_of_label) {
        if let (None, Some(id)) = (given, found) {
            labels.push((label.clone(), *id));
        }
    }
    for (label, id) in labels {
        if let Some(topic) = model.topics.iter_mut().find(|topic| topic.id == id) {
            if topic.name.is_empty() {
                topic.name = label.clone();
            }
            if !topic.labels.contains(&label) {
                topic.labels.push(label);
            }
        }
    }
}

/// Adds the exemplar prototypes that the labelled texts and the moved ones need.
fn apply_corrections(
    head: &mut impl TrainedHead,
    model: &mut Model,
    run: &TrainingRun,
    update: &Update,
    alignment: &TopicAlignment,
) {
    let labels = &update.supervision.labels;
    let moved = (alignment.moved.iter().flatten()).filter(|(text, _)| labels[*text].is_none());
    let corrections: Vec<(usize, u32)> = (labels.iter().enumerate())
        .filter_map(|(text, &label)| Some((text, alignment.topic_of_label[label?]?)))
        .chain(moved.copied())
        .collect();
    let topic_of_row = &mut model.head.topic_of_row;
    let learnt = topic_of_row.len().saturating_sub(model.head.pinned_rows);
    // An exemplar prototype is made of one text, which may be among those that are now forgotten.
    let kept = match update.context.forgotten == update.parent.forgotten {
        true => topic_of_row.len(),
        false => learnt,
    };
    if corrections.is_empty() && kept == topic_of_row.len() {
        return;
    }
    topic_of_row.truncate(kept);
    let mut prototypes = head.prototypes().slice(s![..kept, ..]).to_owned();
    let leans = head.word_leans(&Vec::from_iter(corrections.iter().map(|&(text, _)| text)));
    let leans = leans.slice(s![.., ..kept]).to_owned();
    let overruled = add_exemplar_prototypes(
        &mut prototypes,
        topic_of_row,
        run.vectors,
        &corrections,
        leans,
    );
    model.head.pinned_rows = topic_of_row.len() - learnt;
    head.set_prototypes(prototypes.view(), &overruled);
}

/// Training may move a topic's known texts to another output of a perceptron. The id goes with
/// them, by the best one-to-one matching of old outputs to new ones.
fn match_outputs(model: &mut Model, update: &Update, best_rows: &[(usize, f32)]) {
    let old = model.head.topic_of_row.clone();
    let old_row = |id| old.iter().position(|&other| other == id);
    let known: Vec<_> = (0..best_rows.len())
        .filter(|&text| update.context.known[text])
        .filter_map(|text| Some((old_row(update.predictions[text].learnt)?, best_rows[text].0)))
        .collect();
    // Each output counts as half a text for itself, so that one with no texts keeps its id.
    let themselves = (0..old.len()).map(|row| (row, row)).collect();
    for (from, to) in ConfusionMatrix::new(&[known.clone(), known, themselves].concat()).matching()
    {
        model.head.topic_of_row[to] = old[from];
    }
}

/// A perceptron has a topic for every output from the start. Those that had no texts and now have
/// some are the new topics. Returns their ids, and clears their names so that they are named afresh.
fn claim_spare_outputs(model: &mut Model, topic_of_text: &[u32]) -> Vec<u32> {
    let used: BTreeSet<&u32> = topic_of_text.iter().collect();
    let is_new = |topic: &&mut Topic| topic.size == 0 && used.contains(&topic.id);
    let claim = |topic: &mut Topic| {
        topic.name.clear();
        topic.id
    };
    model.topics.iter_mut().filter(is_new).map(claim).collect()
}

/// How many texts each one stands for, of all that were ever seen. A topic's known texts share its
/// old size, and where they come again they count as the update's own, so nothing counts twice.
fn cumulative_weights(run: &TrainingRun, update: &Update) -> Vec<f64> {
    let (predictions, context) = (update.predictions, update.context);
    let known = || (0..predictions.len()).filter(|&text| context.known[text]);
    let mut counts = BTreeMap::new();
    known().for_each(|text| *counts.entry(predictions[text].learnt).or_insert(0.0) += 1.0);
    let mut weights = run.sample_weights();
    for text in known().filter(|&text| !context.present[text]) {
        let topic = predictions[text].learnt;
        let old_size = update.parent.topic(topic).map_or(0, |topic| topic.size);
        weights[text] += old_size as f64 / counts[&topic];
    }
    weights
}

/// How many texts went from each topic to each other one, largest first.
fn flows(before: &[ParentPrediction], after: &[u32]) -> Vec<Flow> {
    let mut counts = BTreeMap::new();
    for (prediction, &to) in before.iter().zip(after) {
        if prediction.shown != to {
            *counts.entry((prediction.shown, to)).or_insert(0) += 1;
        }
    }
    let flow = |((from, to), texts)| Flow { from, to, texts };
    let mut flows: Vec<Flow> = counts.into_iter().map(flow).collect();
    flows.sort_by_key(|flow| Reverse(flow.texts));
    flows
}
