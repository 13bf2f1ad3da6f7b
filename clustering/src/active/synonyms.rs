//! Pairs that ask whether two named topics are one. No pick can show that, since each names only one of them.

use std::collections::{BTreeMap, BTreeSet};

use crate::classify::gaussian_process::GaussianProcess;
use crate::constraints::answers::{Constraints, answer_weight, ordered};
use crate::infer::sample::Sample;
use crate::linalg::{argmax, commonest, row};
use crate::params::constraints::{SYNONYM_LEAD, USUAL_NOISE_RATE};
use crate::params::picks::{CONFUSION_RATES, SYNONYM_ODDS, SYNONYM_ODDS_APART};
use ndarray::Array2;

/// Two classes that may be one.
pub(crate) struct Suspects {
    /// The pairs of their most typical picks that are still to ask.
    questions: Vec<(usize, usize)>,
    classes: (usize, usize),
    log_odds: f32,
    /// The texts that a merger would place.
    texts: f32,
    /// The question that is out.
    pending: Option<(usize, usize)>,
}

impl Suspects {
    /// Each class, with the larger one that its picks are most often taken for.
    pub fn find(
        sample: &Sample,
        regression: &GaussianProcess,
        scores: &Array2<f32>,
        constraints: &Constraints,
    ) -> Vec<Self> {
        let (observations, left_out) = (&regression.observations, regression.leave_one_out());
        let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (place, one) in observations
            .iter()
            .enumerate()
            .filter(|(_, one)| one.annotator.is_some())
        {
            members.entry(one.topic).or_default().push(place);
        }
        for (&class, own) in &mut members {
            own.sort_by(|&a, &b| left_out[[b, class]].total_cmp(&left_out[[a, class]]));
        }
        let likeliest = Vec::from_iter((0..scores.nrows()).map(|text| argmax(row(scores, text))));
        let size = |class: usize| likeliest.iter().filter(|&&other| other == class).count();
        let annotators =
            |own: &[usize]| BTreeSet::from_iter(own.iter().map(|&one| observations[one].annotator));
        let suspects = members.iter().filter_map(|(&class, own)| {
            let taken_for = || own.iter().map(|&one| argmax(row(&left_out, one)));
            let other = commonest(taken_for().filter(|&other| other != class))?;
            let others = members
                .get(&other)
                .filter(|others| (others.len(), other) > (own.len(), class))?;
            let confused = taken_for().filter(|&taken| taken == other).count() as f32;
            let (if_one, if_two) = CONFUSION_RATES;
            let evidence = confused * (if_one / if_two).ln()
                + (own.len() as f32 - confused) * ((1.0 - if_one) / (1.0 - if_two)).ln();
            let is_apart = annotators(own).is_disjoint(&annotators(others));
            let row_of = |one: &usize| sample.rows[observations[*one].text];
            let typical = own.iter().map(row_of).zip(others.iter().map(row_of));
            let mut suspects = Self {
                questions: typical
                    .filter(|(a, b)| a != b)
                    .take(2 * SYNONYM_LEAD as usize)
                    .collect(),
                classes: ordered(class, other),
                log_odds: evidence
                    + if is_apart {
                        SYNONYM_ODDS_APART
                    } else {
                        SYNONYM_ODDS
                    }
                    .ln(),
                texts: size(class).min(size(other)) as f32,
                pending: None,
            };
            for answer in constraints.comparisons() {
                let classes = constraints.label(answer.a).zip(constraints.label(answer.b));
                if classes.is_some_and(|(a, b)| ordered(a, b) == suspects.classes) {
                    suspects.learn((answer.a, answer.b), answer.same);
                }
            }
            Some(suspects)
        });
        suspects.collect()
    }

    /// The next question, and the texts that it is expected to place.
    pub fn best(&self) -> Option<((usize, usize), f32)> {
        let chance = 1.0 / (1.0 + (-self.log_odds).exp());
        let question = self.questions.first().filter(|_| self.pending.is_none())?;
        Some((*question, chance * self.texts / SYNONYM_LEAD as f32))
    }

    pub fn hand_out(&mut self) {
        self.pending = self.questions.first().copied();
    }

    /// Takes the answer to a pair, if it is the one that is out.
    pub fn record(&mut self, rows: (usize, usize), same: bool) {
        if self
            .pending
            .take_if(|(a, b)| ordered(*a, *b) == ordered(rows.0, rows.1))
            .is_some()
        {
            self.learn(rows, same);
        }
    }

    fn learn(&mut self, (a, b): (usize, usize), same: bool) {
        self.questions
            .retain(|&(c, d)| ordered(c, d) != ordered(a, b));
        match same {
            true => self.log_odds += answer_weight(USUAL_NOISE_RATE),
            // After one "different", too few questions are left for a merger.
            false => self.questions.clear(),
        }
    }
}
