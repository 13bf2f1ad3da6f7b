//! Finds the topic that a name or an id stands for.

use std::collections::{BTreeSet, HashMap};

use super::Model;
use crate::InputError;
use crate::error::excerpt;
use crate::names::normalize_label;

/// Looks topics up by any name or id that they have or had. Names match as labels do, in any letter case.
pub struct TopicResolver<'a> {
    model: &'a Model,
    by_name: HashMap<String, u32>,
    ids: BTreeSet<u32>,
    /// If topics are named by numbers, a number that is no name yet is a new name.
    has_numbers_for_names: bool,
}

impl<'a> TopicResolver<'a> {
    pub fn new(model: &'a Model) -> Self {
        let mut by_name = HashMap::new();
        for (name, id) in model.names() {
            by_name.entry(normalize_label(name)).or_insert(id);
        }
        let numbers = model.topics.iter().filter_map(|topic| number(&topic.name));
        Self {
            has_numbers_for_names: 2 * numbers.count() > model.topics.len(),
            ids: model.names().map(|(_, id)| id).collect(),
            by_name,
            model,
        }
    }

    /// Returns the present or former topic that has or had this name.
    pub fn named(&self, name: &str) -> Option<u32> {
        self.by_name.get(&normalize_label(name)).copied()
    }

    /// Returns the present or former topic that a label in a file stands for, or `None` for a new name.
    /// A name wins over an id, since users' labels may be numbers.
    pub fn of_label(&self, label: &str) -> Result<Option<u32>, InputError> {
        match (self.named(label), number(label)) {
            (None, Some(id)) if !self.has_numbers_for_names => match self.ids.contains(&id) {
                true => Ok(Some(id)),
                false => Err(InputError::new(
                    format!("the label `{}` is no topic's id", excerpt(label, 40)),
                    "see the ids with `cctop topics list`, or give a new topic a name",
                )),
            },
            (named, _) => Ok(named),
        }
    }

    /// As [`of_argument`](Self::of_argument), where a group will do too. A topic's name wins over a group's.
    pub fn of_topic_or_group(&self, argument: &str) -> Result<u32, InputError> {
        let by_id = argument
            .trim()
            .parse()
            .ok()
            .and_then(|id| self.model.group(id));
        let by_name = || self.model.group_named(argument).map(|group| group.id);
        match by_id {
            Some(group) => Ok(group.id),
            None => self
                .of_argument(argument)
                .or_else(|error| by_name().ok_or(error)),
        }
    }

    /// Returns the present topic that an argument stands for. An id wins over a name, since it is the only way
    /// to tell namesakes apart.
    pub fn of_argument(&self, topic: &str) -> Result<u32, InputError> {
        let fault = |what: &str| {
            let message = format!("`{}` {what}", excerpt(topic, 60));
            InputError::new(message, "see the ids and names with `cctop topics list`")
        };
        let by_id = topic.trim().parse().ok().filter(|id| self.ids.contains(id));
        let name = normalize_label(topic.trim());
        let namesakes = self
            .model
            .topics
            .iter()
            .filter(|other| normalize_label(&other.name) == name);
        if by_id.is_none() && namesakes.count() > 1 {
            return Err(fault("is the name of several topics"));
        }
        let id = by_id.or_else(|| self.named(topic.trim()));
        let is_group = self
            .model
            .groups
            .iter()
            .any(|group| name == group.id.to_string() || name == normalize_label(&group.name));
        let id = id.ok_or_else(|| {
            fault(if is_group {
                "is a group, and no topic"
            } else {
                "is no topic's id or name"
            })
        })?;
        self.model
            .resolve(id)
            .ok_or_else(|| fault("is a retired topic"))
    }
}

fn number(label: &str) -> Option<u32> {
    normalize_label(label).parse().ok()
}
