//! The levels above the topics. A group holds topics and other groups, and takes its id from the same series.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::Model;
use crate::names;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub id: u32,
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    pub parent: Option<u32>,
    /// Whether cctop proposed it, and named it after its topics.
    pub proposed: bool,
}

/// A topic or a group, at its place in the tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Node {
    pub id: u32,
    pub name: String,
    pub description: String,
    pub parent: Option<u32>,
    /// The top level has 0.
    pub depth: usize,
    pub is_group: bool,
    /// A group's is the sum of its topics'.
    pub size: u64,
}

/// The parent and the last part of a name such as `Cards > Lost`. A comparison such as `Age > 50` is no path.
pub fn split_path(name: &str) -> Option<(&str, &str)> {
    let (parent, last) = name.rsplit_once('>')?;
    let (parent, last) = (parent.trim_end_matches(['>', '-', ' ']), last.trim());
    let is_name = |part: &str| part.contains(char::is_alphabetic);
    (is_name(parent) && is_name(last) && !parent.contains('<')).then_some((parent, last))
}

impl Model {
    pub fn group(&self, id: u32) -> Option<&Group> {
        self.groups.iter().find(|group| group.id == id)
    }

    pub fn group_named(&self, name: &str) -> Option<&Group> {
        self.groups
            .iter()
            .find(|group| names::same(&group.name, name))
    }

    /// The group that holds a topic or a group.
    pub fn parent_of(&self, id: u32) -> Option<&Group> {
        let of_group = || self.group(id)?.parent;
        self.group(self.topic(id).map_or_else(of_group, |topic| topic.parent)?)
    }

    /// The groups above a topic or a group, nearest first.
    pub fn ancestors(&self, id: u32) -> impl Iterator<Item = &Group> {
        std::iter::successors(self.parent_of(id), |group| self.parent_of(group.id))
            .take(self.groups.len())
    }

    /// The topics under a group, at any depth. A topic has itself.
    pub fn topics_under(&self, id: u32) -> Vec<u32> {
        let is_under =
            |&topic: &u32| topic == id || self.ancestors(topic).any(|group| group.id == id);
        self.topics
            .iter()
            .map(|topic| topic.id)
            .filter(is_under)
            .collect()
    }

    /// Whether any topic is in a group.
    pub fn has_groups(&self) -> bool {
        self.topics
            .iter()
            .any(|topic| self.parent_of(topic.id).is_some())
    }

    /// Every topic, and every group that holds one. A group comes before what it holds, and the largest first.
    pub fn tree(&self, size_of: impl Fn(&super::Topic) -> u64) -> Vec<Node> {
        let mut nodes: Vec<Node> = Vec::new();
        let node = |id, name: &str, description: &str, is_group, size| Node {
            id,
            name: name.into(),
            description: description.into(),
            parent: self.parent_of(id).map(|group| group.id),
            depth: self.ancestors(id).count(),
            is_group,
            size,
        };
        for topic in &self.topics {
            let size = size_of(topic);
            nodes.push(node(topic.id, &topic.name, &topic.description, false, size));
            for group in self.ancestors(topic.id) {
                match nodes.iter_mut().find(|node| node.id == group.id) {
                    Some(node) => node.size += size,
                    None => nodes.push(node(group.id, &group.name, &group.description, true, size)),
                }
            }
        }
        nodes.sort_by_key(|node| (Reverse(node.size), node.id));
        let (mut ordered, mut waiting) = (Vec::new(), Vec::new());
        waiting.extend(nodes.iter().rev().filter(|node| node.parent.is_none()));
        while let Some(next) = waiting.pop() {
            ordered.push(next.clone());
            waiting.extend(
                nodes
                    .iter()
                    .rev()
                    .filter(|node| node.parent == Some(next.id)),
            );
        }
        ordered
    }

    pub fn set_parent(&mut self, id: u32, parent: Option<u32>) {
        let topics = self
            .topics
            .iter_mut()
            .map(|topic| (topic.id, &mut topic.parent));
        let groups = self
            .groups
            .iter_mut()
            .map(|group| (group.id, &mut group.parent));
        if let Some((_, own)) = topics.chain(groups).find(|(other, _)| *other == id) {
            *own = parent;
        }
    }

    /// The id of the group with this name. If there is none, it is made, with the groups that its path names.
    pub fn ensure_group(&mut self, name: &str) -> u32 {
        if let Some(group) = self.group_named(name) {
            return group.id;
        }
        let parent = split_path(name).map(|(parent, _)| self.ensure_group(parent));
        let id = self.unused_id();
        self.groups.push(Group {
            id,
            name: name.into(),
            parent,
            ..Group::default()
        });
        id
    }
}

#[test]
fn a_path_is_told_from_a_name_with_a_sign_in_it() {
    assert_eq!(split_path("Cards > Lost"), Some(("Cards", "Lost")));
    assert_eq!(split_path("A>B >> C"), Some(("A>B", "C")));
    assert_eq!(split_path("Cards -> Lost"), Some(("Cards", "Lost")));
    for name in ["Age > 50", ">50K", "Cards", "<b>Bold</b> text", "Cards >"] {
        assert_eq!(split_path(name), None, "{name}");
    }
}
