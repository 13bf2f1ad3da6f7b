//! Chooses the questions whose answers should place the most texts.

use std::collections::HashSet;

use ndarray::Array2;

use crate::anchors::anchor_rows;
use crate::evidence::{Answer, Evidence, answer_weight};
use crate::linalg::argmax;
use crate::partition::{Bond, Partition};
use crate::pieces::USUAL_PIECES;
use crate::survey::Survey;

/// The most pieces that wait for their first question.
const MAX_FREE: usize = 1000;
const FIRST_PIECES: usize = 250;
const LEAST_BETWEEN_RETHINKS: usize = 50;

pub struct Chooser {
    vectors: Array2<f32>,
    answers: Vec<Answer>,
    /// Pairs of rows that were answered or handed out, the lower row first.
    asked: HashSet<(usize, usize)>,
    seed: u64,
    survey: Option<Survey>,
    agenda: Option<Agenda>,
    /// The number of answers when the neighbours were last found.
    linked_at: usize,
    /// How far the walk through all pairs has come, once no question is better than another.
    leftover: (usize, usize),
}

/// The grouped pieces, and the best question about each group.
struct Agenda {
    partition: Partition,
    /// The row that speaks for each piece.
    speakers: Vec<usize>,
    slip: f32,
    best: Vec<Option<Question>>,
    /// Pairs of pieces that were handed out and not yet answered.
    pending: Vec<(usize, usize)>,
    /// The number of answers at which to cut the pieces anew.
    expires: usize,
}

#[derive(Clone, Copy)]
struct Question {
    pieces: (usize, usize),
    worth: f32,
}

fn ordered(a: usize, b: usize) -> (usize, usize) {
    (a.min(b), a.max(b))
}

impl Chooser {
    /// Carries on from any earlier `answers` about the unit `vectors`.
    pub fn new(vectors: Array2<f32>, answers: &[Answer], seed: u64) -> Self {
        Self {
            vectors,
            answers: answers.to_vec(),
            asked: answers
                .iter()
                .map(|answer| ordered(answer.a, answer.b))
                .collect(),
            seed,
            survey: None,
            agenda: None,
            linked_at: 0,
            leftover: (0, 0),
        }
    }

    /// Up to `count` new questions, which are useful even if they are answered together.
    /// There are none only when every pair has been asked.
    pub fn next(&mut self, count: usize) -> Vec<(usize, usize)> {
        let mut questions = Vec::new();
        if self.vectors.nrows() < 2 {
            return questions;
        }
        if self
            .agenda
            .as_ref()
            .is_none_or(|agenda| self.answers.len() >= agenda.expires)
        {
            self.rethink(count);
        }
        while questions.len() < count {
            let chosen = self
                .agenda
                .as_mut()
                .and_then(|agenda| agenda.take(&self.asked));
            let Some((a, b)) = chosen.or_else(|| self.any_unasked()) else {
                break;
            };
            self.asked.insert(ordered(a, b));
            questions.push((a, b));
        }
        questions
    }

    pub fn record(&mut self, answer: Answer) {
        self.answers.push(answer);
        self.asked.insert(ordered(answer.a, answer.b));
        if let Some(agenda) = &mut self.agenda {
            agenda.record(answer, &self.asked);
        }
    }

    /// Learns from the answers so far, and cuts new pieces where the texts are most in doubt.
    fn rethink(&mut self, wanted: usize) {
        let vectors = self.vectors.view();
        let evidence = Evidence {
            answers: &self.answers,
            labels: &[],
        };
        let anchors = anchor_rows(vectors, &evidence);
        // A resumed chooser has more to catch up on.
        let rounds = if self.survey.is_none() { 2 } else { 1 };
        let survey = self
            .survey
            .get_or_insert_with(|| Survey::new(vectors, &anchors, self.seed));
        for _ in 0..rounds.min(self.answers.len()) {
            let draft = survey.draft(
                vectors,
                &evidence,
                &anchors,
                USUAL_PIECES.saturating_sub(anchors.len()),
            );
            let topics = survey.topics(vectors, &evidence, &draft);
            let beliefs = survey.place(vectors, &evidence, &draft, &topics);
            survey.refit(&evidence, &draft, &beliefs);
        }
        if self.answers.len() >= 3 * self.linked_at.max(LEAST_BETWEEN_RETHINKS) {
            survey.relink();
            self.linked_at = self.answers.len();
        }
        // As many new pieces as anchors: a wide choice makes for better questions.
        let free = ((0.7_f32 * anchors.len() as f32) as usize)
            .max(FIRST_PIECES.saturating_sub(anchors.len()));
        let draft = survey.draft(vectors, &evidence, &anchors, free.max(wanted).min(MAX_FREE));
        let mut agenda = Agenda {
            best: vec![None; draft.pieces.len()],
            speakers: draft
                .pieces
                .speakers
                .iter()
                .map(|&text| survey.rows[text])
                .collect(),
            partition: draft.confirmed,
            slip: survey.slip,
            pending: Vec::new(),
            expires: self.answers.len()
                + ((0.25_f32 * self.answers.len() as f32) as usize).max(LEAST_BETWEEN_RETHINKS),
        };
        for group in agenda.partition.groups() {
            agenda.review(group, &self.asked);
        }
        self.agenda = Some(agenda);
    }

    fn any_unasked(&mut self) -> Option<(usize, usize)> {
        let rows = self.vectors.nrows();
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

impl Agenda {
    /// Hands out the best question, as two rows.
    fn take(&mut self, asked: &HashSet<(usize, usize)>) -> Option<(usize, usize)> {
        // Answers elsewhere may have changed a question's worth, so the best is checked before it is asked.
        let mut reviewed = Vec::new();
        loop {
            let worths: Vec<f32> = self
                .best
                .iter()
                .map(|best| best.map_or(-1.0, |q| q.worth))
                .collect();
            let group = argmax(&worths);
            let (a, b) = self.best[group]?.pieces;
            if reviewed.contains(&group) {
                self.pending.push((a, b));
                return Some((self.speakers[a], self.speakers[b]));
            }
            self.review(group, asked);
            reviewed.push(group);
        }
    }

    fn record(&mut self, answer: Answer, asked: &HashSet<(usize, usize)>) {
        let piece_of = |row| self.speakers.iter().position(|&speaker| speaker == row);
        let (Some(a), Some(b)) = (piece_of(answer.a), piece_of(answer.b)) else {
            return;
        };
        self.pending
            .retain(|&(c, d)| ordered(c, d) != ordered(a, b));
        let weight = answer_weight(self.slip);
        self.partition
            .add_said(a, b, if answer.same { weight } else { -weight });
        let mut touched = vec![self.partition.group_of[a], self.partition.group_of[b]];
        for piece in [a, b] {
            touched.extend(
                self.partition
                    .improve(self.partition.group_of[piece], Bond::Confirmed),
            );
        }
        touched.sort_unstable();
        touched.dedup();
        for group in touched {
            self.review(group, asked);
        }
    }

    /// Finds the best question about any part of `group`.
    fn review(&mut self, group: usize, asked: &HashSet<(usize, usize)>) {
        let partition = &self.partition;
        let mut best: Option<Question> = None;
        let (mpow, ppow) = (0.8_f32, 0.0_f32);
        for part in partition.parts(group) {
            let homes = partition.homes(&part);
            let texts = partition.texts(&part);
            let waiting: Vec<usize> = (self.pending.iter())
                .flat_map(|&(a, b)| [(a, b), (b, a)])
                .filter(|(inside, _)| part.contains(inside))
                .map(|(_, other)| partition.group_of[other])
                .collect();
            for (home, chance) in homes.iter().zip(partition.chances(&homes)) {
                let others = &partition.members[home.group];
                if chance < 1e-4 || (home.group != group && others.len() < part.len()) {
                    continue;
                }
                let repeats = waiting.iter().filter(|&&other| other == home.group).count();
                let discount = 0.6f32.powi(waiting.len() as i32) * 0.2f32.powi(repeats as i32);
                let stake = texts.min(partition.texts(others)).powf(mpow);
                let fresh = part.len() == 1 && !partition.judged[part[0]];
                let chance = if home.said > 0.0 {
                    chance
                } else {
                    chance.min(if fresh { 0.97_f32 } else { 0.75_f32 })
                };
                let discount = if fresh { 1.0_f32 * discount } else { discount };
                let worth = stake * discount * information(chance, self.slip) * chance.powf(ppow);
                if best.is_none_or(|best| worth > best.worth)
                    && let Some(pieces) = self.closest_unasked(&part, others, asked)
                {
                    best = Some(Question { pieces, worth });
                }
            }
        }
        self.best[group] = best;
    }

    fn closest_unasked(
        &self,
        part: &[usize],
        others: &[usize],
        asked: &HashSet<(usize, usize)>,
    ) -> Option<(usize, usize)> {
        let mut best = None;
        let mut closest = f32::NEG_INFINITY;
        for &b in others.iter().filter(|piece| !part.contains(piece)) {
            for &a in part {
                let cosine = self.partition.ties[[a, b]].near;
                if cosine > closest && !asked.contains(&ordered(self.speakers[a], self.speakers[b]))
                {
                    (best, closest) = (Some((a, b)), cosine);
                }
            }
        }
        best
    }
}

/// What an answer is expected to tell, in nats, about something that is true with this `chance`.
fn information(chance: f32, slip: f32) -> f32 {
    let entropy = |p: f32| -p * p.ln() - (1.0 - p) * (1.0 - p).ln();
    (entropy(slip + chance.min(1.0) * (1.0 - 2.0 * slip)) - entropy(slip)).max(0.0)
}
