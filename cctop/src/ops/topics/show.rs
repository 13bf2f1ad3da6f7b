//! What is inside a topic: its typical, varied and borderline texts, and the topics next to it.

use cctop_clustering::hierarchy::topic_centres;
use cctop_clustering::kmeans::kmeans;
use cctop_clustering::linalg::{cluster_members, most_typical_first};
use cctop_common::model::{Model, Node, Prediction};
use ndarray::{Array2, Axis};
use serde::Serialize;

use crate::data::model_texts::ModelTexts;

const NEAREST: usize = 5;

/// A topic or a group, with some of its texts.
#[derive(Clone, Debug, Serialize)]
pub struct TopicView {
    #[serde(flatten)]
    pub node: Node,
    pub parent_name: Option<String>,
    pub phrases: Vec<String>,
    /// A group's topics and groups.
    pub members: Vec<Node>,
    /// The texts nearest to its centre.
    pub typical: Vec<PlacedText>,
    /// One text from each of its parts.
    pub varied: Vec<PlacedText>,
    /// The texts that the model is least sure of.
    pub borderline: Vec<PlacedText>,
    pub nearest: Vec<NearTopic>,
}

/// A whole text, and where the model puts it.
#[derive(Clone, Debug, Serialize)]
pub struct PlacedText {
    pub id: String,
    pub text: String,
    pub topic_id: u32,
    pub confidence: f64,
    pub second_topic_id: Option<u32>,
    pub second_topic_name: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct NearTopic {
    pub id: u32,
    pub name: String,
    /// The cosine between the two centres.
    pub similarity: f64,
}

/// Where a model puts each of some texts.
pub(super) struct Placement {
    pub model: Model,
    pub predictions: Vec<Prediction>,
    centres: Array2<f32>,
}

impl Placement {
    pub fn new(model: Model, texts: &ModelTexts) -> Self {
        let predictions = texts.scored.predict(&model.head, 0);
        let topics = Vec::from_iter(predictions.iter().map(|one| one.topic));
        Self {
            centres: topic_centres(&model, texts.scored.vectors.view(), &topics),
            model,
            predictions,
        }
    }

    /// The rows in a topic or a group.
    pub fn rows(&self, id: u32) -> Vec<usize> {
        let topics = self.model.topics_under(id);
        (0..self.predictions.len())
            .filter(|&row| topics.contains(&self.predictions[row].topic))
            .collect()
    }

    pub fn least_sure_first(&self, mut rows: Vec<usize>) -> Vec<usize> {
        rows.sort_by(|&a, &b| {
            self.predictions[a]
                .confidence
                .total_cmp(&self.predictions[b].confidence)
        });
        rows
    }

    pub fn placed(&self, row: usize, texts: &ModelTexts) -> PlacedText {
        let (text, prediction) = (texts.text(row), &self.predictions[row]);
        PlacedText {
            id: text.id.clone(),
            text: text.text.clone(),
            topic_id: prediction.topic,
            confidence: Prediction::rounded(prediction.confidence),
            second_topic_id: prediction.second_topic,
            second_topic_name: prediction
                .second_topic
                .map(|id| self.model.name_of(id).into()),
        }
    }

    pub fn nearest(&self, id: u32) -> Vec<NearTopic> {
        let (own, topics) = (self.model.topics_under(id), &self.model.topics);
        let places =
            Vec::from_iter((0..topics.len()).filter(|&place| own.contains(&topics[place].id)));
        let centre = self.centres.select(Axis(0), &places).sum_axis(Axis(0));
        let cosines = self.centres.dot(&centre) / centre.dot(&centre).sqrt();
        let others = topics
            .iter()
            .zip(cosines)
            .filter(|(topic, cosine)| !own.contains(&topic.id) && cosine.is_normal());
        let mut nearest = Vec::from_iter(others.map(|(topic, cosine)| NearTopic {
            id: topic.id,
            name: topic.name.clone(),
            similarity: Prediction::rounded(cosine),
        }));
        nearest.sort_by(|a, b| b.similarity.total_cmp(&a.similarity));
        nearest.truncate(NEAREST);
        nearest
    }

    /// No text comes twice.
    pub fn view(&self, id: u32, count: usize, texts: &ModelTexts) -> TopicView {
        let (model, vectors) = (&self.model, texts.scored.vectors.view());
        let mut rows = most_typical_first(vectors, &self.rows(id));
        let count = count.min(rows.len().div_ceil(3));
        let typical = Vec::from_iter(rows.drain(..count));
        let mut borderline = self.least_sure_first(rows);
        let rows = borderline.split_off(count.min(borderline.len()));
        let mut varied = Vec::new();
        if count > 0 && !rows.is_empty() {
            let parts = cluster_members(
                &kmeans(vectors.select(Axis(0), &rows).view(), count, 1, 0).of_row,
                count,
            );
            let parts = parts
                .iter()
                .map(|part| Vec::from_iter(part.iter().map(|&place| rows[place])));
            varied.extend(
                parts.filter_map(|part| most_typical_first(vectors, &part).first().copied()),
            );
        }
        let [typical, varied, borderline] = [typical, varied, borderline].map(|rows| {
            rows.into_iter()
                .map(|row| self.placed(row, texts))
                .collect()
        });
        let tree = model.tree(|topic| topic.size);
        let empty_group = || Node {
            id,
            name: model.name_of(id).into(),
            is_group: true,
            ..Node::default()
        };
        TopicView {
            node: tree
                .iter()
                .find(|node| node.id == id)
                .cloned()
                .unwrap_or_else(empty_group),
            parent_name: model.parent_of(id).map(|group| group.name.clone()),
            phrases: model
                .topic(id)
                .map_or(Vec::new(), |topic| topic.phrases.clone()),
            members: tree
                .into_iter()
                .filter(|node| node.parent == Some(id))
                .collect(),
            typical,
            varied,
            borderline,
            nearest: self.nearest(id),
        }
    }
}
