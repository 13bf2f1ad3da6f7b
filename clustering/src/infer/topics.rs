//! Topics from answers and partial labels.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::classify::prototypes::Target;
use crate::constraints::votes::{Votes, as_given};
use crate::features::Features;
use crate::params::inference::{
    CONSTRAINED_POINT_WEIGHT, LEARNING_ROUNDS, MICRO_CLUSTERS_PER_TOPIC, VOTES,
};
use cctop_common::options::MAX_TOPICS;
use ndarray::{Array2, ArrayView2};

use crate::classify::head::{LinearHead, fit_head};
use crate::constraints::answers::Constraints;
use crate::constraints::constrained_points::constrained_points;
use crate::infer::aggregate::name_topics;
use crate::infer::consensus::{regroup, tally};
use crate::infer::granularity::merge_linked_topics;
use crate::infer::posterior::Posterior;
use crate::infer::previous::PreviousModel;
use crate::infer::state::InferenceState;
use crate::linalg::{cluster_members, commonest, group_sums, normalize_rows};
use crate::params::micro_clusters::USUAL_MICRO_CLUSTERS;

#[derive(Clone, Copy, Debug, Default)]
pub struct InferenceOptions {
    /// Found from the evidence when not given.
    pub num_topics: Option<usize>,
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Clustering {
    pub count: usize,
    /// Every row's topic. No topic is empty, and the largest comes first.
    pub of_text: Vec<usize>,
    /// How much to train on each row; an update sets some aside with 0.
    pub weight: Vec<f32>,
    /// Each row's second likeliest topic, with its share of the row's target. Without these, targets are one-hot.
    pub runners_up: Vec<(usize, f32)>,
    /// The label that names each topic.
    pub label_of_topic: Vec<Option<usize>>,
    /// Each label that names no topic because its texts share another label's, with that topic.
    pub synonyms: Vec<(usize, usize)>,
    pub estimates: Estimates,
}

/// What inference has learnt beside the topics.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Estimates {
    /// The share of wrong answers to pairs.
    pub noise_rate: f32,
    /// For each annotator, from 0 for chance to 1 for the best of them.
    pub reliability: Vec<f32>,
    /// How much the words count beside the vectors, where 1 is as usual.
    pub word_weight: f32,
    /// The share of texts that have the right topic, if answered texts can tell.
    pub accuracy: Option<f32>,
}

impl Estimates {
    /// Records that these annotators' answers counted for nothing.
    pub fn disregard(&mut self, annotators: &BTreeSet<usize>) {
        for &annotator in annotators {
            self.reliability
                .resize(self.reliability.len().max(annotator + 1), 1.0);
            self.reliability[annotator] = 0.0;
        }
    }
}

impl Clustering {
    /// Self-training with a frozen encoder: fits a linear head to these pseudo-labels.
    pub fn fit_head<'a>(&self, features: impl Into<Features<'a>>, seed: u64) -> LinearHead {
        fit_head(
            features.into(),
            self.estimates.word_weight,
            &self.targets(),
            self.count,
            seed,
        )
    }

    fn targets(&self) -> Vec<Target> {
        let target = |row: usize| Target {
            topic: self.of_text[row],
            weight: self.weight[row],
            runner_up: self.runners_up.get(row).copied(),
        };
        (0..self.of_text.len()).map(target).collect()
    }

    /// The mean direction of each topic's rows, or of its pseudo-labelled ones only.
    pub fn centres(&self, vectors: ArrayView2<f32>, only_taught: bool) -> Array2<f32> {
        let counts = |row: usize| f32::from(self.weight[row] > 0.0 || !only_taught);
        let mut centres = group_sums(vectors, &self.of_text, self.count, counts);
        normalize_rows(&mut centres);
        centres
    }
}

/// Why no topics can be made.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InferenceError {
    #[error("there are no texts to find topics in")]
    Texts,
    #[error("{topics} topics need at least {topics} distinct texts, but there are only {texts}")]
    FewerTextsThanTopics { texts: usize, topics: usize },
    #[error("the number of topics must be between 1 and {MAX_TOPICS}, not {0}")]
    TopicCount(usize),
}

/// Finds the texts' topics.
pub fn infer_topics<'a>(
    features: impl Into<Features<'a>>,
    constraints: &Constraints,
    options: &InferenceOptions,
) -> Result<Clustering, InferenceError> {
    let features = features.into();
    let texts = features.vectors.nrows();
    match options.num_topics {
        _ if texts == 0 => return Err(InferenceError::Texts),
        Some(topics) if !(1..=MAX_TOPICS).contains(&topics) => {
            return Err(InferenceError::TopicCount(topics));
        }
        Some(topics) if topics > texts => {
            return Err(InferenceError::FewerTextsThanTopics { texts, topics });
        }
        _ => {}
    }
    let constrained_rows = constrained_points(features.vectors, constraints);
    Ok(infer_topics_from(
        features,
        constraints,
        &constrained_rows,
        None,
        options,
    ))
}

/// As [`infer_topics`], with the constrained points given and perhaps an earlier model's view.
pub fn infer_topics_from(
    features: Features,
    given: &Constraints,
    constrained_rows: &[usize],
    previous: Option<PreviousModel>,
    options: &InferenceOptions,
) -> Clustering {
    let (vectors, texts) = (features.vectors, features.vectors.nrows());
    let classes = Votes::new(given, texts);
    let constraints = &classes.constraints(given);
    // Old topics may have no constrained points, and new ones may have none yet.
    let min_free = previous
        .as_ref()
        .map_or(0, |_| USUAL_MICRO_CLUSTERS.min(texts / 5));
    let mut state = InferenceState::new(features, given, constrained_rows, previous, options.seed);
    let mut votes: Vec<Vec<usize>> = Vec::new();
    let mut posteriors = Vec::new();
    let mut found = options.num_topics.unwrap_or(0);
    // Without constrained points the result depends on where the micro-clusters happen to be cut, so several cuts vote.
    let rounds = LEARNING_ROUNDS
        + if constrained_rows.is_empty() {
            VOTES
        } else {
            0
        };
    for round in 1..=rounds {
        if round == LEARNING_ROUNDS {
            state.sample.relink();
        }
        let free = unconstrained_count(texts, constraints, constrained_rows.len(), found, options);
        let initial_partition =
            state.initial_partition(vectors, constraints, constrained_rows, free.max(min_free));
        let deciding = round == rounds && !votes.is_empty();
        let mut topics = state.topics(vectors, constraints, &initial_partition);
        if deciding {
            regroup(&mut topics, &initial_partition.micro_cluster_of_row, &votes);
        }
        topics.resize(
            options
                .num_topics
                .unwrap_or(topics.groups().len().min(MAX_TOPICS)),
        );
        let may_merge =
            constrained_rows.is_empty() && state.balance.is_none() && options.num_topics.is_none();
        let vote = loop {
            posteriors = state.place(vectors, constraints, &initial_partition, &topics);
            let vote: Vec<usize> = posteriors.iter().map(Posterior::topic).collect();
            if !(may_merge && merge_linked_topics(&mut topics, &vote, constraints)) {
                break vote;
            }
        };
        found = topics.groups().len();
        if deciding {
            posteriors = tally(&vote, found, &votes);
            let sure = posteriors.iter().map(Posterior::certainty);
            state.expected_accuracy = Some(sure.sum::<f32>() / texts as f32);
        } else if round >= LEARNING_ROUNDS {
            votes.push(vote);
        }
        if round < rounds {
            state.refit(constraints, &initial_partition, &posteriors);
        }
    }
    let mut clustering = conclude(&posteriors, constraints, constrained_rows, options);
    clustering.synonyms = synonyms(given, &clustering);
    clustering.estimates = estimates(&state, given);
    clustering
}

fn estimates(state: &InferenceState, given: &Constraints) -> Estimates {
    let picked = BTreeSet::from_iter(given.picks.iter().map(|pick| pick.annotator));
    let paired = given.answers.iter().map(|answer| answer.origin.annotator);
    let annotators = paired
        .chain(picked.iter().copied())
        .max()
        .map_or(0, |last| last + 1);
    let reliability = |annotator| match picked.contains(&annotator) {
        true => state.sample.reliability.of(annotator),
        false => state.noise_rates.reliability(annotator).unwrap_or(1.0),
    };
    Estimates {
        noise_rate: if given.answers.is_empty() {
            0.0
        } else {
            state.noise_rates.overall
        },
        reliability: (0..annotators).map(reliability).collect(),
        word_weight: state.sample.word_weight(),
        accuracy: state.expected_accuracy,
    }
}

/// The classes that name no topic, each with the one that holds most of its texts.
fn synonyms(given: &Constraints, clustering: &Clustering) -> Vec<(usize, usize)> {
    let mut topics: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for vote in as_given(given) {
        topics
            .entry(vote.class)
            .or_default()
            .push(clustering.of_text[vote.row]);
    }
    topics.retain(|&class, _| !clustering.label_of_topic.contains(&Some(class)));
    (topics.into_iter())
        .filter_map(|(class, topics)| Some((class, commonest(topics)?)))
        .collect()
}

/// How many micro-clusters to cut besides the constrained points', if there seem to be `topics` topics.
fn unconstrained_count(
    texts: usize,
    constraints: &Constraints,
    constrained_rows: usize,
    topics: usize,
    options: &InferenceOptions,
) -> usize {
    let wanted = if constrained_rows == 0 {
        // Finer micro-clusters are purer, but it takes "same" answers to join them up again.
        let most = (USUAL_MICRO_CLUSTERS + constraints.same_count()).min(2 * MAX_TOPICS);
        (MICRO_CLUSTERS_PER_TOPIC * topics).clamp(USUAL_MICRO_CLUSTERS, most)
    } else if constraints.labels.iter().any(Option::is_some) {
        // Labels may leave whole topics out, however many there are.
        USUAL_MICRO_CLUSTERS
    } else {
        USUAL_MICRO_CLUSTERS.saturating_sub(constrained_rows)
    };
    let to_split = (2 * options.num_topics.unwrap_or(1)).saturating_sub(constrained_rows);
    wanted.min(texts / 5).max(to_split)
}

/// Numbers the topics that have texts, and weighs each row.
fn conclude(
    posteriors: &[Posterior],
    constraints: &Constraints,
    constrained_rows: &[usize],
    options: &InferenceOptions,
) -> Clustering {
    let (mut of_text, sure): (Vec<usize>, Vec<f32>) = posteriors
        .iter()
        .map(|posterior| (posterior.topic(), posterior.certainty()))
        .unzip();
    let mut members = cluster_members(&of_text, MAX_TOPICS);
    members.retain(|rows| !rows.is_empty());
    for rows in &mut members {
        rows.sort_by(|&a, &b| sure[b].total_cmp(&sure[a]));
    }
    members.sort_by_key(|rows| Reverse(rows.len()));
    // A topic can lose all its texts to others, and identical vectors cannot be cut apart.
    while members.len() < options.num_topics.unwrap_or(0) {
        let half = members[0].len() / 2;
        let doubtful = members[0].split_off(half);
        members.push(doubtful);
        members.sort_by_key(|rows| Reverse(rows.len()));
    }
    let mut weight = vec![1.0; posteriors.len()];
    for (topic, rows) in members.iter().enumerate() {
        rows.iter().for_each(|&row| of_text[row] = topic);
    }
    constrained_rows
        .iter()
        .for_each(|&row| weight[row] = CONSTRAINED_POINT_WEIGHT);
    let renumbered = BTreeMap::from_iter(
        posteriors
            .iter()
            .map(Posterior::topic)
            .zip(of_text.iter().copied()),
    );
    let runner_up = |(topic, share)| {
        renumbered
            .get(&topic)
            .map_or((0, 0.0), |&topic| (topic, share))
    };
    let runners_up = posteriors
        .iter()
        .map(Posterior::runner_up)
        .map(runner_up)
        .collect();
    let labelled =
        (0..of_text.len()).filter_map(|row| Some((of_text[row], constraints.label(row)?)));
    let label_of_topic = name_topics(labelled, members.len());
    Clustering {
        count: members.len(),
        of_text,
        weight,
        runners_up,
        label_of_topic,
        synonyms: Vec::new(),
        estimates: Estimates::default(),
    }
}
