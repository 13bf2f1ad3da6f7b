//! Topics from answers and partial labels.

use ndarray::ArrayView2;

use crate::evidence::Evidence;
pub use crate::head::{LinearHead, teach};
use crate::linalg::group_members;
use crate::partition::Bond;
use crate::survey::{Survey, anchor_rows};

pub const MAX_TOPICS: usize = 1000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Found from the evidence when not given.
    pub num_topics: Option<usize>,
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grouping {
    pub count: usize,
    /// Every row's topic. No topic is empty, and the largest comes first.
    pub of_text: Vec<usize>,
    /// How much to teach on each row; 0 where its topic is too doubtful.
    pub weight: Vec<f32>,
    /// The label that names each topic.
    pub label_of_topic: Vec<Option<usize>>,
    /// The estimated share of wrong answers.
    pub wrong_share: f32,
}

/// Why no topics can be made.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Missing {
    #[error("there are no texts to find topics in")]
    Texts,
    #[error("{topics} topics need at least {topics} distinct texts, but there are only {texts}")]
    FewerTextsThanTopics { texts: usize, topics: usize },
    #[error("the number of topics must be between 1 and {MAX_TOPICS}, not {0}")]
    TopicCount(usize),
}

/// Finds the topics of the unit `vectors`, which are in an arbitrary order.
pub fn group(
    vectors: ArrayView2<f32>,
    evidence: &Evidence,
    options: &Options,
) -> Result<Grouping, Missing> {
    let texts = vectors.nrows();
    match options.num_topics {
        _ if texts == 0 => return Err(Missing::Texts),
        Some(topics) if !(1..=MAX_TOPICS).contains(&topics) => {
            return Err(Missing::TopicCount(topics));
        }
        Some(topics) if topics > texts => {
            return Err(Missing::FewerTextsThanTopics { texts, topics });
        }
        _ => {}
    }
    let anchors = anchor_rows(vectors, evidence);
    let mut survey = Survey::new(vectors, &anchors, options.seed);
    let free = if anchors.is_empty() {
        300.0_f32 as usize
    } else {
        (200.0_f32 as usize).saturating_sub(anchors.len())
    };
    let free = free
        .min(texts.div_ceil(5))
        .max((2 * options.num_topics.unwrap_or(0)).saturating_sub(anchors.len()));
    let mut beliefs = Vec::new();
    for round in 0..4.0_f32 as usize {
        if round > 0 {
            survey.refit(&beliefs);
        }
        if round == 2 && 1.0_f32 > 0.0 {
            survey.relink();
        }
        let draft = survey.draft(vectors, evidence, &anchors, free);
        let mut topics = draft.partition.clone();
        topics.settle(Bond::Likely);
        topics.resize(
            options
                .num_topics
                .unwrap_or(topics.groups().len().min(MAX_TOPICS)),
        );
        beliefs = survey.place(vectors, evidence, &draft, &topics);
    }

    let (mut of_text, sure): (Vec<usize>, Vec<f32>) =
        beliefs.iter().map(|belief| belief.best()).unzip();
    let mut members = group_members(&of_text, MAX_TOPICS);
    members.retain(|rows| !rows.is_empty());
    for rows in &mut members {
        rows.sort_by(|&a, &b| sure[b].total_cmp(&sure[a]));
    }
    members.sort_by_key(|rows| std::cmp::Reverse(rows.len()));
    // A topic can lose all its texts to others, and identical vectors cannot be cut apart.
    while members.len() < options.num_topics.unwrap_or(0) {
        let half = members[0].len() / 2;
        let doubtful = members[0].split_off(half);
        members.push(doubtful);
        members.sort_by_key(|rows| std::cmp::Reverse(rows.len()));
    }
    let mut weight = vec![0.0; texts];
    let keep = 0.8_f32;
    for (topic, rows) in members.iter().enumerate() {
        for (rank, &row) in rows.iter().enumerate() {
            of_text[row] = topic;
            weight[row] = f32::from((rank as f32) < keep * rows.len() as f32);
        }
    }
    anchors.iter().for_each(|&row| weight[row] *= 3.0_f32);
    Ok(Grouping {
        count: members.len(),
        of_text,
        weight,
        label_of_topic: vec![None; members.len()],
        wrong_share: survey.slip,
    })
}
