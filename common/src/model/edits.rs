//! Edits by hand. They lie over the topics as they were learnt, so no update can undo one, and any
//! can be undone however many updates have passed.

use serde::{Deserialize, Serialize};

use super::{FORMAT_VERSION, FormerTopic, Group, Model, Repair, Rule, Topic};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Edit {
    Rename {
        topic: u32,
        name: String,
    },
    Merge {
        topics: Vec<u32>,
        into: u32,
    },
    Retire {
        topic: u32,
    },
    /// Names or describes several topics and groups. `by` is the language model that wrote the names.
    Name {
        names: Vec<Naming>,
        by: Option<String>,
    },
    /// Makes the `groups`, and gives each of the `members` a parent or none.
    Group {
        groups: Vec<Group>,
        members: Vec<(u32, Option<u32>)>,
    },
    Split(Repair),
    Move(Repair),
}

/// What is left out stays as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Naming {
    pub id: u32,
    pub name: Option<String>,
    pub description: Option<String>,
}

impl Edit {
    pub fn repair(&self) -> Option<&Repair> {
        match self {
            Self::Split(repair) | Self::Move(repair) => Some(repair),
            _ => None,
        }
    }

    pub fn repair_mut(&mut self) -> Option<&mut Repair> {
        match self {
            Self::Split(repair) | Self::Move(repair) => Some(repair),
            _ => None,
        }
    }

    /// The names that it gives, each with the id of its topic or group.
    pub fn given_names(&self) -> Vec<(&String, u32)> {
        match self {
            Self::Rename { topic, name } => vec![(name, *topic)],
            Self::Name { names, .. } => names
                .iter()
                .filter_map(|one| Some((one.name.as_ref()?, one.id)))
                .collect(),
            Self::Split(repair) | Self::Move(repair) => (repair.topics.iter())
                .flat_map(|topic| topic.labels.iter().map(|label| (label, topic.id)))
                .collect(),
            Self::Merge { .. } | Self::Retire { .. } | Self::Group { .. } => Vec::new(),
        }
    }

    /// The ids of the topics and groups that it is about.
    pub fn subjects(&self) -> Vec<u32> {
        match self {
            Self::Rename { topic, .. } | Self::Retire { topic } => vec![*topic],
            Self::Merge { topics, into } => [topics, &[*into][..]].concat(),
            Self::Name { names, .. } => names.iter().map(|one| one.id).collect(),
            Self::Group { members, .. } => members.iter().map(|&(id, _)| id).collect(),
            Self::Split(repair) | Self::Move(repair) => {
                repair.topics.iter().map(|topic| topic.id).collect()
            }
        }
    }

    /// A phrase for it, such as "the split of topic 3".
    pub fn summary(&self) -> String {
        match self {
            Self::Rename { topic, .. } => format!("the renaming of topic {topic}"),
            Self::Merge { into, .. } => format!("the merger into topic {into}"),
            Self::Retire { topic } => format!("the retirement of topic {topic}"),
            Self::Name { names, .. } => match &names[..] {
                [one] => format!("the naming of {}", one.id),
                _ => format!("the naming of {} topics", names.len()),
            },
            Self::Group { .. } => "the latest grouping".into(),
            Self::Split(repair) => {
                format!("the split of topic {}", repair.from.first().unwrap_or(&0))
            }
            Self::Move(repair) => {
                format!("the move to topic {}", repair.rule.to.first().unwrap_or(&0))
            }
        }
    }
}

/// The edits in order, and what they changed as it was before them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edits {
    pub log: Vec<Edit>,
    pub learnt_topics: Vec<Topic>,
    learnt_former_topics: Vec<FormerTopic>,
    learnt_topic_of_row: Vec<u32>,
    /// An export keeps the effect of earlier edits, and not their log.
    learnt_retired: Vec<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    learnt_rules: Vec<Rule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    learnt_groups: Vec<Group>,
}

impl Model {
    /// The topics as they were learnt, and the edits that lie over them.
    pub fn unedited(mut self) -> (Self, Vec<Edit>) {
        let Some(edits) = self.edits.take() else {
            return (self, Vec::new());
        };
        self.topics = edits.learnt_topics;
        self.former_topics = edits.learnt_former_topics;
        self.head.topic_of_row = edits.learnt_topic_of_row;
        self.head.retired = edits.learnt_retired;
        self.head.rules = edits.learnt_rules;
        self.groups = edits.learnt_groups;
        (self, edits.log)
    }

    /// An edit of a topic that is no longer there is logged, and changes nothing.
    pub fn edited(mut self, edits: impl IntoIterator<Item = Edit>) -> Self {
        for edit in edits {
            let log = self.edits.get_or_insert_with(|| Edits {
                log: Vec::new(),
                learnt_topics: self.topics.clone(),
                learnt_former_topics: self.former_topics.clone(),
                learnt_retired: self.head.retired.clone(),
                learnt_rules: self.head.rules.clone(),
                learnt_groups: self.groups.clone(),
                learnt_topic_of_row: self.head.topic_of_row.clone(),
            });
            log.log.push(edit.clone());
            if !matches!(
                edit,
                Edit::Rename { .. } | Edit::Merge { .. } | Edit::Retire { .. }
            ) {
                self.format_version = FORMAT_VERSION;
            }
            match edit {
                Edit::Rename { topic, name } => {
                    if let Some(topic) = self.topic_mut(topic) {
                        topic.name = name;
                    }
                }
                Edit::Merge { topics, into } => {
                    topics.into_iter().for_each(|topic| self.merge(topic, into))
                }
                Edit::Retire { topic } => {
                    if self.can_retire(topic) && self.remove(topic, None).is_some() {
                        self.head.retired.push(topic);
                    }
                }
                Edit::Name { names, .. } => names.into_iter().for_each(|naming| self.name(naming)),
                Edit::Group { groups, members } => {
                    self.groups.extend(groups);
                    members
                        .into_iter()
                        .for_each(|(id, parent)| self.set_parent(id, parent));
                    self.next_id = self.unused_id();
                }
                Edit::Split(repair) | Edit::Move(repair) => self.repair(repair),
            }
        }
        self
    }

    /// The edits, oldest first.
    pub fn log(&self) -> &[Edit] {
        self.edits.as_ref().map_or(&[], |edits| &edits.log)
    }

    /// Some other topic must be left to predict.
    pub fn can_retire(&self, topic: u32) -> bool {
        let rows = &self.head.topic_of_row;
        rows.iter()
            .any(|&other| other != topic && self.topic(other).is_some())
    }

    /// The present topic that an id stands for: none if it was retired, or was never a topic's.
    pub fn resolve(&self, mut id: u32) -> Option<u32> {
        for _ in 0..self.former_topics.len() {
            match self.former_topics.iter().find(|former| former.id == id) {
                Some(former) => id = former.merged_into?,
                None => break,
            }
        }
        self.topic(id).map(|topic| topic.id)
    }

    /// Every name that a topic has or had, with its id. Present names come first, then the latest.
    pub fn names(&self) -> impl Iterator<Item = (&str, u32)> {
        let given = self.log().iter().rev().flat_map(Edit::given_names);
        let given = given.filter(|&(_, id)| self.group(id).is_none());
        let made = self
            .log()
            .iter()
            .filter_map(Edit::repair)
            .flat_map(|repair| &repair.topics);
        let learnt = (self.edits.iter().flat_map(|edits| &edits.learnt_topics)).chain(made);
        let synonyms = (self.topics.iter().chain(learnt.clone()))
            .flat_map(|topic| topic.labels.iter().map(|label| (label, topic.id)));
        (self.topics.iter().map(|topic| (&topic.name, topic.id)))
            .chain(self.former_topics.iter().map(|gone| (&gone.name, gone.id)))
            .chain(given)
            .chain(learnt.map(|topic| (&topic.name, topic.id)))
            .chain(synonyms)
            .map(|(name, id)| (name.as_str(), id))
    }

    /// The latest name of a group, or of a present or former topic.
    pub fn name_of(&self, id: u32) -> &str {
        let found = self.names().find(|&(_, other)| other == id);
        found
            .map(|(name, _)| name)
            .or_else(|| Some(&self.group(id)?.name))
            .unwrap_or_default()
    }

    /// The present topics, the learnt ones under them, and those that the repairs record.
    pub fn all_topics_mut(&mut self) -> impl Iterator<Item = &mut Topic> {
        let earlier = self.edits.iter_mut().flat_map(|edits| {
            let repairs = edits.log.iter_mut().filter_map(Edit::repair_mut);
            repairs
                .flat_map(|repair| &mut repair.topics)
                .chain(&mut edits.learnt_topics)
        });
        self.topics.iter_mut().chain(earlier)
    }

    fn name(
        &mut self,
        Naming {
            id,
            name,
            description,
        }: Naming,
    ) {
        let topics = self
            .topics
            .iter_mut()
            .map(|one| (one.id, &mut one.name, &mut one.description));
        let groups = self
            .groups
            .iter_mut()
            .map(|one| (one.id, &mut one.name, &mut one.description));
        if let Some((_, own_name, own_description)) = topics.chain(groups).find(|one| one.0 == id) {
            name.inspect(|name| own_name.clone_from(name));
            description.inspect(|description| own_description.clone_from(description));
        }
    }

    fn repair(
        &mut self,
        Repair {
            from,
            mut rule,
            topics,
        }: Repair,
    ) {
        for topic in topics {
            let parent = topic
                .split_from
                .and_then(|id| self.parent_of(id))
                .map(|group| group.id);
            let is_former = self
                .former_topics
                .iter()
                .any(|former| former.id == topic.id);
            match self.topic_mut(topic.id) {
                Some(old) => {
                    (old.size, old.phrases, old.examples) =
                        (topic.size, topic.phrases, topic.examples)
                }
                None if is_former => {}
                None => self.topics.push(Topic { parent, ..topic }),
            }
        }
        let leaves = self.head.topic_of_leaf().into_iter().enumerate();
        rule.leaves = leaves
            .filter(|(_, topic)| from.contains(topic))
            .map(|(leaf, _)| leaf)
            .collect();
        rule.to
            .iter_mut()
            .for_each(|id| *id = self.resolve(*id).unwrap_or(*id));
        self.head.rules.push(rule);
        self.next_id = self.unused_id();
    }

    fn topic_mut(&mut self, id: u32) -> Option<&mut Topic> {
        self.topics.iter_mut().find(|topic| topic.id == id)
    }

    fn merge(&mut self, topic: u32, into: u32) {
        let both = self.resolve(topic).zip(self.resolve(into));
        let Some((topic, into)) = both.filter(|(topic, into)| topic != into) else {
            return;
        };
        let outputs = self.head.rules.iter_mut().flat_map(|rule| &mut rule.to);
        let rows = self.head.topic_of_row.iter_mut().chain(outputs);
        rows.filter(|id| **id == topic).for_each(|id| *id = into);
        if let Some((gone, kept)) = self.remove(topic, Some(into)).zip(self.topic_mut(into)) {
            kept.size += gone.size;
            interleave(&mut kept.phrases, gone.phrases);
            interleave(&mut kept.examples, gone.examples);
        }
    }

    fn remove(&mut self, id: u32, merged_into: Option<u32>) -> Option<Topic> {
        let place = self.topics.iter().position(|topic| topic.id == id)?;
        let topic = self.topics.remove(place);
        self.former_topics.push(FormerTopic {
            id,
            name: topic.name.clone(),
            merged_into,
        });
        Some(topic)
    }
}

/// Takes from both in turn, up to the length of the longer.
fn interleave(own: &mut Vec<String>, other: Vec<String>) {
    let length = own.len().max(other.len());
    for (place, item) in other.into_iter().enumerate() {
        if !own.contains(&item) {
            own.insert((2 * place + 1).min(own.len()), item);
        }
    }
    own.truncate(length);
}
