//! Labels and picks as one kind of evidence: an annotator's vote for a row's class.

use std::collections::BTreeMap;

use crate::constraints::answers::{Constraints, Pick, ordered};
use crate::linalg::commonest;
use crate::params::constraints::SYNONYM_LEAD;

pub(crate) struct Votes {
    /// The picks, and then the labels as those of one more annotator. Synonyms have one class.
    pub all: Vec<Pick>,
    /// Each row's commonest class among people, or else among language models.
    pub of_row: Vec<Option<usize>>,
}

impl Votes {
    pub fn new(constraints: &Constraints, rows: usize) -> Self {
        let mut votes = Self::of(as_given(constraints), rows);
        let class_of = votes.synonyms(constraints);
        if !class_of.is_empty() {
            votes
                .all
                .iter_mut()
                .for_each(|vote| vote.class = *class_of.get(&vote.class).unwrap_or(&vote.class));
            votes = Self::of(votes.all, rows);
        }
        votes
    }

    fn of(all: Vec<Pick>, rows: usize) -> Self {
        let mut classes = vec![[Vec::new(), Vec::new()]; rows];
        all.iter()
            .for_each(|vote| classes[vote.row][usize::from(vote.by_model)].push(vote.class));
        Self {
            of_row: classes
                .into_iter()
                .map(|[people, models]| commonest(people).or_else(|| commonest(models)))
                .collect(),
            all,
        }
    }

    /// The constraints, with these votes as their labels and picks.
    pub fn constraints<'a>(&'a self, given: &Constraints<'a>) -> Constraints<'a> {
        Constraints {
            answers: given.answers,
            labels: &self.of_row,
            picks: &self.all,
        }
    }

    /// Each class that pairs show to be another's synonym, with that other class, which has at least as many rows.
    fn synonyms(&self, constraints: &Constraints) -> BTreeMap<usize, usize> {
        let mut sizes: BTreeMap<usize, i32> = BTreeMap::new();
        self.of_row
            .iter()
            .flatten()
            .for_each(|&class| *sizes.entry(class).or_default() += 1);
        let mut leads: BTreeMap<_, i32> = BTreeMap::new();
        for answer in constraints.comparisons() {
            if let Some((a, b)) = self.of_row[answer.a]
                .zip(self.of_row[answer.b])
                .filter(|(a, b)| a != b)
            {
                // A wrong label or two makes a few "same" between any classes, so they must far outnumber the rest.
                *leads.entry(ordered(a, b)).or_default() += if answer.same { 1 } else { -2 };
            }
        }
        let mut class_of = BTreeMap::new();
        for ((a, b), lead) in leads {
            let is_enough = lead >= SYNONYM_LEAD.min(sizes[&a]).min(sizes[&b]);
            let [a, b] = [a, b].map(|class| *class_of.get(&class).unwrap_or(&class));
            if is_enough && a != b {
                let (kept, gone) = if sizes[&a] >= sizes[&b] {
                    (a, b)
                } else {
                    (b, a)
                };
                class_of
                    .values_mut()
                    .filter(|class| **class == gone)
                    .for_each(|class| *class = kept);
                class_of.insert(gone, kept);
            }
        }
        class_of
    }
}

/// The picks, and then the labels as those of one more annotator.
pub(crate) fn as_given(constraints: &Constraints) -> Vec<Pick> {
    let of_pairs = constraints
        .answers
        .iter()
        .map(|answer| answer.origin.annotator);
    let annotators = constraints
        .picks
        .iter()
        .map(|pick| pick.annotator)
        .chain(of_pairs);
    let annotator = annotators.max().map_or(0, |last| last + 1);
    let labels = (constraints.labels.iter().enumerate()).filter_map(|(row, &class)| {
        Some(Pick {
            row,
            class: class?,
            by_model: false,
            annotator,
        })
    });
    constraints.picks.iter().copied().chain(labels).collect()
}
