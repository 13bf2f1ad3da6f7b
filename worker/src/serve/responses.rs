//! The JSON that callers get.

use bytes::Bytes;
use cctop_common::Digest;
use cctop_common::digest::json;
use cctop_common::model::{Model, Prediction, TopicNames};
use serde::Serialize;
use serde_json::json;

pub struct Responses {
    pub model: Digest,
    /// The body of `GET /topics`. It leaves out the examples, which are customers' texts.
    pub topics: Bytes,
    names: TopicNames,
}

#[derive(Serialize)]
pub struct Predictions<'a> {
    model: Digest,
    predictions: Vec<Row<'a>>,
}

/// As `cctop predict` writes it.
#[derive(Serialize)]
struct Row<'a> {
    id: String,
    topic_id: Option<u32>,
    topic_name: Option<&'a str>,
    confidence: Option<f64>,
    unknown: bool,
    second_topic_id: Option<u32>,
    #[serde(flatten)]
    parent: Option<Parent<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    top: Option<Vec<Ranked<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topics: Option<Vec<&'a str>>,
}

#[derive(Serialize)]
struct Parent<'a> {
    parent_id: Option<u32>,
    parent_name: Option<&'a str>,
}

#[derive(Serialize)]
struct Ranked<'a> {
    id: u32,
    name: &'a str,
    score: f64,
}

impl Responses {
    pub fn new(model: &Model) -> Self {
        let listed: Vec<_> = (model.topics.iter())
            .map(|topic| json!({"id": topic.id, "name": topic.name, "size": topic.size, "phrases": topic.phrases}))
            .collect();
        let former: Vec<_> = (model.former_topics.iter())
            .map(|former| json!({"id": former.id, "name": former.name, "resolves_to": model.resolve(former.id)}))
            .collect();
        let mut listing = json!({"model": model.id, "topics": listed, "former_topics": former});
        if model.has_groups() {
            listing["tree"] = json!(model.tree(|topic| topic.size));
        }
        Self {
            model: model.id,
            topics: json(&listing).into(),
            names: TopicNames::of(model),
        }
    }

    /// An empty text has no prediction.
    pub fn predictions(
        &self,
        found: impl Iterator<Item = Option<Prediction>>,
        top: usize,
        multi: bool,
    ) -> Predictions<'_> {
        let names = &self.names;
        let row = |(place, found): (usize, Option<Prediction>)| {
            let found = found.as_ref();
            let parent = found.and_then(|found| names.parent(found.topic));
            let ranked = found.iter().flat_map(|found| &found.ranked).take(top);
            let ranked = ranked.map(|&(id, score)| Ranked {
                id,
                name: names.name(id),
                score: Prediction::rounded(score),
            });
            Row {
                id: place.to_string(),
                topic_id: found.map(|found| found.topic),
                topic_name: found.map(|found| names.name(found.topic)),
                confidence: found.map(|found| Prediction::rounded(found.confidence)),
                unknown: found.is_none_or(|found| found.unknown),
                second_topic_id: found.and_then(|found| found.second_topic),
                parent: names.has_groups().then(|| Parent {
                    parent_id: parent,
                    parent_name: parent.map(|id| names.name(id)),
                }),
                top: (top > 0).then(|| ranked.collect()),
                topics: multi.then(|| {
                    found
                        .iter()
                        .flat_map(|found| found.topics())
                        .map(|id| names.name(id))
                        .collect()
                }),
            }
        };
        Predictions {
            model: self.model,
            predictions: found.enumerate().map(row).collect(),
        }
    }
}
