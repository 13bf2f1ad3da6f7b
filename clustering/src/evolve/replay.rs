//! Applies a parent's edits to the next model.

use std::collections::BTreeMap;

use cctop_common::job::update::TopicAlignment;
use cctop_common::model::{Edit, Model};

use crate::evolve::training_run::{TrainedHead, TrainingRun};
use crate::evolve::update::Update;
use crate::repair::{Reach, Repairer, Target};

/// Repairs are fitted to the next head and encoder. Where one goes against a new label, the label wins by a further move.
pub(crate) fn replay_edits(
    mut model: Model,
    run: &TrainingRun,
    update: &Update,
    head: &impl TrainedHead,
    alignment: &TopicAlignment,
) -> Model {
    if !update.has_repairs() {
        return model.edited(update.edits.clone());
    }
    let (texts, context) = (head.scored(), update.context);
    for mut edit in update.edits.clone() {
        if let Some(repair) = edit.repair_mut() {
            *repair = Repairer::new(&model, &texts, run.cleaned).carried_over(
                repair.clone(),
                run.parent_vectors,
                &context.forgotten,
            );
        }
        model = model.edited([edit]);
    }
    let mut labelled: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
    for &row in &context.new_labels {
        let topic = update.supervision.labels[row]
            .and_then(|label| context.topic_of_label[label].or(alignment.topic_of_label[label]));
        if let Some(topic) = topic.and_then(|topic| model.resolve(topic)) {
            labelled.entry(topic).or_default().push(row);
        }
    }
    for (topic, mut rows) in labelled {
        let repairer = Repairer::new(&model, &texts, run.cleaned);
        rows.retain(|&row| repairer.topics[row] != topic);
        let edit: Option<Edit> = (!rows.is_empty())
            .then(|| repairer.move_texts(&rows, Target::Old(topic), Reach::Sources));
        model = model.edited(edit);
    }
    model
}
