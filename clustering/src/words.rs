//! Texts as sparse TF-IDF vectors. They catch product names, error codes and whatever lies past the encoder's cut.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::linalg::{dot_rows, normalize_rows, scatter, whitener};
use cctop_common::word_counts::{WordCount, WordCounts};
use ndarray::{Array1, Array2, Axis};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::params::words::{LATENT_ITERATIONS, LATENT_WIDTH, MAX_WORDS, MIN_COVERAGE, MIN_TEXTS};

/// A word's place in a [`Vocabulary`], and its weight in a text.
pub type WordWeight = (u32, f32);

/// The words that count, with their inverse document frequencies.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vocabulary {
    /// Token ids, in ascending order.
    pub ids: Vec<u32>,
    pub idf: Vec<f32>,
}

impl Vocabulary {
    /// The commonest words. A word of only a few texts is left out, since it could tell what they say.
    pub fn fit(counts: &WordCounts) -> Self {
        let mut texts_with: HashMap<u32, usize> = HashMap::new();
        for &(id, _) in (0..counts.texts()).flat_map(|text| counts.of(text)) {
            *texts_with.entry(id).or_default() += 1;
        }
        let mut common = Vec::from_iter(
            texts_with
                .into_iter()
                .filter(|&(_, texts)| texts >= MIN_TEXTS),
        );
        common.sort_unstable_by_key(|&(id, texts)| (Reverse(texts), id));
        common.truncate(MAX_WORDS);
        common.sort_unstable();
        let idf = |texts: usize| 1.0 + ((1 + counts.texts()) as f32 / (1 + texts) as f32).ln();
        let (ids, idf) = common
            .into_iter()
            .map(|(id, texts)| (id, idf(texts)))
            .unzip();
        Self { ids, idf }
    }

    /// A text's unit vector, with sublinear term frequencies.
    pub fn vector(&self, counts: &[WordCount]) -> Vec<WordWeight> {
        let weigh = |&(id, count): &WordCount| {
            let word = self.ids.binary_search(&id).ok()?;
            Some((word as u32, (1.0 + (count as f32).ln()) * self.idf[word]))
        };
        let mut vector = Vec::from_iter(counts.iter().filter_map(weigh));
        let length = vector
            .iter()
            .map(|(_, weight)| weight * weight)
            .sum::<f32>()
            .sqrt();
        vector.iter_mut().for_each(|(_, weight)| *weight /= length);
        vector
    }
}

/// The vectors of a corpus. The default has no words, for any number of texts.
#[derive(Clone, Debug, Default)]
pub struct WordVectors {
    pub vocabulary: Vocabulary,
    rows: Vec<Vec<WordWeight>>,
}

impl WordVectors {
    pub fn new(counts: &WordCounts) -> Self {
        let vocabulary = Vocabulary::fit(counts);
        let texts = || (0..counts.texts()).map(|text| counts.of(text));
        let rows = Vec::from_iter(texts().map(|text| vocabulary.vector(text)));
        let (kept, all): (usize, usize) = (
            rows.iter().map(Vec::len).sum(),
            texts().map(<[_]>::len).sum(),
        );
        if (kept as f32) < MIN_COVERAGE * all as f32 {
            return Self::default();
        }
        Self { vocabulary, rows }
    }

    pub fn row(&self, row: usize) -> &[WordWeight] {
        self.rows.get(row).map_or(&[], Vec::as_slice)
    }

    /// Unit vectors by latent semantic analysis, in which words that go together count as alike. Without words, they
    /// have no columns.
    pub(crate) fn latent(&self) -> Array2<f32> {
        let words = self.vocabulary.ids.len();
        let width = LATENT_WIDTH.min(words / 4).min(self.rows.len() / 4);
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let mut basis =
            Array2::from_shape_simple_fn((words, width), || rng.random_range(-1.0..1.0f32));
        // Subspace iteration on the centred texts.
        let project = |basis: &Array2<f32>| {
            let mut texts = Array2::zeros((self.rows.len(), width));
            for (mut text, weights) in texts.outer_iter_mut().zip(&self.rows) {
                (weights.iter())
                    .for_each(|&(word, weight)| text.scaled_add(weight, &basis.row(word as usize)));
            }
            let mean = texts
                .mean_axis(Axis(0))
                .unwrap_or_else(|| Array1::zeros(width));
            texts - mean
        };
        for _ in 0..if width > 0 { LATENT_ITERATIONS } else { 0 } {
            let texts = project(&basis);
            basis.fill(0.0);
            for (text, weights) in texts.outer_iter().zip(&self.rows) {
                (weights.iter()).for_each(|&(word, weight)| {
                    basis.row_mut(word as usize).scaled_add(weight, &text)
                });
            }
            let mut gram = scatter(basis.view());
            // The floor keeps the columns independent when the texts have fewer directions.
            let floor = 1e-5 * gram.diag().sum() / width as f32 + 1e-9;
            gram.diag_mut().mapv_inplace(|variance| variance + floor);
            basis = dot_rows(basis.view(), whitener(gram.view()).view());
        }
        let mut texts = project(&basis);
        normalize_rows(&mut texts);
        texts
    }

    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        Self {
            vocabulary: self.vocabulary.clone(),
            rows: rows.iter().map(|&row| self.row(row).to_vec()).collect(),
        }
    }
}

/// An inverted index of some texts, which gives a text's cosines to all of them at once.
pub(crate) struct WordIndex(Vec<Vec<(u32, f32)>>);

impl WordIndex {
    /// Words in more than `most` of the `rows` are left out: they cost the most and say the least.
    pub fn new(words: &WordVectors, rows: impl IntoIterator<Item = usize>, most: usize) -> Self {
        let mut postings = vec![Vec::new(); words.vocabulary.ids.len()];
        for (place, row) in (0..).zip(rows) {
            for &(word, weight) in words.row(row) {
                postings[word as usize].push((place, weight));
            }
        }
        (postings.iter_mut().filter(|texts| texts.len() > most)).for_each(Vec::clear);
        Self(postings)
    }

    /// Adds `scale` times the cosine to each indexed text to its place in `sums`.
    pub fn add_cosines(&self, text: &[WordWeight], scale: f32, sums: &mut [f32]) {
        for &(word, weight) in text {
            for &(place, other) in &self.0[word as usize] {
                sums[place as usize] += scale * weight * other;
            }
        }
    }
}

#[test]
fn a_corpus_that_shares_only_filler_has_no_words() {
    let vocabulary_with = |shared: u32| {
        let mut counts = WordCounts::default();
        for text in 0..20 {
            counts.push(&Vec::from_iter((0..10).map(|word| {
                if word < shared {
                    word
                } else {
                    100 + 10 * text + word
                }
            })));
        }
        WordVectors::new(&counts).vocabulary.ids
    };
    assert_eq!(vocabulary_with(4), [0u32; 0]);
    assert_eq!(vocabulary_with(8), Vec::from_iter(0..8));
}
