//! A linear map and cosine prototypes that give any text its topic.

use crate::classify::word_head::WordHead;
use crate::features::Features;
use crate::params::head::{BALANCE, MAX_EXAMPLES, SHRINKAGE, WORD_RATE};
use crate::words::WordVectors;
use ndarray::{Array1, Array2, Axis};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use crate::classify::prototypes::{
    Prototypes, Target, WordExamples, add_word_logits, fit_prototypes,
};
use crate::graph::space::Whitening;
use crate::linalg::{argmax, cluster_members, dot_rows, map_dots, normalize_rows, softmax};
use crate::params::head::SCALE;

/// A text's topic is that of the prototype with the greatest cosine to `weight · vector + bias`, once
/// its words have had their say.
#[derive(Clone, Debug, PartialEq)]
pub struct LinearHead {
    /// Out × in.
    pub weight: Array2<f32>,
    pub bias: Array1<f32>,
    /// Unit rows.
    pub prototypes: Array2<f32>,
    /// `softmax(scale · cosine)` is the confidence.
    pub scale: f32,
    pub words: Option<WordHead>,
    /// At each step of fitting the prototypes.
    pub losses: Vec<f32>,
}

impl LinearHead {
    /// The mean softmax of the texts' best prototypes. A linear map cannot learn texts by heart, so
    /// this is close to the share of such texts that it gets right.
    pub fn mean_confidence(&self, features: Features) -> f32 {
        let chances = self.each(features, |logits| {
            softmax(logits);
            logits[argmax(logits)]
        });
        chances.iter().sum::<f32>() / chances.len() as f32
    }

    /// Applies `digest` to each text's logits. The words must be of the vocabulary that the head was fitted on.
    pub fn each<T: Send>(
        &self,
        features: Features,
        digest: impl Fn(&mut [f32]) -> T + Sync,
    ) -> Vec<T> {
        let mut mapped = dot_rows(features.vectors, self.weight.view()) + &self.bias;
        normalize_rows(&mut mapped);
        map_dots(mapped.view(), self.prototypes.view(), |text, cosines| {
            let mut logits = Vec::from_iter(cosines.iter().map(|cosine| self.scale * cosine));
            if let Some(words) = &self.words {
                add_word_logits(features.words.row(text), &words.weights, &mut logits);
            }
            digest(&mut logits)
        })
    }
}

/// Fits a head to the grouping, which already holds all that the evidence says.
pub(crate) fn fit_head(
    Features { vectors, words }: Features,
    word_weight: f32,
    targets: &[Target],
    topics: usize,
    seed: u64,
) -> LinearHead {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let topic_of_row = &Vec::from_iter(targets.iter().map(|target| target.topic));
    let mut members = cluster_members(topic_of_row, topics);
    members
        .iter_mut()
        .for_each(|rows| rows.retain(|&row| targets[row].weight > 0.0));
    if members.iter().map(Vec::len).sum::<usize>() > MAX_EXAMPLES {
        for rows in &mut members {
            rows.sort_by(|&a, &b| targets[b].weight.total_cmp(&targets[a].weight));
            rows.truncate(MAX_EXAMPLES / topics);
        }
    }
    let mut rows = members.concat();
    rows.shuffle(&mut rng);
    let topic_of: Vec<usize> = rows.iter().map(|&row| topic_of_row[row]).collect();
    let even = rows.len() as f32 / topics as f32;
    let balanced = |&row: &usize| {
        let target = targets[row];
        let rarity = even / members[target.topic].len() as f32;
        Target {
            weight: target.weight * rarity.powf(BALANCE),
            ..target
        }
    };

    let examples = vectors.select(Axis(0), &rows);
    let whitening = Whitening::fit(examples.view(), &topic_of, SHRINKAGE, vectors.ncols());
    let has_words = word_weight > 0.0 && !words.vocabulary.ids.is_empty();
    let words = if has_words {
        words.select(&rows)
    } else {
        WordVectors::default()
    };
    let Prototypes {
        directions: mut prototypes,
        word_weights,
        losses,
    } = fit_prototypes(
        whitening.view(examples.view()).view(),
        WordExamples {
            vectors: &words,
            rate: WORD_RATE * word_weight.sqrt(),
        },
        &Vec::from_iter(rows.iter().map(balanced)),
        topics,
    );
    // A lone topic, or one of identical texts, sits at the centre and has no direction.
    for mut prototype in prototypes.outer_iter_mut().filter(|row| row.dot(row) < 0.5) {
        prototype[0] = 1.0;
    }
    LinearHead {
        weight: whitening.weight,
        bias: whitening.bias,
        prototypes,
        scale: SCALE,
        words: has_words.then(|| WordHead {
            vocabulary: words.vocabulary,
            weights: word_weights,
            column_of_row: (0..topics).collect(),
        }),
        losses,
    }
}
