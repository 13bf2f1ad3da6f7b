//! Gives every row its posterior, once the micro-clusters have their topics.

use crate::infer::unnamed::unseen_share;
use std::collections::BTreeMap;

use ndarray::{Array2, ArrayView2};

use crate::classify::observation::Observation;
use crate::classify::prototypes::{Target, WordExamples, fit_prototypes};
use crate::classify::reliability::Reliability;
use crate::constraints::answers::Constraints;
use crate::graph::label_propagation::propagate_labels;
use crate::infer::aggregate::name_topics;
use crate::infer::partition::Partition;
use crate::infer::posterior::{Posterior, propagate_answers};
use crate::infer::state::{InferenceState, InitialPartition};
use crate::linalg::{map_dots, row};
use crate::params::head::SCALE;
use crate::params::inference::CONSTRAINED_POINT_ODDS;
use crate::params::placement::{
    CAUTION, MEMORISED_POWER, NEIGHBOURS_WHILE_UNSEEN, NEIGHBOURS_WITH_PAIRS, PERSON_ODDS,
    UNSEEN_ERRORS,
};
use crate::words::WordVectors;

impl InferenceState {
    /// Every row's posterior, given the `topics` of the micro-clusters.
    pub fn place(
        &mut self,
        vectors: ArrayView2<f32>,
        constraints: &Constraints,
        initial: &InitialPartition,
        topics: &Partition,
    ) -> Vec<Posterior> {
        let (topic_of_micro_cluster, count) = topics.numbered();
        let start = Vec::from_iter(
            initial
                .micro_clusters
                .of_text
                .iter()
                .map(|&one| topic_of_micro_cluster[one]),
        );
        let votes = VotedTopics::new(constraints, initial, &topic_of_micro_cluster, count);
        let constrained = initial.micro_clusters.constrained_rows();
        let unseen = unseen_share(constraints);
        let logits = if constrained.is_empty() {
            let predicted = initial.regression.predict(
                self.sample.plain.view(),
                &topic_of_micro_cluster,
                count,
            );
            let by_regression = 4.0 + 5.0 * self.prior.regression_weight().max(0.0);
            self.by_neighbours(&start, count, &[]) + predicted * by_regression
        } else {
            let mut logits = self.by_regression(initial, topics, &start, &votes, count);
            self.expected_accuracy =
                (self.expected_accuracy).map(|share| share * (1.0 - UNSEEN_ERRORS * unseen));
            let has_class = |&&text: &&usize| constraints.label(self.sample.rows[text]).is_some();
            let labelled =
                constrained.iter().filter(has_class).count() as f32 / constrained.len() as f32;
            // The regression knows little of a topic that has one text or none.
            let share = labelled * unseen * NEIGHBOURS_WHILE_UNSEEN
                + (1.0 - labelled) * NEIGHBOURS_WITH_PAIRS;
            if share > 0.0 {
                logits.scaled_add(share, &self.by_neighbours(&start, count, constrained));
            }
            logits
        };
        let sampled = (0..start.len())
            .map(|text| Posterior::from_logits(row(&logits, text)))
            .collect();
        let mut posteriors = self.extend_to_rows(vectors, sampled, count);

        let mut held = vec![false; vectors.nrows()];
        for &text in constrained {
            let row = self.sample.rows[text];
            held[row] = true;
            if constraints.label(row).is_none() {
                posteriors[row].favour(start[text], CONSTRAINED_POINT_ODDS);
            }
        }
        votes.apply(&mut posteriors, &self.sample.reliability, count);
        let noise_rate = propagate_answers(
            &mut posteriors,
            &held,
            constraints,
            self.noise_rates.overall,
        );
        if constrained.is_empty() {
            self.noise_rates.overall = noise_rate;
        }
        posteriors
    }

    /// Logits from label propagation, which count for as much as cosines foretold the answers.
    fn by_neighbours(&self, start: &[usize], count: usize, held: &[usize]) -> Array2<f32> {
        let weight = (self.prior.cosine_weight() / 10.0).clamp(0.1, 1.0);
        propagate_labels(
            &self.sample.seen,
            &self.sample.neighbours,
            start,
            count,
            held,
        )
        .mapv_into(|chance| weight * (chance + 0.01).ln())
    }

    /// Logits from the Gaussian process, which also refits its kernel and the annotators' reliability.
    fn by_regression(
        &mut self,
        initial: &InitialPartition,
        topics: &Partition,
        start: &[usize],
        votes: &VotedTopics,
        count: usize,
    ) -> Array2<f32> {
        let (micro_clusters, sample) = (&initial.micro_clusters, &mut self.sample);
        let mut is_voted = vec![false; start.len()];
        let mut observations = Vec::new();
        for vote in &votes.0 {
            let text = sample.text_of_row[vote.row];
            if let Some(text) = text.filter(|text| {
                micro_clusters
                    .constrained_rows()
                    .binary_search(text)
                    .is_ok()
            }) {
                is_voted[text] = true;
                observations.push(Observation {
                    text,
                    topic: vote.topic,
                    annotator: Some(vote.annotator),
                    by_model: vote.by_model,
                });
            }
        }
        let inferred = |text: usize| Observation {
            text,
            topic: start[text],
            annotator: None,
            by_model: false,
        };
        observations.extend(
            micro_clusters
                .constrained_rows()
                .iter()
                .copied()
                .filter(|&text| !is_voted[text])
                .map(inferred),
        );
        let answered = observations.len();
        sample.learn_kernel(&observations);

        // Where nothing was answered, a micro-cluster's most typical text stands for it.
        let is_needed = |&one: &usize| {
            let members = &topics.members[topics.group_of[one]];
            // A new topic has few answers beside the old ones, and would lose its outskirts to them.
            !initial.previous_labels.is_empty()
                || topics.judged[one]
                || members
                    .iter()
                    .all(|&member| member >= micro_clusters.constrained)
        };
        let unanswered = (micro_clusters.constrained..micro_clusters.len()).filter(is_needed);
        observations.extend(unanswered.map(|one| inferred(micro_clusters.representatives[one])));
        let regression = sample.regression(observations, count);
        let mut scores = regression.predict(&Vec::from_iter(0..start.len()));
        let left_out = regression.leave_one_out();
        let observations = &regression.observations[..answered];
        let reliability = Reliability::fit(observations, &left_out);
        // A vote counts once, through its annotator's reliability.
        for (one, own) in observations
            .iter()
            .zip(left_out.outer_iter())
            .filter(|(one, _)| one.annotator.is_some())
        {
            scores.row_mut(one.text).assign(&own);
        }
        scores *= reliability.sharpness;
        let sure = |text: usize| {
            let logits = Vec::from_iter(row(&scores, text).iter().map(|logit| CAUTION * logit));
            let certainty = Posterior::from_logits(&logits).certainty();
            if is_voted[text] {
                certainty.powf(MEMORISED_POWER)
            } else {
                certainty
            }
        };
        self.expected_accuracy = Some((0..start.len()).map(sure).sum::<f32>() / start.len() as f32);
        sample.reliability = reliability;
        scores
    }

    /// Rows outside the sample are classified as a trained model would.
    fn extend_to_rows(
        &self,
        vectors: ArrayView2<f32>,
        sampled: Vec<Posterior>,
        count: usize,
    ) -> Vec<Posterior> {
        let sample = &self.sample;
        if sample.rows.len() == vectors.nrows() {
            return sampled;
        }
        let targets = Vec::from_iter(sampled.iter().map(|one| Target {
            topic: one.topic(),
            weight: 1.0,
            runner_up: None,
        }));
        let no_words = WordExamples {
            vectors: &WordVectors::default(),
            rate: 0.0,
        };
        let prototypes = fit_prototypes(sample.seen.view(), no_words, &targets, count);
        let prototypes = prototypes.directions * SCALE;
        map_dots(
            sample.whitening.view(vectors).view(),
            prototypes.view(),
            |row, logits| {
                sample.text_of_row[row]
                    .map_or_else(|| Posterior::from_logits(logits), |text| sampled[text])
            },
        )
    }
}

struct VotedTopic {
    row: usize,
    topic: usize,
    annotator: usize,
    by_model: bool,
}

/// The labels and picks, with topics in place of their classes.
struct VotedTopics(Vec<VotedTopic>);

impl VotedTopics {
    fn new(
        constraints: &Constraints,
        initial: &InitialPartition,
        topic_of_micro_cluster: &[usize],
        count: usize,
    ) -> Self {
        let classes = &initial.label_of_micro_cluster;
        let labelled = || {
            (topic_of_micro_cluster.iter().zip(classes))
                .filter_map(|(&topic, class)| Some((topic, (*class)?)))
        };
        let mut topic_of_class =
            BTreeMap::from_iter(labelled().map(|(topic, class)| (class, topic)));
        let names = name_topics(labelled(), count).into_iter().enumerate();
        topic_of_class.extend(names.filter_map(|(topic, class)| Some((class?, topic))));
        let votes = constraints.picks.iter().filter_map(|vote| {
            // A given number of topics may have split the class.
            let own = initial.micro_cluster_of_row[vote.row];
            let topic = match classes[own] == Some(vote.class) {
                true => topic_of_micro_cluster[own],
                false => *topic_of_class.get(&vote.class)?,
            };
            Some(VotedTopic {
                row: vote.row,
                topic,
                annotator: vote.annotator,
                by_model: vote.by_model,
            })
        });
        Self(votes.collect())
    }

    /// Draws each row to the topics that were voted for. A row that is plainly of another topic stays there,
    /// unless that would cost its class its only texts.
    fn apply(&self, posteriors: &mut [Posterior], reliability: &Reliability, count: usize) {
        for vote in &self.0 {
            posteriors[vote.row].favour(vote.topic, reliability.odds(vote.annotator, count));
        }
        let (mut votes, mut upheld) = (vec![0; count], vec![0; count]);
        for vote in &self.0 {
            votes[vote.topic] += 1;
            upheld[vote.topic] += usize::from(posteriors[vote.row].topic() == vote.topic);
        }
        for vote in self
            .0
            .iter()
            .filter(|vote| upheld[vote.topic] == 0 || votes[vote.topic] <= 2)
        {
            posteriors[vote.row].favour(vote.topic, CONSTRAINED_POINT_ODDS);
        }
        if self.0.iter().any(|vote| vote.by_model) {
            for vote in self.0.iter().filter(|vote| !vote.by_model) {
                posteriors[vote.row].favour(vote.topic, PERSON_ODDS);
            }
        }
    }
}
