//! Gives a model's topics their parents.

use cctop_common::model::{ClassList, Edit, Model, TopicResolver, split_path};
use ndarray::ArrayView2;

use crate::hierarchy::{propose_groups, topic_centres};
use crate::params::hierarchy::FIRST_MAP_GROUPS;

/// Takes the descriptions and the parents from a `list`.
pub(crate) fn follow_list(model: &mut Model, list: &ClassList) {
    (model.origin.classes, model.origin.closed) = (list.classes.len(), list.closed);
    for listed in &list.groups {
        let (parent, id) = (
            listed.parent.as_ref().map(|name| model.ensure_group(name)),
            model.ensure_group(&listed.name),
        );
        let group = model
            .groups
            .iter_mut()
            .find(|group| group.id == id)
            .expect("it is there now");
        (group.description, group.parent) = (listed.description.clone(), parent.or(group.parent));
    }
    let resolver = TopicResolver::new(model);
    let ids = Vec::from_iter(list.classes.iter().map(|class| resolver.named(&class.name)));
    for (class, id) in list.classes.iter().zip(ids) {
        let parent = class.parent.as_ref().map(|name| model.ensure_group(name));
        if let Some(topic) = model.topics.iter_mut().find(|topic| Some(topic.id) == id) {
            (topic.description, topic.parent) = (class.description.clone(), parent);
        }
    }
}

/// Gives each of the `new` topics the group that its label's path names, or else that of the topic that it left.
/// `edited` is the model with its edits, which may have made that group.
pub(crate) fn adopt(model: &mut Model, edited: &Model, new: &[u32]) {
    for &id in new {
        let Some(topic) = model
            .topic(id)
            .filter(|topic| topic.parent.is_none())
            .cloned()
        else {
            continue;
        };
        let parent = match topic.labels.first().and_then(|label| split_path(label)) {
            Some((path, _)) => Some(
                edited
                    .group_named(path)
                    .map_or_else(|| model.ensure_group(path), |group| group.id),
            ),
            None => (topic
                .split_from
                .and_then(|from| edited.parent_of(edited.resolve(from)?)))
            .map(|group| group.id),
        };
        model.set_parent(id, parent);
    }
}

/// Groups the topics of a first map, if they are too many to take in.
pub(crate) fn group_first_map(model: &mut Model, vectors: ArrayView2<f32>, topic_of_text: &[u32]) {
    if model.topics.len() <= FIRST_MAP_GROUPS {
        return;
    }
    let count = FIRST_MAP_GROUPS.min(model.topics.len().div_ceil(3));
    if let Edit::Group { groups, members } = propose_groups(
        model,
        topic_centres(model, vectors, topic_of_text).view(),
        count,
    ) {
        model.groups = groups;
        members
            .into_iter()
            .for_each(|(id, parent)| model.set_parent(id, parent));
    }
}
