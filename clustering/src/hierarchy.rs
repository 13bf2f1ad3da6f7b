//! Proposes groups of topics, by Ward's linkage over the directions of the topics' centres.

use std::cmp::Reverse;

use cctop_common::model::{Edit, Group, Model, Topic, split_path};
use cctop_common::names;
use ndarray::{Array2, ArrayView2};

use crate::linalg::{dot_rows, group_centres};
use crate::params::hierarchy::TOPICS_IN_A_NAME;

/// Each topic's unit centre, in the order of the model's topics. A topic without texts has zeros.
pub fn topic_centres(
    model: &Model,
    vectors: ArrayView2<f32>,
    topic_of_text: &[u32],
) -> Array2<f32> {
    let place_of: std::collections::HashMap<u32, usize> =
        model.topics.iter().map(|topic| topic.id).zip(0..).collect();
    let places = Vec::from_iter(topic_of_text.iter().map(|id| place_of[id]));
    group_centres(vectors, &places, model.topics.len())
}

/// The edit that puts the topics with texts into `count` groups. An old group with the same topics keeps its id and name.
pub fn propose_groups(model: &Model, centres: ArrayView2<f32>, count: usize) -> Edit {
    let placed = Vec::from_iter(
        (0..centres.nrows()).filter(|&topic| centres.row(topic).iter().any(|&value| value != 0.0)),
    );
    let clusters = ward(centres.select(ndarray::Axis(0), &placed).view(), count).into_iter();
    let mut clusters = Vec::from_iter(
        clusters
            .map(|cluster| Vec::from_iter(cluster.iter().map(|&one| &model.topics[placed[one]]))),
    );
    clusters.sort_by_key(|topics| Reverse(topics.iter().map(|topic| topic.size).sum::<u64>()));
    let (mut groups, mut members) = (Vec::<Group>::new(), Vec::new());
    for mut topics in clusters {
        topics.sort_by_key(|topic| Reverse(topic.size));
        let holds_just_these = |group: &&Group| {
            let own = model.topics_under(group.id);
            own.len() == topics.len() && topics.iter().all(|topic| own.contains(&topic.id))
        };
        let id = match model.parent_of(topics[0].id).filter(holds_just_these) {
            Some(old) => old.id,
            None => {
                let (id, mut name) = (model.unused_id() + groups.len() as u32, name(&topics));
                if model
                    .groups
                    .iter()
                    .chain(&groups)
                    .any(|other| names::same(&other.name, &name))
                {
                    name = format!("{name} ({id})");
                }
                groups.push(Group {
                    id,
                    name,
                    proposed: true,
                    ..Group::default()
                });
                id
            }
        };
        members.extend(topics.iter().map(|topic| (topic.id, Some(id))));
    }
    Edit::Group { groups, members }
}

/// The starts of the largest topics' names.
fn name(topics: &[&Topic]) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for topic in topics {
        let own = split_path(&topic.name).map_or(topic.name.as_str(), |(_, last)| last);
        let fresh = own.split(", ").filter(|part| !parts.contains(part));
        parts.extend(Vec::from_iter(
            fresh.take(TOPICS_IN_A_NAME.div_ceil(topics.len())),
        ));
    }
    parts[..parts.len().min(TOPICS_IN_A_NAME)].join(", ")
}

/// Merges the two clusters whose union adds the least variance, until `count` are left.
fn ward(points: ArrayView2<f32>, count: usize) -> Vec<Vec<usize>> {
    let dots = dot_rows(points, points);
    let mut costs = Array2::from_shape_fn(dots.dim(), |(a, b)| {
        dots[[a, a]] + dots[[b, b]] - 2.0 * dots[[a, b]]
    });
    let mut clusters = Vec::from_iter((0..points.nrows()).map(|point| vec![point]));
    let mut live = Vec::from_iter(0..points.nrows());
    while live.len() > count.max(1) {
        let pairs = (0..live.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        let (gone, kept) = pairs
            .map(|(a, b)| (live[a], live[b]))
            .min_by(|&a, &b| costs[a].total_cmp(&costs[b]))
            .expect("two are left");
        live.retain(|&other| other != gone);
        for &other in live.iter().filter(|&&other| other != kept) {
            // The update of Lance and Williams.
            let [a, b, c] = [kept, gone, other].map(|cluster| clusters[cluster].len() as f32);
            let cost = ((a + c) * costs[[kept, other]] + (b + c) * costs[[gone, other]]
                - c * costs[[kept, gone]])
                / (a + b + c);
            (costs[[kept, other]], costs[[other, kept]]) = (cost, cost);
        }
        let absorbed = std::mem::take(&mut clusters[gone]);
        clusters[kept].extend(absorbed);
    }
    clusters.retain(|cluster| !cluster.is_empty());
    clusters
}

#[test]
fn ward_prefers_even_clusters_to_the_nearest_centres() {
    // Joining 5 to the four points around 1 adds a variance of 12.8, and joining it to 9.5 adds 10.1.
    let points = ndarray::arr2(&[[0.9], [1.0], [1.0], [1.1], [5.0], [9.5]]);
    let mut clusters = ward(points.view(), 2);
    clusters
        .iter_mut()
        .for_each(|cluster| cluster.sort_unstable());
    assert_eq!(clusters, [vec![0, 1, 2, 3], vec![4, 5]]);
}
