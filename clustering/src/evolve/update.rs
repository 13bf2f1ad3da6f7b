//! The parent model of an update, and its view of the update's texts.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use cctop_common::job::supervision::Supervision;
use cctop_common::job::update::{ParentPrediction, UpdateContext};
use cctop_common::model::{Edit, Model, TopicResolver};

/// What an update starts from. Both of its stages, planning and making the next model, read this.
pub struct Update<'a> {
    /// The parent's topics as they were learnt.
    pub(crate) parent: Model,
    /// The edits that lie over those topics.
    pub(crate) edits: Vec<Edit>,
    pub(crate) predictions: &'a [ParentPrediction],
    pub(crate) supervision: &'a Supervision,
    pub(crate) context: &'a UpdateContext,
}

impl<'a> Update<'a> {
    /// Takes the `parent`'s prediction for each text. Fails unless `supervision` is an update's, about those texts.
    pub fn new(
        parent: Model,
        predictions: &'a [ParentPrediction],
        supervision: &'a Supervision,
    ) -> Result<Self> {
        let fits = |context: &&UpdateContext| {
            let lengths = [
                context.known.len(),
                context.present.len(),
                supervision.labels.len(),
            ];
            lengths == [predictions.len(); 3] && context.old_answers <= supervision.answers.len()
        };
        let context = supervision.update.as_ref().filter(fits);
        let (parent, edits) = parent.unedited();
        Ok(Self {
            parent,
            edits,
            predictions,
            supervision,
            context: context.context("the supervision is not that of an update")?,
        })
    }

    /// The id of the learnt topic that each label stands for, unless the label is a new name.
    pub(crate) fn topic_of_label(&self) -> impl Iterator<Item = Option<u32>> {
        let resolver = TopicResolver::new(&self.parent);
        (self
            .supervision
            .label_names
            .iter()
            .zip(&self.context.topic_of_label))
        .map(move |(label, &topic)| self.learnt_topic(topic.or_else(|| resolver.named(label))?))
    }

    /// The learnt topic that an id stands for. One that a repair made stands for the topic that it was taken from.
    fn learnt_topic(&self, id: u32) -> Option<u32> {
        let mut made = self
            .edits
            .iter()
            .filter_map(Edit::repair)
            .flat_map(|repair| &repair.topics);
        (self.parent.resolve(id))
            .or_else(|| self.learnt_topic(made.find(|topic| topic.id == id)?.split_from?))
    }

    pub(crate) fn has_repairs(&self) -> bool {
        self.edits.iter().any(|edit| edit.repair().is_some())
    }

    /// The texts that no answer and no label is about.
    pub(crate) fn unannotated(&self) -> impl Iterator<Item = usize> {
        let Supervision {
            answers, labels, ..
        } = self.supervision;
        let answered = BTreeSet::from_iter(answers.iter().flat_map(|&(a, b, _)| [a, b]));
        (0..labels.len()).filter(move |text| labels[*text].is_none() && !answered.contains(text))
    }
}
