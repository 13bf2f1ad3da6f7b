//! What is written beside a prediction.

use std::collections::BTreeMap;

use super::Model;

/// The names of a model's topics and groups, and the topics' parents.
#[derive(Clone, Debug, Default)]
pub struct TopicNames {
    pub names: BTreeMap<u32, String>,
    pub parents: BTreeMap<u32, u32>,
}

impl TopicNames {
    pub fn of(model: &Model) -> Self {
        let topics = model
            .topics
            .iter()
            .map(|topic| (topic.id, topic.name.clone()));
        let groups = model
            .groups
            .iter()
            .map(|group| (group.id, group.name.clone()));
        Self {
            names: topics.chain(groups).collect(),
            parents: (model.topics.iter())
                .filter_map(|topic| Some((topic.id, model.parent_of(topic.id)?.id)))
                .collect(),
        }
    }

    pub fn name(&self, id: u32) -> &str {
        self.names.get(&id).map_or("", String::as_str)
    }

    pub fn parent(&self, topic: u32) -> Option<u32> {
        self.parents.get(&topic).copied()
    }

    pub fn has_groups(&self) -> bool {
        !self.parents.is_empty()
    }
}
