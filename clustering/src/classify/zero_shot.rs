//! Topics from the names of classes, by self-training from the texts that lie nearest to each name.

use ndarray::{Array2, ArrayView2, Axis, s};
use std::collections::HashSet;

use crate::constraints::answers::Pick;
use crate::graph::space::Neighbours;
use crate::linalg::{argmax, cluster_members, dot_rows, normalize_rows, row, row_mut, softmax};
use crate::params::class_list::*;

/// The first texts, each with its probability of each class.
pub struct ZeroShot {
    probabilities: Array2<f32>,
}

impl ZeroShot {
    /// `names` has the unit vector of each class's name. A vote is a row and its class, if that is one of these.
    pub fn fit(
        vectors: ArrayView2<f32>,
        names: ArrayView2<f32>,
        votes: &[(usize, Option<usize>)],
    ) -> Self {
        let texts = vectors
            .slice(s![..vectors.nrows().min(MAX_TEXTS), ..])
            .to_owned();
        let mut blended =
            Neighbours::nearest(texts.view(), texts.nrows() / 30).smooth(&texts) + texts;
        normalize_rows(&mut blended);
        let centred = |rows: &Array2<f32>| {
            rows - &(rows.mean_axis(Axis(0)).expect("there is a text") * CENTRING)
        };
        // Some names are near to every text.
        let of_names = centred(&dot_rows(blended.view(), names)) * NAME_SCALE;
        let mut points = centred(&blended);
        normalize_rows(&mut points);

        let mut this = Self {
            probabilities: &of_names * 2.0,
        };
        for round in 0..=ROUNDS {
            (0..points.nrows()).for_each(|text| softmax(row_mut(&mut this.probabilities, text)));
            if round == ROUNDS {
                break;
            }
            for &(text, class) in votes.iter().filter(|vote| vote.0 < points.nrows()) {
                this.probabilities.row_mut(text).fill(0.0);
                class.inspect(|&class| this.probabilities[[text, class]] = PICK_WEIGHT);
            }
            let mut centres = this.probabilities.t().dot(&points) + names;
            normalize_rows(&mut centres);
            this.probabilities = dot_rows(points.view(), centres.view()) * CENTRE_SCALE + &of_names;
        }
        this
    }

    /// A row's likeliest class and its probability, if it is among the first texts.
    pub fn class_of(&self, text: usize) -> Option<(usize, f32)> {
        let probabilities =
            (text < self.probabilities.nrows()).then(|| row(&self.probabilities, text))?;
        Some((argmax(probabilities), probabilities[argmax(probabilities)]))
    }

    /// Texts that stand for the classes that have few `votes`, as picks of the `annotator`.
    pub fn examples(&self, votes: &[(usize, Option<usize>)], annotator: usize) -> Vec<Pick> {
        let (classes, sure): (Vec<_>, Vec<_>) = (0..).map_while(|text| self.class_of(text)).unzip();
        let (mut examples, voted) = (
            Vec::new(),
            HashSet::<usize>::from_iter(votes.iter().map(|vote| vote.0)),
        );
        for (class, mut rows) in cluster_members(&classes, self.probabilities.ncols())
            .into_iter()
            .enumerate()
        {
            rows.retain(|row| !voted.contains(row));
            rows.sort_by(|&a, &b| sure[b].total_cmp(&sure[a]));
            let span = (SURE_SHARE * rows.len() as f32).ceil() as usize;
            let picks = votes.iter().filter(|vote| vote.1 == Some(class)).count();
            let wanted = EXAMPLES
                .saturating_sub(EXAMPLES_PER_PICK * picks)
                .min(span.div_ceil(3));
            examples.extend((0..wanted).map(|place| Pick {
                row: rows[place * span / wanted],
                class,
                annotator,
                by_model: false,
            }));
        }
        examples
    }
}
