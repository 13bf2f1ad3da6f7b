//! Plans an update: aligns the topics, gives ids to the new ones, and decides what to train on.
//!
//! Topic alignment numbers the topics densely, and a model knows them by ids that are never reused.
//! This module translates between the two.

use crate::constraints::chance::drop_chance_answers;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::features::Features;
use anyhow::{Context, Result, ensure};
use cctop_common::job::update::TopicAlignment;
use cctop_common::model::TopicResolver;
use cctop_common::model::{Edit, Model};

use crate::constraints::answers::{Answer, Constraints, Pick, answers_of};
use crate::evolve::alignment::{Alignment, PreviousTopics, align_topics};
use crate::evolve::update::Update;
use crate::infer::topics::Clustering;
use crate::params::update::{HOLD_OUT_ONE_IN, MAX_HELD_OUT};

/// What an update is to do.
#[derive(Clone, Debug, PartialEq)]
pub struct UpdatePlan {
    /// How the next topics follow from the parent's, by id.
    pub alignment: TopicAlignment,
    /// The topics to train a new head on. A small update has none, and keeps the parent's head.
    pub clustering: Option<Clustering>,
    /// The estimated share of wrong answers.
    pub noise_rate: f32,
}

/// Plans the `update` of the texts with these `features`.
pub fn plan_update(update: &Update, features: Features, seed: u64) -> Result<UpdatePlan> {
    let (supervision, context) = (update.supervision, update.context);
    let ids = ids_by_precedence(update);
    let old = ids.len();
    let number = |id: u32| ids.iter().position(|&other| other == id);
    let topic_of_row: Option<Vec<usize>> =
        (update.predictions.iter().map(|one| number(one.learnt))).collect();
    let topic_of_row = topic_of_row.context("a prediction is no topic of the model's")?;
    let number_of_label: Vec<usize> = (update.topic_of_label().enumerate())
        .map(|(label, topic)| topic.and_then(number).unwrap_or(old + label))
        .collect();
    let labels: Vec<_> = (supervision.labels.iter())
        .map(|label| label.map(|label| number_of_label[label]))
        .collect();
    let edited = update.parent.clone().edited(update.edits.clone());
    let (mut answers, old_answers) = unexplained_answers(update, &edited);
    let mut picks = Vec::from_iter(supervision.picks.iter().map(|pick| Pick {
        class: number_of_label[pick.class],
        ..*pick
    }));
    let mut new_answers = answers.split_off(old_answers);
    let at_chance = drop_chance_answers(features.vectors, &mut new_answers, &mut picks);
    answers.extend(new_answers);
    let constraints = Constraints {
        answers: &answers,
        labels: &labels,
        picks: &picks,
    };
    let unsupervised_labels = context.unsupervised_labels.as_ref().map(|labelled| {
        let mut topics = vec![None; labels.len()];
        let resolver = TopicResolver::new(&update.parent);
        for (row, label) in labelled {
            if let Some(topic) = topics.get_mut(*row) {
                *topic = resolver.named(label).and_then(number);
            }
        }
        topics
    });
    let numbers_where =
        |holds: &dyn Fn(u32) -> bool| Vec::from_iter((0..old).filter(|&topic| holds(ids[topic])));
    let previous = PreviousTopics {
        edited: &numbers_where(&|id| is_edited(id, &update.edits)),
        retired: &numbers_where(&|id| edited.resolve(id).is_none()),
        topics: old,
        topic_of_row: &topic_of_row,
        known: &context.known,
        old_answers,
        is_closed: update.parent.origin.closed,
        new_picks: context.new_picks,
        unsupervised_labels: unsupervised_labels.as_deref(),
    };
    let mut next = align_topics(features, &constraints, &previous, seed);
    next.estimates.disregard(&at_chance);

    let changes_topics =
        !next.split_from.is_empty() || (0..old).any(|topic| next.successor[topic] != topic);
    if context.is_small && !changes_topics && !next.settles_novelty {
        Ok(keep_head(update, next, &ids, &topic_of_row))
    } else {
        retrain(update, next, ids, &number_of_label)
    }
}

/// The plan of a small update, in which only the texts of new answers move.
fn keep_head(update: &Update, next: Alignment, ids: &[u32], topic_before: &[usize]) -> UpdatePlan {
    let new_answers = &update.supervision.answers[update.context.old_answers..];
    let moved = (new_answers.iter().flat_map(|&(a, b, _)| [a, b]))
        .filter(|&row| next.weight[row] > 0.0 && next.of_text[row] != topic_before[row]);
    UpdatePlan {
        alignment: TopicAlignment {
            moved: Some(moved.map(|row| (row, ids[next.of_text[row]])).collect()),
            set_aside: next.set_aside,
            ..TopicAlignment::default()
        },
        clustering: None,
        noise_rate: next.estimates.noise_rate,
    }
}

/// The plan that trains a new head, with a row for each topic that has texts to train on.
fn retrain(
    update: &Update,
    mut next: Alignment,
    mut ids: Vec<u32>,
    number_of_label: &[usize],
) -> Result<UpdatePlan> {
    let held_out = hold_out(update, &next.of_text);
    held_out.iter().for_each(|&row| next.weight[row] = 0.0);
    let trained = (next.of_text.iter().zip(&next.weight)).filter(|(_, weight)| **weight > 0.0);
    let trained = Vec::from_iter(BTreeSet::from_iter(trained.map(|(&topic, _)| topic)));
    ensure!(
        !trained.is_empty(),
        "no text is left to teach the topics on"
    );

    let old = ids.len();
    ids.extend((update.parent.unused_id()..).take(next.split_from.len()));
    let alignment = TopicAlignment {
        ids: trained.iter().map(|&topic| ids[topic]).collect(),
        merged: (ids.iter().zip(&next.successor))
            .map(|(&id, &successor)| (id, ids[successor]))
            .filter(|(id, successor)| id != successor)
            .collect(),
        new: ((old..).zip(&next.split_from))
            .filter(|(topic, _)| trained.contains(topic))
            .map(|(topic, from)| (ids[topic], from.map(|from| ids[from])))
            .collect(),
        topic_of_label: (number_of_label.iter())
            .map(|label| next.topic_of_label.get(label).map(|&topic| ids[topic]))
            .collect(),
        set_aside: next.set_aside,
        held_out,
        moved: None,
    };
    let clustering = Clustering {
        count: trained.len(),
        // A text whose topic is not trained has no weight, so any number will do for it.
        of_text: (next.of_text.iter())
            .map(|topic| trained.binary_search(topic).unwrap_or(0))
            .collect(),
        weight: next.weight,
        label_of_topic: vec![None; trained.len()],
        runners_up: Vec::new(),
        synonyms: Vec::new(),
        estimates: next.estimates.clone(),
    };
    Ok(UpdatePlan {
        alignment,
        clustering: Some(clustering),
        noise_rate: next.estimates.noise_rate,
    })
}

/// The rows to measure churn on. Rows come in the order of their hashes, so this is a random sample.
fn hold_out(update: &Update, topic_of_row: &[usize]) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    let is_due = |row: &usize| {
        let count = counts.entry(topic_of_row[*row]).or_insert(0usize);
        *count += 1;
        count.is_multiple_of(HOLD_OUT_ONE_IN)
    };
    update
        .unannotated()
        .filter(is_due)
        .take(MAX_HELD_OUT)
        .collect()
}

/// A grouping or a language model's name does not count, since no person vouched for the topic by it.
fn is_edited(id: u32, edits: &[Edit]) -> bool {
    let by_hand =
        |edit: &&Edit| !matches!(edit, Edit::Group { .. } | Edit::Name { by: Some(_), .. });
    edits
        .iter()
        .filter(by_hand)
        .any(|edit| edit.subjects().contains(&id))
}

/// The answers, and how many of them are old, without those that only confirm a repair. The learnt topics would
/// otherwise split or merge to do its work a second time.
fn unexplained_answers(update: &Update, edited: &Model) -> (Vec<Answer>, usize) {
    let is_repaired = |row: usize| {
        let prediction = update.predictions[row];
        edited
            .resolve(prediction.learnt)
            .is_some_and(|topic| topic != prediction.shown)
    };
    let is_kept = |answer: &Answer| {
        let (a, b) = (update.predictions[answer.a], update.predictions[answer.b]);
        let only_confirms =
            (a.shown == b.shown) == answer.same && (a.learnt == b.learnt) != answer.same;
        !(only_confirms && update.has_repairs() && (is_repaired(answer.a) || is_repaired(answer.b)))
    };
    let mut answers = answers_of(update.supervision);
    let old = answers[..update.context.old_answers]
        .iter()
        .filter(|answer| is_kept(answer))
        .count();
    answers.retain(is_kept);
    (answers, old)
}

/// The parent's ids, in the order in which they should survive a merger: the topics that a person
/// edited, then those that have a label, then the largest.
fn ids_by_precedence(update: &Update) -> Vec<u32> {
    let mut topics: Vec<_> = update.parent.topics.iter().collect();
    topics.sort_by_key(|topic| {
        let is_edited = is_edited(topic.id, &update.edits);
        Reverse((is_edited, !topic.labels.is_empty(), topic.size))
    });
    topics.iter().map(|topic| topic.id).collect()
}
