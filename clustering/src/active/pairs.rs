//! Chooses the pairs whose answers should place the most texts.

use crate::features::OwnedFeatures;
use crate::params::active::{
    FIRST_MICRO_CLUSTERS, MAX_UNASKED, MIN_ANSWERS_BETWEEN_REFITS, NOVEL_PRIORITY,
    UNASKED_PER_CONSTRAINED_POINT,
};
use std::sync::Arc;

use crate::active::queue::{Asked, QueryQueue, Representative};
use crate::constraints::answers::{Answer, Constraints, ordered};
use crate::constraints::constrained_points::constrained_points;
use crate::infer::previous::{PreviousLabel, PreviousModel};
use crate::infer::state::InferenceState;
use crate::params::micro_clusters::USUAL_MICRO_CLUSTERS;

/// Hands out questions, as pairs of rows, and learns from their answers.
pub(crate) struct PairStrategy {
    texts: Arc<OwnedFeatures>,
    answers: Vec<Answer>,
    asked: Asked,
    seed: u64,
    state: Option<InferenceState>,
    queue: Option<QueryQueue>,
    /// The number of answers at which to refit.
    rethink_at: usize,
    /// The number of answers when the neighbours were last found.
    linked_at: usize,
    /// How far `any_unasked` has come: a row, and the gap to its partner.
    leftover: (usize, usize),
    previous: Option<PreviousModel>,
    /// The rows from this one on are never shown.
    shown: usize,
}

impl PairStrategy {
    /// Carries on from any earlier `answers` about the `texts`.
    pub fn new(
        texts: Arc<OwnedFeatures>,
        answers: &[Answer],
        previous: Option<PreviousModel>,
        askable_rows: Option<usize>,
        seed: u64,
    ) -> Self {
        Self {
            previous,
            shown: askable_rows
                .unwrap_or(usize::MAX)
                .min(texts.vectors.nrows()),
            texts,
            answers: answers.to_vec(),
            asked: answers
                .iter()
                .map(|answer| ordered(answer.a, answer.b))
                .collect(),
            seed,
            state: None,
            queue: None,
            rethink_at: 0,
            linked_at: 0,
            leftover: (0, 0),
        }
    }

    /// Up to `count` new questions, which are useful even if they are answered together.
    /// There are none only when every pair has been asked.
    pub fn next(&mut self, count: usize) -> Vec<(usize, usize)> {
        let mut questions = Vec::new();
        if self.texts.vectors.nrows() < 2 {
            return questions;
        }
        if self.answers.len() >= self.rethink_at {
            self.refit_queue(count);
        }
        while questions.len() < count {
            let chosen = self
                .queue
                .as_mut()
                .and_then(|queue| queue.take(&self.asked));
            let Some((a, b)) = chosen.or_else(|| self.any_unasked()) else {
                break;
            };
            self.asked.insert(ordered(a, b));
            questions.push((a, b));
        }
        questions
    }

    /// Refits now and never again, so that `next` and `record` are always quick. Returns after how many
    /// more answers a new strategy should take over.
    pub fn refit_and_freeze(&mut self) -> usize {
        if self.texts.vectors.nrows() >= 2 {
            self.refit_queue(1);
        }
        self.state = None;
        std::mem::replace(&mut self.rethink_at, usize::MAX).saturating_sub(self.answers.len())
    }

    /// Takes in an answer, whether or not its question came from `next`.
    pub fn record(&mut self, answer: Answer) {
        self.answers.push(answer);
        self.asked.insert(ordered(answer.a, answer.b));
        if let Some(queue) = &mut self.queue {
            queue.record(answer, &self.asked);
        }
    }

    /// Learns from the answers so far, and cuts new micro-clusters where the texts are most in doubt.
    fn refit_queue(&mut self, wanted: usize) {
        let vectors = self.texts.vectors.view();
        let constraints = Constraints {
            answers: &self.answers,
            ..Constraints::default()
        };
        let constrained_rows = match &self.previous {
            Some(previous) => previous.constrained_rows(vectors, &constraints),
            None => constrained_points(vectors, &constraints),
        };
        // A resumed strategy has more to catch up on.
        let rounds = if self.state.is_none() { 2 } else { 1 };
        let state = self.state.get_or_insert_with(|| {
            InferenceState::new(
                self.texts.view(),
                &constraints,
                &constrained_rows,
                self.previous.clone(),
                self.seed,
            )
        });
        for _ in 0..rounds.min(self.answers.len()) {
            let initial_partition = state.initial_partition(
                vectors,
                &constraints,
                &constrained_rows,
                USUAL_MICRO_CLUSTERS.saturating_sub(constrained_rows.len()),
            );
            let topics = state.topics(vectors, &constraints, &initial_partition);
            let posteriors = state.place(vectors, &constraints, &initial_partition, &topics);
            state.refit(&constraints, &initial_partition, &posteriors);
        }
        if self.answers.len() >= 3 * self.linked_at.max(MIN_ANSWERS_BETWEEN_REFITS) {
            state.sample.relink();
            self.linked_at = self.answers.len();
        }
        let free = ((UNASKED_PER_CONSTRAINED_POINT * constrained_rows.len() as f32) as usize)
            .max(FIRST_MICRO_CLUSTERS.saturating_sub(constrained_rows.len()));
        let initial_partition = state.initial_partition(
            vectors,
            &constraints,
            &constrained_rows,
            free.max(wanted).min(MAX_UNASKED),
        );
        let representative = |(micro_cluster, &text): (usize, &usize)| {
            let row = state.sample.rows[text];
            let stand_in = || {
                let closeness = |&other: &usize| vectors.row(other).dot(&vectors.row(row));
                (0..self.shown)
                    .filter(|&other| initial_partition.micro_cluster_of_row[other] == micro_cluster)
                    .max_by(|a, b| closeness(a).total_cmp(&closeness(b)))
            };
            Representative {
                row: (row < self.shown).then_some(row).or_else(stand_in),
                priority: match initial_partition.previous_labels.get(micro_cluster) {
                    Some(PreviousLabel::Novel) => NOVEL_PRIORITY,
                    _ => 1.0,
                },
            }
        };
        let representatives = initial_partition
            .micro_clusters
            .representatives
            .iter()
            .enumerate()
            .map(representative);
        let representatives = representatives.collect();
        self.queue = Some(QueryQueue::new(
            initial_partition.confirmed,
            representatives,
            state.noise_rates.overall,
            (self.answers.len() - constraints.same_count()) as f32
                / (self.answers.len() + 1) as f32,
            &self.asked,
        ));
        self.rethink_at =
            self.answers.len() + (self.answers.len() / 4).max(MIN_ANSWERS_BETWEEN_REFITS);
    }

    /// Walks through all pairs, for when no question is better than another.
    fn any_unasked(&mut self) -> Option<(usize, usize)> {
        let rows = self.shown;
        loop {
            let (row, gap) = self.leftover;
            if gap >= rows {
                return None;
            }
            self.leftover = if row + gap + 1 < rows {
                (row + 1, gap)
            } else {
                (0, gap + 1)
            };
            if gap > 0 && !self.asked.contains(&(row, row + gap)) {
                return Some((row, row + gap));
            }
        }
    }
}
