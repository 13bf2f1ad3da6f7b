//! Texts that were given several topics.

use cctop_common::job::supervision::Supervision;
use cctop_common::model::{Model, Topic, TopicResolver};

use crate::evolve::training_run::TrainedHead;

/// Adds a topic for each name that only ever came after another, and so has no row in the head. Returns their ids.
pub(crate) fn add_further_topics(
    model: &mut Model,
    edited: &Model,
    supervision: &Supervision,
) -> Vec<u32> {
    let (known, mut new) = (
        TopicResolver::new(edited),
        cctop_common::names::Names::default(),
    );
    for name in supervision.label_sets.iter().flat_map(|(_, names)| names) {
        if matches!(known.of_label(name), Ok(None)) {
            new.number(name);
        }
    }
    let ids = Vec::from_iter((edited.unused_id()..).take(new.names.len()));
    let topic = |(&id, name): (&u32, String)| Topic {
        id,
        labels: vec![name.clone()],
        name,
        ..Topic::default()
    };
    model.topics.extend(ids.iter().zip(new.names).map(topic));
    ids
}

/// Fits the `head`'s scores for several topics, or removes them if no text has several.
pub(crate) fn fit_scores(
    model: &mut Model,
    head: &mut impl TrainedHead,
    supervision: &Supervision,
) {
    let (resolver, mut ids) = (TopicResolver::new(model), Vec::new());
    let mut column = |name: &String| {
        let id = resolver.of_label(name).ok()??;
        Some(
            ids.iter()
                .position(|&other| other == id)
                .unwrap_or_else(|| {
                    ids.push(id);
                    ids.len() - 1
                }),
        )
    };
    let sets = supervision
        .label_sets
        .iter()
        .map(|(row, names)| (*row, Vec::from_iter(names.iter().filter_map(&mut column))));
    let sets = Vec::from_iter(sets);
    head.fit_scores(&sets, ids.len());
    model.head.topic_of_score = ids.into_iter().map(Some).collect();
}
