//! How often a model gives a text the topic that a person picked.

use std::collections::{BTreeMap, HashMap};

use cctop_clustering::eval::audit::Estimate;
use cctop_clustering::eval::metrics::{ConfusionMatrix, MAX_CLASSES};
use cctop_common::model::{Model, TopicResolver};
use cctop_common::names::Names;
use cctop_tables::pairs::AnswerRow;

use super::audit_scope::by_pair;

/// A model's score against picks.
#[derive(Clone, Debug, PartialEq)]
pub struct PickAccuracy {
    /// The texts that were picked for. Each counts once, however many people answered it.
    pub texts: usize,
    pub accuracy: Estimate,
    /// How often the two topics are in one group, if the model has groups.
    pub parent_accuracy: Option<Estimate>,
    /// Whether the picks use other names than the model, so that each name was matched to the topic that suits it.
    pub is_matched: bool,
    /// A picked name, the topic that the model gave instead, and how often. The commonest comes first.
    pub confusions: Vec<(String, u32, usize)>,
}

impl PickAccuracy {
    /// `topics` has the model's topic for each text. Returns `None` without picks.
    pub(crate) fn measure(
        model: &Model,
        picks: &[AnswerRow],
        topics: &HashMap<usize, u32>,
    ) -> Option<Self> {
        let (mut names, mut votes, texts) = (Names::default(), Vec::new(), by_pair(picks));
        for ((text, _), picks) in &texts {
            for name in picks.iter().filter_map(|pick| pick.topic()) {
                votes.push((
                    names.number(name),
                    *topics.get(text)?,
                    1.0 / picks.len() as f64,
                ));
            }
        }
        let resolver = TopicResolver::new(model);
        let present = |name: &String| model.resolve(resolver.of_label(name).ok()??);
        let mut topic_of_name = Vec::from_iter(names.names.iter().map(present));
        let named = votes.iter().filter(|vote| topic_of_name[vote.0].is_some());
        let is_matched = 2 * named.count() < votes.len() && names.names.len() <= MAX_CLASSES;
        if is_matched {
            let place = |id| model.topics.iter().position(|topic| topic.id == id);
            let both = votes
                .iter()
                .filter_map(|&(name, id, _)| Some((name, place(id)?)));
            topic_of_name.fill(None);
            for (name, place) in ConfusionMatrix::new(&Vec::from_iter(both)).matching() {
                topic_of_name[name] = Some(model.topics[place].id);
            }
        }
        let (mut right, mut confused) = (0.0, BTreeMap::new());
        let (mut akin, parent) = (0.0, |id: u32| {
            model.parent_of(id).map_or(id, |group| group.id)
        });
        for (name, topic, weight) in votes {
            akin += weight * f64::from(topic_of_name[name].map(parent) == Some(parent(topic)));
            match topic_of_name[name] == Some(topic) {
                true => right += weight,
                false => *confused.entry((name, topic)).or_insert(0) += 1,
            }
        }
        let confused = confused
            .into_iter()
            .map(|((name, topic), count)| (names.names[name].clone(), topic, count));
        let mut confusions = Vec::from_iter(confused);
        confusions.sort_by_key(|&(_, _, count)| std::cmp::Reverse(count));
        Some(Self {
            accuracy: Estimate::of_share(right, texts.len() as f64)?,
            parent_accuracy: Estimate::of_share(akin, texts.len() as f64)
                .filter(|_| model.has_groups()),
            texts: texts.len(),
            is_matched,
            confusions,
        })
    }

    /// The result, as the page and `eval` say it.
    pub fn describe(&self) -> String {
        let Estimate { value, low, high } = self.accuracy;
        let [value, low, high] = [value, low, high].map(|share| (100.0 * share).round());
        let matched = match self.is_matched {
            true => {
                " The picks use other names than the model, so each name was matched to one topic."
            }
            false => "",
        };
        format!(
            "Accuracy is {value}%: that is how often the model gives a text the topic that was picked. \
             Its 95% interval is {low}% to {high}%.{matched}"
        )
    }
}
