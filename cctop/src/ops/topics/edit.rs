//! The edits that a person asks for, checked and turned into entries of the model's log.

use std::collections::{BTreeMap, HashMap};

use cctop_clustering::repair::{Reach, Target};
use cctop_common::InputError;
use cctop_common::error::excerpt;
use cctop_common::model::{Edit, Model, Naming, TopicResolver};
use cctop_common::names::{check_description, check_name, normalize_label};
use cctop_common::options::MAX_TOPICS;
use serde::Deserialize;

use super::repairs;
use super::save::Edited;
use crate::data::model_texts::ModelTexts;

const MAX_PARTS: usize = 50;
const MAX_MOVED: usize = 2_000;

/// A change to a model's topics. A topic or a group is given by its id or its name, and a text by its id.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum TopicEdit {
    /// Gives a topic or a group a name, which it keeps through updates.
    Rename { topic: String, name: String },
    /// Names and describes any number of topics and groups at once.
    Name { names: Vec<NameChange> },
    /// Makes several topics one. It keeps the id and name of `into`, or else of the first.
    Merge {
        topics: Vec<String>,
        into: Option<String>,
    },
    /// Stops predicting a topic.
    Retire { topic: String },
    /// Divides a topic into so many. The largest part keeps its id and name.
    Split { topic: String, into: usize },
    /// Makes a new topic of these texts, and of those like them in `topic`.
    SplitBy {
        topic: String,
        ids: Vec<String>,
        name: Option<String>,
    },
    /// Puts texts in a topic, which is made if it is `new`. Unless `only`, other texts of their subject follow.
    Move {
        ids: Vec<String>,
        to: String,
        #[serde(default)]
        new: bool,
        #[serde(default)]
        only: bool,
    },
    /// Puts topics and groups in the group of this name, which is made if there is none.
    Group { name: String, topics: Vec<String> },
    /// Takes topics and groups out of their groups.
    Ungroup { topics: Vec<String> },
    /// Puts all the topics in so many groups, by their nearness.
    AutoGroup { count: usize },
    /// Takes back the latest edit, even one from before an update.
    Undo,
}

/// A new name or description, or both.
#[derive(Clone, Debug, Deserialize)]
pub struct NameChange {
    pub topic: String,
    pub name: Option<String>,
    pub description: Option<String>,
}

impl TopicEdit {
    /// The ids of the texts that it is about, if it needs texts at all.
    pub(super) fn text_ids(&self) -> Option<&[String]> {
        match self {
            Self::SplitBy { ids, .. } | Self::Move { ids, .. } => Some(ids),
            Self::Split { .. } | Self::AutoGroup { .. } => Some(&[]),
            _ => None,
        }
    }

    /// Refuses what it can of an edit that needs texts, before they are read.
    pub(super) fn check(&self, model: &Model) -> Result<(), InputError> {
        let resolver = TopicResolver::new(model);
        let new_topics = match self {
            Self::Split { into, .. } if !(2..=MAX_PARTS).contains(into) => {
                return Err(InputError::new(
                    format!("a topic cannot be split into {into}"),
                    format!("choose 2 to {MAX_PARTS} parts"),
                ));
            }
            Self::SplitBy { ids, .. } | Self::Move { ids, .. }
                if !(1..=MAX_MOVED).contains(&ids.len()) =>
            {
                return Err(InputError::new(
                    format!("{} texts cannot be moved at once", ids.len()),
                    format!("name 1 to {MAX_MOVED}"),
                ));
            }
            Self::AutoGroup { count } if !(1..model.topics_with_texts()).contains(count) => {
                let message = format!(
                    "{} topics cannot make {count} groups",
                    model.topics_with_texts()
                );
                return Err(InputError::new(
                    message,
                    "ask for fewer groups than there are topics",
                ));
            }
            Self::Split { topic, into } => resolver.of_argument(topic).map(|_| into - 1)?,
            Self::SplitBy { topic, name, .. } => {
                name.as_ref()
                    .map(|name| free_name(model, name))
                    .transpose()?;
                resolver.of_argument(topic).map(|_| 1)?
            }
            Self::Move { to, new: true, .. } => free_name(model, to).map(|_| 1)?,
            Self::Move { to, .. } => {
                let with_hint = |error: InputError| InputError {
                    hint: format!("{}, or pass --new to make it", error.hint),
                    ..error
                };
                resolver.of_argument(to).map(|_| 0).map_err(with_hint)?
            }
            _ => 0,
        };
        match model.topics.len() + new_topics > MAX_TOPICS.max(model.topics.len()) {
            true => Err(InputError::new(
                format!("a model has {MAX_TOPICS} topics at most"),
                "merge some first",
            )),
            false => Ok(()),
        }
    }

    pub(super) fn apply(&self, model: Model, texts: Option<&ModelTexts>) -> Edited {
        self.check(&model)?;
        let texts = || {
            let texts = texts.ok_or_else(|| {
                InputError::new("the texts are still being read", "try again in a moment")
            })?;
            texts.check(&model).map(|()| texts)
        };
        let topic = |topic: &str| TopicResolver::new(&model).of_argument(topic);
        let (edit, message) = match self {
            Self::Rename { topic, name } => rename(&model, topic, name)?,
            Self::Name { names } => name(&model, names, None)?,
            Self::Merge { topics, into } => merge(&model, topics, into.as_ref())?,
            Self::Retire { topic: name } => retire(&model, topic(name)?)?,
            Self::Split { topic: name, into } => {
                repairs::split(&model, texts()?, topic(name)?, *into)?
            }
            Self::SplitBy {
                topic: from,
                ids,
                name,
            } => {
                let target = Target::New(
                    name.as_ref()
                        .map(|name| free_name(&model, name))
                        .transpose()?,
                );
                repairs::move_texts(&model, texts()?, ids, target, Reach::Topic(topic(from)?))?
            }
            Self::Move { ids, to, new, only } => {
                let target = if *new {
                    Target::New(Some(free_name(&model, to)?))
                } else {
                    Target::Old(topic(to)?)
                };
                repairs::move_texts(
                    &model,
                    texts()?,
                    ids,
                    target,
                    if *only { Reach::None } else { Reach::Sources },
                )?
            }
            Self::Group { name, topics } => group(&model, Some(name), topics)?,
            Self::Ungroup { topics } => group(&model, None, topics)?,
            Self::AutoGroup { count } => repairs::propose_groups(&model, texts()?, *count),
            Self::Undo => return undo(model),
        };
        Ok((model.edited(edit), message))
    }
}

/// The entry for the log, unless nothing would change, and a sentence about it.
type Planned = Result<(Option<Edit>, String), InputError>;

fn name_is_taken(kind: &str, id: u32, name: &str) -> InputError {
    let hint = "choose another name, or make them one with `cctop topics merge`";
    InputError::new(format!("{kind} {id} is named `{name}` already"), hint)
}

fn free_name(model: &Model, name: &str) -> Result<String, InputError> {
    let name = check_name(name)?;
    match model
        .topics
        .iter()
        .find(|other| cctop_common::names::same(&other.name, &name))
    {
        Some(other) => Err(name_is_taken("topic", other.id, &name)),
        None => Ok(name),
    }
}

fn rename(model: &Model, topic: &str, given: &str) -> Planned {
    let change = NameChange {
        topic: topic.into(),
        name: Some(given.into()),
        description: None,
    };
    let (id, given) = (
        TopicResolver::new(model).of_topic_or_group(topic)?,
        check_name(given)?,
    );
    let (edit, _) = name(model, &[change], None)?;
    Ok(match model.group(id) {
        Some(_) => (edit, format!("Group {id} is now `{given}`.")),
        None => (
            edit.map(|_| Edit::Rename {
                topic: id,
                name: given.clone(),
            }),
            format!("Topic {id} is now `{given}`."),
        ),
    })
}

/// Names are checked as they are afterwards, so two topics can swap theirs. `by` is a language model's name.
pub(super) fn name(model: &Model, changes: &[NameChange], by: Option<String>) -> Planned {
    let (resolver, mut names) = (TopicResolver::new(model), BTreeMap::new());
    let now = HashMap::<u32, (&String, &String)>::from_iter(
        (model
            .topics
            .iter()
            .map(|one| (one.id, (&one.name, &one.description))))
        .chain(
            model
                .groups
                .iter()
                .map(|one| (one.id, (&one.name, &one.description))),
        ),
    );
    for change in changes {
        let id = resolver.of_topic_or_group(&change.topic)?;
        let name = change.name.as_deref().map(check_name).transpose()?;
        let description = change
            .description
            .as_deref()
            .map(check_description)
            .transpose()?;
        let naming = Naming {
            id,
            name: name.filter(|name| name != now[&id].0),
            description: description.filter(|text| text != now[&id].1),
        };
        if names
            .insert(id, naming.clone())
            .is_some_and(|earlier| earlier != naming)
        {
            return Err(InputError::new(
                format!("`{}` is named twice", excerpt(&change.topic, 60)),
                "name each topic once",
            ));
        }
    }
    names.retain(|_, naming| naming.name.is_some() || naming.description.is_some());
    let mut holders = HashMap::new();
    let kept = now
        .iter()
        .map(|(&id, own)| (id, own.0))
        .filter(|(id, _)| names.get(id).is_none_or(|one| one.name.is_none()));
    holders.extend(kept.map(|(id, name)| ((model.group(id).is_some(), normalize_label(name)), id)));
    for (id, name) in names
        .values()
        .filter_map(|one| Some((one.id, one.name.as_ref()?)))
    {
        let is_group = model.group(id).is_some();
        if let Some(other) = holders.insert((is_group, normalize_label(name)), id) {
            return Err(name_is_taken(
                if is_group { "group" } else { "topic" },
                other,
                name,
            ));
        }
    }
    let message = match names.len() {
        0 => "No name and no description has changed.".into(),
        1 => "Changed one name or description.".into(),
        count => format!("Changed the names or descriptions of {count} topics and groups."),
    };
    Ok((
        (!names.is_empty()).then(|| Edit::Name {
            names: names.into_values().collect(),
            by,
        }),
        message,
    ))
}

fn merge(model: &Model, topics: &[String], into: Option<&String>) -> Planned {
    let named = Vec::from_iter(into.into_iter().chain(topics));
    if named.iter().all(|name| Some(name) == named.first()) {
        return Err(InputError::new(
            "a merger needs two topics",
            "name another one",
        ));
    }
    let resolver = TopicResolver::new(model);
    let mut topics = named
        .iter()
        .map(|name| resolver.of_argument(name))
        .collect::<Result<Vec<_>, _>>()?;
    let into = topics[0];
    topics.retain(|&topic| topic != into);
    let message = format!("They are now one topic, with the id {into}.");
    Ok((
        (!topics.is_empty()).then_some(Edit::Merge { topics, into }),
        message,
    ))
}

fn retire(model: &Model, topic: u32) -> Planned {
    if !model.can_retire(topic) {
        return Err(InputError::new(
            format!("topic {topic} is the last one"),
            "a model needs a topic to predict",
        ));
    }
    Ok((
        Some(Edit::Retire { topic }),
        format!("Topic {topic} is retired."),
    ))
}

fn group(model: &Model, name: Option<&String>, members: &[String]) -> Planned {
    let (resolver, mut next) = (TopicResolver::new(model), model.clone());
    let by_id = name
        .and_then(|name| model.group(name.trim().parse().ok()?))
        .map(|group| group.id);
    let parent = by_id.or(name
        .map(|name| check_name(name))
        .transpose()?
        .map(|name| next.ensure_group(&name)));
    let ids = members
        .iter()
        .map(|member| resolver.of_topic_or_group(member))
        .collect::<Result<Vec<_>, _>>()?;
    let above = parent
        .into_iter()
        .flat_map(|parent| next.ancestors(parent).map(|group| group.id).chain([parent]));
    if let Some(id) = above.into_iter().find(|id| ids.contains(id)) {
        let message = format!(
            "the group `{}` would be inside itself, which makes a cycle",
            excerpt(next.name_of(id), 60)
        );
        return Err(InputError::new(
            message,
            "take one of them out first, with `cctop topics ungroup`",
        ));
    }
    let message = match parent {
        Some(id) => format!("They are now in group {id}, `{}`.", next.name_of(id)),
        None => "They are now in no group.".into(),
    };
    let changed = ids
        .into_iter()
        .filter(|&id| model.parent_of(id).map(|group| group.id) != parent);
    let members = Vec::from_iter(changed.map(|id| (id, parent)));
    let groups = next.groups.split_off(if by_id.is_some() {
        next.groups.len()
    } else {
        model.groups.len()
    });
    Ok((
        (!members.is_empty()).then_some(Edit::Group { groups, members }),
        message,
    ))
}

fn undo(model: Model) -> Edited {
    let (learnt, mut edits) = model.unedited();
    let hint = "an update is undone by going back to the model that it started from";
    let undone = edits
        .pop()
        .ok_or_else(|| InputError::new("the model has no edit to undo", hint))?;
    Ok((learnt.edited(edits), format!("Undid {}.", undone.summary())))
}
